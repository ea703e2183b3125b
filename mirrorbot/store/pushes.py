"""Stores the push log: each repository's pushes, numbered from 1.

A push's *rows* are the commits that its mail lists, each with its label.
"""

import json
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from mirrorbot.model import ZERO_ID, About, Label, Push, Pusher, RefUpdate, short_name
from mirrorbot.store import decisions
from mirrorbot.store.database import Database, Row
from mirrorbot.util.logs import printable
from mirrorbot.util.text import decode, encode

MOST_ROWS = 10_000  # of a larger push, only the last rows are stored
_CORRECTABLE_FOR = 86400  # seconds in which a late event can still name a push's pusher
_LONGEST_PUSHER_NAME = 200
_COLUMNS = "number, time, ref, old, new, ref_type, forced, pusher, pusher_source, mails, row_count"


class LoggedPush(Struct, frozen=True):
    """A push as the log has it, without its rows."""

    number: int
    time: float
    update: RefUpdate
    ref_type: str
    forced: bool
    pusher: Pusher
    mails: int  # how many tell of it
    row_count: int  # with those that are not stored

    @property
    def name(self) -> str:
        return short_name(self.update.ref)


def _logged(row: Row) -> LoggedPush:
    return LoggedPush(
        number=row["number"],
        time=row["time"],
        update=RefUpdate(decode(row["ref"]), row["old"], row["new"]),
        ref_type=row["ref_type"],
        forced=bool(row["forced"]),
        pusher=Pusher(row["pusher"], row["pusher_source"]),
        mails=row["mails"],
        row_count=row["row_count"],
    )


def newest(db: Database, repo_id: int, limit: int, skip: int = 0) -> list[LoggedPush]:
    """Return up to `limit` pushes, newest first, after leaving out the newest `skip`."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM push WHERE repo_id = ? ORDER BY number DESC LIMIT ? OFFSET ?",
        [repo_id, limit, skip],
    )
    return list(map(_logged, rows))


def count(db: Database, repo_id: int) -> int:
    return int(db.value("SELECT count(*) FROM push WHERE repo_id = ?", [repo_id]))


def find(
    db: Database, repo_id: int, number: int
) -> tuple[LoggedPush, list[tuple[Label, str]]] | None:
    """Return a push and its stored rows, or None if the log has no such number."""
    query = f"SELECT {_COLUMNS}, rows FROM push WHERE repo_id = ? AND number = ?"
    row = db.row(query, [repo_id, number])
    if not row:
        return None
    return _logged(row), json.loads(row["rows"])


def numbered(db: Database, repo_id: int, numbers: list[int]) -> list[LoggedPush]:
    """Return those of these pushes that are in the log, oldest first."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM push WHERE repo_id = ?"
        " AND number IN (SELECT value FROM json_each(?)) ORDER BY number",
        [repo_id, json.dumps(numbers)],
    )
    return list(map(_logged, rows))


def last_with(db: Database, repo_id: int, label: Label, start: str) -> int | None:
    """Return the number of the last push that has a row with this label and start of an id."""
    query = "SELECT number FROM push WHERE repo_id = ? AND instr(rows, ?) ORDER BY 1 DESC LIMIT 1"
    row_as_json = f'["{label}", "{start}'
    return db.value(query, [repo_id, row_as_json]) or None


def rows_with(db: Database, repo_id: int, start: str) -> list[tuple[int, Label, str]]:
    """Return the push's number, the label and the id of each row whose id starts so."""
    query = "SELECT number, rows FROM push WHERE repo_id = ? AND instr(rows, ?) ORDER BY number"
    id_as_json = f'", "{start}'  # as it follows any label
    found = []
    for number, rows in db.execute(query, [repo_id, id_as_json]):
        for label, object_id in json.loads(rows):
            if object_id.startswith(start) and object_id != ZERO_ID:
                found.append((number, label, object_id))
    return found


def that_set_tag(db: Database, repo_id: int, value: str) -> list[LoggedPush]:
    """Return the pushes that have pointed a tag at this object."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM push WHERE repo_id = ? AND new = ? AND ref_type != 'branch'"
        " ORDER BY number",
        [repo_id, value],
    )
    return list(map(_logged, rows))


def last_time(db: Database, repo_id: int) -> float | None:
    """Return when a repository's last push was seen."""
    return db.value("SELECT max(time) FROM push WHERE repo_id = ?", [repo_id]) or None


def per_day(db: Database, repo_id: int, since: float) -> dict[int, int]:
    """Count a repository's pushes on each day since that time. Days are numbered from 1970."""
    rows = db.execute(
        "SELECT CAST(time / 86400 AS INTEGER) AS day, count(*) AS pushes FROM push"
        " WHERE repo_id = ? AND time >= ? GROUP BY day",
        [repo_id, since],
    )
    return {row["day"]: row["pushes"] for row in rows}


def mail_state(
    db: Database, repo_id: int, push: LoggedPush
) -> Literal["none", "waiting", "failed", "sent"]:
    """Sum up a push's mail by the state of the recipient who is worst off."""
    rows = db.execute(
        "SELECT DISTINCT state FROM push_mail CROSS JOIN recipient USING (mail_id)"
        " WHERE repo_id = ? AND number = ?",
        [repo_id, push.number],
    )
    states = {state for (state,) in rows}
    if "failed" in states:
        return "failed"
    if "waiting" in states:
        return "waiting"
    return "sent" if push.mails else "none"  # sent mail may have left the outbox


def next_number(db: Database, repo_id: int) -> int:
    """Return the number of the next push. None is used twice, even if its push is forgotten."""
    return int(db.value("SELECT last_push FROM repo WHERE id = ?", [repo_id]) or 0) + 1


def add(db: Database, about: About, pushes: Iterable[Push], time: float) -> None:
    """Log the pushes of a sync, and note the highest number so that it is not used again."""
    for push in pushes:
        db.execute(
            f"INSERT INTO push (repo_id, {_COLUMNS}, rows, period)"
            " VALUES (:repo, :number, :time, :ref, :old, :new, :ref_type, :forced,"
            " :pusher, :pusher_source, 0, :row_count, :rows, :period)",
            {
                "repo": about.repo_id,
                "number": push.update.number,
                "time": time,
                "ref": encode(push.update.ref),
                "old": push.update.old,
                "new": push.update.new,
                "ref_type": push.ref_type,
                "forced": push.forced,
                "pusher": printable(push.pusher.name[:_LONGEST_PUSHER_NAME]),
                "pusher_source": push.pusher.source,
                "row_count": len(push.rows),
                "rows": json.dumps(push.rows[-MOST_ROWS:]),
                "period": about.period,
            },
        )
    db.execute(
        "UPDATE repo SET last_push = max(last_push,"
        " (SELECT coalesce(max(number), 0) FROM push WHERE repo_id = id)) WHERE id = ?",
        [about.repo_id],
    )


def correct_pusher(db: Database, repo_id: int, event: RefUpdate, received: float) -> bool:
    """Name the pusher of a push that was logged before its event came.

    Returns whether there was such a push.
    """
    if not event.pusher:
        return False
    changed = db.execute(
        "UPDATE push SET pusher = :pusher, pusher_source = 'reported'"
        " WHERE repo_id = :repo AND number = ("
        " SELECT max(number) FROM push WHERE repo_id = :repo AND time > :since AND ref = :ref"
        " AND (old IS :old OR :old_is_untold) AND new IS :new AND pusher_source != 'reported')"
        " RETURNING 1",
        {
            "pusher": event.pusher,
            "repo": repo_id,
            "since": received - _CORRECTABLE_FOR,
            "ref": encode(event.ref),
            "old": event.old,
            "new": event.new,
            # The event of a deletion need not say what the ref was.
            "old_is_untold": not event.old and not event.new,
        },
    )
    return bool(changed)


def keep_only_period(db: Database, repo_id: int, period: int) -> None:
    """Forget the pushes that are not from that public period."""
    others = "SELECT number FROM push WHERE repo_id = :repo AND period IS NOT :period"
    for table in ("push_mail", "push"):
        query = f"DELETE FROM {table} WHERE repo_id = :repo AND number IN ({others})"
        db.execute(query, {"repo": repo_id, "period": period})
    decisions.forget_unlogged(db, repo_id)


def blank_ids(db: Database, repo_id: int, purged: set[str]) -> None:
    """Put zeros in the place of purged ids, since a server could still be asked for them by id."""

    def blanked(object_id: str | None) -> str | None:
        return ZERO_ID if object_id in purged else object_id

    this_push = "WHERE repo_id = ? AND number = ?"
    # One push is read at a time, since the rows of all may not fit into memory.
    for (number,) in db.execute("SELECT number FROM push WHERE repo_id = ?", [repo_id]):
        (push,) = db.execute(f"SELECT old, new, rows FROM push {this_push}", [repo_id, number])
        old, new, rows = push
        cleaned = json.dumps([(label, blanked(each)) for label, each in json.loads(rows)])
        if cleaned != rows or not purged.isdisjoint([old, new]):
            query = f"UPDATE push SET old = ?, new = ?, rows = ? {this_push}"
            db.execute(query, [blanked(old), blanked(new), cleaned, repo_id, number])
