"""Decides where a feed's first poll starts. Usually that is the present, so it mails nothing."""

import time

from mirrorbot.activity.feeds import RUNS
from mirrorbot.config import Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.store.feeds import FeedRecord
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.timing import is_recent

_MINUTE, _HOUR, _DAY = 60, 3600, 86400


def look_back_to(repo: Repo, record: RepoRecord, feed: FeedRecord) -> float | None:
    """Return the time that a feed's first poll looks back to, or None if it starts at present."""
    now = time.time()
    if feed.error and not is_recent(feed.wanted_since, _DAY, now):
        return now - _DAY  # the feed may have lacked a token for months
    if isinstance(repo, DiscoveredRepo) and _starts_at_creation(repo, record, feed):
        return repo.created
    is_on_time = not feed.error and is_recent(feed.wanted_since, _MINUTE, now)
    return None if is_on_time else min(feed.wanted_since, now)


def _starts_at_creation(repo: DiscoveredRepo, record: RepoRecord, feed: FeedRecord) -> bool:
    """Whether all of a feed is news, because its repository is new."""
    if not repo.is_new or record.added is None:
        return False
    # The repository may have been private so far, and its runs would name deleted branches.
    if feed.name == RUNS:
        return False
    # A repository that is found later has probably been private, and has a long past.
    was_found_soon = record.added - repo.created < 30 * _DAY
    # A route that is added later gets nothing of the past.
    was_wanted_when_found = feed.wanted_since - record.added < _HOUR
    return was_found_soon and was_wanted_when_found
