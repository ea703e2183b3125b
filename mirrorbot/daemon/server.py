"""The daemon's HTTP port."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from mirrorbot.config import Config
from mirrorbot.errors import UsageError
from mirrorbot.forges.base import Notification
from mirrorbot.web.hooks import LARGEST_BODY, handle_hook


class Served(Protocol):
    config: Config

    async def receive(self, key: str, notification: Notification) -> str: ...

    async def metrics(self) -> bytes: ...


async def listen(daemon: Served) -> Callable[[], Awaitable[None]]:
    """Open the port, and return what closes it."""

    async def hook(request: web.Request) -> web.Response:
        named = (each for each in daemon.config.webhooks if each.name == request.match_info["name"])
        return await handle_hook(request, next(named, None), daemon.receive)

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=await daemon.metrics(), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    assert daemon.config.http
    app = web.Application(client_max_size=LARGEST_BODY)
    app.add_routes(
        [web.post("/hooks/{name}", hook), web.get("/healthz", health), web.get("/metrics", metrics)]
    )
    # No forge compresses a webhook, and a signature is over the bytes as sent.
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=2)
    await runner.setup()
    try:
        await web.TCPSite(runner, *daemon.config.http.address, backlog=1024).start()
    except OSError as error:
        await runner.cleanup()
        raise UsageError(
            f"[http] listen: cannot open {daemon.config.http.listen}: {error.strerror}"
        ) from None
    return runner.cleanup
