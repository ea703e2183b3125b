"""The payloads of GitHub's webhooks. Gitea copies their shape, so the types here serve both."""

import hashlib
import time

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.forge_events import (
    LabelChange,
    Outcome,
    Remark,
    RunEvent,
    Step,
    TopicEvent,
    TopicKind,
)
from mirrorbot.forges.base import (
    ObjectId,
    RefName,
    commit_comment_event,
    object_id,
    parse_time,
)
from mirrorbot.forges.github.items import (
    Comment,
    Label,
    Release,
    Repository,
    Review,
    Run,
    Side,
    Topic,
    User,
    full_name_of,
    login_of,
)

_ACTIONS: dict[str, Step] = {
    "opened": "opened",
    "created": "opened",
    "reopened": "reopened",
    "synchronize": "updated",
    "synchronized": "updated",
    "ready_for_review": "ready",
    "closed": "closed",
}
# By GitHub's state of a review, or Gitea's type.
_VERDICTS: dict[str, Remark] = {
    "approved": "approved",
    "pull_request_review_approved": "approved",
    "changes_requested": "rejected",
    "pull_request_review_rejected": "rejected",
    "commented": "reviewed",
    "pull_request_review_comment": "reviewed",
}
# The names of events, as the request's header has them.
_STEPS = ("pull_request", "pull_request_sync", "issues", "discussion")
_COMMENTS = ("issue_comment", "pull_request_review_comment", "commit_comment", "discussion_comment")
_REVIEWS = (
    "pull_request_review",
    "pull_request_approved",
    "pull_request_rejected",
    "pull_request_comment",
)
TOPIC_EVENTS = (*_STEPS, *_COMMENTS, *_REVIEWS, "release")
_RECENT_RELEASE = 30 * 86400  # seconds in which an update of a release may be its publication
_OUTCOMES: dict[str, Outcome] = {
    "success": "passed",
    "failure": "failed",
    "timed_out": "failed",
    "startup_failure": "failed",
}


class Payload(Struct, kw_only=True):
    """The fields that all events have."""

    repository: Repository
    sent_by: User | None = field(name="sender", default=None)

    @property
    def sender(self) -> User:
        return self.sent_by or User()


class Push(Payload, kw_only=True):
    ref: RefName
    before: ObjectId
    after: ObjectId
    pushed_by: User | None = field(name="pusher", default=None)

    @property
    def pusher(self) -> User:
        return self.pushed_by or User()


class TopicPayload(Payload, kw_only=True):
    """The payload of any of the `TOPIC_EVENTS`."""

    action: str
    pull_request: Topic | None = None
    issue: Topic | None = None
    discussion: Topic | None = None
    comment: Comment | None = None
    review: Review | None = None
    release: Release | None = None
    label: Label | None = None  # the one that was added or removed

    def event(self, name: str) -> TopicEvent | None:
        """Make the event that this payload reports, given the name in the request's header.

        Returns None for an edit, an assignment and the like, and for what is not published yet.
        """
        if self.release:
            return self._published(self.release)
        if name in _STEPS and self.action in ("labeled", "unlabeled"):
            return self._labelling()
        if name in _STEPS:
            return self._step()
        if self.comment:
            return self._comment(self.comment) if self.action == "created" else None
        if self.review:
            return self._review(self.review) if self.action in ("submitted", "reviewed") else None
        raise ValueError("it has no comment, review or release")

    @property
    def _topic(self) -> Topic:
        topic = self.pull_request or self.issue or self.discussion
        if not topic:
            raise ValueError("it has no pull request, issue or discussion")
        return topic

    @property
    def _actor(self) -> str:
        return login_of(self.sender)

    @property
    def _kind(self) -> TopicKind:
        if self.pull_request or self._topic.pull_request:
            return "pull request"
        return "issue" if self.issue else "discussion"

    def _on_topic(self, action: Step | Remark, text: str | None, identity: object) -> TopicEvent:
        """Make an event on the pull request, issue or discussion of this payload."""
        topic = self._topic
        base = topic.base or Side()
        return TopicEvent(
            kind=self._kind,
            number=topic.number,
            action=action,
            actor=self._actor,
            full_name=full_name_of(self.sender),
            title=topic.title or "",
            description=text or "",
            url=topic.html_url,
            identity=None if identity is None else str(identity),
            branch=base.ref or "",
            base=object_id(topic.merge_base or base.sha),
            head=object_id(topic.head_commit),
            commits=topic.commits,
            is_draft=bool(topic.draft),
            labels=topic.label_names,
        )

    def _labelling(self) -> TopicEvent | None:
        """Make the event of a change of labels, or return None if it is a discussion's."""
        topic = self._topic
        if self._kind == "discussion":
            return None
        labels = set(topic.label_names)
        change = None
        if self.label and self.label.name:
            change = LabelChange.of_one(self.label.name, is_added=self.action == "labeled")
            labels = change.applied_to(labels)
        return replace(
            self._on_topic("labelled", topic.body, identity=None),
            author=topic.author,
            labels=tuple(sorted(labels)),
            label_change=change,
            is_closed=topic.state == "closed",
            time=topic.updated_at,
            happened=parse_time(topic.updated_at),
        )

    def _step(self) -> TopicEvent | None:
        """Make the event of a step, or return None if the action is no step."""
        topic = self._topic
        action = _ACTIONS.get(self.action)
        if not action:
            return None
        event = self._on_topic(action, topic.body, identity=topic.updated_at)
        own_time = {"opened": topic.created_at, "closed": topic.closed_at}.get(action)
        event = replace(
            event, time=topic.updated_at, happened=parse_time(own_time or topic.updated_at)
        )
        if action != "closed" or not topic.merged:
            return event
        if topic.merged_by and topic.merged_by.login:
            merger = topic.merged_by
            event = replace(event, actor=login_of(merger), full_name=full_name_of(merger))
        return replace(event, action="merged", merge=object_id(topic.merge_commit_sha))

    def _comment(self, comment: Comment) -> TopicEvent:
        if not (self.pull_request or self.issue or self.discussion) and comment.commit_id:
            event = commit_comment_event(
                comment.commit_id, actor=self._actor, full_name=full_name_of(self.sender)
            )
        else:
            event = self._on_topic("commented", comment.body, identity=None)
        review = comment.pull_request_review_id
        return replace(
            event,
            description=comment.body or "",
            url=comment.html_url,
            # Comments on lines are numbered apart from the others.
            identity=f"{comment.id} {bool(comment.diff_hunk)}",
            review=str(review) if review else None,
            spot=comment.spot,
            happened=parse_time(comment.created_at),
        )

    def _review(self, review: Review) -> TopicEvent | None:
        """Make the event of a review, or return None if it is pending or dismissed."""
        verdict = _VERDICTS.get((review.state or review.type or "").lower())
        if not verdict:
            return None
        text = review.body or review.content
        if review.id:
            event = self._on_topic(verdict, text, identity=review.id)
            event = replace(event, review=str(review.id), may_only_wrap=True)
        else:  # Gitea gives a review no id, so its content must identify it
            content = ascii((self._actor, text, self._topic.updated_at, self._topic.head_commit))
            digest = hashlib.sha256(content.encode()).hexdigest()
            event = self._on_topic(verdict, text, identity=digest)
        happened = parse_time(review.submitted_at or self._topic.updated_at)
        return replace(event, url=review.html_url or event.url, happened=happened)

    def _published(self, release: Release) -> TopicEvent | None:
        """Make the event of a release, or return None if this is not its publication."""
        # Gitea says "updated" when a draft is published whose tag was there already.
        is_recent = time.time() - release.published < _RECENT_RELEASE
        is_published = self.action == "published" or (self.action == "updated" and is_recent)
        if release.draft or not is_published:
            return None
        return release.event(self.sender)


class _Workflow(Struct):
    id: int | str | None = None
    name: str | None = None


class RunPayload(Payload, kw_only=True):
    """The payload of a `workflow_run` event."""

    action: str
    workflow_run: Run
    workflow: _Workflow | None = None

    def event(self) -> RunEvent | None:
        """Make the event that this payload reports, or None if the run is on no branch of ours."""
        run = self.workflow_run
        workflow = self.workflow or _Workflow()
        # A fork's branch may be called "main" too.
        source = run.head_repository.html_url if run.head_repository else None
        if not run.head_branch or source not in (None, self.repository.html_url):
            return None
        name = workflow.name or run.name or "CI"
        has_ended = self.action == "completed"
        gitea_time = run.completed_at if has_ended else run.started_at
        return RunEvent(
            key=str(run.workflow_id or workflow.id or name),
            workflow=name,
            branch=run.head_branch,
            number=run.run_number,
            attempt=run.run_attempt or 0,
            outcome=_OUTCOMES.get(run.conclusion or "") if has_ended else None,
            title=run.display_title or run.name or "",
            url=run.html_url,
            head=object_id(run.head_sha),
            happened=parse_time(run.updated_at or gitea_time),
            began=parse_time(run.created_at or run.started_at),
        )
