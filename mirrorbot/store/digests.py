"""The entries of digests. One stays until its digest is delivered, so that it can be taken out."""

import json
from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import astuple

from mirrorbot.model import About, DigestItem
from mirrorbot.store import pauses, receipts
from mirrorbot.store.clock import JUMP
from mirrorbot.store.database import Database

_IS_PAUSED = pauses.sql_is_paused("digest_item.repo_id", "mail")
# One that was added well after now is from a time when the clock ran ahead.
_IS_DUE = f"""mail_id IS NULL AND (due <= :now OR digest_item.added > :now + {JUMP})
    AND NOT {_IS_PAUSED}"""


class Entry(Struct, frozen=True):
    id: int
    item: DigestItem
    about: About
    is_paused: bool


def add(db: Database, about: About, item: DigestItem, now: float) -> None:
    lines = json.dumps(item.lines)
    db.executemany(
        "INSERT INTO digest_item (repo_id, period, kind, topic, address, due, lines, added, push)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(*astuple(about), to, item.due, lines, now, item.push) for to in item.recipients],
    )


def addresses_due(db: Database, now: float) -> list[str]:
    query = f"SELECT DISTINCT address FROM digest_item WHERE {_IS_DUE}"
    return [address for (address,) in db.execute(query, {"now": now})]


def due_for(db: Database, address: str, now: float) -> list[Entry]:
    return _entries(db, f"address = :address AND {_IS_DUE}", address=address, now=now)


def waiting_mails(db: Database) -> list[int]:
    """Return the ids of the digests that wait in the outbox."""
    rows = db.execute(
        "SELECT DISTINCT mail_id FROM digest_item CROSS JOIN recipient USING (mail_id)"
        " WHERE digest_item.mail_id NOTNULL AND state = 'waiting'"
    )
    return [mail_id for (mail_id,) in rows]


def in_mail(db: Database, mail_id: int) -> list[Entry]:
    return _entries(db, "mail_id = :mail", mail=mail_id)


def _entries(db: Database, condition: str, **parameters: object) -> list[Entry]:
    """Return the entries that meet a condition, in the order of their repositories."""
    rows = db.execute(
        f"SELECT digest_item.*, name, {_IS_PAUSED} AS is_paused"
        " FROM digest_item JOIN repo ON repo.id = repo_id"
        f" WHERE {condition} ORDER BY name, digest_item.id",
        parameters,
    )
    return [
        Entry(
            row["id"],
            DigestItem(
                (row["address"],),
                row["name"],
                row["due"],
                tuple(json.loads(row["lines"])),
                topic=row["topic"],
            ),
            About(row["repo_id"], row["period"], row["kind"], row["topic"]),
            bool(row["is_paused"]),
        )
        for row in rows
    ]


def move(db: Database, entries: Iterable[Entry], mail_id: int | None) -> None:
    """Put entries into a queued digest; or, with None, let them wait for another."""
    rows = [(mail_id, entry.id) for entry in entries]
    db.executemany("UPDATE digest_item SET mail_id = ? WHERE id = ?", rows)


def remove_withheld(db: Database, entries: Iterable[Entry]) -> None:
    for entry in entries:
        _remove(db, "id = ?", entry.id, "withheld")


def remove_delivered(db: Database, mail_id: int) -> None:
    _remove(db, "mail_id = ?", mail_id, "sent")


def remove_unqueued(db: Database, repo_id: int) -> None:
    _remove(db, "repo_id = ? AND mail_id IS NULL", repo_id, "dropped")


def _remove(db: Database, condition: str, value: int, ending: receipts.Ending) -> None:
    receipts.note_digest_entries(db, condition, [value], ending)
    db.execute(f"DELETE FROM digest_item WHERE {condition}", [value])


def edit(db: Database, repo_id: int, change: Callable[[str], str]) -> None:
    """Change each line of a repository's entries."""
    rows = db.execute("SELECT id, lines FROM digest_item WHERE repo_id = ?", [repo_id])
    db.executemany(
        "UPDATE digest_item SET lines = ? WHERE id = ?",
        [(json.dumps([*map(change, json.loads(lines))]), item_id) for item_id, lines in rows],
    )
