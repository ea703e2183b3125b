"""Stores how long each host has asked us to wait, and what is left of our allowances there.

Every request obeys this, whichever process makes it. A read-only database notes nothing.
"""

import time
from pathlib import Path

from msgspec import Struct

from mirrorbot.errors import RateLimitedError
from mirrorbot.store.database import Database
from mirrorbot.util.logs import printable
from mirrorbot.util.text import timestamp
from mirrorbot.util.urls import GitUrl

LONGEST_WAIT = 86400  # seconds; a host that asks for more gets only this
SLEPT_THROUGH = 10  # a longer wait ends the work, which is done again later
_SMALLEST_RESERVE = 3
_SHORT_WAIT = 60  # after a limit that names no time
# What seems to be noted in the future is from before the clock was set back, and would last too
# long. The minute is for what another process has noted just now.
_NOTED_IN_THE_PAST = "noted < :now + 60"


class Wait(Struct, frozen=True):
    """Says until when a host or an allowance, named by `key`, is not to be asked, and why."""

    key: str
    until: float
    reason: str

    def __str__(self) -> str:
        return f"{self.key} {self.reason}, so it is not asked until {timestamp(self.until)}"


class Allowance(Struct, frozen=True):
    """The requests that an API grants until its count starts anew."""

    total: int
    remaining: int
    resets: float

    @property
    def spare(self) -> int:
        """Count the requests that polls may still use, which can be below zero.

        A twentieth is kept back for listings, and for asking who pushed and what is private.
        """
        return self.remaining - max(self.total // 20, _SMALLEST_RESERVE)


def host_key(url: GitUrl) -> str:
    return f"{url.host}:{url.port}"


def note_wait(db: Database, key: str, seconds: float, reason: str) -> Wait:
    """Store a wait of `seconds` and return it, or return a longer one that is in force.

    `reason` follows the key in a sentence, as "has set a rate limit" does.
    """
    now = time.time()
    wait = Wait(key, now + min(seconds, LONGEST_WAIT), printable(reason))
    if not db.is_read_only:
        longer = next((each for each in waits(db, key) if each.until > wait.until), None)
        if longer:
            return longer
        row = [key, wait.until, wait.reason, now]
        db.execute("INSERT OR REPLACE INTO host_wait VALUES (?, ?, ?, ?)", row)
    return wait


def waits(db: Database, key: str | None = None) -> list[Wait]:
    """Return the waits that are in force: all, or the one of a key."""
    rows = db.execute(
        "SELECT key, until, reason FROM host_wait"
        f" WHERE coalesce(key = :key, 1) AND until >= :now AND {_NOTED_IN_THE_PAST}",
        {"key": key, "now": time.time()},
    )
    return [Wait(*row) for row in rows]


def obey(db: Database, key: str, longest_sleep: float = SLEPT_THROUGH) -> None:
    """Sleep through a short wait. Raises RateLimitedError for a long one."""
    for wait in waits(db, key):
        _sleep_through(wait, longest_sleep)


def _sleep_through(wait: Wait, longest_sleep: float) -> None:
    seconds = wait.until - time.time()
    if seconds > longest_sleep:
        raise RateLimitedError(str(wait))
    time.sleep(max(seconds, 0))


# What a read-only database could not note, by its path and the host. It lasts for this process.
_unstored: dict[tuple[Path, str], Wait] = {}


class HostWaits(Struct, frozen=True):
    """Implements `remote.waits.Waits` with the waits that the database holds."""

    db: Database
    longest_sleep: float = SLEPT_THROUGH

    def obey(self, url: GitUrl) -> None:
        for wait in self._of(url):
            _sleep_through(wait, self.longest_sleep)

    def check(self, url: GitUrl) -> None:
        for wait in self._of(url):
            raise RateLimitedError(str(wait))

    def note(self, url: GitUrl, seconds: float | None) -> RateLimitedError:
        seconds = _SHORT_WAIT if seconds is None else seconds
        wait = note_wait(self.db, host_key(url), seconds, "has set a rate limit")
        if self.db.is_read_only:
            _unstored[self.db.path, wait.key] = wait
        return RateLimitedError(str(wait))

    def share(self, url: GitUrl, other: GitUrl) -> None:
        if host_key(url) != host_key(other):
            for wait in self._of(url):
                self.note(other, wait.until - time.time())

    def _of(self, url: GitUrl) -> list[Wait]:
        if not url.host:  # a path
            return []
        found = waits(self.db, host_key(url))
        unstored = _unstored.get((self.db.path, host_key(url)))
        if unstored and unstored.until > time.time():
            found.append(unstored)
        return found


def note_allowance(db: Database, key: str, allowance: Allowance) -> None:
    if not db.is_read_only:
        row = [key, allowance.total, allowance.remaining, allowance.resets, time.time()]
        db.execute("INSERT OR REPLACE INTO allowance VALUES (?, ?, ?, ?, ?)", row)


def allowances(db: Database) -> dict[str, Allowance]:
    """Return, by their keys, the allowances whose count has not started anew since."""
    rows = db.execute(
        "SELECT key, total, remaining, resets FROM allowance"
        f" WHERE resets BETWEEN :now AND :now + {LONGEST_WAIT} AND {_NOTED_IN_THE_PAST}",
        {"now": time.time()},
    )
    return {key: Allowance(*rest) for key, *rest in rows}


def spent_allowances(db: Database) -> list[Wait]:
    """Return a wait for each allowance that has nothing to spare for polls."""
    reason = "has nearly used up its rate limit"
    return [Wait(key, a.resets, reason) for key, a in allowances(db).items() if a.spare <= 0]
