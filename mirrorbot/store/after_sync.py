"""Stores the events that wait for an `[[after_sync]]`. A hook is one such table."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from mirrorbot.config.after_sync import AfterSync
from mirrorbot.model import About
from mirrorbot.store import pauses
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.deliveries import BACK_OFF, SQL_FIRST_FAILURE, due_range
from mirrorbot.util.logs import printable

_ORPHANS_KEPT_FOR = 5 * 86400
_ALIKE = 0.5  # the share of a table that must stay for it to count as corrected, if it also moves


class _Table(NamedTuple):
    """What is kept of an `[[after_sync]]`, so that it is known again once it is corrected."""

    position: int  # among the tables of the config
    sketch: str


class Waiting(Struct, frozen=True):
    """An event that one hook has yet to get."""

    id: int
    repo: str
    event: bytes
    about: About


def add(db: Database, about: About, hook: str, event: bytes) -> None:
    """Store an event for the hook with that key."""
    query = "INSERT INTO after_sync (repo_id, period, hook, event) VALUES (?, ?, ?, ?)"
    db.execute(query, [about.repo_id, about.period, hook, event])


def follow_config(db: Database, hooks: Sequence[AfterSync], now: float) -> None:
    """Give the events of each corrected table to its new form. Those of a removed one expire."""
    wanted = {hook.key: _Table(position, hook.sketch) for position, hook in enumerate(hooks)}
    stored = _stored_tables(db)
    if stored == wanted:
        return
    with transaction(db):
        gone = {key: table for key, table in _stored_tables(db).items() if key not in wanted}
        added = {key: table for key, table in wanted.items() if key not in stored}
        for old, new in _corrections(gone, added).items():
            db.execute("UPDATE after_sync SET hook = ?, next_try = 0 WHERE hook = ?", [new, old])
        for key in gone:
            _expire_events(db, key, now)
        db.execute("DELETE FROM hook WHERE key NOT IN (SELECT hook FROM after_sync)")
        rows = [(key, table.position, table.sketch) for key, table in wanted.items()]
        db.executemany("INSERT OR REPLACE INTO hook VALUES (?, ?, ?)", rows)


def _stored_tables(db: Database) -> dict[str, _Table]:
    rows = db.execute("SELECT * FROM hook")
    return {row["key"]: _Table(row["position"], row["sketch"]) for row in rows}


def _expire_events(db: Database, hook: str, now: float) -> None:
    """Delete the events of a table that has left the config, once they have waited long enough.

    They do not go at once, since a daemon that is yet to be reloaded may still have the table.
    """
    query = "UPDATE after_sync SET first_failure = ? WHERE first_failure IS NULL AND hook = ?"
    db.execute(query, [now, hook])
    query = "DELETE FROM after_sync WHERE hook = ? AND first_failure < ?"
    db.execute(query, [hook, now - _ORPHANS_KEPT_FOR])


def _corrections(gone: dict[str, _Table], added: dict[str, _Table]) -> dict[str, str]:
    """Pair the keys of tables that are gone with those of new ones, the most alike first."""
    if not gone or not added:
        return {}
    from difflib import SequenceMatcher  # slow to import

    is_only_change = len(gone) == 1 and len(added) == 1
    candidates = []
    for old_key, old in gone.items():
        for new_key, new in added.items():
            likeness = SequenceMatcher(None, old.sketch, new.sketch).ratio()
            if likeness < _ALIKE:
                likeness = 0
            is_in_place = new.position == old.position
            if likeness or is_in_place or is_only_change:
                candidates.append((likeness, is_in_place, old_key, new_key))
    pairs: dict[str, str] = {}
    for _, _, old_key, new_key in sorted(candidates, reverse=True):
        if old_key not in pairs and new_key not in pairs.values():
            pairs[old_key] = new_key
    return pairs


def due(db: Database, hook: str, due_by: float) -> list[int]:
    """Return the ids of the events that a hook is to get now.

    Only the oldest event of each repository can be due, so that its events stay in order.
    """
    rows = db.execute(
        "SELECT id FROM after_sync WHERE id IN"
        " (SELECT min(id) FROM after_sync WHERE hook = ? AND NOT failed GROUP BY repo_id)"
        " AND (next_try <= ? OR next_try > ?)"
        f" AND NOT {pauses.sql_is_paused('after_sync.repo_id', 'all')}"
        " ORDER BY id",
        [hook, *due_range(due_by)],
    )
    return [event_id for (event_id,) in rows]


def find(db: Database, event_id: int) -> Waiting | None:
    """Return an event with its repository's present name, or None if it is gone."""
    row = db.row(
        "SELECT name, event, repo_id, period FROM after_sync JOIN repo ON repo.id = repo_id"
        " WHERE after_sync.id = ?",
        [event_id],
    )
    if not row:
        return None
    return Waiting(event_id, row["name"], row["event"], About(row["repo_id"], row["period"]))


def remove(db: Database, event_id: int) -> None:
    db.execute("DELETE FROM after_sync WHERE id = ?", [event_id])


def note_failure(db: Database, event_id: int, error: str, now: float, expired: float) -> None:
    """Note a failed try. The event has failed for good if it began to fail before `expired`."""
    earlier_failures = db.value("SELECT attempts FROM after_sync WHERE id = ?", [event_id]) or 0
    failures = earlier_failures + 1
    db.execute(
        "UPDATE after_sync SET error = :error, attempts = :failures, next_try = :next_try,"
        f" failed = coalesce(first_failure < :expired, 0), {SQL_FIRST_FAILURE} WHERE id = :id",
        {
            "error": printable(error),
            "failures": failures,
            "next_try": now + BACK_OFF.wait_after(failures),
            "expired": expired,
            "since": now,
            "id": event_id,
        },
    )


def retry(db: Database, repo_id: int | None) -> int:
    """Make the events of one repository, or of all, due at once. Return how many there are."""
    query = "UPDATE after_sync SET failed = 0, next_try = 0, first_failure = NULL"
    return len(db.execute(f"{query} WHERE coalesce(repo_id = ?, 1) RETURNING 1", [repo_id]))


def troubles(db: Database) -> dict[int, tuple[int, int, str]]:
    """Return, for each repository with an error, its waiting and failed counts and an error."""
    rows = db.execute(
        "SELECT repo_id, sum(NOT failed), sum(failed), max(error) FROM after_sync"
        " GROUP BY repo_id HAVING max(error) IS NOT NULL"
    )
    return {repo_id: (waiting, failed, error) for repo_id, waiting, failed, error in rows}
