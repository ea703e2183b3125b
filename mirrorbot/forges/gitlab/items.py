"""The things that GitLab's API shows. Only what names an item is required of it."""

from urllib.parse import urljoin

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.forge_events import LinkBases, Outcome, Remark, Spot, Step, TopicEvent, TopicState
from mirrorbot.forges.base import NOBODY, Number, RefName, object_id, parse_time

RUN_KEY = "pipeline"  # a project has one, whose name may change from run to run
OUTCOMES: dict[str | None, Outcome] = {"success": "passed", "failed": "failed"}
CLOSED_STATES = ("closed", "merged")  # of a topic
# What starts the pipelines that GitLab calls dangling: they say nothing of their branch.
DANGLING_SOURCES = (
    "container_registry_push",
    "dependency_management_security_update",
    "duo_workflow",
    "ondemand_dast_scan",
    "ondemand_dast_validation",
    "parent_pipeline",
    "pipeline_execution_policy_schedule",
    "security_orchestration_policy",
    "webide",
)


class User(Struct):
    username: str | None = None
    name: str | None = None


def login_of(user: User | None) -> str:
    return user.username if user and user.username else NOBODY


def full_name_of(user: User | None) -> str:
    """Return a user's name, or "". GitLab shows some bots' names as a row of stars."""
    return (user.name or "").strip("*") if user else ""


def link_bases(home: str, path: str, project_id: int | None) -> LinkBases:
    """Say where the links in a project's texts lead. Uploads are found by the project's id."""
    is_at_its_path = bool(path) and home.lower().endswith(f"/{path.lower()}")
    site = home[: -len(path)] if is_at_its_path else urljoin(home, "/")
    uploads = f"{site}-/project/{project_id}/uploads" if project_id else f"{home}/uploads"
    return LinkBases(home, files=f"{home}/-/blob/HEAD", uploads=uploads)


class Position(Struct):
    """The place in a diff that a comment is on."""

    new_path: str | None = None
    old_path: str | None = None
    new_line: int | None = None
    old_line: int | None = None
    diff: str | None = None
    head_sha: str | None = None

    @property
    def spot(self) -> Spot | None:
        if not self.new_path:
            return None
        return Spot(self.new_path, self.new_line or self.old_line, self.diff or "", self.old_path)


class ProjectSettings(Struct):
    """A project. Its access levels come only with a token."""

    id: int
    merge_requests_access_level: str | None = None
    builds_access_level: str | None = None
    releases_access_level: str | None = None
    repository_access_level: str | None = None


class Topic(Struct):
    """A merge request, or an issue or other work item."""

    iid: Number
    project_id: int | None = None
    title: str | None = None
    description: str | None = None
    web_url: str | None = None
    state: str | None = None
    updated_at: str | None = None
    confidential: bool | None = None
    author: User | None = None
    labels: list[str] | None = None
    # The rest describes a merge request.
    target_branch: RefName | None = None
    source_branch: RefName | None = None
    source_project_id: int | None = None
    target_project_id: int | None = None
    sha: str | None = None
    merge_commit_sha: str | None = None
    draft: bool | None = None
    work_in_progress: bool | None = None  # the former name for that

    @property
    def changed(self) -> float:
        return parse_time(self.updated_at) or 0

    @property
    def is_draft(self) -> bool:
        return bool(self.draft or self.work_in_progress)

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(sorted(self.labels or ()))

    def event(self, action: Step | Remark, actor: User | None, time: str | None) -> TopicEvent:
        """Make an event on this topic, with what its webhook would say of the topic."""
        event = TopicEvent(
            kind="issue",
            number=self.iid,
            action=action,
            actor=login_of(actor),
            full_name=full_name_of(actor),
            labels=self.label_names,
            is_closed=action == "labelled" and self.state in CLOSED_STATES,
            title=self.title or "",
            description=self.description or "",
            url=self.web_url or "",
            happened=parse_time(time),
            time=time,
        )
        if self.target_branch is None:
            state = TopicState(bool(self.confidential), parse_time(self.updated_at))
            return replace(event, confidential=state.confidential, topic_state=state)
        return replace(
            event,
            kind="pull request",
            branch=self.target_branch,
            head=object_id(self.sha),
            merge=object_id(self.merge_commit_sha) if action == "merged" else None,
            is_draft=self.is_draft,
        )


class Note(Struct):
    """A comment, or a line that GitLab itself has put among the comments."""

    id: int
    body: str | None = None
    author: User | None = None
    created_at: str | None = None
    system: bool | None = None
    internal: bool | None = None
    confidential: bool | None = None  # the former name for that
    noteable_type: str | None = None
    noteable_iid: Number | None = None
    position: Position | None = None


class PushData(Struct):
    """What a push has done. If it changed many refs at once, it names none."""

    action: str | None = None
    ref_type: str | None = None
    ref: RefName | None = None
    commit_from: str | None = None
    commit_to: str | None = None


class Entry(Struct):
    """An entry of a project's log, which the API calls its events."""

    id: int
    created_at: str | None = None
    action_name: str | None = None
    author_username: str | None = None
    author: User | None = None
    target_type: str | None = None
    target_iid: Number | None = None
    target_title: str | None = None
    note: Note | None = None
    push_data: PushData | None = None

    @property
    def happened(self) -> float:
        return parse_time(self.created_at) or 0

    @property
    def actor(self) -> User:
        return User(self.author_username, full_name_of(self.author))


class Commit(Struct):
    id: str
    message: str | None = None


class CommitComment(Struct):
    note: str | None = None  # its text
    created_at: str | None = None


class _Links(Struct):
    page: str | None = field(name="self", default=None)


class Release(Struct):
    tag_name: RefName  # missing for those who may not read the code
    name: str | None = None
    description: str | None = None
    created_at: str | None = None
    author: User | None = None
    links: _Links | None = field(name="_links", default=None)

    @property
    def created(self) -> float:
        return parse_time(self.created_at) or 0


class Run(Struct):
    """A pipeline. In a list it lacks `tag` and `finished_at`."""

    id: Number
    iid: Number | None = None
    ref: RefName | None = None
    sha: str | None = None
    status: str | None = None
    source: str | None = None
    name: str | None = None
    web_url: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    finished_at: str | None = None
    tag: bool | None = None

    @property
    def changed(self) -> float:
        return parse_time(self.updated_at) or 0
