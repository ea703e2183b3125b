"""Defines a push as its readers hear of it, and the mail that waits to be sent."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from mirrorbot.model.refs import RefUpdate

Label = Literal["from", "at", "was", "new", "add", "discard", "omit"]
RefType = Literal["branch", "tag", "annotated tag"]


class Pusher(Struct, frozen=True):
    """Who made a push, if the forge has reported that."""

    name: str = "Someone"
    source: Literal["reported", "unknown"] = "unknown"


class Push(Struct, frozen=True):
    """One ref update, as one audience is to hear of it."""

    update: RefUpdate
    ref_type: RefType
    rows: tuple[tuple[Label, str], ...]
    forced: bool
    pusher: Pusher
    brief: bool = False  # its rows leave out commits that other refs have or list

    @property
    def new_commits(self) -> list[str]:
        return [commit for label, commit in self.rows if label == "new"]


class About(Struct, frozen=True):
    """What a waiting mail, digest entry or event is about. The gate decides by this alone."""

    repo_id: int
    period: int | None  # the repository's public period that it is from; None: it is not public
    kind: str = ""  # of talk, such as "issue"; empty for code
    topic: str = ""  # such as "issue 7"


class Mentions(Struct, frozen=True):
    """The objects that a mail tells of, whatever its template made of them."""

    shows: str | None = None  # the commit or tag whose content it has
    lists: tuple[str, ...] = ()  # the objects that its rows, shortlog or diffstat are from
    outline: str = ""  # its headlines and rows, in the built-in form


@dataclass(frozen=True, slots=True)
class Mail:
    """A finished message. Lines end in LF, and the bytes hold no CR."""

    message_id: str
    subject: str
    recipients: tuple[str, ...]  # none: it goes to the Maildir
    data: bytes
    short_data: bytes | None = None  # for a server that refuses the size of `data`
    pushes: tuple[int, ...] = ()  # the pushes that it tells of, by their numbers in the push log
    mentions: Mentions = field(default_factory=Mentions)


class DigestItem(Struct, frozen=True):
    """One entry that waits for the next digest of its recipients."""

    recipients: tuple[str, ...]
    repo: str
    due: float
    lines: tuple[str, ...]  # a headline, then details
    push: int | None = None  # the number of the push that it tells of
    topic: str = ""  # as in About, once it is stored


Outgoing = Mail | DigestItem


class AsfSettings(Struct, frozen=True):
    """What a repository's .asf.yaml says. Stored as JSON."""

    blob: str | None = None  # the version last read
    entries: tuple[tuple[str, str, str], ...] = ()  # each is a key, a path pattern and an address
    error: str | None = None  # why that version is unusable; the rest is from the last good one
    subjects: tuple[tuple[str, str], ...] = ()  # each is a kind of event and its subject's pattern
    ignored: tuple[str, ...] = ()  # settings that cannot be used, each with the cause
