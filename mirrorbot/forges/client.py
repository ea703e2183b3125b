"""Makes all requests to a forge's API.

It makes conditional requests, obeys the host's limits, tries a passing error again, bounds each
reply in size and time, and never leaves the configured host.
"""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self, TypeVar

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from mirrorbot.config import secrets
from mirrorbot.config.credentials import proxy_for, tls_context
from mirrorbot.errors import BusyError, RateLimitedError, RefusedError, RemoteError
from mirrorbot.forges.projects import Api
from mirrorbot.forges.responses import (
    Response,
    allowance_in,
    is_full_last_page,
    redirect_target,
    with_valid_text,
)
from mirrorbot.store import hosts, replies
from mirrorbot.store.database import Database
from mirrorbot.store.replies import StoredReply
from mirrorbot.util.network import with_certificate_advice
from mirrorbot.util.rate_limits import is_rate_limit, retry_after
from mirrorbot.util.timing import BackOff
from mirrorbot.version import __version__

T = TypeVar("T")

LARGEST_REPLY = 50_000_000  # bytes
MOST_PAGES = 2000
TIMEOUT = 60  # seconds for one whole reply
_CONNECT_TIMEOUT = 10
_TRIES = 3
_MOST_REDIRECTS = 3
_BETWEEN_TRIES = BackOff(first=0.25, longest=2)
_LEFT_ALONE_FOR = 60  # seconds after a timeout, or after a limit that names no time
_PASSING_ERRORS = (500, 502, 503, 504)
# The parameters of a query that say from which time on it asks.
_WINDOW_PARAMETERS = ("since", "after", "updated_after", "created")


class Reply(Struct, frozen=True):
    """A successful answer."""

    body: bytes
    next_url: str | None  # of the next page
    date: float  # by the forge's clock, if it tells it
    headers: Mapping[str, str]

    def json(self, kind: type[T]) -> T:
        """Read the body. Raises RemoteError if it is not of that type."""
        try:
            return msgspec.json.decode(self.body, type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise RemoteError(f"its answer is not what this API gives: {error}") from None


class Client:
    """Asks one API. Use it in a `with` block, in a thread that has no running event loop.

    Its requests raise RateLimitedError if the host makes us wait, RefusedError for any other 4xx,
    BusyError for a 5xx, and RemoteError for the rest.
    """

    def __init__(
        self, db: Database, api: Api, *, keeps_reserve: bool = False, seconds: float = math.inf
    ) -> None:
        """Prepare to ask, for at most `seconds` in all.

        With `keeps_reserve` it stops before the allowance ends, and leaves the rest to others.
        """
        self.api = api
        self.requests = 0  # made so far
        self._db = db
        self._keeps_reserve = keeps_reserve
        self._deadline = time.monotonic() + seconds
        self._base = URL(api.url.clean.rstrip("/"), encoded=True)
        self._token = api.token_in_url or None
        if not self._token and api.credential:
            self._token = api.credential.password()
        self._proxy = proxy_for(api.credential, api.url)
        # The key of the wait after a timeout. It holds for all tokens, but not for git requests.
        self._silence_key = f"the API at {hosts.host_key(api.url)}"
        self._loop = asyncio.Runner()
        self._session: aiohttp.ClientSession | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._session:
            self._loop.run(self._session.close())
        self._loop.close()

    @property
    def has_token(self) -> bool:
        return bool(self._token)

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @contextmanager
    def as_stranger(self) -> Iterator[None]:
        """Send no token within the block."""
        token = self._token
        self._token = None
        try:
            yield
        finally:
            self._token = token

    def with_any_login(self, work: Callable[[], T]) -> T:
        """Do the work, and again as a stranger if our token is refused.

        A password that serves git may not serve the API, where none may be needed.
        """
        try:
            return work()
        except RefusedError as error:
            if error.status not in (401, 403) or not self.has_token:
                raise
            try:
                with self.as_stranger():
                    return work()
            except RefusedError:
                raise error from None

    def get(self, path: str) -> Reply:
        """Fetch a percent-encoded path below the API, or a whole URL on its host.

        If the forge answers that nothing has changed, the stored reply is returned.
        """
        url = self._url(path)
        key = self._reply_key(url)
        stored = replies.find(self._db, key, str(url))
        headers = {"If-None-Match": stored.etag} if stored else {}
        response = self._request(url, headers)
        if stored and response.status == 304:
            return _reply(stored.body, response.next_url or stored.next_url, response)
        self._require_success(response)
        etag = response.headers.get("ETag", "")
        is_etag_usable = bool(etag) and etag.isascii() and etag.isprintable()
        # A full page stays the same when the list grows, and a 304 need not link to the new page.
        if is_etag_usable and not is_full_last_page(url, response):
            to_store = StoredReply(str(url), etag, response.next_url, response.body)
            replies.save(self._db, key, to_store)
        return _reply(response.body, response.next_url, response)

    def pages(self, path: str) -> Iterator[Reply]:
        """Yield a path's pages, as far as each one links to the next and the caller reads on."""
        next_path: str | None = path
        for _ in range(MOST_PAGES):
            if not next_path:
                return
            reply = self.get(next_path)
            yield reply
            next_path = reply.next_url
        raise RemoteError(f"its answer has over {MOST_PAGES:,} pages")

    def query(self, path: str, document: object) -> Reply:
        """Post a question that changes nothing, such as one in GraphQL."""
        headers = {"Content-Type": "application/json"}
        body = msgspec.json.encode(document)
        response = self._request(self._url(path), headers, body)
        self._require_success(response)
        return _reply(response.body, None, response)

    def _url(self, path: str) -> URL:
        """Turn a path below the API, or a link from one of its answers, into the URL to ask."""
        if path.startswith("/"):
            return URL(f"{self._base}{path}", encoded=True)
        # Whatever host a link names, the request and its token go only to the configured one.
        link = URL(path, encoded=True)
        if not link.is_absolute():
            raise RemoteError("its answer has a link that is no web address")
        return self._base.join(link.relative())

    def _reply_key(self, url: URL) -> bytes:
        """Return the key of a request's stored reply. It stays as the window of time moves on."""
        query = [
            (name, value) for name, value in url.query.items() if name not in _WINDOW_PARAMETERS
        ]
        login = self.api.allowance_key(with_token=self.has_token)
        return hashlib.sha256(ascii((login, url.path, query)).encode()).digest()[:16]

    def _require_success(self, response: Response) -> None:
        """Raise the error that fits a response's status, unless that is 200."""
        if response.status == 200:
            return
        message = f"it answered {response.status} {response.reason}"
        if response.status >= 500:
            raise BusyError(message)
        if response.status < 400:
            raise RemoteError(message)
        if response.status == 401 and self.has_token and self.api.credential:
            secrets.forget([self.api.credential.password_command])  # it may have expired
        if response.status in (401, 403):
            message += "; check the token" if self.has_token else "; it needs a token"
        raise RefusedError(response.status, message)

    def _request(self, url: URL, headers: dict[str, str], body: bytes | None = None) -> Response:
        """Make a request, and follow its redirects on the same server."""
        if self._proxy and not self._proxy.startswith("http"):
            raise RemoteError("its API can be reached only by an HTTP proxy; set one, or no_proxy")
        response = self._try_until_answered(url, headers, body)
        for _ in range(_MOST_REDIRECTS):
            target = redirect_target(url, response)
            if not target:
                break
            url = target
            response = self._try_until_answered(url, headers, body)
        return response

    def _try_until_answered(
        self, url: URL, headers: dict[str, str], body: bytes | None
    ) -> Response:
        """Make a request, and again after a passing error or a short wait."""
        allowance = self.api.allowance_key(with_token=self.has_token, in_graphql=body is not None)
        if self._token:
            headers = headers | {"Authorization": f"Bearer {self._token}"}
        tries = 0
        while True:
            self._wait_for_turn(allowance)
            response = self._exchange(url, headers, body)
            tries += 1

            wait = self._note_limits(response, allowance) if response else None
            if wait:
                seconds = wait.until - time.time()
                if tries == _TRIES or seconds > self._longest_sleep:
                    raise RateLimitedError(str(wait))
                time.sleep(max(seconds, 0))
                continue

            pause = _BETWEEN_TRIES.wait_after(tries)
            is_last_try = tries == _TRIES or pause > self.seconds_left
            if response:
                if is_last_try or response.status not in _PASSING_ERRORS:
                    return response
            elif is_last_try:
                raise RemoteError("it hung up before it had answered")
            time.sleep(pause)

    @property
    def _longest_sleep(self) -> float:
        return min(hosts.SLEPT_THROUGH, self.seconds_left)

    def _wait_for_turn(self, allowance: str) -> None:
        """Sleep through a short wait, and raise an error if no request may be made now."""
        for key in (hosts.host_key(self.api.url), allowance):
            hosts.obey(self._db, key, self._longest_sleep)
        if hosts.waits(self._db, self._silence_key):
            raise RemoteError("it did not answer in time")
        if self._keeps_reserve:
            for wait in hosts.spent_allowances(self._db):
                if wait.key == allowance:
                    raise RateLimitedError(str(wait))
        if self.seconds_left <= 0:
            raise RemoteError("it did not answer in time")

    def _note_limits(self, response: Response, allowance: str) -> hosts.Wait | None:
        """Store what a response says of limits, and return the wait if it is itself a limit."""
        left = allowance_in(response)
        if left:
            hosts.note_allowance(self._db, allowance, left)
        seconds = retry_after(response.headers) if response.status >= 400 else None
        if seconds is not None:
            host = hosts.host_key(self.api.url)
            return hosts.note_wait(self._db, host, seconds, "has set a rate limit")
        if not is_rate_limit(response.status, response.headers, response.body):
            return None
        seconds = _LEFT_ALONE_FOR
        if left and left.remaining == 0:
            seconds = left.resets - time.time()
        return hosts.note_wait(self._db, allowance, seconds, "has used up its rate limit")

    def _exchange(self, url: URL, headers: dict[str, str], body: bytes | None) -> Response | None:
        """Make one request. Returns None if the server hangs up, which is worth another try."""
        self.requests += 1
        seconds = min(TIMEOUT, self.seconds_left)
        try:
            return self._loop.run(self._send(url, headers, body, seconds))
        except TimeoutError:
            if seconds >= _CONNECT_TIMEOUT:  # each further request would cost as long
                hosts.note_wait(self._db, self._silence_key, _LEFT_ALONE_FOR, "did not answer")
            raise RemoteError("it did not answer in time") from None
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError):
            return None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            message = with_certificate_advice(error, "ca_file in a [[credential]]")
            raise RemoteError(message) from None

    def _new_session(self, url: URL) -> aiohttp.ClientSession:
        """Open the session for all requests. That needs a running event loop."""
        tls = tls_context(self.api.credential) if url.scheme == "https" else False
        # Not `trust_env`, which would also read ~/.netrc.
        return aiohttp.ClientSession(
            headers={"User-Agent": f"mirrorbot/{__version__}", "Accept": "application/json"},
            connector=aiohttp.TCPConnector(ssl=tls),
            cookie_jar=aiohttp.DummyCookieJar(),  # a stranger's request must carry no session
            proxy=self._proxy,
        )

    async def _send(
        self, url: URL, headers: dict[str, str], body: bytes | None, seconds: float
    ) -> Response:
        """Send one request, and read its whole answer within that many seconds."""
        if not self._session:
            self._session = self._new_session(url)
        async with self._session.request(
            "GET" if body is None else "POST",
            url,
            headers=headers,
            data=body,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_TIMEOUT),
        ) as response:
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > LARGEST_REPLY:
                    raise RemoteError(f"its answer is over {LARGEST_REPLY // 10**6} MB")
            link = response.links.get("next")
            next_url = str(link["url"]) if link else None
            reason = response.reason or ""
            return Response(response.status, reason, response.headers, bytes(content), next_url)


def _reply(body: bytes, next_url: str | None, response: Response) -> Reply:
    return Reply(with_valid_text(body), next_url, response.date, response.headers)
