"""A git server as the config describes it, and what a transport must do with it."""

from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from mirrorbot.config.credentials import Credential, credential_for, proxy_for
from mirrorbot.mirror.scratch import Scratch
from mirrorbot.model import Listing, Refs
from mirrorbot.remote.host_keys import HostKeys
from mirrorbot.remote.waits import Waits, is_limit, may_be_limit
from mirrorbot.util.urls import GitUrl

if TYPE_CHECKING:
    from mirrorbot.remote.probes import Prober

CONNECT_TIMEOUT = 30
SILENCE_TIMEOUT = 300
SHA_256 = "it is a SHA-256 repository, which cannot be mirrored"


class Server(Struct, frozen=True, dict=True):
    """A repository elsewhere, with all that it takes to reach it."""

    url: GitUrl
    credentials: tuple[Credential, ...]
    scratch: Scratch  # the repository on our side
    waits: Waits

    @cached_property
    def credential(self) -> Credential | None:
        return credential_for(self.credentials, self.url)

    @cached_property
    def host_keys(self) -> HostKeys:
        return HostKeys(self.url, self.credential.known_hosts if self.credential else None)

    @property
    def proxy(self) -> str | None:
        return proxy_for(self.credential, self.url)

    @property
    def is_http(self) -> bool:
        return self.url.scheme in ("http", "https")

    def prober(self, url: GitUrl | None = None) -> "Prober":
        """Return what sends plain requests to this repository, or to another URL."""
        from mirrorbot.remote.probes import Prober  # slow to import

        return Prober(url or self.url, self.credentials, self.waits)

    def check_for_limit(self, said: str, *, for_push: bool) -> None:
        """Note the wait and raise RateLimitedError, if a transport has failed at a limit.

        `said` is the transport's error. None of them shows `Retry-After`, so the server is asked.
        """
        if not self.is_http or not may_be_limit(said):
            return
        self.waits.check(self.url)  # another worker may have learnt the time just now
        self.prober().look_for_limit(for_push=for_push)
        if is_limit(said):
            raise self.waits.note(self.url, None)


class Remote(Protocol):
    """Lists and fetches a server's refs by one transport.

    Each method raises RemoteError, with the server's URL and the cause.
    """

    server: Server

    def list_refs(self, *, for_push: bool = False) -> Listing:
        """List the server's refs. It may leave out those that the caller does not follow."""

    def fetch(self, missing: Refs, target: Refs, bases: set[str]) -> bool:
        """Fetch the `missing` refs of the last listing into the scratch, as packs.

        Others in `target` may come along. `bases` are tips whose history is here already.
        Returns whether it has checked that their history is complete.
        """
