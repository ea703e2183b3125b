"""Decides from when on a feed that has never been read is news. Usually that is the present."""

import time

from mirrorbot.config import Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.store.feeds import FeedRecord
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.timing import is_recent

# All in seconds.
_ON_TIME_WITHIN = 60  # a later first poll looks back to when its feed came to be wanted
_LONGEST_LOOK_BACK_AFTER_ERRORS = 86400
_NEW_FOR = 30 * 86400  # one that is found later has probably been private, and has a long past
_WANTED_AT_ONCE_WITHIN = 3600  # after its repository was found; the daemon may need a round


def start_in_the_past(repo: Repo, record: RepoRecord, feed: FeedRecord) -> float | None:
    """Return the time that a feed's first poll looks back to, or None if it starts at present."""
    now = time.time()
    if isinstance(repo, DiscoveredRepo) and _is_all_news(repo, record, feed):
        start = repo.created
    elif is_recent(feed.wanted_since, _ON_TIME_WITHIN, now):
        return None
    else:
        start = min(feed.wanted_since, now)
    if feed.error:  # it may have been refused for months
        return max(start, now - _LONGEST_LOOK_BACK_AFTER_ERRORS)
    return start


def _is_all_news(repo: DiscoveredRepo, record: RepoRecord, feed: FeedRecord) -> bool:
    """Whether a repository was created while discovery ran, and a route wanted this feed then."""
    if not repo.is_new or record.added is None:
        return False
    was_found_soon = record.added - repo.created < _NEW_FOR
    was_wanted_at_once = feed.wanted_since - record.added < _WANTED_AT_ONCE_WITHIN
    return was_found_soon and was_wanted_at_once
