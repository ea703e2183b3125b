"""Hands page requests to worker processes, and their answers to the client."""

import asyncio
import logging
from functools import partial
from urllib.parse import parse_qsl, unquote_to_bytes

from aiohttp import web
from msgspec.structs import replace

from mirrorbot.config import Config
from mirrorbot.util.text import decode, encode
from mirrorbot.web.messages import PageRequest, Reply
from mirrorbot.web.pages import router
from mirrorbot.web.pages.rendering import FOLDER
from mirrorbot.web.robots import robots_mark, robots_txt
from mirrorbot.workers.nursery import Nursery
from mirrorbot.workers.pool import WorkerPool

log = logging.getLogger(__name__)

WORKERS = 2
DEADLINE = 20  # seconds to make a page, or for a client to take one slice of a stream
MOST_WAITING = 50
MOST_STREAMS = 4
_SLICE_BYTES = 256 * 1024
_STATIC = {"/static/style.css": "text/css; charset=utf-8", "/static/icon.svg": "image/svg+xml"}
_POLICY = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'"
_HTML_POLICY = f"{_POLICY}; style-src 'self'; img-src 'self'; form-action 'self'"


class Site:
    """Serves the pages. Each is made in a worker process, so that none can stall the daemon."""

    def __init__(self, nursery: Nursery) -> None:
        self._nursery = nursery
        self._config: Config | None = None  # what the present workers were started with
        self._pool = WorkerPool(nursery, WORKERS)
        self._waiting = 0
        self._streams = 0

    async def handle(
        self, request: web.Request, config: Config, raw_path: str
    ) -> web.StreamResponse:
        """Answer a request for a page. `raw_path` is still percent-encoded, and has no prefix."""
        if raw_path in _STATIC:
            return _static_file(raw_path)
        if raw_path == "/robots.txt":
            return web.Response(text=robots_txt(config.http.prefix if config.http else ""))
        page_request = _page_request(request, raw_path)
        reply = await self._ask_worker(config, page_request)
        headers = _headers(reply) | {"X-Robots-Tag": robots_mark(page_request)}
        if reply.next_position is None:
            return web.Response(status=reply.status, body=reply.body, headers=headers)
        if self._streams >= MOST_STREAMS:
            raise web.HTTPServiceUnavailable(
                text="Too many patches are being sent. Try again soon.\n"
            )
        self._streams += 1
        response = web.StreamResponse(headers=headers)
        try:
            await response.prepare(request)
            if request.method == "GET":
                await self._stream(config, page_request, reply, response)
        except (TimeoutError, ConnectionError):
            if request.transport:  # so that the client does not take it for whole
                request.transport.abort()
        finally:
            self._streams -= 1
        return response

    async def _stream(
        self, config: Config, request: PageRequest, reply: Reply, response: web.StreamResponse
    ) -> None:
        """Send `reply` and the parts that follow it. Raises ConnectionError if one fails.

        Each part is a job of its own, and so within the limits of a page.
        """
        while reply.status == 200:
            for start in range(0, len(reply.body), _SLICE_BYTES):
                async with asyncio.timeout(DEADLINE):
                    await response.write(reply.body[start : start + _SLICE_BYTES])
            if reply.next_position is None:
                return
            next_part = replace(request, position=reply.next_position)
            # A reload may have replaced the config, and the old one must not come back.
            reply = await self._ask_worker(self._config or config, next_part)
        raise ConnectionError

    async def _ask_worker(self, config: Config, request: PageRequest) -> Reply:
        """Have a worker make the reply. Any failure becomes an error page."""
        if self._waiting >= MOST_WAITING:
            busy = "Too many pages are wanted at once. Try again soon."
            return router.error_page(request, 503, busy)
        self._waiting += 1
        try:
            workers = await self._workers_for(config)
            return await workers.run(partial(router.answer, request), DEADLINE)
        except TimeoutError:
            return router.error_page(request, 503, f"This page takes over {DEADLINE} s to make.")
        except Exception as error:  # no page may end in a traceback
            log.error("page %s: %r", request.path[:200], error, extra={"event": "page-failed"})
            return router.error_page(request, 500, "This page could not be made.")
        finally:
            self._waiting -= 1

    async def _workers_for(self, config: Config) -> WorkerPool:
        """Return workers that have this config. They get it once, so a new one needs new ones."""
        if config is not self._config:
            old = self._pool
            self._config = config
            start = partial(router.start_worker, router.config_for_workers(config))
            self._pool = WorkerPool(self._nursery, WORKERS, start, most_calls=1000)
            await old.aclose()
        return self._pool

    async def close(self) -> None:
        await self._pool.aclose()


def _static_file(path: str) -> web.Response:
    file = FOLDER / path.removeprefix("/static/")
    headers = {"Content-Type": _STATIC[path], "Cache-Control": "max-age=3600"}
    return web.Response(body=file.read_bytes(), headers=headers)


def _page_request(request: web.Request, raw_path: str) -> PageRequest:
    """Decode the path and the query, keeping any bytes that are not UTF-8."""
    depth = raw_path.count("/") - 1
    raw_query = request.raw_path.partition("?")[2]
    return PageRequest(
        path=decode(unquote_to_bytes(encode(raw_path))),
        root="../" * depth if depth > 0 else "./",
        query=dict(parse_qsl(raw_query, errors="surrogateescape")),
        origin=f"{request.scheme}://{request.host}",
    )


def _headers(reply: Reply) -> dict[str, str]:
    """Return a reply's headers, which keep a browser from running anything in a repository."""
    is_page = reply.content_type.startswith("text/html")
    headers = {
        "Content-Type": reply.content_type,
        "Content-Security-Policy": _HTML_POLICY if is_page else f"{_POLICY}; sandbox",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }
    if reply.location:
        headers["Location"] = reply.location
    return headers
