"""Polls GitHub for issues and pull requests, with their comments and reviews.

One list tells which topics have changed, and only those are asked about.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from mirrorbot.forge_events import TopicEvent
from mirrorbot.forges.base import parse_time
from mirrorbot.forges.client import Client
from mirrorbot.forges.github import timeline
from mirrorbot.forges.github.api import ProjectApi
from mirrorbot.forges.github.items import Comment, Review, Topic, User
from mirrorbot.forges.github.progress import Progress
from mirrorbot.forges.github.pushes import last_push_to_pull_request
from mirrorbot.forges.github.timeline import Entry
from mirrorbot.forges.labels import with_past_labels
from mirrorbot.forges.lists import Page, query_time
from mirrorbot.forges.polling import (
    LABELLINGS,
    TOPIC_WORDS,
    Findings,
    Question,
    joined_if_first,
    start_times,
    was_wanted,
)

_LATEST = "?state=all&sort=updated&direction=desc&per_page=30"
_OLDEST = "?state=all&sort=updated&direction=asc&per_page=100"
_OPEN_PULLS = "/pulls?state=open&sort=updated&direction=desc&per_page=100"
_MOST_HEADS = 500  # of open pull requests, that are remembered
_HEAD_DIGITS = 12
_MOST_EVENT_PAGES = 3


def poll_topics(client: Client, question: Question) -> Iterator[Findings]:
    """Find what has happened in issues and pull requests."""
    return joined_if_first(question, _TopicsPoll(client, question).run())


class _TopicsPoll:
    """One poll of the feed."""

    def __init__(self, client: Client, question: Question) -> None:
        self._api = ProjectApi(client, question.project, "Issues and Pull requests")
        self._wanted = question.wanted & TOPIC_WORDS
        self._started_words = question.wanted & {*TOPIC_WORDS, LABELLINGS}
        self._progress = Progress(question.cursor)
        self._memory = self._progress.memory

    def run(self) -> Iterator[Findings]:
        """Yield each changed topic's events, from the oldest change on."""
        progress = self._progress
        if "pull-requests" not in self._wanted:
            self._memory.heads = None
        elif self._memory.heads is None:
            self._memory.heads = self._open_heads()

        latest, is_whole = self._latest()
        self._memory.starts = start_times(
            self._memory.starts, self._started_words, first=self._memory.start, now=self._api.date
        )
        due = self._due(latest)
        if not is_whole and (due or progress.was_interrupted):
            for topic in self._backlog():
                yield self._read(topic)
        else:
            timelines = self._timelines_at_once(due)
            for topic in due:
                entries = None if timelines is None else timelines[topic.number]
                yield self._read(topic, entries)
        yield progress.last_findings()

    def _open_heads(self) -> dict[int, str]:
        """List the open pull requests' last commits. No list of events tells when they move."""
        pages = islice(self._api.pages(_OPEN_PULLS, Topic), _MOST_HEADS // 100)
        pulls = [pull for page in pages for pull in page.items]
        return {pull.number: _short_head(pull) for pull in reversed(pulls)}

    def _latest(self) -> tuple[list[Topic], bool]:
        """Return the topics that changed last, and whether they are all that are in the window."""
        issues = None  # a list that has pull requests too, with fewer of their fields
        if self._wanted != {"pull-requests"}:
            issues = self._api.first_page(f"/issues{_LATEST}", Topic)
        page = issues or self._api.first_page(f"/pulls{_LATEST}", Topic)
        self._progress.note_date(self._api.date)
        if not page:
            return [], True
        is_whole = self._reaches_back(page)
        topics = {topic.number: topic for topic in page.items}
        if issues and is_whole and self._needs_pulls(self._due(issues.items)):
            self._add_latest_pulls(topics)
        return list(topics.values()), is_whole

    def _add_latest_pulls(self, topics: dict[int, Topic]) -> None:
        """Add the pull requests that changed last, in place of the issues that stand for them."""
        page = self._api.first_page(f"/pulls{_LATEST}", Topic)
        if not page:
            return
        for pull in page.items:
            if pull.number not in topics or pull.changed >= topics[pull.number].changed:
                topics[pull.number] = pull

    def _needs_pulls(self, due: list[Topic]) -> bool:
        """Whether to ask the list of pull requests, which has their branches and commits."""
        if "comments" in self._wanted:  # a review may have moved a time in that list alone
            return bool(due)
        return "pull-requests" in self._wanted and any(topic.is_pull_request for topic in due)

    def _reaches_back(self, page: Page[Topic]) -> bool:
        """Whether no later page of a list that is newest first has anything in the window."""
        since = self._progress.items_since
        return not page.links_to_next or any(0 < topic.changed < since for topic in page.items)

    def _due(self, topics: Sequence[Topic]) -> list[Topic]:
        """Return the topics that may have unread events, from the oldest change on."""
        due = [each for each in topics if self._progress.is_due(each.number, each.changed)]
        return sorted(due, key=lambda topic: (topic.changed, topic.number))

    def _backlog(self) -> Iterator[Topic]:
        """Yield the changed topics from the oldest change on.

        A topic that changes meanwhile shifts the pages. So the list is asked for anew, from the
        newest time that has been read, and a page's link is followed only if that gains nothing.
        """
        since = self._progress.items_since
        has_more = True
        page = None
        while has_more:
            has_more = False
            path = f"/issues{_OLDEST}&since={query_time(since - 1)}"
            for page in self._api.pages(path, Topic):
                self._progress.note_date(page.date)
                yield from self._due(page.items)
                newest = max((topic.changed for topic in page.items), default=0)
                if newest > since and page.links_to_next:
                    since = newest
                    has_more = True
                    break
        if not page:  # issues are turned off
            yield from self._due(self._all_changed_pulls())

    def _all_changed_pulls(self) -> list[Topic]:
        pulls: dict[int, Topic] = {}
        for page in self._api.pages(f"/pulls{_LATEST}", Topic):
            pulls |= {pull.number: pull for pull in page.items}
            if self._reaches_back(page):
                break
        return list(pulls.values())

    def _words_for(self, topic: Topic) -> set[str]:
        """Return the wanted kinds of event that a topic may have."""
        other = "issues" if topic.is_pull_request else "pull-requests"
        starts = self._memory.starts
        return {word for word in self._wanted if word != other and topic.changed >= starts[word]}

    def _timelines_at_once(self, due: list[Topic]) -> dict[int, list[Entry]] | None:
        """Return all topics' steps from the repository's list, if that saves requests."""
        if "comments" in self._wanted:  # which that list lacks
            return None
        single_requests = len([topic for topic in due if self._words_for(topic)])
        if single_requests < 2:
            return None
        most_pages = min(single_requests - 1, _MOST_EVENT_PAGES)
        entries: dict[int, Entry] = {}
        for page in islice(self._api.pages("/issues/events?per_page=100", Entry), most_pages):
            entries |= {entry.id: entry for entry in page.items}
            has_left_window = page.items and page.items[-1].happened < self._progress.events_since
            if not page.links_to_next or has_left_window:
                timelines = defaultdict(list)
                for entry in sorted(entries.values(), key=lambda entry: entry.id):
                    if entry.issue:
                        timelines[entry.issue.number].append(entry)
                return timelines
        return None

    def _read(self, topic: Topic, entries: list[Entry] | None = None) -> Findings:
        """Find a topic's events. Its timeline is asked for, unless its `entries` are given."""
        words = self._words_for(topic)
        events = []
        if words:
            if entries is None:
                entries = self._api.all_items(f"/issues/{topic.number}/timeline", Entry)
            events = self._events(topic, entries, words)
        self._progress.note_read(topic.number, topic.changed)
        return self._progress.findings([each for each in events if self._is_wanted(each, topic)])

    def _is_wanted(self, event: TopicEvent, topic: Topic) -> bool:
        """Whether a route wanted an event when it happened, and it is of this repository."""
        # GitHub redirects to an issue that was just moved, perhaps to a private repository.
        repository_url = topic.html_url.rsplit("/", 2)[0]  # without "/issues/7"
        is_ours = event.url.startswith(f"{repository_url}/")
        return is_ours and was_wanted(event, self._memory.starts)

    def _events(self, topic: Topic, entries: list[Entry], words: set[str]) -> list[TopicEvent]:
        """Return a topic's events within the window, oldest first."""
        is_in_window = self._progress.is_in_window
        recent = [entry for entry in entries if is_in_window(entry.happened)]
        is_new = is_in_window(parse_time(topic.created_at))
        if topic.is_pull_request and self._needs_details(topic, recent, words, is_new=is_new):
            topic = self._api.item(f"/pulls/{topic.number}", Topic) or topic

        # Within one second, this is the order.
        events = timeline.opening(topic, recent) if is_new else []
        if topic.is_pull_request and "pull-requests" in self._wanted:
            events += self._new_commits(topic, recent)
        if topic.is_pull_request and "comments" in words:
            events += self._reviews(topic, recent)
        events += timeline.steps_and_comments(topic, recent)
        events.sort(key=lambda event: event.happened or 0)
        return with_past_labels(events, topic.label_names)

    def _needs_details(
        self, pull: Topic, recent: list[Entry], words: set[str], *, is_new: bool
    ) -> bool:
        """Whether to ask for a pull request itself, which alone tells how many commits it has."""
        if not pull.head:
            return True
        if "pull-requests" not in words:
            return False
        happenings = {entry.event for entry in recent}
        if happenings & {"closed", "merged"}:
            return True
        # By default only a merge's mail shows that number, so it is not worth a scarce request.
        has_step = is_new or self._has_moved(pull) or happenings & {"reopened", "ready_for_review"}
        return bool(has_step) and self._api.client.has_token

    def _has_moved(self, pull: Topic) -> bool:
        """Whether a pull request has another last commit than the one that we know."""
        known = (self._memory.heads or {}).get(pull.number)
        return bool(known and pull.head_commit) and known != _short_head(pull)

    def _new_commits(self, pull: Topic, recent: list[Entry]) -> list[TopicEvent]:
        """Make the event for a last commit that is not the one that we know, and remember it."""
        events = []
        if self._has_moved(pull):
            pusher, time = self._last_push(pull, recent)
            events = timeline.step(pull, "synchronize", pusher, time)
        self._remember_head(pull)
        # It is found by comparison, so it is news whenever the push was made.
        start = self._memory.starts["pull-requests"]
        return [replace(event, happened=max(event.happened or 0, start)) for event in events]

    def _remember_head(self, pull: Topic) -> None:
        """Remember an open pull request's last commit. The stalest one makes room."""
        heads = self._memory.heads
        if heads is None or not pull.head_commit:
            return
        heads.pop(pull.number, None)
        if not pull.closed_at:
            heads[pull.number] = _short_head(pull)
        if len(heads) > _MOST_HEADS:
            del heads[next(iter(heads))]

    def _last_push(self, pull: Topic, recent: list[Entry]) -> tuple[User | None, str | None]:
        """Find out who pushed a pull request's last commit, and when at the latest."""
        for entry in reversed(recent):
            if entry.event == "head_ref_force_pushed" and entry.commit_id == pull.head_commit:
                return entry.actor, entry.created_at
        client = self._api.client
        push = last_push_to_pull_request(client, pull) if client.has_token else None
        if push:
            return push.actor, push.timestamp
        return None, pull.closed_at or pull.updated_at

    def _reviews(self, pull: Topic, recent: list[Entry]) -> list[TopicEvent]:
        """Make the events of the reviews in the window.

        They are asked for apart, since a timeline may leave out those that only wrap a reply.
        """
        reviews = [
            review
            for review in self._api.all_items(f"/pulls/{pull.number}/reviews", Review)
            if review.id and self._progress.is_in_window(parse_time(review.submitted_at))
        ]
        if not reviews:
            return []
        comments = self._api.all_items(f"/pulls/{pull.number}/comments", Comment)
        return timeline.reviews_and_their_comments(pull, reviews, comments, recent)


def _short_head(pull: Topic) -> str:
    return (pull.head_commit or "")[:_HEAD_DIGITS]
