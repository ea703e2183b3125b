"""Tracks how far each mail in the outbox has come for each of its recipients.

In the queries, `+state` keeps SQLite from using the index on states, which would read the rows of
all waiting mail in place of one mail's.
"""

import time
from typing import Literal

from msgspec import Struct

from mirrorbot.store import digests, pauses
from mirrorbot.store.database import Database
from mirrorbot.util.logs import printable
from mirrorbot.util.timing import BackOff

WITHHELD = "withheld: its repository or issue is or was private, and this is no private reader"
BACK_OFF = BackOff(first=10, longest=3600)  # for mail and for `after_sync` events

# A condition on a recipient's row. An alert is about no repository, and so is never paused.
SQL_NOT_PAUSED = f"""NOT EXISTS (
    SELECT 1 FROM mail_about WHERE mail_about.mail_id = recipient.mail_id
    AND {pauses.sql_is_paused("mail_about.repo_id", "mail")})"""
# Another such condition. Its two parameters come from `due_range`.
_DUE = f"state = 'waiting' AND (next_try <= ? OR next_try > ?) AND {SQL_NOT_PAUSED}"
# Sets the time of the first failure. The minimum mends one noted while the clock ran ahead.
SQL_FIRST_FAILURE = "first_failure = min(coalesce(first_failure, :since), :since)"

State = Literal["waiting", "sent", "failed"]


class Unsent(Struct, frozen=True):
    """One recipient who does not have a mail yet."""

    mail_id: int
    address: str
    withheld: bool  # as the gate last said
    released: bool  # the operator has overruled the gate


# What is due


def due_range(due_by: float) -> tuple[float, float]:
    """Return the times up to which, and after which, a next try counts as due.

    A try that lies further ahead than any back-off was planned while the clock ran ahead.
    """
    return due_by, BACK_OFF.impossible_after(time.time())


def next_due(db: Database, after: int, due_by: float) -> int | None:
    """Return the oldest mail with an id above `after` that is due for somebody."""
    query = f"SELECT mail_id FROM recipient WHERE mail_id > ? AND {_DUE} ORDER BY mail_id LIMIT 1"
    return db.value(query, [after, *due_range(due_by)]) or None


def least_tried(db: Database, due_by: float) -> int:
    """Return the due mail whose last try is longest ago, or 0. Of equals, it is the newest."""
    query = f"SELECT mail_id FROM recipient WHERE {_DUE} ORDER BY last_try, mail_id DESC LIMIT 1"
    return db.value(query, due_range(due_by)) or 0


def due_between(db: Database, address: str, after: int, up_to: int, due_by: float) -> list[int]:
    """Return in order the mails that are due for an address, with ids in that range."""
    rows = db.execute(
        f"SELECT mail_id FROM recipient WHERE address = ? AND mail_id BETWEEN ? AND ? AND {_DUE}",
        [address, after + 1, up_to, *due_range(due_by)],
    )
    return sorted(row["mail_id"] for row in rows)


def waiting_for(db: Database, mail_id: int, due_by: float) -> list[str]:
    """Return the addresses for which a mail is due."""
    query = f"SELECT address FROM recipient WHERE mail_id = ? AND +{_DUE}"
    return [address for (address,) in db.execute(query, [mail_id, *due_range(due_by)])]


def was_put_off(db: Database, mail_id: int, address: str) -> bool:
    """Whether a mail has been offered to this address before."""
    query = "SELECT attempts FROM recipient WHERE mail_id = ? AND address = ?"
    return bool(db.value(query, [mail_id, address]))


def shortened_for(db: Database, mail_id: int) -> set[str]:
    """Return the addresses that get a mail's short variant."""
    query = "SELECT address FROM recipient WHERE mail_id = ? AND shortened"
    return {address for (address,) in db.execute(query, [mail_id])}


def put_off_with(db: Database, error: str, due_by: float) -> set[str]:
    """Return the addresses that have a mail which is not due, for that error."""
    rows = db.execute(
        "SELECT address FROM recipient WHERE state = 'waiting' AND error = ?"
        " AND next_try > ? AND next_try <= ?",
        [error, *due_range(due_by)],
    )
    return {address for (address,) in rows}


# What became of a try


def mark_tried(db: Database, mail_id: int, now: float) -> None:
    db.execute("UPDATE recipient SET last_try = ? WHERE mail_id = ?", [now, mail_id])


def mark_sent(db: Database, mail_id: int, addresses: list[str], now: float) -> None:
    """Note that these recipients have got a mail."""
    db.executemany(
        "UPDATE recipient SET state = 'sent', attempts = attempts + 1, error = NULL, withheld = 0,"
        " sent = ? WHERE mail_id = ? AND address = ?",
        [(now, mail_id, address) for address in addresses],
    )
    finish_if_delivered(db, mail_id, now)


def finish_if_delivered(db: Database, mail_id: int, now: float) -> None:
    """Note a mail as delivered if all its recipients have it, and remove its digest entries."""
    is_delivered = db.row(
        "UPDATE mail SET delivered = :now WHERE id = :id AND NOT EXISTS"
        " (SELECT 1 FROM recipient WHERE mail_id = :id AND +state != 'sent') RETURNING 1",
        {"now": now, "id": mail_id},
    )
    if is_delivered:
        digests.remove_delivered(db, mail_id)


def mark_shortened(db: Database, mail_id: int, address: str, *, shortened: bool) -> None:
    """Choose whether an address gets a mail's short variant or the full one."""
    query = "UPDATE recipient SET shortened = ? WHERE mail_id = ? AND address = ?"
    db.execute(query, [shortened, mail_id, address])


def mark_refused(
    db: Database, mail_id: int, address: str, error: str, since: float, *, for_good: bool
) -> None:
    """Note that one recipient was refused, and when to try again unless that is `for_good`.

    `since` counts as the time of the first failure, if there was none before.
    """
    query = "SELECT attempts FROM recipient WHERE mail_id = ? AND address = ?"
    earlier_attempts = db.value(query, [mail_id, address]) or 0
    db.execute(
        "UPDATE recipient SET error = :error, attempts = attempts + 1, state = :state,"
        f" {SQL_FIRST_FAILURE}, next_try = coalesce(last_try, 0) + :wait, given_up = 0"
        " WHERE mail_id = :mail AND address = :address AND NOT withheld",
        {
            "mail": mail_id,
            "address": address,
            "since": since,
            "error": printable(error),
            "state": "failed" if for_good else "waiting",
            "wait": BACK_OFF.wait_after(earlier_attempts + 1),
        },
    )


def mark_transport_down(db: Database, error: str, since: float) -> None:
    """Note an error for all waiting mail. None gets a back-off, so that it leaves in order."""
    db.execute(
        f"UPDATE recipient SET error = :error, {SQL_FIRST_FAILURE} WHERE state = 'waiting'"
        f" AND (error IS NOT :error OR first_failure > :since) AND {SQL_NOT_PAUSED}",
        {"error": printable(error), "since": since},
    )


def give_up(db: Database, failing_since: float) -> None:
    """Fail the mail that has been failing since before that time.

    Alerts and paused mail wait for as long as it takes.
    """
    db.execute(
        "UPDATE recipient SET state = 'failed', given_up = 1"
        " WHERE state = 'waiting' AND first_failure < ?"
        " AND NOT (SELECT is_alert FROM mail WHERE id = mail_id)"
        f" AND {SQL_NOT_PAUSED}",
        [failing_since],
    )


# What the gate asks and answers


def unsent_of_mail(db: Database, mail_id: int) -> list[Unsent]:
    return _unsent(db, "mail_id = ?", mail_id)


def unsent_of_repo(db: Database, repo_id: int) -> list[Unsent]:
    return _unsent(db, "mail_id IN (SELECT mail_id FROM mail_about WHERE repo_id = ?)", repo_id)


def _unsent(db: Database, condition: str, parameter: int) -> list[Unsent]:
    query = "SELECT mail_id, address, withheld, released FROM recipient WHERE +state != 'sent'"
    return [Unsent(*row) for row in db.execute(f"{query} AND {condition}", [parameter])]


def note_withheld(db: Database, unsent: Unsent, *, withheld: bool) -> None:
    """Store the gate's answer: withheld mail counts as failed, and other mail waits again."""
    state = "failed" if withheld else "waiting"
    error = WITHHELD if withheld else None
    db.execute(
        "UPDATE recipient SET withheld = ?, state = ?, error = ?, first_failure = NULL"
        " WHERE mail_id = ? AND address = ?",
        [withheld, state, error, unsent.mail_id, unsent.address],
    )


# How delivery stands


def count(db: Database, state: State) -> int:
    """Count the mails that have at least one recipient in that state."""
    query = "SELECT count(DISTINCT mail_id) FROM recipient WHERE state = ?"
    return int(db.value(query, [state]))


def count_withheld(db: Database) -> dict[str, int]:
    """Return the number of withheld mails for each cause."""
    rows = db.execute(
        "SELECT error, count(DISTINCT mail_id) FROM recipient"
        " WHERE state = 'failed' AND withheld GROUP BY error"
    )
    return {error.removeprefix("withheld: "): mails for error, mails in rows}


def delivered_among(db: Database, mail_ids: set[int]) -> int:
    """Count those of these mails that every recipient has, but for those who may not have it."""
    query = "SELECT 1 FROM recipient WHERE mail_id = ? AND +state != 'sent' AND NOT withheld"
    return sum(1 for mail_id in mail_ids if not db.row(query, [mail_id]))


def oldest_waiting(db: Database) -> float | None:
    """Return when the oldest mail that waits, and is not paused, was queued."""
    first = f"SELECT min(mail_id) FROM recipient WHERE state = 'waiting' AND {SQL_NOT_PAUSED}"
    return db.value(f"SELECT queued FROM mail WHERE id = ({first})") or None


def last_delivery(db: Database) -> float:
    """Return when a mail last reached the last of its recipients, or 0."""
    return db.value("SELECT max(delivered) FROM mail") or 0.0
