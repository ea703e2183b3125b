"""Reads what the top of each of a mirror's pages says: whose mirror it is, and how fresh."""

import time

from msgspec import Struct

from mirrorbot.fleet.problems import is_overdue
from mirrorbot.store import holds, pauses
from mirrorbot.web.pages.censor import public_address
from mirrorbot.web.reading.published import PublicMirror


class Lag(Struct, frozen=True):
    """Why a mirror may be behind its upstream."""

    label: str  # as on the front page
    reason: str


class PageHeader(Struct, frozen=True):
    """A mirror's upstream, and how closely the mirror follows it."""

    upstream: str | None  # None: it is on this machine
    synced: float | None
    lag: Lag | None


def page_header(mirror: PublicMirror) -> PageHeader:
    """Read the header of a mirror's pages. That is cheap, as it reads nothing of other mirrors."""
    upstream = public_address(mirror.repo.upstream)
    return PageHeader(upstream, mirror.record.last_success, _lag(mirror))


def _lag(mirror: PublicMirror) -> Lag | None:
    """Return the gravest reason why a mirror may be behind, or None if there is none."""
    record = mirror.record
    if record.damage:
        return Lag("failing", "The mirror is damaged")
    if record.error:
        return Lag("failing", "The last sync failed")
    if pauses.stops_syncing(mirror.db, record.id):
        return Lag("paused", "The mirror is paused")
    if holds.of_repo(mirror.db, record.id):
        return Lag("held", "A change upstream is held")
    if is_overdue(mirror.repo, record.last_attempt or record.added, time.time()):
        return Lag("stale", "Syncs have stopped coming")
    return None
