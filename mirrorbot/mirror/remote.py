"""A connection to another git server, through pygit2."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pygit2
from pygit2.enums import CredentialType

from mirrorbot.errors import RemoteError
from mirrorbot.model import Refs
from mirrorbot.text import encode
from mirrorbot.urls import GitUrl

CONNECT_TIMEOUT = 30
SILENCE_TIMEOUT = 300


@dataclass(frozen=True, slots=True)
class Listing:
    refs: Refs
    head: str | None = None  # the branch that HEAD names


class Refspec(os.PathLike[bytes]):
    """pygit2 takes a refspec that is not UTF-8 only in the guise of a path."""

    def __init__(self, text: str) -> None:
        self._raw = encode(text)

    def __fspath__(self) -> bytes:
        return self._raw


class Callbacks(pygit2.RemoteCallbacks):
    # Unset, these cost no call into Python, and progress text that is not UTF-8 cannot raise.
    sideband_progress = None  # type: ignore[assignment]
    transfer_progress = None  # type: ignore[assignment]

    def __init__(self, url: GitUrl) -> None:
        super().__init__()
        self._url = url
        self._offered = False

    def credentials(
        self, url: str, username_from_url: str | None, allowed_types: CredentialType
    ) -> pygit2.UserPass:
        if not self._url.username:
            raise RemoteError("it asks for a password: it is private, or does not exist")
        # libgit2 would try a wrong password 15 times, and then blame redirects.
        if self._offered:
            raise RemoteError("authentication failed: it refused the password")
        self._offered = True
        return pygit2.UserPass(self._url.username, self._url.password or "")


class Connection:
    def __init__(self, repository: pygit2.Repository, url: GitUrl) -> None:
        # Both or neither: the connect timeout alone breaks HTTP.
        pygit2.settings.server_connect_timeout = CONNECT_TIMEOUT * 1000
        pygit2.settings.server_timeout = SILENCE_TIMEOUT * 1000
        self.url = url
        if url.scheme == "file" and not os.path.isdir(url.path):
            raise RemoteError(f"{url}: no such folder")
        with self.explaining():
            # Anonymous, because a named remote silently keeps a tag that has moved.
            self.remote = repository.remotes.create_anonymous(url.clean)

    def list_refs(self) -> Listing:
        with self.explaining():
            heads = self.remote.list_heads(callbacks=Callbacks(self.url))
        refs = {
            head.name: str(head.oid)
            for head in heads
            if head.name and head.name.startswith("refs/") and not head.name.endswith("^{}")
        }
        return Listing(refs, heads[0].symref_target if heads and heads[0].name == "HEAD" else None)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (pygit2.GitError, RemoteError, OSError, ValueError, KeyError) as error:
            cause = re.sub(r"\s+", " ", str(error)).strip()
            raise RemoteError(f"{self.url}: {cause}") from None
