"""Stores how the last push to each downstream went."""

import json

import msgspec
from msgspec import Struct

from mirrorbot.model import PushNotes, RefResult
from mirrorbot.store.database import Database
from mirrorbot.util.logs import printable

_MOST_RESULTS = 200  # refs whose results are stored


class DownstreamRecord(Struct, frozen=True):
    """How the last push to one downstream went."""

    last_success: float | None = None
    error: str | None = None
    refs: tuple[RefResult, ...] = ()
    warning: str | None = None


def note(
    db: Database, repo_id: int, url: str, now: float, error: str | None, refs: list[RefResult]
) -> None:
    """Store the outcome of a push. After an error, the time of the last success stays."""
    problems_first = sorted(refs, key=lambda result: not result.failed)[:_MOST_RESULTS]
    results = []
    for each in problems_first:
        detail = printable(each.detail) if each.detail else each.detail
        results.append((printable(each.ref), each.result, detail))
    last_success = None if error else now
    if error:
        error = printable(error)
    db.execute(
        "INSERT INTO downstream VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT DO UPDATE SET"
        " last_success = coalesce(excluded.last_success, last_success),"
        " error = excluded.error, refs = excluded.refs",
        [repo_id, url, last_success, error, json.dumps(results)],
    )


def by_repo_and_url(db: Database) -> dict[tuple[int, str], DownstreamRecord]:
    """Return the record of each downstream, by its repository's id and its URL."""
    records = {}
    for row in db.execute("SELECT * FROM downstream"):
        refs = tuple(RefResult(*each) for each in json.loads(row["refs"]))
        warning = msgspec.json.decode(row["notes"] or "{}", type=PushNotes).head_warning
        record = DownstreamRecord(row["last_success"], row["error"], refs, warning)
        records[row["repo_id"], row["url"]] = record
    return records


def notes(db: Database, repo_id: int, url: str) -> PushNotes:
    """Return what earlier pushes have learnt about a downstream."""
    stored = db.value("SELECT notes FROM downstream WHERE repo_id = ? AND url = ?", [repo_id, url])
    return msgspec.json.decode(stored or "{}", type=PushNotes)


def save_notes(db: Database, repo_id: int, url: str, learnt: PushNotes) -> None:
    db.execute(
        "INSERT INTO downstream (notes, repo_id, url, refs) VALUES (?, ?, ?, '[]')"
        " ON CONFLICT DO UPDATE SET notes = excluded.notes",
        [msgspec.json.encode(learnt), repo_id, url],
    )


def forget_results(db: Database, repo_id: int) -> None:
    """Forget the errors and refs of a repository's last pushes, which may name private refs."""
    db.execute("UPDATE downstream SET error = NULL, refs = '[]' WHERE repo_id = ?", [repo_id])
