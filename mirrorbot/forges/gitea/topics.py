"""Polls Gitea or Forgejo for issues and pull requests, with their comments and reviews.

One list tells which topics have changed, and only those are asked about.
"""

from collections.abc import Iterator

from msgspec import Struct, field, json

from mirrorbot.errors import RateLimitedError, RefusedError, RemoteError
from mirrorbot.forge_events import TopicEvent
from mirrorbot.forges.client import Client
from mirrorbot.forges.gitea.api import ProjectApi
from mirrorbot.forges.gitea.items import Topic
from mirrorbot.forges.gitea.timeline import topic_events
from mirrorbot.forges.lists import query_time
from mirrorbot.forges.polling import (
    LABELLINGS,
    OVERLAP,
    SETTLING,
    TOPIC_WORDS,
    Cursor,
    Findings,
    Question,
    joined_if_first,
    start_times,
    was_wanted,
)
from mirrorbot.forges.refusals import GONE

_MOST_FAILURES = 3  # of single topics, before the forge is taken to be down


class _Memory(Struct):
    """What the cursor holds beyond its time."""

    start: int  # of the window
    read: dict[int, float] = field(default_factory=dict)  # its topics' times, as they were read
    starts: dict[str, float] = field(default_factory=dict)  # as `start_times` gives them
    failed: list[int] = field(default_factory=list)  # topics that could not be read, oldest first

    @classmethod
    def of(cls, cursor: Cursor) -> "_Memory":
        stored = cursor.notes.get("memory")
        return json.decode(stored, type=cls) if stored else cls(int(cursor.since - OVERLAP))

    def cursor(self, since: float) -> Cursor:
        return Cursor(since=since, notes={"memory": json.encode(self).decode()})

    def in_turn(self, topics: list[Topic]) -> list[Topic]:
        """Return the topics that are unread, with those that have failed before at the end."""
        unread = [each for each in topics if self.read.get(each.number) != each.changed]
        places = {number: place for place, number in enumerate(self.failed, 1)}
        return sorted(unread, key=lambda topic: places.get(topic.number, 0))

    def note_failure(self, topic: Topic) -> None:
        others = [number for number in self.failed if number != topic.number]
        self.failed = [*others, topic.number]


class _Changes(Struct, frozen=True):
    """The topics that have changed in a window, in the order of their last changes."""

    topics: list[Topic]
    date: float  # the forge's time when it began to list them
    is_whole: bool  # no topic can have slipped between two pages


def poll_topics(client: Client, question: Question) -> Iterator[Findings]:
    """Find what has happened in issues and pull requests."""
    api = ProjectApi(client, question.project)
    cursor = question.cursor
    if not cursor:
        cursor = Cursor(since=api.get(f"{_list_path(question.wanted)}&limit=1").date)
    return joined_if_first(question, _read_on(api, question.wanted, cursor))


def _read_on(api: ProjectApi, wanted: frozenset[str], cursor: Cursor) -> Iterator[Findings]:
    """Yield each changed topic's events. The window moves on only when all have been read."""
    memory = _Memory.of(cursor)
    changes = _list_changes(api, wanted, memory.start)
    words = wanted & {*TOPIC_WORDS, LABELLINGS}
    memory.starts = start_times(memory.starts, words, first=0, now=changes.date)
    failures: list[RemoteError] = []
    for topic in memory.in_turn(changes.topics):
        try:
            events = _events_unless_gone(api, wanted, topic, memory.start)
        except (RateLimitedError, RefusedError):
            raise
        except RemoteError as error:  # a damaged pull request answers 500, and holds up no other
            memory.note_failure(topic)
            yield Findings([], memory.cursor(cursor.since))
            failures.append(error)
            if len(failures) == _MOST_FAILURES:
                raise
            continue
        if changes.date - topic.changed >= SETTLING:
            memory.read[topic.number] = topic.changed
        events = [event for event in events if was_wanted(event, memory.starts)]
        yield Findings(events, memory.cursor(cursor.since))
    if failures:
        raise failures[0]

    memory.failed = []
    newest = max([cursor.since, *(topic.changed for topic in changes.topics)])
    if changes.is_whole:  # there are no ETags to lose, so the window leaves what has settled
        memory.start = max(memory.start, int(min(changes.date - OVERLAP, newest + 1)))
    memory.read = {number: time for number, time in memory.read.items() if time >= memory.start}
    yield Findings([], memory.cursor(newest))


def _list_path(wanted: frozenset[str]) -> str:
    """Return the path of the shortest list that has all wanted topics."""
    path = "/issues?state=all"
    if wanted.isdisjoint(("comments", "pull-requests")):
        return f"{path}&type=issues"
    if wanted.isdisjoint(("comments", "issues")):
        return f"{path}&type=pulls"
    return path


def _list_changes(api: ProjectApi, wanted: frozenset[str], start: float) -> _Changes:
    """List the topics that have changed since `start`."""
    pages = list(api.pages(f"{_list_path(wanted)}&since={query_time(start)}", Topic))
    topics = {topic.number: topic for page in pages for topic in page.items}
    totals = [page.total or 0 for page in pages]
    # A topic that is deleted meanwhile moves another to a page that we have had.
    is_whole = totals == sorted(totals)
    in_order = sorted(topics.values(), key=lambda topic: (topic.changed, topic.number))
    return _Changes(in_order, pages[0].date, is_whole)


def _events_unless_gone(
    api: ProjectApi, wanted: frozenset[str], topic: Topic, start: float
) -> list[TopicEvent]:
    try:
        return topic_events(api, topic, wanted, start)
    except RefusedError as error:
        if error.status in GONE:
            return []
        raise
