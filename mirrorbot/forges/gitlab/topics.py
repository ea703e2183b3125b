"""Polls GitLab for issues, merge requests and comments, by the project's log of events."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import json
from msgspec.structs import replace

from mirrorbot.forge_events import TopicEvent, TopicState
from mirrorbot.forges.base import NOBODY
from mirrorbot.forges.client import Client
from mirrorbot.forges.gitlab.api import LARGEST_PAGE, ProjectApi
from mirrorbot.forges.gitlab.items import Entry, Topic
from mirrorbot.forges.gitlab.labellings import Labellings
from mirrorbot.forges.gitlab.merge_requests import MergeRequests
from mirrorbot.forges.gitlab.progress import Progress
from mirrorbot.forges.gitlab.timeline import events_of, is_wanted, topics_of
from mirrorbot.forges.labels import with_past_labels
from mirrorbot.forges.lists import Page
from mirrorbot.forges.polling import LABELLINGS, OVERLAP, Cursor, Findings, Question

_DAY = 86400
_LAST_PAGE = 100  # GitLab counts no more than 10,000 entries, and links to no further page
_MERGE_REQUESTS = "merge requests"  # a key of the cursor's notes
_LABELS = "labels"  # another
_PAGE = "page"  # another: the last page of a backlog that was read


def poll_topics(client: Client, question: Question) -> Iterator[Findings]:
    """Find what has happened in issues and merge requests, and comments on commits."""
    api = ProjectApi(client, question.project)
    if question.cursor:
        return _TopicsPoll(api, question, question.cursor).run()
    return _first_poll(api, question)


def _first_poll(api: ProjectApi, question: Question) -> Iterator[Findings]:
    """Yield a cursor for which all that the log has now counts as read."""
    first = api.first_page(f"/events?per_page={LARGEST_PAGE}", Entry)
    entries = []
    if first.items:  # else all pages might be as empty, to the last
        entries = _entries_back_to(api, api.began - OVERLAP, first)
    progress = Progress.at_present(api.began, [(str(each.id), each.happened) for each in entries])
    notes = {}
    if "pull-requests" in question.wanted:
        state = MergeRequests.at_present(api, api.began)
        notes[_MERGE_REQUESTS] = json.encode(state).decode()
    if LABELLINGS in question.wanted:
        labellings = Labellings.at_present(api, question.wanted, api.began)
        notes[_LABELS] = json.encode(labellings).decode()
    yield Findings([], progress.cursor(**notes))


def _log_path(start: float) -> str:
    """Return the path of the log from before a time on."""
    # The log can be asked only by whole days, which it leaves out, in the server's time zone.
    day = datetime.fromtimestamp(max(start - 1.5 * _DAY, 0), UTC)
    return f"/events?after={day:%Y-%m-%d}&per_page={LARGEST_PAGE}"


def _entries_back_to(api: ProjectApi, start: float, first: Page[Entry]) -> list[Entry]:
    return api.items_back_to(start, first, Entry, lambda entry: entry.happened)


class _TopicsPoll:
    """One poll of the feed, other than its first."""

    def __init__(self, api: ProjectApi, question: Question, cursor: Cursor) -> None:
        self._api = api
        self._question = question
        self._stored = cursor
        self._progress = Progress.of(cursor)
        self._page = int(cursor.notes.get(_PAGE, 0))
        self._merge_requests: MergeRequests | None = None
        self._labellings: Labellings | None = None
        self._log = _log_path(self._progress.start)

    def run(self) -> Iterator[Findings]:
        """Yield the issues that are hidden now, the log's events, and the steps that it lacks."""
        hidings = self._hidings()
        if hidings:  # before all else that may fail
            yield Findings(hidings, self._stored)
        newest = self._api.first_page(self._log, Entry)
        if "pull-requests" in self._question.wanted:
            self._merge_requests = self._known_merge_requests()
        if LABELLINGS in self._question.wanted:
            self._labellings = self._known_labels()
        yield from self._read_log(newest)
        if self._merge_requests:
            yield from self._read_merge_requests(self._merge_requests)
        if self._labellings:
            yield from self._read_labels(self._labellings)

    def _findings(self, events: Sequence[TopicEvent]) -> Findings:
        """Join events to the cursor as it stands."""
        notes = {_PAGE: str(self._page)} if self._page else {}
        if self._merge_requests:
            notes[_MERGE_REQUESTS] = json.encode(self._merge_requests).decode()
        if self._labellings:
            notes[_LABELS] = json.encode(self._labellings).decode()
        events = [self._api.with_link_bases(event) for event in events]
        return Findings(events, self._progress.cursor(**notes))

    def _known_merge_requests(self) -> MergeRequests:
        notes = self._stored.notes
        if _MERGE_REQUESTS in notes:
            return json.decode(notes[_MERGE_REQUESTS], type=MergeRequests)
        return MergeRequests.at_present(self._api, self._wanted_since)

    def _known_labels(self) -> Labellings:
        notes = self._stored.notes
        if _LABELS in notes:
            return json.decode(notes[_LABELS], type=Labellings)
        return Labellings.at_present(self._api, self._question.wanted, self._wanted_since)

    @property
    def _wanted_since(self) -> float:
        """The time from which a kind of event counts, if the cursor has no notes on it yet."""
        # If the feed has been polled before, no route has wanted them until now.
        return self._api.began if self._stored.notes else self._stored.since

    def _hidings(self) -> list[TopicEvent]:
        """Make an event that hides each issue which has waiting mail, and is no longer public.

        One that we cannot see any more may be confidential as well as deleted.
        """
        numbers = self._question.unsent_issues
        issues = self._api.topics("issues", numbers)
        events = []
        for number in numbers:
            issue = issues.get(number)
            if issue and not issue.confidential:
                continue
            now = self._api.began + 1  # a reply's date has whole seconds
            event = TopicEvent(
                kind="issue",
                number=number,
                action="updated",
                actor=NOBODY,
                title="",
                description="",
                url="",
                happened=now,
                confidential=True,
                topic_state=TopicState(True, issue.changed if issue and issue.changed else now),
            )
            events.append(event)
        return events

    def _read_log(self, newest: Page[Entry]) -> Iterator[Findings]:
        """Yield the log's new events, from its newest page alone if that has them all."""
        has_all = self._reaches_back(newest) or not newest.links_to_next
        if has_all and not self._page:
            events = self._take_in(newest.items[::-1])
            self._progress.move_on(self._api.began)
            yield self._findings(events)
        else:
            yield from self._read_backlog()

    def _reaches_back(self, page: Page[Entry]) -> bool:
        """Whether a page that is newest first ends before the window."""
        return bool(page.items) and 0 < page.items[-1].happened < self._progress.start

    def _read_backlog(self) -> Iterator[Findings]:
        """Read the log oldest first, so that each page is progress.

        The window stays until the end, and with it the pages. The last page that was read is read
        again, in case entries before it were deleted.
        """
        progress = self._progress
        first_number = max(self._page, 1)
        first = self._api.first_page(f"{self._log}&sort=asc&page={first_number}", Entry)
        for number, page in enumerate(self._api.pages_from(first, Entry), first_number):
            events = self._take_in(page.items)
            self._page = number
            yield self._findings(events)

        is_read = self._page < _LAST_PAGE
        if not is_read:
            progress.move_on(max(progress.seen.values(), default=0))
            # The rest is left to the next poll, unless that would get the same pages again.
            if _log_path(progress.start) == self._log:
                yield from self._read_from_the_other_end()
                is_read = True
        if is_read:
            progress.move_on(self._api.began)
            # Pages that hold only what we may not see are not to be read for ever.
            progress.since = max(progress.since, self._api.began - _DAY)
        self._page = 0
        yield self._findings([])

    def _read_from_the_other_end(self) -> Iterator[Findings]:
        """Fetch the log newest first, back to the window's start, and yield it oldest first."""
        pages = []
        for page in self._api.pages_from(self._api.first_page(self._log, Entry), Entry):
            pages.append(page)
            if self._reaches_back(page):
                break
        for page in reversed(pages):
            yield self._findings(self._take_in(page.items[::-1]))

    def _take_in(self, entries: list[Entry]) -> list[TopicEvent]:
        """Note these entries as read, and return the events of those that are new."""
        api = self._api
        progress = self._progress
        new = [entry for entry in entries if progress.is_due(str(entry.id), entry.happened)]
        wanted = [entry for entry in new if is_wanted(entry, self._question.wanted)]
        topics = topics_of(api, wanted)
        events = events_of(api, wanted, topics, self._reopenings(wanted))
        for (folder, _), topic in topics.items():
            if self._merge_requests and folder == "merge_requests":
                for step in self._merge_requests.take_in(api, topic):
                    events = _with_step(events, step)
            events = self._with_labellings(events, folder, topic)
        for entry in new:
            progress.note_read(str(entry.id), entry.happened)
        return events

    def _with_labellings(
        self, events: list[TopicEvent], folder: str, topic: Topic
    ) -> list[TopicEvent]:
        """Put a topic's labellings among the events, and give its own the labels of their time."""
        labellings = self._labellings.take_in(self._api, folder, topic) if self._labellings else []
        if not labellings:
            return events
        own = [event for event in events if event.topic == labellings[0].topic]
        others = [event for event in events if event.topic != labellings[0].topic]
        if labellings[0].time is None:  # found by comparison, so only the present labels are known
            openings = [event for event in own if event.action == "opened"]
            rest = [event for event in own if event.action != "opened"]
            return [*others, *openings, *labellings, *rest]
        for labelling in labellings:
            own = _with_step(own, labelling)
        return others + with_past_labels(own, topic.label_names)

    def _reopenings(self, entries: list[Entry]) -> set[int]:
        """Return the ids of the log's reopenings, which it calls "opened" too."""
        if not any(entry.action_name == "opened" for entry in entries):
            return set()
        first = self._api.first_page(f"{self._log}&action=reopened", Entry)
        found = _entries_back_to(self._api, self._progress.start, first)
        return {entry.id for entry in found}

    def _read_merge_requests(self, state: MergeRequests) -> Iterator[Findings]:
        """Yield the steps that only comparing shows. Whatever has cost a request is stored."""
        for request in state.changed(self._api):
            requests_before = self._api.client.requests
            steps: list[TopicEvent] = []
            for step in state.take_in(self._api, request):
                steps = _with_step(steps, step)
            steps = self._with_labellings(steps, "merge_requests", request)
            if steps or self._api.client.requests > requests_before:
                yield self._findings(steps)
        state.since = max(state.since, self._api.began)
        yield self._findings([])

    def _read_labels(self, state: Labellings) -> Iterator[Findings]:
        """Yield the labellings of the issues on which nothing else has happened."""
        if "issues" in self._question.wanted:
            for issue in state.changed_issues(self._api):
                requests_before = self._api.client.requests
                labellings = self._with_labellings([], "issues", issue)
                if labellings or self._api.client.requests > requests_before:
                    yield self._findings(labellings)
        state.since = max(state.since, self._api.began)
        yield self._findings([])


def _with_step(events: list[TopicEvent], step: TopicEvent) -> list[TopicEvent]:
    """Put a step among the log's events: by its time, or else before its topic's ending."""
    position = len(events)
    for index, event in enumerate(events):
        if event.topic != step.topic or event.action == "opened":
            continue
        if step.happened and event.happened:
            is_later = event.happened > step.happened
        else:
            is_later = event.is_ending
        if is_later:
            position = index
            break
    earlier = []
    for event in events[:position]:
        was_draft = step.action == "ready" and event.topic == step.topic
        earlier.append(replace(event, is_draft=True) if was_draft else event)
    return [*earlier, step, *events[position:]]
