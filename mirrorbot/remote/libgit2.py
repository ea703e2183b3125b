"""The transport that works in process, through pygit2."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast

import pygit2
from pygit2.remotes import TransferProgress

from mirrorbot.errors import ConfigError, DistrustError, GitError, LoginWantedError, RemoteError
from mirrorbot.model import Listing, Refs, folders_of
from mirrorbot.remote.login import Callbacks
from mirrorbot.remote.server import CONNECT_TIMEOUT, SHA_256, SILENCE_TIMEOUT, Server
from mirrorbot.remote.waits import obeying, tells_of_wanted_login
from mirrorbot.util.text import encode

# libgit2 indexes on one core, and completes a thin pack in time that grows with the square.
MANY_OBJECTS = 500
# libgit2's directions of a connection.
_FETCH = 0
_PUSH = 1
# libgit2 tries each refspec on each advertised ref. Past this many tries, globs are quicker.
_REFSPEC_TRIES = 500_000
# What libgit2 says, and what that means.
_CAUSES = {
    r"(?i)sha256|unknown object format|objectformat|incompatible object": SHA_256,
    "invalid packet line": "it is a shallow clone, or no git server, and cannot be mirrored",
}
# What libgit2 says of an `ERR` line during a fetch, whose text it drops.
_UNREAD_ERROR_LINE = re.compile(r"(?i)could not read from remote repository|unexpected pkt type")


class _Refspec(os.PathLike[bytes]):
    """A refspec in the guise of a path: only so does pygit2 take one that is not UTF-8."""

    def __init__(self, text: str) -> None:
        self._raw = encode(text)

    def __fspath__(self) -> bytes:
        return self._raw


class BetterForGitError(Exception):
    """Ends a fetch that turns out to be large, or whose progress text pygit2 cannot decode."""


class _PackArrivedError(Exception):
    """Ends a fetch before it writes refs."""


class _FetchCallbacks(Callbacks):
    """Ends a fetch as soon as its pack has arrived."""

    def update_tips(self, refname: str, old: pygit2.Oid, new: pygit2.Oid) -> None:
        raise _PackArrivedError


class _SmallFetchCallbacks(_FetchCallbacks):
    """Follows a fetch, and ends it as soon as it turns out to be large, so that git takes over."""

    def transfer_progress(self, stats: TransferProgress) -> None:
        if stats.total_objects > MANY_OBJECTS:
            raise BetterForGitError

    def sideband_progress(self, string: str) -> None:  # type: ignore[override]
        # Git's own server tells the count before it spends its time on the pack.
        counts = re.findall(r"Enumerating objects: ([0-9]{1,12})", string)
        if any(int(count) > MANY_OBJECTS for count in counts):
            raise BetterForGitError


def can_use_proxy(server: Server) -> bool:
    """Whether libgit2 would heed the server's proxy, if it has one.

    It would pass one by for http://, and knows no SOCKS.
    """
    return not server.proxy or (server.url.scheme == "https" and server.proxy.startswith("http"))


class Libgit2Remote:
    """A `Remote` whose one connection serves a listing and its fetch, so both see the same refs.

    It sets libgit2's process-wide options, so a process uses one at a time.
    """

    def __init__(self, server: Server) -> None:
        self.server = server
        self._listed: Refs = {}
        url = server.url
        credential = server.credential
        scratch = server.scratch
        self._proxy = server.proxy
        # Both or neither: the connect timeout alone breaks HTTP.
        pygit2.settings.server_connect_timeout = CONNECT_TIMEOUT * 1000
        pygit2.settings.server_timeout = SILENCE_TIMEOUT * 1000
        with self._explaining():
            if not can_use_proxy(server):
                raise RemoteError('libgit2 cannot use this proxy; set transport = "auto"')
            if url.scheme == "ssh":
                server.host_keys.write(scratch.path)
                pygit2.settings.homedir = str(scratch.path)
            if credential and credential.ca_file:
                pygit2.settings.set_ssl_cert_locations(str(credential.ca_file), None)
            # Anonymous, because a named remote silently keeps a tag that has moved.
            self._remote = scratch.objects.repository.remotes.create_anonymous(url.clean)

    def list_refs(self, *, for_push: bool = False) -> Listing:
        direction = _PUSH if for_push else _FETCH
        self._request(
            lambda: self._remote.connect(Callbacks(self.server), direction, self._proxy),
            for_push=for_push,
        )
        with self._explaining():
            heads = self._remote.list_heads(connect=False)
        self._listed = {
            head.name: str(head.oid)
            for head in heads
            if head.name and head.name.startswith("refs/") and not head.name.endswith("^{}")
        }
        has_head = bool(heads) and heads[0].name == "HEAD"
        return Listing(self._listed, heads[0].symref_target if has_head else None)

    def fetch(
        self, missing: Refs, target: Refs, bases: set[str], *, if_small: bool = False
    ) -> bool:
        """Fetch as `Remote.fetch` says. With `if_small`, it may raise BetterForGitError."""
        self.server.scratch.set_refs(bases)
        callbacks = _SmallFetchCallbacks if if_small else _FetchCallbacks
        refspecs = self._refspecs(list(missing), target)

        def fetch_pack() -> None:
            try:
                self._remote.fetch(refspecs, callbacks=callbacks(self.server), proxy=self._proxy)
            except UnicodeDecodeError:
                if if_small:
                    raise BetterForGitError from None
                raise

        with suppress(_PackArrivedError):
            self._request(fetch_pack, for_push=False)
        return False  # libgit2 does not check that the history is complete

    def _request(self, talk: Callable[[], None], *, for_push: bool) -> None:
        """Talk to the server when its host allows it, and tell a limit from other failures."""

        def attempt() -> None:
            try:
                with self._explaining():
                    talk()
            except RemoteError as error:
                self.server.check_for_limit(str(error), for_push=for_push)
                if self._may_want_login(str(error)):
                    raise LoginWantedError(str(error)) from None
                raise

        obeying(self.server.waits, self.server.url, attempt)

    def _may_want_login(self, said: str) -> bool:
        """Whether an error may stem from an `ERR` line that asks for a login which we have."""
        server = self.server
        has_login = server.url.username or (server.credential and server.credential.logs_in)
        if not server.is_http or not has_login:
            return False
        return tells_of_wanted_login(said) or bool(_UNREAD_ERROR_LINE.search(said))

    def hang_up(self) -> None:
        """End the connection, which pygit2 does only as it frees it. Nothing works afterwards."""
        del self._remote

    def _refspecs(self, missing: list[str], target: Refs) -> list[str]:
        """Return refspecs that fetch the missing refs, and none from outside the target."""
        sources = missing
        if len(missing) * len(self._listed) > _REFSPEC_TRIES:
            excluded = self._listed.keys() - target.keys()
            mixed_folders = {folder for ref in excluded for folder in folders_of(ref)}
            sources = sorted({_widest_glob(ref, mixed_folders) for ref in missing})
        refspecs = []
        for number, source in enumerate(sources):
            glob = "/*" if source.endswith("*") else ""
            refspecs.append(_Refspec(f"+{source}:refs/incoming/{number}{glob}"))
        return cast("list[str]", refspecs)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Turn each failure into a RemoteError that names the server and the cause."""
        url = self.server.url
        try:
            yield
        except (DistrustError, ConfigError) as error:
            raise DistrustError(f"{url}: {error}") from None
        except (RemoteError, GitError) as error:
            raise RemoteError(f"{url}: {error}") from None
        except (pygit2.GitError, OSError, ValueError, KeyError) as error:
            said = re.sub(r"\s+", " ", str(error)).strip()
            for pattern, cause in _CAUSES.items():
                # libgit2 may only be quoting the URL.
                if re.search(pattern, said) and not re.search(pattern, url.clean):
                    said = f"{cause} ({said})"
            raise RemoteError(f"{url}: {said}") from None


def _widest_glob(ref: str, mixed_folders: set[str]) -> str:
    """Return a glob for the ref's widest folder that has no excluded ref, or else the ref."""
    for folder in folders_of(ref):
        if folder not in mixed_folders:
            return f"{folder}/*"
    return ref
