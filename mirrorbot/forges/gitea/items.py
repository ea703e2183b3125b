"""The things that the API and the webhooks of Gitea and Forgejo show, beyond those of GitHub."""

import hashlib

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.forge_events import LinkBases, Outcome, Remark, RunEvent, Step, TopicEvent
from mirrorbot.forges.base import Number, RefName, object_id, parse_time
from mirrorbot.forges.github import items as github
from mirrorbot.model import TAGS

_DRAFT_PREFIXES = ("WIP:", "[WIP]")  # of a title, unless the site has set others
_OUTCOMES: dict[str, Outcome] = {"success": "passed", "failure": "failed"}
_ENDS = ("completed", "success", "failure", "cancelled", "skipped")


class Topic(github.Topic):
    """An issue or a pull request. It is a draft while its title has a certain prefix."""

    @property
    def link_bases(self) -> LinkBases:
        home = self.html_url.rsplit("/", 2)[0]  # without "/issues/7"
        return LinkBases(home, files=home)

    def is_draft_with(self, title: str | None) -> bool:
        """Whether this pull request is a draft while it has that title."""
        if title == self.title and self.draft is not None:
            return self.draft
        return (title or "").upper().startswith(_DRAFT_PREFIXES)

    def is_made_ready(self, old_title: str | None, new_title: str | None) -> bool:
        """Whether this change of its title turns a draft into a pull request that is ready."""
        return self.is_draft_with(old_title) and not self.is_draft_with(new_title)

    def event(
        self, action: Step | Remark, actor: github.User | None, *, is_pull_request: bool
    ) -> TopicEvent:
        """Make an event on this topic as it is now."""
        base = self.base or github.Side()
        return TopicEvent(
            kind="pull request" if is_pull_request else "issue",
            number=self.number,
            action=action,
            actor=github.login_of(actor),
            full_name=github.full_name_of(actor),
            author=self.author if action == "labelled" else "",
            title=self.title or "",
            description=self.body or "",
            link_bases=self.link_bases,
            url=self.html_url,
            labels=self.label_names,
            is_closed=action == "labelled" and self.state == "closed",
            branch=base.ref or "",
            base=object_id(self.merge_base or base.sha),
            head=object_id(self.head_commit),
            is_draft=is_pull_request and self.is_draft_with(self.title),
        )


def as_giteas_release(release: TopicEvent) -> TopicEvent:
    """Amend the event of a release that was read as if it were GitHub's.

    Its time is not told, since that may be the time of its draft or of its tag.
    """
    home = release.url.partition("/releases/tag/")[0]
    return replace(release, time=None, link_bases=LinkBases(home, files=home))


def comment_likeness(comment_id: int) -> str:
    """Return the `likeness` that a comment's webhook and its poll both arrive at."""
    return f"comment {comment_id}"


def with_review_keys(review: TopicEvent) -> TopicEvent:
    """Give a review the `likeness` and `review` that its webhook and its poll both arrive at.

    The webhook has no id, so they come from the content. `likeness` leaves out the commit, since a
    review that was begun before a push names the older one in the API alone.
    """
    content = ascii((review.actor, review.action, review.description))
    likeness = hashlib.sha256(content.encode()).hexdigest()[:32]
    return replace(review, likeness=likeness, review=f"{likeness} {review.head}")


class _Trigger(Struct):
    """The payload of the event that has set off a run on Forgejo."""

    ref: str | None = None
    ref_type: str | None = None


class Run(Struct):
    """A run, with the fields of both forges, which each describe it in their own way."""

    id: int = 0
    html_url: str = ""
    status: str | None = None
    # Gitea's
    path: str | None = None  # the workflow's file, "@" and the ref
    run_number: Number | None = None
    run_attempt: Number | None = None
    display_title: str | None = None
    head_branch: RefName | None = None
    head_sha: str | None = None
    conclusion: str | None = None
    started_at: str | None = None
    completed_at: str | None = None
    # Forgejo's
    workflow_id: str | int | None = None  # the workflow's file
    index_in_repo: Number | None = None
    title: str | None = None
    prettyref: RefName | None = None  # a branch, a tag, or "#" and a pull request's number
    commit_sha: str | None = None
    is_fork_pull_request: bool | None = None
    set_off_by: str | None = field(name="event", default=None)
    event_payload: str | None = None
    started: str | None = None
    stopped: str | None = None
    repository: github.Repository | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in _ENDS

    @property
    def happened(self) -> float | None:
        """When it ended, or else when it began. None while it waits for a runner."""
        ended = parse_time(self.completed_at or self.stopped) if self.has_ended else None
        return ended or parse_time(self.started_at or self.started)

    def event(self) -> RunEvent | None:
        """Make its event, named after the workflow's file. None if it is on no branch of ours."""
        branch = self.head_branch or self._forgejo_branch()
        path, _, _ = (self.path or "").rpartition("@refs/")
        file = path.split("/")[-1] or str(self.workflow_id or "CI")
        if not branch:
            return None
        return RunEvent(
            key=file,
            workflow=file,
            branch=branch,
            number=self.run_number or self.index_in_repo or 0,
            attempt=self.run_attempt or 0,
            outcome=_OUTCOMES.get(self.conclusion or self.status or "") if self.has_ended else None,
            title=self.display_title or self.title or "",
            url=self.html_url,
            head=object_id(self.head_sha or self.commit_sha),
            happened=self.happened,
            began=parse_time(self.started_at or self.started),
        )

    def _forgejo_branch(self) -> str | None:
        """Return `prettyref` if it is a branch. Only what set off the run tells it from a tag."""
        if not self.prettyref or self.prettyref.startswith("#") or self.is_fork_pull_request:
            return None
        try:
            trigger = msgspec.json.decode(self.event_payload or "{}", type=_Trigger)
        except (msgspec.DecodeError, RecursionError):
            trigger = _Trigger()
        is_new_tag = self.set_off_by == "create" and trigger.ref_type == "tag"
        if is_new_tag or self.set_off_by == "release" or (trigger.ref or "").startswith(TAGS):
            return None
        return self.prettyref
