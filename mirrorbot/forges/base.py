"""What every forge must be able to do, and the parts that they share."""

import hmac
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Literal, Protocol

from msgspec import Meta

from mirrorbot.config.discover import Discover
from mirrorbot.forge_events import Activity, Notification, TopicEvent
from mirrorbot.model import ListedRepo, RefUpdate
from mirrorbot.util.text import encode

OnlyFor = Literal["signed in", "members"] | None  # who may read the code, if not everybody
Headers = Mapping[str, str]  # whose keys ignore case
ObjectId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}(?:[0-9a-f]{24})?\Z")]
Number = Annotated[int, Meta(ge=0, le=2**53)]
RefName = Annotated[str, Meta(max_length=4096)]

NOBODY = "Someone"  # the actor, where the forge names none


class Forge(Protocol):
    """Reads one kind of forge's webhooks, and its lists of repositories."""

    def is_authentic(self, headers: Headers, body: bytes, secret: str) -> bool:
        """Whether the request proves that its sender knows the secret."""

    def delivery_id(self, headers: Headers) -> str | None:
        """Return an id that a redelivery keeps, if the forge has one."""

    def parse(self, headers: Headers, body: bytes) -> Notification | None:
        """Read a webhook, and return None if it is of no interest.

        Raises msgspec.DecodeError or ValueError for a bad body.
        """

    def listing_paths(self, source: Discover, *, with_token: bool) -> list[list[str]]:
        """Return the ways to list an owner's repositories, to be tried until one is found.

        Each way is a list of API paths, whose answers are added up.
        """

    def may_be_forbidden(self, path: str) -> bool:
        """Whether a sound token may be refused this path, and get the same by the next way."""

    def parse_listing(self, body: bytes) -> list[ListedRepo]:
        """Read one page of a listing. Raises msgspec.DecodeError for a bad body."""


def is_same_secret(given: str, expected: str) -> bool:
    """Compare two texts in a time that does not give away where they differ."""
    return hmac.compare_digest(encode(given), encode(expected))


def signature(body: bytes, secret: str) -> str:
    """Return the body's HMAC-SHA256 in hex."""
    return hmac.new(encode(secret), body, "sha256").hexdigest()


def ref_update(ref: str, before: str, after: str, pusher: str | None) -> RefUpdate:
    """Make the update that a push event reports."""
    name = (pusher or "").strip()[:200]
    return RefUpdate(ref, _tip(before), _tip(after), pusher=name or None)


def _tip(text: str) -> str | None:
    """Return the id, or None for the zeros that stand for a ref that does not exist."""
    return text if text.strip("0") else None


class PayloadRepo(Protocol):
    """The repository in a webhook's payload."""

    @property
    def urls(self) -> tuple[str | None, ...]: ...

    @property
    def private(self) -> bool: ...

    @property
    def id(self) -> int | None: ...


def notification(repo: PayloadRepo, event: RefUpdate | Activity | None) -> Notification | None:
    """Join an event to its repository. Returns None if there is no event."""
    if not event:
        return None
    return Notification(repo.urls, event, repo.private, repo.id)


def object_id(text: str | None) -> str | None:
    """Return the text if it is a commit's id.

    Forges send an empty string, or null, where there is no commit.
    """
    return text if text and re.fullmatch("[0-9a-f]{40}", text) else None


def timestamp(time: datetime | None) -> float:
    """Return the seconds since 1970, or 0 for None. A time without a zone is in UTC."""
    if time is None:
        return 0.0
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def parse_time(text: str | None) -> float | None:
    """Read a time in ISO 8601, or in GitLab's older form "2013-12-03 17:15:43 UTC".

    Returns None for what is no time, such as Gitea's years 1 and 1970 for "never".
    """
    try:
        time = datetime.fromisoformat((text or "").replace(" UTC", "Z"))
    except ValueError:
        return None
    return timestamp(time) if time.year > 1970 else None


def release_event(
    tag: str,
    *,
    actor: str,
    full_name: str,
    title: str | None,
    text: str | None,
    url: str,
    identity: str | None,
    time: str | None,
) -> TopicEvent:
    """Make the event of a release that is published. Its tag stands in for a missing title."""
    return TopicEvent(
        kind="release",
        name=tag,
        action="published",
        actor=actor,
        full_name=full_name,
        title=title or tag,
        description=text or "",
        url=url,
        identity=identity,
        happened=parse_time(time),
        time=time,
    )


def commit_comment_event(commit: str, *, actor: str, full_name: str, url: str = "") -> TopicEvent:
    """Begin the event of a comment on a commit. The caller adds the comment's own fields."""
    return TopicEvent(
        kind="commit",
        name=commit[:64],
        action="commented",
        actor=actor,
        full_name=full_name,
        title="",
        description="",
        url=url,
    )
