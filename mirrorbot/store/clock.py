"""The time, for what expires or waits. The wall clock can jump, so a jump is doubted for a day."""

import time

from msgspec import Struct

from mirrorbot.store.database import Database, transaction

JUMP = 3600  # a longer pause between two runs looks the same
DOUBTED_FOR = 86400
_NOTED_EVERY = 60


class Now(Struct, frozen=True):
    earliest: float  # to judge whether something has expired
    latest: float  # to date what will expire


class _State(Struct, frozen=True):
    seen: float
    jumped_from: float | None = None
    jumped_to: float = 0

    def at(self, now: float) -> "_State":
        trusted = self.seen
        if (start := self.jumped_from) is not None:
            lasted = now - self.jumped_to + _NOTED_EVERY
            if 0 <= lasted < DOUBTED_FOR:
                return _State(now, start, self.jumped_to)
            if lasted < 0 or abs(now - start) < abs(now - self.seen):  # the doubt was right
                trusted = start
        return _State(now, trusted, now) if abs(now - trusted) > JUMP else _State(now)


def _stored(db: Database, now: float) -> _State:
    row = db.row("SELECT * FROM clock WHERE seen IS NOT NULL")
    return _State(*row) if row else _State(now)


def read(db: Database) -> Now:
    now = time.time()
    other = _stored(db, now).at(now).jumped_from or now
    return Now(min(now, other), max(now, other))


def observe(db: Database) -> Now:
    """Like `read`, and remembers. What waits for a time does not wait longer for a step back."""
    seen = db.value("SELECT seen FROM clock")
    if seen is None or abs(time.time() - seen) > _NOTED_EVERY:
        with transaction(db):
            before = _stored(db, now := time.time())
            state = before.at(now)
            query = "UPDATE clock SET seen = ?, jumped_from = ?, jumped_to = ?"
            db.execute(query, [now, state.jumped_from, state.jumped_to])
            if now < before.seen:
                _turn_back(db, now, before.seen - now, max(now, state.jumped_from or now))
    return read(db)


def _turn_back(db: Database, now: float, step: float, latest: float) -> None:
    for table, column in [
        ("recipient", "next_try"),
        ("after_sync", "next_try"),
        ("digest_item", "due"),
        ("source", "not_before"),
        ("repo", "next_check"),
    ]:
        db.execute(f"UPDATE {table} SET {column} = {column} - ? WHERE {column} > ?", [step, now])
    for table, column in [
        ("recipient", "first_failure"),
        ("after_sync", "first_failure"),
        ("hold", "alerted"),
    ]:
        db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} > ?", [latest, latest])
