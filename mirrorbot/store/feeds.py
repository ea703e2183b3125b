"""Stores how far each feed has been polled. A feed is one kind of thing to ask a forge for."""

import json
from collections.abc import Container, Iterable

from msgspec import Struct
from msgspec.structs import astuple

from mirrorbot.store.database import Database, Row, transaction
from mirrorbot.util.logs import printable


class FeedRecord(Struct, frozen=True, gc=False):
    """When one feed of one repository was polled, and how that went."""

    repo_id: int
    name: str
    wanted_since: float
    polled: float | None  # the last try
    last_news: float | None
    is_urgent: bool  # something has shown that it may have news
    error: str | None  # of the last try


class PolledProject(Struct, frozen=True):
    """The project on a forge that a repository's cursors belong to."""

    forge: str
    host: str  # of its API
    path: str
    configured_path: str  # differs from `path` while the upstream redirects to a new name
    forge_id: int | None  # known if it is discovered


_COLUMNS = ", ".join(FeedRecord.__struct_fields__)


def _record(row: Row) -> FeedRecord:
    return FeedRecord(*row)


def all_feeds(db: Database) -> list[FeedRecord]:
    return [_record(row) for row in db.execute(f"SELECT {_COLUMNS} FROM feed")]


def of_repo(db: Database, repo_id: int) -> dict[str, FeedRecord]:
    """Return a repository's feeds, by their names."""
    rows = db.execute(f"SELECT {_COLUMNS} FROM feed WHERE repo_id = ?", [repo_id])
    return {row["name"]: _record(row) for row in rows}


def repos_with_feeds(db: Database) -> dict[int, str]:
    """Return the name of each repository that has a feed, by its id."""
    rows = db.execute("SELECT id, name FROM repo WHERE id IN (SELECT repo_id FROM feed)")
    return {row["id"]: row["name"] for row in rows}


def set_wanted(
    db: Database, repo_ids: Container[int], wanted: set[tuple[int, str]], now: float
) -> None:
    """Make `wanted` the feeds of these repositories. Each is a repository's id and a feed's name.

    A feed that is no longer wanted loses its cursor, so it starts silently if it is wanted again.
    """
    rows = db.execute("SELECT repo_id, name FROM feed")
    stored = {(repo_id, name) for repo_id, name in rows if repo_id in repo_ids}
    if stored == wanted:
        return
    with transaction(db):
        db.executemany("DELETE FROM feed WHERE repo_id = ? AND name = ?", stored - wanted)
        db.executemany(
            "INSERT OR IGNORE INTO feed (repo_id, name, wanted_since) VALUES (?, ?, ?)",
            [(repo_id, name, now) for repo_id, name in wanted - stored],
        )


def cursor(db: Database, repo_id: int, name: str) -> bytes | None:
    """Return how far a feed has been read, or None if it never was."""
    query = "SELECT cursor FROM feed WHERE repo_id = ? AND name = ?"
    return db.value(query, [repo_id, name]) or None


def move_cursor(db: Database, repo_id: int, name: str, cursor: bytes) -> None:
    db.execute("UPDATE feed SET cursor = ? WHERE repo_id = ? AND name = ?", [cursor, repo_id, name])


def polled_project(db: Database, repo_id: int) -> PolledProject | None:
    columns = ", ".join(PolledProject.__struct_fields__)
    row = db.row(f"SELECT {columns} FROM polled_project WHERE repo_id = ?", [repo_id])
    return PolledProject(*row) if row else None


def note_polled_project(db: Database, repo_id: int, project: PolledProject) -> None:
    row = [repo_id, *astuple(project)]
    db.execute("INSERT OR REPLACE INTO polled_project VALUES (?, ?, ?, ?, ?, ?)", row)


def note_poll_begins(db: Database, repo_id: int, name: str, now: float | None) -> None:
    """Store when a feed was last tried, and end its urgency."""
    query = "UPDATE feed SET polled = ?, is_urgent = 0 WHERE repo_id = ? AND name = ?"
    db.execute(query, [now, repo_id, name])


def note_news(db: Database, repo_id: int, name: str, now: float) -> None:
    db.execute("UPDATE feed SET last_news = ? WHERE repo_id = ? AND name = ?", [now, repo_id, name])


def note_error(db: Database, repo_id: int, name: str, error: str | None) -> None:
    """Store the error of a feed's last try, or None if it had none."""
    query = "UPDATE feed SET error = ? WHERE repo_id = ? AND name = ?"
    db.execute(query, [printable(error) if error else None, repo_id, name])


def make_urgent(db: Database, repo_id: int, names: Iterable[str] | None = None) -> None:
    """Have these feeds of a repository, or all, polled before others."""
    names_as_json = None if names is None else json.dumps(list(names))
    db.execute(
        "UPDATE feed SET is_urgent = 1 WHERE repo_id = :repo AND NOT is_urgent"
        " AND (:names IS NULL OR name IN (SELECT value FROM json_each(:names)))",
        {"repo": repo_id, "names": names_as_json},
    )


def errors(db: Database) -> dict[int, dict[str, str]]:
    """Return, for each repository that has any, the errors of its feeds."""
    found: dict[int, dict[str, str]] = {}
    for row in db.execute("SELECT repo_id, name, error FROM feed WHERE error NOTNULL"):
        found.setdefault(row["repo_id"], {})[row["name"]] = row["error"]
    return found


def was_members_only(db: Database, repo_id: int, kind: str) -> bool | None:
    """Return the last answer to whether only members can read a kind of talk, if there is one."""
    query = "SELECT members_only FROM talk_access WHERE repo_id = ? AND kind = ?"
    answer = db.value(query, [repo_id, kind])
    return None if answer is None else bool(answer)


def note_members_only(db: Database, repo_id: int, kind: str, members_only: bool) -> None:
    """Store the forge's answer to whether only members can read a kind of talk."""
    db.execute("INSERT OR REPLACE INTO talk_access VALUES (?, ?, ?)", [repo_id, kind, members_only])
