"""Defines the `[[route]]` table."""

from collections.abc import Collection
from typing import Literal

from mirrorbot.config.values import Addresses, Duration, Strings, Table
from mirrorbot.util.globs import label_matcher, matcher, path_matcher

Style = Literal["digest", "stat", "full", "patch"]
STYLES: tuple[Style, ...] = ("digest", "stat", "full", "patch")  # each outranks those before
TALK = ("pull-requests", "issues", "comments", "releases", "discussions")
LABELLED_EVENTS = ("pull-requests", "issues", "comments")  # those that `labels` filters
EVENTS = ("commits", "tags", "jobs", *TALK)


class Route(Table, frozen=True, kw_only=True):
    """Recipients, with filters for what they get and the style in which they get it.

    An empty `repos`, `branches`, `paths`, `users` or `labels` lets everything through.
    """

    to: Addresses
    repos: Strings = Strings()
    events: Strings = Strings()
    branches: Strings = Strings()
    paths: Strings = Strings()
    users: Strings = Strings()
    labels: Strings = Strings()
    style: Style = "full"
    digest_every: Duration | None = None
    skip_clean_merges: bool = False
    skip_same_patches: bool = False
    include_private: bool = False
    html: bool | None = None  # None: as the repository's own `html` says

    def __post_init__(self) -> None:
        if not self.to:
            raise ValueError("to is empty; name who gets the mail")
        unknown = set(self.events).difference(EVENTS)
        if unknown:
            raise ValueError(f"events has {min(unknown)!r}; choose from {', '.join(EVENTS)}")
        if any(pattern.removeprefix("!").startswith("refs/") for pattern in self.branches):
            raise ValueError('branches takes short names: write "main" for "refs/heads/main"')
        if self.users and set(self.events).isdisjoint(TALK):
            raise ValueError(f"users filters only these events: {', '.join(TALK)}")
        if self.labels and set(self.events).isdisjoint(LABELLED_EVENTS):
            choice = ", ".join(LABELLED_EVENTS)
            raise ValueError(f"labels filters only these events, so add one to events: {choice}")
        if any(not pattern.removeprefix("!").strip() for pattern in self.labels):
            raise ValueError('labels has a "!" without a label; write it like "!wontfix"')
        if self.digest_every and self.style != "digest":
            raise ValueError('digest_every has no effect without style = "digest"')
        if self.html and self.style == "patch":
            raise ValueError('style = "patch" is for git am, which needs plain text; remove html')
        if self.paths:
            path_matcher(self.paths)  # raises for a bad pattern

    def takes(self, event: str) -> bool:
        """Whether the route gets this kind of event, which is one of `EVENTS`."""
        if self.events:
            return event in self.events
        if self.paths:  # a tag touches no path, so a path route gets tags only if it asks
            return event == "commits"
        return event in ("commits", "tags")

    def covers_repo(self, name: str) -> bool:
        return not self.repos or bool(matcher(self.repos)(name))

    def covers_user(self, login: str) -> bool:
        """Whether `users` matches a login. Brackets stand for themselves, as in dependabot[bot]."""
        patterns = tuple(each.lower().replace("[", r"\[") for each in self.users)
        return not patterns or bool(matcher(patterns)(login.lower()))

    @property
    def wanted_labels(self) -> tuple[str, ...]:
        """The patterns in `labels` that do not start with `!`."""
        return tuple(each for each in self.labels if not each.startswith("!"))

    @property
    def unwanted_labels(self) -> tuple[str, ...]:
        """The patterns in `labels` that start with `!`, without it."""
        return tuple(each[1:].strip() for each in self.labels if each.startswith("!"))

    def covers_labels(self, labels: Collection[str]) -> bool:
        """Whether a topic has no unwanted label, and a wanted one if the route names any."""
        if any(map(label_matcher(self.unwanted_labels), labels)):
            return False
        return not self.wanted_labels or any(map(label_matcher(self.wanted_labels), labels))

    def covers_branch(self, name: str) -> bool:
        return not self.branches or bool(matcher(self.branches)(name))
