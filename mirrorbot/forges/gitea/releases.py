"""Polls Gitea or Forgejo for releases.

A release keeps the time of its draft, or of its tag, and is listed by that. So a new one is known
by its id, and it can turn up on any page.
"""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from mirrorbot.forges.client import Client
from mirrorbot.forges.gitea.api import ProjectApi
from mirrorbot.forges.gitea.items import as_giteas_release
from mirrorbot.forges.github.items import Release
from mirrorbot.forges.polling import Cursor, Findings, Question

_MOST_RELEASES = 1000  # the newest, which are read and remembered
# The keys of the cursor's notes.
_IDS = "ids"  # of the releases that are known
_TOTAL = "total"  # the list's length
_READ_FROM = "read from"  # the time before which the list was not read


def poll_releases(client: Client, question: Question) -> Iterator[Findings]:
    """Find the releases that have been published, which are those that the cursor does not know."""
    pages = ProjectApi(client, question.project).pages("/releases?draft=false", Release)
    first = next(pages)
    cursor = question.cursor or Cursor(since=first.date)
    known = dict.fromkeys(cursor.notes.get(_IDS, "").split())  # a set that keeps its order
    is_length_same = cursor.notes.get(_TOTAL) == str(first.total)
    if is_length_same and all(each.draft or str(each.id) in known for each in first.items):
        return

    releases: dict[str, Release] = {}
    read_from = 0.0
    for page in chain([first], pages):
        releases |= {str(each.id): each for each in page.items if not each.draft}
        if len(releases) >= _MOST_RELEASES:
            read_from = min(each.published for each in releases.values()) + 1
            break

    # Until ids are known, only its time can tell that a release is new.
    earliest = float(cursor.notes.get(_READ_FROM, int(cursor.since)))
    since = cursor.since
    events = []
    for key, release in reversed(releases.items()):
        if key not in known and release.published >= earliest:
            event = as_giteas_release(release.event(release.author))
            # It is found by comparison, so it is news even if its draft is older than the feed.
            events.append(replace(event, happened=max(release.published, cursor.not_before)))
            since = max(since, release.published)

    ids = list(dict.fromkeys([*releases, *known]))[: 2 * _MOST_RELEASES]
    notes = {_IDS: " ".join(ids), _TOTAL: str(first.total), _READ_FROM: str(read_from)}
    yield Findings(events, Cursor(since=since, notes=notes))
