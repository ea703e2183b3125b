"""Stores which repositories and topics are public. Only the gate uses this module."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct, json
from msgspec.structs import astuple

from mirrorbot.store.database import Database, Row

State = Literal["public", "private", "undecided", "opening"]

# Thousands of repositories have the same readers, so each list is decoded once.
_read_strings = lru_cache(maxsize=256)(json.Decoder(tuple[str, ...]).decode)


class Visibility(Struct, frozen=True, gc=False):
    """How a repository stands towards the public. docs/privacy.md explains the states."""

    state: State
    reason: str | None = None  # why it is not public
    # Each closing starts a new period. What waits from an earlier one is never published.
    period: int = 0
    has_private_past: bool = False  # its refs and push log, until one sync has seen it public
    has_private_objects: bool = False  # its mirror, until they are pruned
    closed_by: str | None = None  # the table of the config that made it private
    old_words: tuple[str, ...] = ()  # the tables that said `private = false` at that time
    # Who may read it while it is private. Addresses are in lower case.
    own_readers: tuple[str, ...] = ()  # of its code: `to` or `private_to`
    route_readers: tuple[str, ...] = ()  # of its talk too: routes with `include_private`


class KnownTopic(Struct, frozen=True):
    """Whether a topic was confidential, by the newest event that has shown it."""

    confidential: bool = False
    as_of: float = 0


_COLUMNS = ", ".join(Visibility.__struct_fields__)


def _visibility(row: Row) -> Visibility:
    return Visibility(
        row["state"],
        row["reason"],
        row["period"],
        bool(row["has_private_past"]),
        bool(row["has_private_objects"]),
        row["closed_by"],
        _read_strings(row["old_words"]),
        _read_strings(row["own_readers"]),
        _read_strings(row["route_readers"]),
    )


def find(db: Database, repo_id: int) -> Visibility | None:
    row = db.row("SELECT * FROM visibility WHERE repo_id = ?", [repo_id])
    return _visibility(row) if row else None


def by_repo(db: Database, *, awake_only: bool = False) -> dict[int, Visibility]:
    query = "SELECT * FROM visibility"
    if awake_only:
        query += " WHERE repo_id NOT IN (SELECT repo_id FROM resting)"
    return {row["repo_id"]: _visibility(row) for row in db.execute(query)}


def save(db: Database, repo_id: int, visibility: Visibility) -> None:
    """Store a repository's visibility. Its lists are stored as JSON."""
    values = [
        json.encode(value).decode() if isinstance(value, tuple) else value
        for value in astuple(visibility)
    ]
    places = ", ".join("?" * len(values))
    query = f"INSERT OR REPLACE INTO visibility (repo_id, {_COLUMNS}) VALUES (?, {places})"
    db.execute(query, [repo_id, *values])


def last_opening(db: Database, repo_id: int) -> float | None:
    """Return when a repository last ceased to be private, or None if it never did."""
    opened: float | None = db.value("SELECT time FROM last_opening WHERE repo_id = ?", [repo_id])
    return opened


def note_opening(db: Database, repo_id: int, now: float) -> None:
    db.execute("INSERT OR REPLACE INTO last_opening VALUES (?, ?)", [repo_id, now])


def topic_state(db: Database, repo_id: int, topic: str) -> KnownTopic:
    """Return what is known of a topic. Only those that have been confidential are stored."""
    query = "SELECT confidential, as_of FROM topic_state WHERE repo_id = ? AND topic = ?"
    row = db.row(query, [repo_id, topic])
    return KnownTopic(bool(row["confidential"]), row["as_of"]) if row else KnownTopic()


def save_topic_state(db: Database, repo_id: int, topic: str, known: KnownTopic) -> None:
    row = [repo_id, topic, known.confidential, known.as_of]
    db.execute("INSERT OR REPLACE INTO topic_state VALUES (?, ?, ?, ?)", row)


def forget_topic_states(db: Database, repo_id: int) -> None:
    db.execute("DELETE FROM topic_state WHERE repo_id = ?", [repo_id])


def make_talk_private(db: Database, repo_id: int, kind: str, topic: str | None) -> bool:
    """Mark all that waits about one topic, or about a whole kind, as not public.

    Returns whether there was any.
    """
    changed = False
    for table in ("mail_about", "digest_item", "activity"):
        rows = db.execute(
            f"UPDATE {table} SET period = NULL WHERE repo_id = ? AND kind = ?"
            " AND coalesce(topic = ?, 1) AND period NOTNULL RETURNING 1",
            [repo_id, kind, topic],
        )
        if rows:
            changed = True
    return changed
