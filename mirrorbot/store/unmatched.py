"""Stores the webhooks that name no mirror. Their repository may be new, or just renamed."""

from collections.abc import Iterator

from msgspec import json
from msgspec.structs import replace

from mirrorbot.forge_events import Notification, RunEvent, TopicEvent
from mirrorbot.model import RefUpdate
from mirrorbot.store.database import Database

KEPT_FOR = 86400  # seconds
MOST_WEBHOOKS = 10_000
MOST_BYTES = 100_000_000
_LONGEST_URL = 2000

# The type of event for each value of the column `format`.
_FORMATS: dict[str, type[RefUpdate | TopicEvent | RunEvent | None]] = {
    "push": RefUpdate,
    "topic": TopicEvent,
    "run": RunEvent,
    "none": type(None),
}


def add(db: Database, notification: Notification, now: float) -> None:
    """Store a webhook. Beyond the limits, the oldest make way."""
    event = notification.event
    event_format = next(name for name, kind in _FORMATS.items() if isinstance(event, kind))
    newest = db.value(
        "INSERT INTO unmatched VALUES (NULL, ?, ?, ?, ?) RETURNING id",
        [now, event_format, _repository(notification), json.encode(event)],
    )
    oldest_other = "SELECT min(id) FROM unmatched WHERE id != ?"
    while _is_over_limits(db):
        db.execute(f"DELETE FROM unmatched WHERE id = ({oldest_other})", [newest])


def _is_over_limits(db: Database) -> bool:
    """Whether too much is stored. A single webhook never is, however large."""
    (totals,) = db.execute("SELECT count(*), total(length(event)) FROM unmatched")
    webhooks, size = totals
    return bool(webhooks > 1 and (webhooks > MOST_WEBHOOKS or size > MOST_BYTES))


def _repository(notification: Notification) -> bytes:
    """Return as JSON what a webhook says of its repository."""
    urls = tuple(url[:_LONGEST_URL] for url in notification.urls if url)
    return json.encode([urls, notification.private, notification.forge_id])


def has_same_repository(db: Database, notification: Notification) -> bool:
    """Whether a webhook about the same repository is waiting already."""
    query = "SELECT 1 FROM unmatched WHERE repository = ? ORDER BY id DESC LIMIT 1"
    return bool(db.row(query, [_repository(notification)]))


def waiting(db: Database) -> Iterator[tuple[int, Notification, float]]:
    """Yield each webhook's id, its header, and when it came.

    The header is what it says of its repository. The event, which may be large, is not read.
    """
    query = "SELECT id, repository, received FROM unmatched ORDER BY id"
    for row_id, repository, received in db.execute(query):
        urls, private, forge_id = json.decode(repository)
        yield row_id, Notification(tuple(urls), None, private, forge_id), received


def take(db: Database, row_id: int, header: Notification) -> tuple[Notification, float] | None:
    """Remove a webhook, and return it whole, with the time at which it came."""
    row = db.row("DELETE FROM unmatched WHERE id = ? RETURNING *", [row_id])
    if not row:
        return None
    event = json.decode(row["event"], type=_FORMATS[row["format"]])
    return replace(header, event=event), row["received"]


def prune(db: Database, now: float) -> None:
    """Forget the webhooks that have waited too long."""
    if db.row("SELECT 1 FROM unmatched WHERE received < ? LIMIT 1", [now - KEPT_FOR]):
        db.execute("DELETE FROM unmatched WHERE received < ?", [now - KEPT_FOR])
