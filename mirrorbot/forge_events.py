"""The events that webhooks and polls report, in one form for all forges.

They are stored as JSON, so a new field needs a default.
"""

from collections.abc import Collection
from typing import Literal, get_args

from msgspec import Struct

from mirrorbot.model import RefUpdate

TopicKind = Literal["pull request", "issue", "discussion", "commit", "release"]
# A step changes where a topic stands, and a remark says something about it.
# The step "labelled" is a *labelling*: any change of the topic's labels.
Step = Literal[
    "opened", "reopened", "updated", "ready", "labelled", "closed", "merged", "published"
]
Remark = Literal["commented", "reviewed", "approved", "rejected"]
Outcome = Literal["passed", "failed"]

_ROUTE_EVENTS = {"pull request": "pull-requests", "issue": "issues", "release": "releases"}


class Spot(Struct, frozen=True):
    """The code that a comment is about."""

    path: str
    line: int | None = None
    hunk: str = ""
    old_path: str | None = None


class TopicState(Struct, frozen=True):
    """Whether a whole issue is confidential, as an event about it shows."""

    confidential: bool
    as_of: float | None  # the last change, since events can overtake each other


class LabelChange(Struct, frozen=True):
    """What a labelling has changed."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()

    @classmethod
    def between(cls, before: Collection[str], after: Collection[str]) -> "LabelChange":
        """Make the change that leads from one set of labels to the other."""
        added = tuple(label for label in after if label not in before)
        removed = tuple(label for label in before if label not in after)
        return cls(added, removed)

    @classmethod
    def of_one(cls, label: str, *, is_added: bool) -> "LabelChange":
        """Make the change that adds or removes one label."""
        return cls(added=(label,)) if is_added else cls(removed=(label,))

    def applied_to(self, labels: set[str]) -> set[str]:
        """Return the labels after this change, given those before it."""
        return labels.difference(self.removed).union(self.added)

    def undone_in(self, labels: set[str]) -> set[str]:
        """Return the labels before this change, given those after it."""
        return labels.difference(self.added).union(self.removed)


class LinkBases(Struct, frozen=True):
    """Where the relative links of a text lead, on a forge that does not leave that to browsers."""

    home: str  # the repository's page
    files: str  # a link leads below this, unless it names the repository or an upload
    uploads: str | None = None  # what "/uploads" stands for


class TopicEvent(Struct, frozen=True, kw_only=True):
    """A step or a remark on a topic: a pull request, issue, discussion, commit or release."""

    kind: TopicKind = "pull request"
    number: int = 0
    name: str = ""  # in place of a number: a commit's id, or a release's tag
    action: Step | Remark
    actor: str
    login: str = ""  # the actor's login at the forge, which `[pushers]` may turn into a name
    full_name: str = ""  # the actor's, which anybody can choose freely
    author: str = ""  # the login of who opened the topic, if a labelling tells it
    title: str
    description: str  # the text that came with this event
    link_bases: LinkBases | None = None  # None: relative links start from `url`
    url: str
    # Tells it from others with that topic and action. A webhook and a poll may differ in it.
    identity: str | None = None
    # What a webhook and a poll agree on, for a remark whose `identity` they do not.
    likeness: str | None = None
    happened: float | None = None  # by the forge's clock
    is_polled: bool = False
    time: str | None = None  # when a step happened, as the forge spells it; they can come late
    confidential: bool = False  # of this event alone: a public issue can have an internal comment
    topic_state: TopicState | None = None
    review: str | None = None  # the same for an actor's events that may share one mail
    may_only_wrap: bool = False  # if this review has no text, it only stands for its comments
    lacks_comments: bool = False  # of this review, which a poll can bring
    spot: Spot | None = None
    labels: tuple[str, ...] | None = None  # the topic's, just after this event; None: not known
    label_change: LabelChange | None = None  # of a labelling, if the forge tells it
    is_closed: bool = False  # the topic was closed or merged when the forge told of a labelling
    # The rest describes a pull request.
    branch: str = ""  # the one to be merged into
    base: str | None = None  # the commit that it is compared with
    head: str | None = None  # its last commit
    merge: str | None = None  # the commit that merged it
    commits: int | None = None  # how many it has
    is_draft: bool = False

    @property
    def topic(self) -> str:
        """The key that all events of one mail thread share, such as "issue 7"."""
        return f"{self.kind} {self.name or self.number}"

    @property
    def is_remark(self) -> bool:
        return self.action in get_args(Remark)

    @property
    def is_labelling(self) -> bool:
        return self.action == "labelled"

    @property
    def is_ending(self) -> bool:
        return self.action in ("closed", "merged")

    @property
    def only_hides(self) -> bool:
        """Whether this is an edit, which tells nothing but that the issue is confidential now."""
        return self.kind == "issue" and self.action == "updated"

    @property
    def routed_as(self) -> str:
        """The word in a route's `events` that selects this event."""
        if self.kind == "discussion":
            return "discussions"
        if self.is_remark:
            return "comments"
        return _ROUTE_EVENTS[self.kind]


class RunEvent(Struct, frozen=True):
    """The start or the end of a CI run."""

    key: str  # the same for every run of one workflow
    workflow: str
    branch: str
    number: int
    attempt: int
    outcome: Outcome | None  # None: still running, cancelled or skipped
    title: str
    url: str
    head: str | None = None  # the commit, whose subject is often the title
    confidential: bool = False
    happened: float | None = None  # when it last changed, by the forge's clock
    began: float | None = None  # when it was first set off, as far as the forge tells
    is_polled: bool = False

    @property
    def kind(self) -> str:
        return "run"

    @property
    def topic(self) -> str:
        """The key that all runs of one workflow on one branch share."""
        return f"run {self.key}\n{self.branch}"

    @property
    def routed_as(self) -> str:
        """The word in a route's `events` that takes it."""
        return "jobs"


Activity = TopicEvent | RunEvent


class Notification(Struct, frozen=True):
    """One webhook request. With no `event`, it says only that refs have changed.

    A RefUpdate with neither tip is a deletion whose old tip is not told.
    """

    urls: tuple[str | None, ...]  # only ever compared with configured upstreams
    event: RefUpdate | Activity | None = None
    private: bool = False  # the forge says so of the repository
    forge_id: int | None = None  # the forge's number for the repository
