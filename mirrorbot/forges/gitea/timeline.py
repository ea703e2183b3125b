"""Turns the timeline of one issue or pull request on Gitea or Forgejo into events."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.errors import RefusedError
from mirrorbot.forge_events import LabelChange, Remark, Spot, Step, TopicEvent
from mirrorbot.forges.base import object_id, parse_time
from mirrorbot.forges.gitea.api import ProjectApi, with_page_size
from mirrorbot.forges.gitea.items import Topic, comment_likeness, with_review_keys
from mirrorbot.forges.github.items import Label, User
from mirrorbot.forges.labels import with_past_labels
from mirrorbot.forges.lists import query_time
from mirrorbot.forges.refusals import GONE

_STEPS: dict[str, Step] = {"close": "closed", "reopen": "reopened", "merge_pull": "merged"}
_VERDICTS: dict[str, Remark] = {
    "APPROVED": "approved",
    "REQUEST_CHANGES": "rejected",
    "COMMENT": "reviewed",
}
_OPENING_TAKES = 30  # seconds at most, until a new pull request's commits are in its timeline
_MOST_EMPTY_PAGES = 4  # in a row


class _Numbered(NamedTuple):
    """An event, after the id of its entry. Entries and line comments are numbered together."""

    entry_id: int
    event: TopicEvent


class _Push(Struct):
    """The body of a `pull_push` entry. A forced push lists the old head and the new one."""

    is_force_push: bool = False
    commit_ids: list[str] | None = None

    @property
    def head(self) -> str | None:
        return object_id(self.commit_ids[-1]) if self.commit_ids else None


class _Entry(Struct):
    """An entry of a timeline, or a comment on a line of code."""

    id: int
    created_at: str
    type: str = ""
    user: User | None = None
    body: str | None = None
    html_url: str | None = None
    old_title: str | None = None
    new_title: str | None = None
    old_ref: str | None = None
    review_id: int | None = None
    label: Label | None = None
    # The rest describes a comment on a line.
    path: str | None = None
    position: int | None = None
    original_position: int | None = None  # for a line that is removed
    diff_hunk: str | None = None

    @property
    def happened(self) -> float:
        return parse_time(self.created_at) or 0

    @property
    def pushed(self) -> _Push | None:
        """The commits that this entry lists, if it is of that type."""
        if self.type != "pull_push":
            return None
        try:
            return msgspec.json.decode(self.body or "", type=_Push)
        except msgspec.DecodeError:
            return None

    @property
    def label_change(self) -> LabelChange | None:
        """The label that this entry adds or removes, if it is of that type."""
        if self.type != "label" or not self.label or not self.label.name:
            return None
        return LabelChange.of_one(self.label.name, is_added=self.body == "1")

    @property
    def spot(self) -> Spot | None:
        line = self.position or self.original_position or None
        return Spot(self.path, line, self.diff_hunk or "") if self.path else None


class _Review(Struct):
    id: int
    state: str
    user: User | None = None
    body: str | None = None
    commit_id: str | None = None
    comments_count: int | None = None


def topic_events(
    api: ProjectApi, listed: Topic, wanted: frozenset[str], start: float
) -> list[TopicEvent]:
    """Return the wanted events of a listed topic that have happened since `start`, oldest first."""
    timeline = f"/issues/{listed.number}/timeline"
    pull = f"/pulls/{listed.number}"
    reviews: list[_Review] = []
    if listed.pull_request:
        # In this order, nothing that we read lacks what an earlier reply refers to.
        if "comments" in wanted:
            reviews = api.all_items(f"{pull}/reviews", _Review)
        entries = _read_timeline(api, timeline, listed)  # all of it, for the earlier heads
        topic = api.get(pull).json(Topic)
    else:
        entries = _read_timeline(api, f"{timeline}?since={query_time(start)}", listed)
        topic = listed

    history = _History(topic, entries, is_pull_request=bool(listed.pull_request))
    numbered = list(history.events())
    for review in reviews:
        if review.state in _VERDICTS:  # and neither pending nor only requested
            numbered += history.review_events(review, _line_comments(api, pull, review))
    events = [each.event for each in sorted(numbered, key=lambda each: each.entry_id)]
    events = with_past_labels(events, topic.label_names)
    recent = [event for event in events if (event.happened or 0) >= start]
    return [event for event in recent if event.routed_as in wanted]


def _read_timeline(api: ProjectApi, path: str, listed: Topic) -> list[_Entry]:
    """Read a timeline's entries, oldest first.

    Without a page's number, some versions give all entries and others the first page. None tells
    how many there are. Line comments are dropped after paging, so even an empty page may not be
    the last.
    """
    path = with_page_size(path)
    entries = {entry.id: entry for entry in api.items(path, _Entry)}
    number = 1
    empty_pages = 0
    while (entries or listed.pull_request) and empty_pages < _MOST_EMPTY_PAGES:
        number += 1
        page = api.items(f"{path}&page={number}", _Entry)
        if page and all(entry.id in entries for entry in page):
            break
        entries.update((entry.id, entry) for entry in page)
        has_last_change = any(entry.happened >= listed.changed for entry in entries.values())
        if not page and (has_last_change or not listed.pull_request):
            break
        empty_pages = 0 if page else empty_pages + 1
    return sorted(entries.values(), key=lambda entry: entry.id)


def _line_comments(api: ProjectApi, pull: str, review: _Review) -> list[_Entry]:
    """Read a review's comments. Replies are added to an old review, and show nowhere else."""
    if not review.comments_count:
        return []
    try:
        return api.items(f"{pull}/reviews/{review.id}/comments", _Entry)
    except RefusedError as error:
        if error.status in GONE:
            return []
        raise


class _History:
    """Makes each event of a topic with the title, branch and head that the topic had then."""

    def __init__(self, topic: Topic, entries: list[_Entry], *, is_pull_request: bool) -> None:
        self._topic = topic
        self._entries = entries
        self._is_pull_request = is_pull_request
        self._retitlings = [entry for entry in entries if entry.type == "change_title"]
        self._retargetings = [entry for entry in entries if entry.type == "change_target_branch"]
        self._heads = _heads(topic, entries)

    def events(self) -> Iterator[_Numbered]:
        """Yield the opening, and the events of all entries but those of reviews."""
        opening = _Entry(0, self._topic.created_at or "", user=self._topic.user)
        yield _Numbered(0, self._event("opened", opening))
        for entry in self._entries:
            if entry.type == "comment":
                yield _Numbered(entry.id, self._comment(entry))
                continue
            action = self._action_of(entry)
            if action:
                yield _Numbered(entry.id, self._event(action, entry))

    def review_events(self, review: _Review, comments: list[_Entry]) -> Iterator[_Numbered]:
        """Yield a review, the comments that were published with it, and later replies to those."""
        # A review that was pending may have an earlier entry too.
        own = [e for e in self._entries if e.type == "review" and e.review_id == review.id]
        published = own[-1] if own else None
        lead = None
        if published:
            event = self._event(_VERDICTS[review.state], published)
            event = replace(
                event,
                description=review.body or "",
                identity=f"review {review.id}",
                head=object_id(review.commit_id) or event.head,
            )
            lead = with_review_keys(event)
            yield _Numbered(published.id, lead)
        for comment in sorted(comments, key=lambda comment: comment.id):
            event = self._comment(comment)
            if published and lead and comment.id < published.id:
                yield _Numbered(
                    published.id, replace(event, review=lead.review, happened=lead.happened)
                )
            else:
                yield _Numbered(comment.id, event)

    def _action_of(self, entry: _Entry) -> Step | None:
        if entry.id in self._heads:
            return "updated"
        if entry.label_change:
            return "labelled"
        if entry.type == "change_title" and self._is_pull_request:
            is_ready = self._topic.is_made_ready(entry.old_title, entry.new_title)
            return "ready" if is_ready else None
        return _STEPS.get(entry.type)

    def _event(self, action: Step | Remark, entry: _Entry) -> TopicEvent:
        topic = self._topic
        event = topic.event(action, entry.user, is_pull_request=self._is_pull_request)
        title = self._title_at(entry) or event.title
        is_merge = action == "merged"
        return replace(
            event,
            title=title,
            identity=str(entry.id),
            label_change=entry.label_change,
            time=None if event.is_remark else entry.created_at,
            happened=parse_time(entry.created_at),
            branch=self._branch_at(entry) or event.branch,
            head=event.head if is_merge else self._head_at(entry) or event.head,
            merge=object_id(topic.merge_commit_sha) if is_merge else None,
            is_draft=self._is_pull_request and topic.is_draft_with(title),
        )

    def _title_at(self, entry: _Entry) -> str | None:
        """Return the title at the time of an entry, or None if it has never changed."""
        for retitling in self._retitlings:
            if retitling.id > entry.id and retitling.old_title:
                return retitling.old_title
        # The last change may be newer than the list that the topic is from.
        return self._retitlings[-1].new_title if self._retitlings else None

    def _branch_at(self, entry: _Entry) -> str | None:
        """Return the target branch at the time of an entry, or None if it is still the same."""
        for retargeting in self._retargetings:
            if retargeting.id > entry.id and retargeting.old_ref:
                return retargeting.old_ref
        return None

    def _head_at(self, entry: _Entry) -> str | None:
        """Return the last commit at the time of an entry, if that is known."""
        heads = [head for entry_id, head in self._heads.items() if entry_id <= entry.id]
        return heads[-1] if heads else None

    def _comment(self, entry: _Entry) -> TopicEvent:
        return replace(
            self._event("commented", entry),
            description=entry.body or "",
            url=entry.html_url or self._topic.html_url,
            likeness=comment_likeness(entry.id),
            spot=entry.spot,
        )


def _heads(topic: Topic, entries: list[_Entry]) -> dict[int, str]:
    """Map the entry of each push to the head after it, and 0 to the first head that is known.

    Entries of the same type also list all commits: at the opening, before the entry of a forced
    push, and after a change of the target branch. The last two delete the earlier such entries.
    """
    heads: dict[int, str] = {}
    opened = parse_time(topic.created_at) or 0
    for position, entry in enumerate(entries):
        push = entry.pushed
        if not push or not push.commit_ids or not push.head:
            continue
        head = push.head
        if push.is_force_push:
            heads.setdefault(0, object_id(push.commit_ids[0]) or head)
            heads[entry.id] = head
            continue
        following = entries[position + 1].pushed if position + 1 < len(entries) else None
        if following and following.is_force_push and following.head == head:
            continue
        is_retargeting = position > 0 and entries[position - 1].type == "change_target_branch"
        is_opening = entry.happened - opened <= _OPENING_TAKES
        if not heads and (is_opening or is_retargeting):
            heads[0] = head
        elif not heads or head != list(heads.values())[-1]:
            heads[entry.id] = head
    return dict(sorted(heads.items()))
