"""Serves clones and fetches of `/git/<name>.git`, through git's upload-pack."""

import asyncio
from contextlib import closing
from functools import partial
from urllib.parse import unquote

from aiohttp import web

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.outlets import Outlet
from mirrorbot.fleet.aliases import Names
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.web.clones import wants
from mirrorbot.web.clones.manifest import Manifest
from mirrorbot.web.clones.view import CHUNK_BYTES, PublicView
from mirrorbot.workers.threads import DatabaseThread

MOST_CLIENTS = 16
MOST_WAITING = 100
LONGEST_WAIT = 60  # seconds for a turn, and for a client to read on
LONGEST_CLONE = 2 * 3600
_SERVICE = "git-upload-pack"
_GREETING = b"001e# service=git-upload-pack\n0000"
_NOT_FOUND = "There is no such repository here.\n"


class Clones:
    """Serves the public mirrors to git clients, a limited number at a time."""

    def __init__(self, config: Config) -> None:
        self._db = DatabaseThread(config.data_dir)
        self._turns = asyncio.Semaphore(MOST_CLIENTS)
        self._waiting = 0
        self._config = config
        self._names = Names(config)  # those of `_config`
        self.manifest = Manifest(self._db)

    def close(self) -> None:
        self._db.close()

    async def handle(
        self, request: web.Request, config: Config, raw_path: str, body: bytes | None
    ) -> web.StreamResponse:
        """Answer a request for the list of refs (GET) or for objects (POST).

        `raw_path` is still percent-encoded. `body` is None if it was too large to read.
        """
        is_listing = request.method != "POST"
        ending = "/info/refs" if is_listing else f"/{_SERVICE}"
        if not raw_path.endswith(ending) or (
            is_listing and request.query.get("service") != _SERVICE
        ):
            raise web.HTTPForbidden(text="This address takes only `git clone` and `git fetch`.\n")
        name = unquote(raw_path.removesuffix(ending).removeprefix("/git/"))
        repo = await self._find_repo(config, name)
        # Asked before any other refusal, so that a private name looks like an unknown one.
        if not repo or not await self._db.run(partial(_public_record, repo)):
            raise web.HTTPNotFound(text=_NOT_FOUND)
        if body is None or len(body) > wants.LARGEST_REQUEST:
            raise web.HTTPRequestEntityTooLarge(0, 0, text="The request is over 10 MB.\n")
        await self._take_turn()
        try:
            view = await self._db.run(partial(_open_view, config, repo))
            if not view:
                raise web.HTTPNotFound(text=_NOT_FOUND)
            with closing(view):
                return await _serve(request, view, None if is_listing else body)
        finally:
            self._turns.release()

    async def _find_repo(self, config: Config, name: str) -> Repo | None:
        """Look up a repository by its name or an alias, with or without `.git`.

        An alias is served in place: libgit2 follows no relative redirect, and behind a proxy we
        may not know our own address.
        """
        if config is not self._config:
            self._config = config
            self._names = Names(config)
        names = self._names
        bare_name = name.removesuffix(".git")
        repo = names.real.get(bare_name) or names.real.get(name)
        if repo:
            return repo
        aliases = await self._db.run(names.aliases)
        return aliases.get(bare_name) or aliases.get(name)

    async def _take_turn(self) -> None:
        """Wait until another client may be served. Raises a 503 if there are too many."""
        self._waiting += 1
        longest_wait = LONGEST_WAIT if self._waiting <= MOST_WAITING else 0
        try:
            async with asyncio.timeout(longest_wait):
                await self._turns.acquire()
        except TimeoutError:
            busy = "Too many clones are running. Try again soon.\n"
            raise web.HTTPServiceUnavailable(text=busy, headers={"Retry-After": "30"}) from None
        finally:
            self._waiting -= 1


def _public_record(repo: Repo, db: Database) -> RepoRecord | None:
    return publication.public_record(db, repo, Outlet.CLONES)


def _open_view(config: Config, repo: Repo, db: Database) -> PublicView | None:
    """Make the view to clone from, or return None if the mirror is not public or not there."""
    with transaction(db, writes=False):  # the refs as of the gate's answer
        record = _public_record(repo, db)
        if not record or record.patterns is None:
            return None
        refs = Ledger(db, record.id).refs()
    try:
        return PublicView(config, repo.name, refs)
    except FileNotFoundError:
        return None


async def _serve(request: web.Request, view: PublicView, body: bytes | None) -> web.StreamResponse:
    """Check a fetch and send git's answer to it. With no `body`, send the list of refs."""
    is_v2 = "version=2" in request.headers.get("Git-Protocol", "").split(":")
    kind = "advertisement" if body is None else "result"
    headers = {"Content-Type": f"application/x-{_SERVICE}-{kind}", "Cache-Control": "no-cache"}
    response = web.StreamResponse(headers=headers)
    try:
        async with asyncio.timeout(LONGEST_CLONE):
            if body is not None:
                gzipped = request.headers.get("Content-Encoding") in ("gzip", "x-gzip")
                fetch = await asyncio.to_thread(wants.parse, body, gzipped=gzipped)
                await wants.blank_hidden_claims(view, fetch)
                forbidden = await wants.first_forbidden(view, fetch)
                if forbidden:
                    return web.Response(body=_not_our_ref(forbidden), headers=headers)
                body = bytes(fetch.body)
            await response.prepare(request)
            if body is None and not is_v2:
                await response.write(_GREETING)
            await _run_upload_pack(view, response, body, "version=2" if is_v2 else "")
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    return response


def _not_our_ref(object_id: bytes) -> bytes:
    """Return the packet with which git refuses an object that it does not have."""
    line = b"ERR upload-pack: not our ref " + object_id
    return b"%04x%s" % (len(line) + 4, line)


async def _run_upload_pack(
    view: PublicView, response: web.StreamResponse, body: bytes | None, protocol: str
) -> None:
    """Run upload-pack on `body`, and copy its output to the client."""
    options = ["--stateless-rpc"]
    if body is None:
        options.append("--advertise-refs")
    async with view.git("upload-pack", *options, ".", stdin=body or b"", protocol=protocol) as git:
        assert git.stdout
        while chunk := await git.stdout.read(CHUNK_BYTES):
            async with asyncio.timeout(LONGEST_WAIT):
                await response.write(chunk)
