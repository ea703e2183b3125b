"""Opens the daemon's HTTP port, and routes each request."""

import logging
import re
from collections.abc import Awaitable, Callable
from typing import Protocol

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from mirrorbot.config import Config
from mirrorbot.errors import MirrorbotError, UsageError
from mirrorbot.web.clones.serving import Clones
from mirrorbot.web.hooks import Receiver, handle_hook
from mirrorbot.web.limits import ConnectionLimits, read_body
from mirrorbot.web.site import Site
from mirrorbot.workers.nursery import Nursery
from mirrorbot.workers.supervisor import Supervisor

log = logging.getLogger(__name__)

# The paths that we serve, without the prefix.
_OURS = re.compile(
    r"/(?:healthz|metrics|manifest\.js\.gz|robots\.txt|(?:git|hooks|repos|static)/.*)?"
)


class Served(Protocol):
    """What the port needs of the daemon."""

    nursery: Nursery
    supervisor: Supervisor

    @property
    def config(self) -> Config: ...

    @property
    def webhooks(self) -> Receiver: ...

    async def metrics(self) -> bytes: ...


async def _route(
    daemon: Served, site: Site, clones: Clones, request: web.Request, body: bytes | None
) -> web.StreamResponse:
    """Hand a request to what answers its path.

    This is done by hand, because a reload can change the prefix, and a path may hold any bytes.
    """
    config = daemon.config
    assert config.http
    prefix = config.http.prefix
    path = request.raw_path.partition("?")[0]
    if prefix and path == prefix:
        return web.Response(status=308, headers={"Location": f"{prefix}/"})
    # A reverse proxy may strip its prefix or pass it on.
    if _OURS.fullmatch(path.removeprefix(prefix)):
        path = path.removeprefix(prefix)

    if path.startswith("/hooks/"):
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])
        hook = next((each for each in config.webhooks if path == f"/hooks/{each.name}"), None)
        return await handle_hook(request, body, hook, daemon.webhooks)
    if config.http.clone and path.startswith("/git/") and request.method in ("GET", "POST"):
        return await clones.handle(request, config, path, body)
    if request.method not in ("GET", "HEAD"):
        raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
    if path == "/healthz":
        return _health(daemon.supervisor)
    if path == "/metrics":
        metrics = await daemon.metrics()
        return web.Response(body=metrics, headers={"Content-Type": CONTENT_TYPE_LATEST})
    if config.http.clone and path == "/manifest.js.gz":
        return await clones.manifest.handle(request, config)
    if not config.http.pages:
        raise web.HTTPNotFound
    return await site.handle(request, config, path)


def _health(supervisor: Supervisor) -> web.Response:
    if supervisor.failed:
        return web.Response(status=503, text=f"dead: {', '.join(sorted(supervisor.failed))}\n")
    return web.Response(text="ok\n")


async def listen(daemon: Served) -> Callable[[], Awaitable[None]]:
    """Open the port, and return what closes it."""
    http = daemon.config.http
    assert http
    site = Site(daemon.nursery)
    clones = Clones(daemon.config)
    limits = ConnectionLimits()

    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            body = await read_body(request)
        except ConnectionError:
            return web.Response(status=400, text="the body is incomplete\n")
        try:
            with limits.serving(request):
                return await _route(daemon, site, clones, request, body)
        except (OSError, MirrorbotError) as error:  # a full disk, say
            log.error("request %s: %s", request.path[:200], error, extra={"event": "page-failed"})
            if request.writer.output_size and request.transport:  # an answer has begun
                request.transport.abort()
            return web.Response(status=503, text="This cannot be answered now; the log says why.\n")

    async def close() -> None:
        port.close()
        await runner.cleanup()
        await site.close()
        clones.close()

    app = web.Application()
    app.router.add_route("*", r"/{path:[\s\S]*}", handle)
    # No forge compresses a webhook, and a signature is over the bytes as sent.
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=2)
    await runner.setup()
    assert runner.server
    try:
        port = await limits.listen(runner.server, *http.address)
    except OSError as error:
        raise UsageError(f"[http] listen: cannot open {http.listen}: {error.strerror}") from None
    return close
