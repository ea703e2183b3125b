"""Defines what is learnt from other servers: upstreams, downstreams and forges."""

from typing import Literal

import msgspec
from msgspec import Struct

from mirrorbot.model.refs import RefState

NO_ACCESS = "the token may not read its code"  # a value of ListedRepo.unusable

TransportName = Literal["auto", "libgit2", "git"]


class TransportNotes(Struct, omit_defaults=True):
    """What has been learnt about reaching one server. It is stored as JSON."""

    git: bool = False  # use the git program, since libgit2 has failed or costs more
    since: float = 0  # when `git` or `narrow` was decided; both are tried anew after a while
    narrow: bool | None = None  # whether it can list only the refs that we follow, where that pays
    git_first: bool = False  # start with git the next time, since a worker was lost
    # The last time that both transports failed:
    failure: str | None = None  # libgit2's error, without the numbers that vary
    failed_at: float = 0
    git_said: str = ""


class RefResult(Struct, frozen=True):
    """What became of one ref at a downstream."""

    ref: str
    result: Literal["pushed", "deleted", "rejected", "diverged", "foreign", "hidden"]
    detail: str | None = None

    @property
    def failed(self) -> bool:
        return self.result in ("rejected", "diverged")


class PushNotes(Struct, omit_defaults=True):
    """What has been learnt about one downstream. It is stored as JSON, so names are printable."""

    transport: TransportNotes = msgspec.field(default_factory=TransportNotes)
    # Each ref that the server refused, and the tip that it could not be given.
    refused: dict[str, str | None] = msgspec.field(default_factory=dict)
    # When the refused refs were last split up to find which ones fail.
    searched_at: float = 0
    # Refs, and folders of refs, that the server keeps for itself.
    hidden: set[str] = msgspec.field(default_factory=set)
    # Symbolic refs that the server does not list as such.
    aliases: dict[str, str] = msgspec.field(default_factory=dict)
    # LFS objects that the mirror lacked, and their pointers.
    lfs_owed: dict[str, str] = msgspec.field(default_factory=dict)
    # Whether its HEAD needs no further look, and else what is wrong with it.
    head_is_checked: bool = False
    head_warning: str | None = None


class ListedRepo(Struct, frozen=True):
    """A repository as a forge lists it. Stored as JSON, so a new field needs a default."""

    id: int
    path: str  # with its owner
    clone_url: str
    ssh_url: str | None
    web_url: str | None
    private: bool
    fork: bool
    archived: bool
    created: float
    # Who alone can read its code, by what else the listing says.
    only_for: Literal["signed in", "members"] | None = None
    wiki: Literal["like the code", "members"] | None = None  # who can read it, if it is turned on
    members_only_talk: tuple[str, ...] = ()  # the kinds of talk that only its members can read
    description: str | None = None
    family: str | None = None  # the same for all forks of one repository
    unusable: str | None = None  # why it cannot or should not be cloned
    readable: bool | None = None  # whether a stranger could read it, at the last clear answer
    asked: float | None = None  # when that was; 0: ask again; None: never asked
    own_url: str | None = None  # the forge's clone URL, where the key `clone_url` has replaced it
    symlinks: tuple[str, ...] = ()  # other paths that a manifest gives it


class OwnerListing(Struct):
    """The answer of a forge or a manifest to one `[[discover]]`."""

    repos: list[ListedRepo] = msgspec.field(default_factory=list)
    error: str | None = None  # if set, `repos` may lack some
    states: dict[int, RefState] = msgspec.field(default_factory=dict)  # from a manifest
    validator: str | None = None  # the header with which to ask for it only if it has changed
    unchanged: bool = False  # the server said that it has not changed; `repos` is then empty
