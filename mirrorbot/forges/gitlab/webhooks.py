"""The payloads of GitLab's webhooks about topics and pipelines."""

import re

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.forge_events import (
    LabelChange,
    Remark,
    RunEvent,
    Spot,
    Step,
    TopicEvent,
    TopicState,
)
from mirrorbot.forges.base import (
    Number,
    RefName,
    commit_comment_event,
    object_id,
    parse_time,
    release_event,
)
from mirrorbot.forges.gitlab.items import (
    CLOSED_STATES,
    DANGLING_SOURCES,
    OUTCOMES,
    RUN_KEY,
    Position,
    full_name_of,
)
from mirrorbot.forges.gitlab.payloads import Payload

_ACTIONS: dict[str, Step | Remark] = {
    "open": "opened",
    "reopen": "reopened",
    "update": "updated",
    "close": "closed",
    "merge": "merged",
    "approval": "approved",
    "approved": "approved",  # by the last of those who must
}
_DRAFT_TITLE = re.compile(r"\s*(draft:|\[draft]|\(draft\))", re.IGNORECASE)


class _Commit(Struct):
    id: str | None = None
    message: str | None = None


class _Label(Struct):
    title: str | None = None


def _label_names(labels: list[_Label] | None) -> tuple[str, ...] | None:
    """Return the names of labels, or None if the payload does not tell them."""
    if labels is None:
        return None
    return tuple(sorted(label.title for label in labels if label.title))


class _Topic(Struct):
    """A merge request, or an issue or other work item."""

    iid: Number
    title: str
    target_branch: RefName | None = None
    url: str | None = None
    action: str | None = None
    state: str | None = None
    description: str | None = None
    updated_at: str | None = None
    confidential: bool | None = None
    labels: list[_Label] | None = None
    oldrev: str | None = None
    merge_commit_sha: str | None = None
    last_commit: _Commit | None = None
    draft: bool | None = None
    work_in_progress: bool | None = None  # the former name for that

    def _state(self, *, is_hidden: bool) -> TopicState:
        as_of = parse_time(self.updated_at)
        # If only the second is told, no poll from earlier in that second may count as later.
        if is_hidden and as_of and as_of.is_integer():
            as_of += 0.999
        return TopicState(is_hidden, as_of)

    def event(self, action: Step | Remark, payload: Payload) -> TopicEvent:
        """Make an event on this merge request or issue."""
        is_merge_request = self.target_branch is not None
        folder = "merge_requests" if is_merge_request else "issues"
        is_hidden = bool(self.confidential) or payload.event_type == "confidential_issue"
        state = None if is_merge_request else self._state(is_hidden=is_hidden)
        return TopicEvent(
            kind="pull request" if is_merge_request else "issue",
            number=self.iid,
            action=action,
            actor=payload.actor,
            full_name=full_name_of(payload.user),
            labels=_label_names(self.labels),
            is_closed=action == "labelled" and self.state in CLOSED_STATES,
            title=self.title,
            description=self.description or "",
            url=self.url or f"{payload.project.web_url}/-/{folder}/{self.iid}",
            identity=self.updated_at,
            happened=parse_time(self.updated_at),
            time=None if action == "commented" else self.updated_at,
            confidential=is_hidden or "confidential" in (payload.event_type or ""),
            topic_state=state,
            branch=self.target_branch or "",
            head=object_id(self.last_commit.id) if self.last_commit else None,
            merge=object_id(self.merge_commit_sha) if action == "merged" else None,
            is_draft=bool(self.draft or self.work_in_progress),
        )


class _Change(Struct):
    previous: object = None
    current: object = None


class _LabelsChange(Struct):
    previous: list[_Label] | None = None
    current: list[_Label] | None = None


class _Changes(Struct):
    """What an edit has changed."""

    draft: _Change | None = None
    title: _Change | None = None
    labels: _LabelsChange | None = None

    @property
    def ends_draft(self) -> bool:
        """Whether the edit has made a draft ready."""
        if self.draft:
            return bool(self.draft.previous) and not self.draft.current
        title = self.title or _Change()  # older versions tell it only by the title
        was_draft = _DRAFT_TITLE.match(str(title.previous))
        return bool(was_draft) and not _DRAFT_TITLE.match(str(title.current))


class _TopicPayload(Payload, kw_only=True):
    object_attributes: _Topic
    changes: _Changes | None = None
    labels: list[_Label] | None = None  # older versions have them only here

    def _event(self) -> TopicEvent | None:
        topic = self.object_attributes
        if topic.labels is None:
            topic = replace(topic, labels=self.labels)
        action = _ACTIONS.get(topic.action or "")
        if not action:
            return None
        is_edit = action == "updated" and not topic.oldrev  # no commits were pushed
        if is_edit and topic.target_branch and self.changes and self.changes.ends_draft:
            return topic.event("ready", self)
        if is_edit and self.changes and self.changes.labels:
            before = _label_names(self.changes.labels.previous) or ()
            after = _label_names(self.changes.labels.current) or ()
            change = LabelChange.between(before, after)
            event = topic.event("labelled", self)
            return replace(event, identity=None, labels=after, label_change=change)
        if is_edit and not topic.confidential:  # it matters only if it may have hidden an issue
            return None
        event = topic.event(action, self)
        if action != "approved":
            return event
        # An approval shares a mail with its author's comments, whose `review` is empty too.
        identity = f"{self.actor} {event.identity}"
        return replace(event, description="", identity=identity, likeness=self.actor, review="")


class _Note(Struct):
    """A comment."""

    id: int
    note: str | None = None
    url: str | None = None
    created_at: str | None = None
    noteable_type: str | None = None
    action: str | None = None
    system: bool | None = None
    internal: bool | None = None
    confidential: bool | None = None  # the former name for that
    position: Position | None = None
    st_diff: Position | None = None

    @property
    def spot(self) -> Spot | None:
        for place in (self.position, self.st_diff):
            if place and place.spot:
                return place.spot
        return None


class _NotePayload(Payload, kw_only=True):
    object_attributes: _Note
    merge_request: _Topic | None = None
    issue: _Topic | None = None
    commit: _Commit | None = None

    def _event(self) -> TopicEvent | None:
        note = self.object_attributes
        if note.system or note.action not in (None, "create"):
            return None
        # Snippets, wikis, designs and epics have readers of their own.
        if note.noteable_type not in (None, "Issue", "WorkItem", "MergeRequest", "Commit"):
            return None
        topic = self.merge_request or self.issue
        if topic:
            event = topic.event("commented", self)
        elif self.commit and self.commit.id:
            event = commit_comment_event(
                self.commit.id, actor=self.actor, full_name=full_name_of(self.user)
            )
        else:
            return None
        is_marked = note.internal or note.confidential or self.event_type == "confidential_note"
        return replace(
            event,
            description=note.note or "",
            url=note.url or event.url,
            identity=str(note.id),
            happened=parse_time(note.created_at),
            confidential=event.confidential or bool(is_marked),
            review="" if self.merge_request else None,  # nothing tells which review it is of
            spot=note.spot,
        )


class _ReleasePayload(Payload, kw_only=True):
    id: int
    action: str
    tag: RefName
    url: str
    created_at: str | None = None
    name: str | None = None
    description: str | None = None

    def _event(self) -> TopicEvent | None:
        if self.action != "create":
            return None
        return release_event(
            self.tag,
            actor=self.actor,
            full_name=full_name_of(self.user),
            title=self.name,
            text=self.description,
            url=self.url,
            identity=str(self.id),
            time=self.created_at,
        )


class _Pipeline(Struct):
    id: Number
    ref: RefName | None = None
    status: str | None = None
    iid: Number | None = None
    sha: str | None = None
    tag: bool | None = None
    created_at: str | None = None
    finished_at: str | None = None
    source: str | None = None
    name: str | None = None
    url: str | None = None


class _Projects(Struct):
    """The two projects of a merge request, which differ if it comes from a fork."""

    source_project_id: int | None = None
    target_project_id: int | None = None


class _PipelinePayload(Payload, kw_only=True):
    object_attributes: _Pipeline
    commit: _Commit | None = None
    merge_request: _Projects | None = None

    def _event(self) -> RunEvent | None:
        run = self.object_attributes
        request = self.merge_request or _Projects()
        from_fork = request.source_project_id != request.target_project_id
        if not run.ref or run.tag or from_fork or run.source in DANGLING_SOURCES:
            return None
        message = self.commit.message if self.commit else None
        return RunEvent(
            key=RUN_KEY,
            workflow=run.name or "Pipeline",
            branch=run.ref,
            number=run.iid or run.id,
            attempt=0,
            outcome=OUTCOMES.get(run.status),
            title=(message or "").partition("\n")[0],
            url=run.url or f"{self.project.web_url}/-/pipelines/{run.id}",
            head=object_id(run.sha),
            happened=parse_time(run.finished_at or run.created_at),
            began=parse_time(run.created_at),
        )


# By `object_kind`.
PAYLOADS: dict[str | None, type[Payload]] = {
    "merge_request": _TopicPayload,
    "issue": _TopicPayload,
    "work_item": _TopicPayload,
    "note": _NotePayload,
    "release": _ReleasePayload,
    "pipeline": _PipelinePayload,
}
