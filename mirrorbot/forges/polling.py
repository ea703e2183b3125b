"""What a forge must be able to tell when it is asked. Each forge's `poller` does that."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.errors import RefusedError
from mirrorbot.forge_events import Activity, TopicEvent
from mirrorbot.forges.client import Client
from mirrorbot.forges.projects import Project
from mirrorbot.model import RefUpdate

# Seconds by which each window reaches back before its cursor. Times have whole seconds, and a
# forge may show a later event before an earlier one.
OVERLAP = 120
# Seconds after a change in which another may still come that leaves the item's time as it is, or
# in which the other lists may not show the change yet.
SETTLING = 5
# Seconds after which an unfinished CI run probably waits for a person or a runner, and so no
# longer has its feed polled early.
RUN_IS_EXPECTED_FOR = 6 * 3600

# The words of routes' `events` that the feed of topics serves.
TOPIC_WORDS = frozenset(("issues", "pull-requests", "comments"))
# A further word among the wanted ones: a route has `labels`, so labellings are to be found too.
LABELLINGS = "labellings"

# Who can read one kind of a project's talk. "hidden": a stranger does not see the project at all.
Access = Literal["anyone", "members", "hidden"]


class Cursor(Struct, omit_defaults=True):
    """How far a feed has been read. It is stored as JSON."""

    since: float = 0  # the newest time in what was read; so it is by the forge's clock
    not_before: float = 0  # older events are of the past, and are not mailed
    with_token: bool = False  # whether it was read with a login
    notes: dict[str, str] = field(default_factory=dict)  # whatever else the forge's module needs


class Question(Struct, frozen=True):
    """What a poll of one feed is to find out."""

    project: Project
    wanted: frozenset[str]  # the words of routes' `events`, and perhaps LABELLINGS
    cursor: Cursor | None  # None: it is the first poll
    unsent_issues: Sequence[int] = ()  # public mail about them waits, so they may yet be hidden


class Findings(Struct, frozen=True):
    """Events, oldest first, and the cursor that covers them. Both are stored together."""

    events: Sequence[Activity]
    cursor: Cursor
    is_unfinished: bool = False  # such as a CI run that goes on, so it is asked again soon


# Yields findings as it goes, so that a failure or a limit loses no progress. It may yield an event
# again that it has yielded before. The first poll yields once: the present cursor, with the events
# that the next window will show again. Those are noted as past, and are not mailed.
Poll = Callable[[Client, Question], Iterator[Findings]]


class Poller(Struct, frozen=True, kw_only=True):
    """The functions that ask one kind of forge. They raise what the client's requests do."""

    polls: Mapping[str, Poll]  # by the names in `feeds.FEEDS`

    # Returns the recent pushes to the refs of these updates, oldest first, with their logins.
    # A deletion whose old tip the forge does not tell has neither tip.
    find_pushes: Callable[[Client, Project, Sequence[RefUpdate]], list[RefUpdate]]

    # Finds out who can read the kind of talk that an event belongs to.
    talk_access: Callable[[Client, Project, Activity], Access]

    # Returns, by the ids of an owner's repositories, when an issue or pull request last changed
    # since a time. It is only a hint at what to poll first, so it may be incomplete, or empty.
    changed_topics: Callable[[Client, str, float], dict[int, float]]

    def poll_for(self, feed: str) -> Poll:
        """Return the function that reads a feed."""
        return self.polls[feed]


def joined_if_first(question: Question, parts: Iterable[Findings]) -> Iterator[Findings]:
    """Yield a poll's findings, those of a first poll as one.

    Otherwise, after a failure or a kill, the rest of the past would pass for news.
    """
    if question.cursor:
        yield from parts
        return
    all_parts = list(parts)
    events = [event for part in all_parts for event in part.events]
    yield replace(all_parts[-1], events=events)


def start_times(
    known: Mapping[str, float], wanted: frozenset[str], *, first: float, now: float
) -> dict[str, float]:
    """Return, for each wanted word, the time before which its events are of the past.

    `known` is what the last poll got from here. The words that a feed begins with start at
    `first`, and a word that a route has added since starts `now`.
    """
    start = now if known else first
    return {word: known.get(word, start) for word in sorted(wanted)}


def was_wanted(event: TopicEvent, starts: Mapping[str, float]) -> bool:
    """Whether a route wanted an event when it happened. `starts` is from `start_times`."""
    words = [event.routed_as, LABELLINGS] if event.is_labelling else [event.routed_as]
    return all(word in starts and (event.happened or 0) >= starts[word] for word in words)


def newest_by_repo(changes: Iterable[tuple[int | None, float | None]]) -> dict[int, float]:
    """Return the newest time for each repository's id. It is empty if the forge refuses to tell."""
    newest: dict[int, float] = {}
    try:
        for repo_id, time in changes:
            if repo_id and time:
                newest[repo_id] = max(time, newest.get(repo_id, 0))
    except RefusedError:
        return {}
    return newest
