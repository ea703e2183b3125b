"""Turns what GitHub's API tells of an issue or a pull request into the events of its webhooks."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.forge_events import TopicEvent
from mirrorbot.forges.base import parse_time
from mirrorbot.forges.github.items import Comment, Label, Repository, Review, Topic, User
from mirrorbot.forges.github.webhooks import TopicPayload

_STEPS = ("closed", "reopened", "merged", "ready_for_review", "labeled", "unlabeled")


class _Dismissal(Struct):
    review_id: int
    state: str  # that the review had


class _Numbered(Struct):
    number: int


class Entry(Struct):
    """An entry in a topic's timeline, or in a repository's list of events."""

    id: int
    event: str
    created_at: str
    actor: User | None = None
    issue: _Numbered | None = None  # only in the repository's list
    commit_id: str | None = None
    label: Label | None = None
    dismissed_review: _Dismissal | None = None
    # The rest is of a comment.
    user: User | None = None
    body: str | None = None
    html_url: str | None = None

    @property
    def happened(self) -> float:
        return parse_time(self.created_at) or 0


def payload(action: str, sender: User | None) -> TopicPayload:
    """Begin the payload that a webhook would have had, so that both give the same event."""
    return TopicPayload(repository=Repository(), action=action, sent_by=sender)


def step(
    topic: Topic, action: str, actor: User | None, time: str | None, label: Label | None = None
) -> list[TopicEvent]:
    """Make the event for a webhook's action at that time. The list is empty if there is none."""
    topic = replace(topic, created_at=time, updated_at=time, closed_at=time)
    webhook = replace(payload(action, actor), label=label)
    if topic.is_pull_request:
        event = replace(webhook, pull_request=topic).event("pull_request")
    else:
        event = replace(webhook, issue=topic).event("issues")
    return [event] if event else []


def opening(topic: Topic, timeline: Sequence[Entry]) -> list[TopicEvent]:
    """Make the event of a topic's opening. The timeline tells whether it began as a draft."""
    then = replace(topic, draft=_was_draft(topic, timeline))
    events = step(then, "opened", topic.user, topic.created_at)
    return [replace(event, identity="opening") for event in events]


def steps_and_comments(topic: Topic, timeline: Sequence[Entry]) -> list[TopicEvent]:
    """Make the events of a timeline, in its order."""
    events = []
    for position, entry in enumerate(timeline):
        if entry.event == "commented":
            events += _comment(topic, entry)
        elif entry.event in _STEPS:
            made = _step_of(topic, entry, timeline[position + 1 :], timeline)
            events += [replace(event, identity=str(entry.id)) for event in made]
    return events


def reviews_and_their_comments(
    pull: Topic, reviews: Sequence[Review], comments: Sequence[Comment], timeline: Sequence[Entry]
) -> list[TopicEvent]:
    """Make the events of submitted reviews. A comment counts from when its review was submitted."""
    dismissals = [entry.dismissed_review for entry in timeline if entry.dismissed_review]
    old_states: dict[int | None, str] = {each.review_id: each.state for each in dismissals}
    pull = replace(pull, commits=None)  # as in the webhooks of reviews
    events = []
    for review in reviews:
        review = replace(review, state=old_states.get(review.id, review.state))
        webhook = replace(payload("submitted", review.user), pull_request=pull, review=review)
        events.append(webhook.event("pull_request_review"))
        for comment in comments:
            if comment.pull_request_review_id == review.id:
                comment = replace(comment, created_at=review.submitted_at)
                webhook = replace(
                    payload("created", comment.user), pull_request=pull, comment=comment
                )
                events.append(webhook.event("pull_request_review_comment"))
    return [event for event in events if event]


def _comment(topic: Topic, entry: Entry) -> list[TopicEvent]:
    comment = Comment(
        entry.id, entry.html_url or topic.html_url, entry.body, created_at=entry.created_at
    )
    # Its webhook shows a pull request as an issue.
    issue = replace(topic, pull_request=topic.is_pull_request, base=None, head=None, commits=None)
    webhook = replace(payload("created", entry.user or entry.actor), issue=issue, comment=comment)
    event = webhook.event("issue_comment")
    return [event] if event else []


def _step_of(
    topic: Topic, entry: Entry, later: Sequence[Entry], timeline: Sequence[Entry]
) -> list[TopicEvent]:
    """Make the event of an entry that is a step. `later` has the entries that follow it."""
    then = replace(topic, merged=False, draft=_was_draft(topic, later))
    if entry.event == "merged":
        merge = topic.merge_commit_sha if topic.merged else entry.commit_id
        then = replace(then, merged=True, merge_commit_sha=merge)
        return step(then, "closed", entry.actor, entry.created_at)

    is_merged = topic.merged or any(each.event == "merged" for each in timeline)
    is_final = not any(each.event == "reopened" for each in later)
    if entry.event == "closed" and is_merged and is_final:  # GitHub lists a merge as both
        return []
    return step(then, entry.event, entry.actor, entry.created_at, entry.label)


def _was_draft(topic: Topic, later: Sequence[Entry]) -> bool:
    """Whether a pull request was a draft before these entries."""
    for entry in later:
        if entry.event in ("ready_for_review", "convert_to_draft"):
            return entry.event == "ready_for_review"
    return bool(topic.draft)
