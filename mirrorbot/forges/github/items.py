"""The things that GitHub's API and webhooks show. Gitea copies their shape, so most serve both."""

from msgspec import Struct, field

from mirrorbot.forge_events import Spot, TopicEvent
from mirrorbot.forges.base import NOBODY, Number, RefName, parse_time, release_event


class User(Struct):
    login: str | None = None
    name: str | None = None
    full_name: str | None = None  # Gitea's
    visibility: str | None = None  # Gitea's


def login_of(user: User | None) -> str:
    return user.login if user and user.login else NOBODY


def full_name_of(user: User | None) -> str:
    if not user:
        return ""
    return user.full_name or user.name or ""


class Label(Struct):
    name: str | None = None


class Repository(Struct):
    id: Number | None = None
    clone_url: str | None = None
    ssh_url: str | None = None
    git_url: str | None = None
    html_url: str | None = None
    is_private: bool | None = field(name="private", default=None)
    internal: bool | None = None
    owner: User | None = None

    @property
    def private(self) -> bool:
        """Whether strangers cannot see it. Gitea leaves the flag unset if the owner is hidden."""
        owner_is_hidden = self.owner and self.owner.visibility in ("limited", "private")
        return bool(self.is_private or self.internal or owner_is_hidden)

    @property
    def urls(self) -> tuple[str | None, ...]:
        return self.clone_url, self.ssh_url, self.git_url, self.html_url


class _Source(Struct):
    full_name: str | None = None


class Side(Struct):
    """The base or the head of a pull request."""

    ref: RefName | None = None
    sha: str | None = None
    repo: _Source | None = None  # None if it was a fork that is deleted


class Topic(Struct):
    """A pull request, an issue or a discussion."""

    number: Number
    html_url: str
    title: str | None = None
    body: str | None = None
    user: User | None = None
    created_at: str | None = None
    updated_at: str | None = None
    closed_at: str | None = None
    state: str | None = None  # "open" or "closed", which a merged pull request is too
    labels: list[Label | None] | None = None
    pull_request: object = None  # set on the issue that stands for one
    base: Side | None = None
    head: Side | None = None
    draft: bool | None = None
    merged: bool | None = None
    merged_by: User | None = None
    merge_commit_sha: str | None = None
    merge_base: str | None = None  # Gitea's, whose `base` moves on with the branch
    commits: Number | None = None

    @property
    def is_pull_request(self) -> bool:
        return bool(self.pull_request or self.head)

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(sorted(label.name for label in self.labels or () if label and label.name))

    @property
    def author(self) -> str:
        """The login of who opened it, or "" if that is not told."""
        return (self.user or User()).login or ""

    @property
    def head_commit(self) -> str | None:
        return self.head.sha if self.head else None

    @property
    def changed(self) -> float:
        """The time of its last change, or 0 if that is not told."""
        return parse_time(self.updated_at) or parse_time(self.created_at) or 0


class _RepositoryId(Struct):
    id: int


class OwnersTopic(Struct):
    """An issue or a pull request in a list that spans an owner's repositories."""

    repository: _RepositoryId
    updated_at: str


class Comment(Struct):
    id: int
    html_url: str
    body: str | None = None
    user: User | None = None
    created_at: str | None = None
    pull_request_review_id: int | None = None
    commit_id: str | None = None
    path: str | None = None
    line: int | None = None
    original_line: int | None = None
    diff_hunk: str | None = None

    @property
    def spot(self) -> Spot | None:
        line = self.line or self.original_line
        return Spot(self.path, line, self.diff_hunk or "") if self.path else None


class Review(Struct):
    id: int | None = None
    state: str | None = None
    body: str | None = None
    html_url: str | None = None
    user: User | None = None
    submitted_at: str | None = None
    type: str | None = None  # Gitea has only this and the content
    content: str | None = None


class Release(Struct):
    id: int
    tag_name: RefName
    html_url: str
    name: str | None = None
    body: str | None = None
    author: User | None = None
    draft: bool | None = None
    published_at: str | None = None

    @property
    def published(self) -> float:
        """The time of its publication, or 0 for a draft."""
        return parse_time(self.published_at) or 0

    def event(self, actor: User | None) -> TopicEvent:
        """Make the event of its publication."""
        return release_event(
            self.tag_name,
            actor=login_of(actor),
            full_name=full_name_of(actor),
            title=self.name,
            text=self.body,
            url=self.html_url,
            identity=str(self.id),
            time=self.published_at,
        )


class Run(Struct):
    """A run of a workflow."""

    run_number: Number
    html_url: str
    id: Number = 0
    run_attempt: Number | None = None
    workflow_id: int | str | None = None
    name: str | None = None
    display_title: str | None = None
    head_sha: str | None = None
    head_branch: RefName | None = None
    head_repository: Repository | None = None
    repository: Repository | None = None
    status: str | None = None
    conclusion: str | None = None
    created_at: str | None = None
    run_started_at: str | None = None  # of this attempt
    updated_at: str | None = None
    completed_at: str | None = None  # Gitea's
    started_at: str | None = None  # Gitea's

    @property
    def started(self) -> float:
        """The time at which this attempt started on GitHub, or 0 if that is not told."""
        return parse_time(self.run_started_at or self.created_at) or 0
