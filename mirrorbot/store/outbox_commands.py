"""Lists, retries, releases and drops queued mail, as the operator asks."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from mirrorbot.errors import UsageError
from mirrorbot.store import deliveries, digests, receipts
from mirrorbot.store.database import Database, Row, transaction
from mirrorbot.store.deliveries import State


class Recipient(Struct, frozen=True):
    """How far a mail has come for one address."""

    address: str
    state: State
    shortened: bool  # it gets the short variant, since the full mail was too large
    attempts: int
    error: str | None


class Entry(Struct, frozen=True):
    """One mail, as `outbox list` shows it."""

    id: int
    repo: str | None
    message_id: str
    subject: str
    queued: float
    recipients: tuple[Recipient, ...]


def entries(
    db: Database, repo_id: int | None, commit: str | None, *, with_sent: bool
) -> Iterator[Entry]:
    """Yield the mails that are not delivered yet, or all of them, oldest first.

    `repo_id` takes only one repository's, and `commit` only those that show an id that starts so.
    """
    rows = db.execute(
        "SELECT mail.id, repo.name, message_id, subject, queued,"
        " address, state, shortened, attempts, recipient.error"
        " FROM mail JOIN recipient ON mail_id = mail.id LEFT JOIN repo ON repo.id = repo_id"
        " WHERE (:with_sent OR delivered IS NULL) AND (:any_repo OR repo_id = :repo)"
        " AND (:any_commit OR shows LIKE :pattern) ORDER BY mail.id, address",
        {
            "with_sent": with_sent,
            "any_repo": not repo_id,
            "repo": repo_id,
            "any_commit": not commit,
            "pattern": f"{commit}%",
        },
    )
    mail_columns = itemgetter("id", "name", "message_id", "subject", "queued")
    for (mail_id, repo, message_id, subject, queued), its_rows in groupby(rows, key=mail_columns):
        recipients = tuple(map(_recipient, its_rows))
        yield Entry(mail_id, repo, message_id, subject, queued, recipients)


def _recipient(row: Row) -> Recipient:
    shortened = bool(row["shortened"])
    return Recipient(row["address"], row["state"], shortened, row["attempts"], row["error"])


def require(db: Database, mail_ids: Iterable[int]) -> None:
    """Raise UsageError unless the outbox has all these mails."""
    for mail_id in mail_ids:
        if not db.row("SELECT 1 FROM mail WHERE id = ?", [mail_id]):
            raise UsageError(f"the outbox has no mail {mail_id}; see `mirrorbot outbox list`")


def retry(db: Database, repo_id: int | None) -> int:
    """Make all mail, or one repository's, due now for those from whom it is not withheld.

    Returns the number of mails.
    """
    of_repo = "SELECT mail_id FROM mail_about WHERE repo_id = :repo"
    condition = f"NOT withheld AND (:repo IS NULL OR mail_id IN ({of_repo}))"
    return _make_due(db, condition, {"repo": repo_id})


def release(db: Database, mail_ids: list[int]) -> int:
    """Make these mails due now for everyone who does not have them, overruling the gate.

    Returns the number of mails that somebody lacked.
    """
    with transaction(db):
        require(db, mail_ids)
        condition = "mail_id IN (SELECT value FROM json_each(:ids))"
        return _make_due(db, condition, {"ids": json.dumps(mail_ids)})


def release_newer(db: Database, mail_id: int) -> None:
    """Overrule the gate for all mail that was queued after that one."""
    db.execute("UPDATE recipient SET released = 1 WHERE mail_id > ?", [mail_id])


def _make_due(db: Database, condition: str, parameters: dict[str, object]) -> int:
    """Give a fresh start to the unsent rows that meet an SQL condition, and count their mails."""
    rows = db.execute(
        "UPDATE recipient SET state = 'waiting', next_try = 0, first_failure = NULL, error = NULL,"
        " reported = 0, released = released OR withheld, withheld = 0"
        f" WHERE state != 'sent' AND {condition} RETURNING mail_id",
        parameters,
    )
    return len({row["mail_id"] for row in rows})


def drop(db: Database, mail_ids: list[int]) -> None:
    """Delete mails, and leave receipts for `explain`. Raises UsageError for an unknown id."""
    with transaction(db):
        require(db, mail_ids)
        for mail_id in mail_ids:
            db.execute(
                "UPDATE push SET mails = mails - 1 WHERE (repo_id, number) IN ("
                " SELECT push_mail.repo_id, number FROM push_mail JOIN mail ON id = mail_id"
                " WHERE id = ? AND delivered IS NULL)",
                [mail_id],
            )
            receipts.note_dropped_mail(db, mail_id)
            db.execute("DELETE FROM mail WHERE id = ?", [mail_id])


def drop_undelivered(db: Database, repo_id: int, now: float) -> int:
    """Delete a repository's undelivered mail and digest entries, and return the number of mails.

    Mail that somebody has got stays on record for them.
    """
    with transaction(db, durable=True):
        mail_ids = _undelivered(db, repo_id)
        for mail_id in mail_ids:
            if db.row("SELECT 1 FROM recipient WHERE mail_id = ? AND state = 'sent'", [mail_id]):
                receipts.note_dropped_mail(db, mail_id, keeps_sent=True)
                db.execute("DELETE FROM recipient WHERE mail_id = ? AND state != 'sent'", [mail_id])
                deliveries.finish_if_delivered(db, mail_id, now)
            else:
                drop(db, [mail_id])
        digests.remove_unqueued(db, repo_id)
    return len(mail_ids)


def _undelivered(db: Database, repo_id: int) -> list[int]:
    rows = db.execute(
        "SELECT DISTINCT id FROM mail JOIN recipient ON mail_id = id"
        " WHERE repo_id = ? AND state != 'sent' ORDER BY id",
        [repo_id],
    )
    return [mail_id for (mail_id,) in rows]
