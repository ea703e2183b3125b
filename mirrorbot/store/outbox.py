"""Queues rendered mail, and reads it back.

`deliveries.py` tracks how far each mail has come for each recipient, and `outbox_commands.py` has
what the operator can do to the queue.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import astuple

from mirrorbot.model import About, DigestItem, Mail, Mentions, Outgoing
from mirrorbot.store import digests
from mirrorbot.store.database import Database, transaction

MAILDIR = ""  # the recipient of a mail that has no other
ANY_OBJECT = ""  # among the objects of a mail that may list any


def add(db: Database, about: About, mails: Iterable[Outgoing], now: float) -> int:
    """Queue mails and digest entries about one repository, and return the number of mails."""
    added = 0
    with transaction(db, durable=True):
        for mail in mails:
            if isinstance(mail, DigestItem):
                digests.add(db, about, mail, now)
                continue
            mail_id = _insert(db, mail, about.repo_id, now)
            _set_about(db, mail_id, [about])
            _link_to_pushes(db, mail_id, about.repo_id, mail.pushes)
            added += 1
    return added


def add_alerts(db: Database, mails: list[Mail], now: float) -> int:
    """Queue mails to the operator, and return their number."""
    for mail in mails:
        with transaction(db, durable=True):
            mail_id = _insert(db, mail, repo_id=None, now=now)
            db.execute("UPDATE mail SET is_alert = 1 WHERE id = ?", [mail_id])
    return len(mails)


def add_digest(db: Database, mail: Mail, entries: list[digests.Entry], now: float) -> None:
    """Queue a digest, and tie its entries to it until it is delivered."""
    mail_id = _insert(db, mail, repo_id=None, now=now)
    _set_about(db, mail_id, [entry.about for entry in entries])
    digests.move(db, entries, mail_id)


def replace_digest(db: Database, mail_id: int, mail: Mail, entries: list[digests.Entry]) -> None:
    """Give a queued digest a new text that has only these entries. The others wait again."""
    rewrite(db, mail_id, mail.subject, mail.data, mail.short_data, mail.mentions.outline)
    db.execute("DELETE FROM mail_about WHERE mail_id = ?", [mail_id])
    _set_about(db, mail_id, [entry.about for entry in entries])
    digests.move(db, digests.in_mail(db, mail_id), None)
    digests.move(db, entries, mail_id)


def _insert(db: Database, mail: Mail, repo_id: int | None, now: float) -> int:
    """Store a mail with its text, the objects that it lists and its recipients. Return its id."""
    mail_id: int = db.value(
        "INSERT INTO mail (repo_id, message_id, subject, queued, shows)"
        " VALUES (?, ?, ?, ?, ?) RETURNING id",
        [repo_id, mail.message_id, mail.subject, now, mail.mentions.shows],
    )
    query = "INSERT INTO mail_data VALUES (?, ?, ?, ?)"
    db.execute(query, [mail_id, mail.data, mail.short_data, mail.mentions.outline])
    objects = [(mail_id, each) for each in set(mail.mentions.lists)]
    db.executemany("INSERT INTO mail_object VALUES (?, ?)", objects)
    db.executemany(
        "INSERT INTO recipient (mail_id, address) VALUES (?, ?)",
        [(mail_id, address) for address in mail.recipients or (MAILDIR,)],
    )
    return mail_id


def _set_about(db: Database, mail_id: int, abouts: list[About]) -> None:
    rows = [(mail_id, *astuple(each)) for each in set(abouts)]
    db.executemany("INSERT INTO mail_about VALUES (?, ?, ?, ?, ?)", rows)


def _link_to_pushes(db: Database, mail_id: int, repo_id: int, numbers: Sequence[int]) -> None:
    """Note in the push log that a mail tells of the pushes with these numbers."""
    db.executemany(
        "INSERT INTO push_mail VALUES (?, ?, ?)", [(mail_id, repo_id, number) for number in numbers]
    )
    db.executemany(
        "UPDATE push SET mails = mails + 1 WHERE repo_id = ? AND number = ?",
        [(repo_id, number) for number in numbers],
    )


def rewrite(
    db: Database, mail_id: int, subject: str, data: bytes, short: bytes | None, outline: str
) -> None:
    """Replace the text of a stored mail. Its recipients and their states stay."""
    db.execute("UPDATE mail SET subject = ? WHERE id = ?", [subject, mail_id])
    query = "UPDATE mail_data SET data = ?, short_data = ?, outline = ? WHERE mail_id = ?"
    db.execute(query, [data, short, outline, mail_id])


def content(db: Database, mail_id: int) -> tuple[bytes, bytes | None] | None:
    """Return a mail's bytes and those of its short variant, or None if the mail is gone."""
    row = db.row("SELECT data, short_data FROM mail_data WHERE mail_id = ?", [mail_id])
    return (row["data"], row["short_data"]) if row else None


def message_id_and_time(db: Database, mail_id: int) -> tuple[str, float]:
    """Return a mail's Message-ID, and when it was queued."""
    (row,) = db.execute("SELECT message_id, queued FROM mail WHERE id = ?", [mail_id])
    return row["message_id"], row["queued"]


def about(db: Database, mail_id: int) -> list[About]:
    """Return what a mail is about: one thing, or several for a digest, or none for an alert."""
    query = "SELECT repo_id, period, kind, topic FROM mail_about WHERE mail_id = ?"
    return [About(*row) for row in db.execute(query, [mail_id])]


def is_alert(db: Database, mail_id: int) -> bool:
    return bool(db.value("SELECT is_alert FROM mail WHERE id = ?", [mail_id]))


def mentions(db: Database, repo_id: int) -> Iterator[tuple[int, str, Mentions]]:
    """Yield the id, subject and Mentions of a repository's mails, and of all digests and alerts."""
    query = "SELECT id, subject, shows FROM mail WHERE repo_id = ? OR repo_id IS NULL"
    for mail_id, subject, shows in db.execute(query, [repo_id]):
        outline = db.value("SELECT outline FROM mail_data WHERE mail_id = ?", [mail_id])
        rows = db.execute("SELECT object FROM mail_object WHERE mail_id = ?", [mail_id])
        yield mail_id, subject, Mentions(shows, tuple(row["object"] for row in rows), outline)


def newest_id(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(id), 0) FROM mail"))


def newer_mails(db: Database, mail_id: int) -> list[Mail]:
    """Return the mails that were queued after that one, without their recipients."""
    rows = db.execute(
        "SELECT message_id, subject, data FROM mail JOIN mail_data ON mail_id = id"
        " WHERE id > ? ORDER BY id",
        [mail_id],
    )
    return [Mail(message_id, subject, (), data) for message_id, subject, data in rows]


def unreported_failures(db: Database) -> list[tuple[int, str, str]]:
    """Return the mail's id, the address and the error of each failure that no alert has told of.

    Failed alerts are left out, since alerts about alerts would never end.
    """
    rows = db.execute(
        "SELECT id, address, error FROM recipient JOIN mail ON id = mail_id"
        " WHERE state = 'failed' AND NOT reported AND NOT is_alert ORDER BY id"
    )
    return [(mail_id, address, error) for mail_id, address, error in rows]


def note_reported(db: Database, failures: list[tuple[int, str, str]]) -> None:
    """Note that an alert has told of these failures."""
    query = "UPDATE recipient SET reported = 1 WHERE mail_id = ? AND address = ?"
    db.executemany(query, [(mail_id, address) for mail_id, address, _error in failures])


def prune(db: Database, delivered_before: float) -> None:
    """Delete the mail that was delivered before that time, and give its space back."""
    if db.row("SELECT 1 FROM mail WHERE delivered < ? LIMIT 1", [delivered_before]):
        db.execute("DELETE FROM mail WHERE delivered < ?", [delivered_before])
        db.script("PRAGMA incremental_vacuum")
