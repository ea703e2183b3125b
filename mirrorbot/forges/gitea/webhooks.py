"""The payloads of Gitea's and Forgejo's webhooks, where they say more than GitHub's."""

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.forge_events import TopicEvent
from mirrorbot.forges.base import RefName, parse_time
from mirrorbot.forges.gitea.items import (
    Run,
    Topic,
    as_giteas_release,
    comment_likeness,
    with_review_keys,
)
from mirrorbot.forges.github.items import User
from mirrorbot.forges.github.webhooks import Payload
from mirrorbot.model import BRANCHES, TAGS, RefUpdate

FORGEJO_RUN_EVENTS = ("action_run_failure", "action_run_recover", "action_run_success")


class _Comment(Struct):
    id: int = 0


class _Change(Struct):
    before: str | None = field(name="from", default=None)


class _Changes(Struct):
    """What an edit has changed."""

    title: _Change | None = None


class TopicPayload(Struct):
    """The parts of a webhook about a topic that GitHub's lacks, or has with another meaning."""

    action: str
    sender: User | None = None
    pull_request: Topic | None = None
    issue: Topic | None = None
    comment: _Comment | None = None
    changes: _Changes | None = None

    def own_step(self) -> TopicEvent | None:
        """Make the event of a step that GitHub's webhooks tell in another way, if this is one."""
        if self.action in ("label_updated", "label_cleared"):
            return self._labelling()
        return self._readiness()

    def _labelling(self) -> TopicEvent | None:
        """Make the event of a change of labels. The payload does not tell which have changed."""
        topic = self.pull_request or self.issue
        if not topic:
            return None
        event = topic.event("labelled", self.sender, is_pull_request=bool(self.pull_request))
        if self.action == "label_cleared":  # the payload still has the labels
            return self.amend(replace(event, labels=()))
        # It also has none if the API has replaced them with others, so that is left to the poll.
        return self.amend(event) if event.labels else None

    def _readiness(self) -> TopicEvent | None:
        """Make the step "ready", if this is an edit that takes the draft's prefix off a title."""
        pull = self.pull_request
        change = self.changes.title if self.changes else None
        if self.action != "edited" or not pull or not change:
            return None
        if not pull.is_made_ready(change.before or "", pull.title):
            return None
        event = pull.event("ready", self.sender, is_pull_request=True)
        return self.amend(replace(event, identity=pull.updated_at))

    def amend(self, event: TopicEvent) -> TopicEvent:
        """Complete an event that was read from this payload as if it were GitHub's."""
        topic = self.pull_request or self.issue
        if not topic:
            return as_giteas_release(event) if event.kind == "release" else event
        event = replace(event, link_bases=topic.link_bases)
        if self.pull_request:
            event = replace(event, is_draft=topic.is_draft_with(topic.title))
        if self.comment:
            return replace(event, likeness=comment_likeness(self.comment.id))
        if event.is_remark:
            review = replace(event, lacks_comments=True, happened=parse_time(topic.updated_at))
            return with_review_keys(review)
        times = {"opened": topic.created_at, "closed": topic.closed_at, "merged": topic.closed_at}
        time = times.get(event.action) or topic.updated_at
        return replace(event, time=time, happened=parse_time(time))


class DeletePayload(Payload, kw_only=True):
    """The payload of a `delete` event. No `push` event comes for a deleted branch."""

    ref: RefName = ""
    ref_type: str = ""

    def update(self) -> RefUpdate | None:
        """Return the deletion, which has neither tip since the old one is not told."""
        prefix = {"branch": BRANCHES, "tag": TAGS}.get(self.ref_type)
        login = (self.sender.login or "").strip()[:200]
        if not prefix or not self.ref or not login:
            return None
        return RefUpdate(prefix + self.ref.removeprefix(prefix), None, None, pusher=login)


class GiteaRunPayload(Struct):
    """The payload of a `workflow_run` event."""

    workflow_run: Run


class ForgejoRunPayload(Struct):
    """The payload of any of the `FORGEJO_RUN_EVENTS`. The repository is inside the run."""

    run: Run
