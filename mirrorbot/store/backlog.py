"""Finds what has not left yet, and why, for `status`."""

from msgspec import Struct

from mirrorbot.store import pauses
from mirrorbot.store.database import Database
from mirrorbot.store.deliveries import SQL_NOT_PAUSED, State

_MOST_CAUSES = 10


class Stuck(Struct, frozen=True):
    """The mails that have one error."""

    error: str
    mails: int
    address: str | None  # set if they are all for this one


def stuck_mail(db: Database, state: State) -> list[Stuck]:
    """Return the commonest errors of the mail in that state, but for paused and withheld mail."""
    rows = db.execute(
        "SELECT error, count(DISTINCT mail_id) AS mails,"
        " iif(min(address) = max(address), min(address), NULL) FROM recipient"
        " WHERE state = :state AND error NOTNULL AND NOT withheld"
        f" AND (:state = 'failed' OR {SQL_NOT_PAUSED})"
        " GROUP BY error ORDER BY mails DESC, error LIMIT :most",
        {"state": state, "most": _MOST_CAUSES},
    )
    return [Stuck(*row) for row in rows]


def last_mail_error(db: Database) -> str | None:
    """Return the error of the undelivered mail that was tried last."""
    error: str | None = db.value(
        "SELECT error FROM recipient WHERE state IN ('waiting', 'failed') AND error NOTNULL"
        " AND NOT withheld ORDER BY last_try DESC, mail_id DESC LIMIT 1"
    )
    return error


def next_digest(db: Database) -> float | None:
    """Return when the next digest that has any entry is due."""
    return db.value("SELECT min(due) FROM digest_item WHERE mail_id IS NULL") or None


def oldest_activity(db: Database) -> dict[int, float]:
    """Return, for each repository that is not paused, when its oldest waiting event came."""
    rows = db.execute(
        "SELECT repo_id, min(received) AS oldest FROM activity"
        f" WHERE NOT {pauses.sql_is_paused('activity.repo_id', 'all')} GROUP BY repo_id"
    )
    return {row["repo_id"]: row["oldest"] for row in rows}
