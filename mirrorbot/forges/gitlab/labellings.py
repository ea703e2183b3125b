"""Finds the changes of labels on GitLab, which a project's log lacks.

They show in comparing a topic with how it was. With a token, the topic's own list of changes then
tells who made each one and when, and also serves for a topic that we have not seen before.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.forge_events import LabelChange, TopicEvent
from mirrorbot.forges.base import parse_time
from mirrorbot.forges.gitlab.api import LARGEST_PAGE, ProjectApi
from mirrorbot.forges.gitlab.items import Topic, User
from mirrorbot.forges.polling import OVERLAP

_MOST_KNOWN = 400  # topics whose labels are remembered
_MOST_PAGES = 10  # of one topic's changes
_BY_CHANGE = "order_by=updated_at&sort=desc"


class _Label(Struct):
    name: str


class _Change(Struct):
    """What the API calls a resource label event."""

    id: int
    action: str
    created_at: str
    user: User | None = None
    label: _Label | None = None  # None if it has been deleted


class Labellings(Struct):
    """What is known of the labels of a project's topics. It is stored in the cursor."""

    start: float  # earlier changes are of the past
    since: float  # all changes before this time have been looked at, but for the overlap
    # Each topic's labels, by its folder and number. The most recently changed come last.
    known: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def at_present(cls, api: ProjectApi, wanted: frozenset[str], since: float) -> "Labellings":
        """Learn the labels of the topics that changed last.

        `since` is when labellings begin to count. If that is in the past, the topics that have
        changed after it are left out, so that the poll reports them.
        """
        starts_in_the_past = since < api.began
        state = cls(since, since)
        for folder in _folders(wanted):
            listed = api.items(f"/{folder}?{_BY_CHANGE}&per_page={LARGEST_PAGE}", Topic)
            for topic in reversed(listed):
                if not starts_in_the_past or topic.changed < since:
                    state._remember(folder, topic)
        return state

    def changed_issues(self, api: ProjectApi) -> list[Topic]:
        """List the issues that may have changed since the last poll, oldest first."""
        start = self._window_start
        first = api.first_page_of_issues(f"{_BY_CHANGE}&per_page=20")
        listed = api.items_back_to(start, first, Topic, lambda issue: issue.changed)
        return [issue for issue in listed if issue.changed >= start]

    def take_in(self, api: ProjectApi, folder: str, topic: Topic) -> list[TopicEvent]:
        """Remember a topic's labels, and return the labellings that have led to them."""
        before = self.known.get(_key(folder, topic))
        events = []
        if before != topic.label_names:
            if api.client.has_token:
                events = self._listed_labellings(api, folder, topic)
            if before is not None:
                # GitLab's list can lag behind the topic, so comparing has the last word.
                unlisted = _without_listed(LabelChange.between(before, topic.label_names), events)
                if unlisted.added or unlisted.removed:
                    events.append(_labelling_by_comparison(topic, unlisted))
            elif not api.client.has_token:
                events = [_labelling_by_comparison(topic, change=None)]
        self._remember(folder, topic)
        author = (topic.author or User()).username or ""
        return [replace(event, author=author) for event in events]

    @property
    def _window_start(self) -> float:
        return self.since - OVERLAP

    def _listed_labellings(self, api: ProjectApi, folder: str, topic: Topic) -> list[TopicEvent]:
        """Make a labelling of each recent change in a topic's own list, oldest first."""
        path = f"/{folder}/{topic.iid}/resource_label_events?per_page={LARGEST_PAGE}"
        start = max(self.start, self._window_start)
        events = []
        for change in sorted(api.all_items(path, _Change, _MOST_PAGES), key=lambda each: each.id):
            if change.label and (parse_time(change.created_at) or 0) >= start:
                event = topic.event("labelled", change.user, change.created_at)
                is_added = change.action == "add"
                label_change = LabelChange.of_one(change.label.name, is_added=is_added)
                identity = f"label {change.id}"
                events.append(replace(event, identity=identity, label_change=label_change))
        return events

    def _remember(self, folder: str, topic: Topic) -> None:
        """Note a topic's labels, and forget those that changed longest ago if there is no room."""
        key = _key(folder, topic)
        self.known.pop(key, None)
        self.known[key] = topic.label_names
        if len(self.known) > _MOST_KNOWN:
            del self.known[next(iter(self.known))]


def _folders(wanted: frozenset[str]) -> list[str]:
    """Return the API's folders of the topics whose labels a route may ask for."""
    words = {"issues": "issues", "merge_requests": "pull-requests"}
    return [folder for folder, word in words.items() if not wanted.isdisjoint((word, "comments"))]


def _key(folder: str, topic: Topic) -> str:
    return f"{folder} {topic.iid}"


def _without_listed(change: LabelChange, listed: list[TopicEvent]) -> LabelChange:
    """Return the part of a change that none of the listed labellings tells of."""
    told = [event.label_change for event in listed if event.label_change]
    added = {label for each in told for label in each.added}
    removed = {label for each in told for label in each.removed}
    return LabelChange(
        added=tuple(label for label in change.added if label not in added),
        removed=tuple(label for label in change.removed if label not in removed),
    )


def _labelling_by_comparison(topic: Topic, change: LabelChange | None) -> TopicEvent:
    """Make a labelling of which neither the actor nor the exact time is known."""
    return replace(
        topic.event("labelled", None, None),
        identity=f"seen {topic.updated_at}",
        happened=topic.changed,
        label_change=change,
    )
