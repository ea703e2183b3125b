"""Stores what the forge of each `[[discover]]` last listed. A source is one such table."""

import math
import time
from collections.abc import Iterable

from msgspec import Struct, json

from mirrorbot.model import ListedRepo, OwnerListing
from mirrorbot.store.database import Database, Row, transaction
from mirrorbot.util.logs import printable

_CLOCK_SKEW = 300  # seconds by which a forge's clock may be behind ours
_decode_listed = json.Decoder(ListedRepo).decode

_IS_AWAKE = """id IN (
    SELECT id FROM discovered WHERE source = :key
    EXCEPT SELECT forge_id FROM resting WHERE source = :key
    ORDER BY 1 LIMIT -1)"""  # in order, SQLite merges the two and needs no search for each


class SourceRecord(Struct, frozen=True):
    """How the listings of one source have gone."""

    began: float | None = None  # the first complete listing
    last_success: float | None = None
    error: str | None = None
    validator: str | None = None  # lets the server answer that nothing has changed
    version: int = 0  # counts the changes in its repositories, their refs aside


def source(db: Database, key: str) -> SourceRecord:
    """Return the record of the source with that key. It is empty before the first listing."""
    query = f"SELECT {', '.join(SourceRecord.__struct_fields__)} FROM source WHERE key = ?"
    row = db.row(query, [key])
    return SourceRecord(*row) if row else SourceRecord()


class Found(Struct, frozen=True, gc=False):
    """One repository of a stored listing."""

    listed: ListedRepo
    is_new: bool  # it was created after discovery began
    is_doubted: bool  # something has said that it is private, and no listing has answered that


def _found(row: Row) -> Found:
    return Found(_decode_listed(row["repo"]), bool(row["is_new"]), bool(row["doubts"]))


def all_of(db: Database, key: str, *, awake_only: bool = False) -> list[Found]:
    """Return the repositories that a source last listed, or those of them that do not rest."""
    wanted = _IS_AWAKE if awake_only else "TRUE"
    rows = db.execute(
        f"SELECT repo, is_new, doubts FROM discovered WHERE source = :key AND {wanted} ORDER BY id",
        {"key": key},
    )
    return [_found(row) for row in rows]


def find(db: Database, key: str, forge_id: int) -> Found | None:
    row = db.row("SELECT * FROM discovered WHERE source = ? AND id = ?", [key, forge_id])
    return _found(row) if row else None


def _count_change(db: Database, key: str) -> None:
    db.execute("UPDATE source SET version = version + 1 WHERE key = ?", [key])


def add_doubt(db: Database, key: str, forge_id: int) -> None:
    """Note that a repository may have turned private since it was listed."""
    query = "UPDATE discovered SET doubts = doubts + 1 WHERE source = ? AND id = ?"
    db.execute(query, [key, forge_id])
    _count_change(db, key)


def doubts(db: Database, key: str) -> dict[int, int]:
    """Return how many doubts there are of each repository that has any."""
    rows = db.execute("SELECT id, doubts FROM discovered WHERE source = ? AND doubts", [key])
    return {row["id"]: row["doubts"] for row in rows}


def settle_doubts(db: Database, key: str, answered: dict[int, int]) -> None:
    """Remove that many doubts of each repository. Those that came during the listing stay."""
    for forge_id, number in answered.items():
        query = "UPDATE discovered SET doubts = max(doubts - ?, 0) WHERE source = ? AND id = ?"
        db.execute(query, [number, key, forge_id])
        _count_change(db, key)


def save(
    db: Database, key: str, changed: list[ListedRepo], gone: Iterable[int], listing: OwnerListing
) -> None:
    """Store a listing: the repositories that are `changed` or `gone`, and how it went.

    The repositories in `listing` itself are not read.
    """
    removed = [(key, forge_id) for forge_id in gone]
    with transaction(db):
        _save_repos(db, key, changed)
        db.executemany("DELETE FROM discovered WHERE source = ? AND id = ?", removed)
        _save_ref_states(db, key, listing)
        _save_outcome(db, key, listing)
        if changed or removed:
            _count_change(db, key)


def _save_repos(db: Database, key: str, changed: list[ListedRepo]) -> None:
    began = source(db, key).began
    new_after = began - _CLOCK_SKEW if began else math.inf  # nothing in the first listing is new
    db.executemany(
        "INSERT INTO discovered (source, id, repo, is_new) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET repo = excluded.repo",
        [(key, repo.id, json.encode(repo), repo.created > new_after) for repo in changed],
    )


def _save_ref_states(db: Database, key: str, listing: OwnerListing) -> None:
    """Store what a manifest says of each repository's refs. Rows that agree are not written."""
    db.executemany(
        "UPDATE discovered SET fingerprint = :refs, head = :head WHERE source = :key"
        " AND id = :id AND (fingerprint IS NOT :refs OR head IS NOT :head)",
        (
            {"refs": state.fingerprint, "head": state.head, "key": key, "id": forge_id}
            for forge_id, state in listing.states.items()
        ),
    )


def _save_outcome(db: Database, key: str, listing: OwnerListing) -> None:
    """Store the listing's error, or the time of its success."""
    error = printable(listing.error) if listing.error else None
    succeeded = None if error else time.time()
    db.execute(
        "INSERT INTO source (key, began, last_success, error, validator, version)"
        " VALUES (:key, :succeeded, :succeeded, :error, :validator, 0)"
        " ON CONFLICT DO UPDATE SET began = coalesce(began, :succeeded),"
        " last_success = coalesce(:succeeded, last_success),"
        " error = :error, validator = :validator",
        {"key": key, "succeeded": succeeded, "error": error, "validator": listing.validator},
    )
