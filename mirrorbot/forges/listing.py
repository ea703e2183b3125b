"""Asks a forge's API for an owner's repositories."""

import asyncio
import ssl
import time

import aiohttp
import msgspec
from msgspec import Struct, field
from yarl import URL

from mirrorbot.config.credentials import Credential
from mirrorbot.config.discover import Discover
from mirrorbot.errors import MirrorbotError, RemoteError
from mirrorbot.forges import FORGES
from mirrorbot.model import ListedRepo
from mirrorbot.version import __version__

MOST_PAGES = 2000
_LONGEST_PAUSE = 10  # a rate limit that lasts longer ends this listing
_TRIES = 3


class OwnerListing(Struct):
    repos: list[ListedRepo] = field(default_factory=list)
    error: str | None = None  # if set, `repos` may lack some
    not_before: float = 0  # when the forge will answer again


class _NotFoundError(RemoteError):
    pass


async def list_repos(source: Discover, credential: Credential | None) -> OwnerListing:
    listing = OwnerListing()
    try:
        headers = {"User-Agent": f"mirrorbot/{__version__}", "Accept": "application/json"}
        if credential and (token := credential.password()):
            headers["Authorization"] = f"Bearer {token}"
        trusted = ssl.create_default_context()
        if credential and credential.ca_file:
            trusted.load_verify_locations(credential.ca_file)
        async with aiohttp.ClientSession(
            headers=headers,
            connector=aiohttp.TCPConnector(ssl=trusted),
            timeout=aiohttp.ClientTimeout(total=60),
            proxy=credential.proxy.with_secrets if credential and credential.proxy else None,
            trust_env=source.api.scheme == "https",
        ) as session:
            await _Lister(source, session, listing).run()
    except (MirrorbotError, aiohttp.ClientError, OSError, ValueError, msgspec.DecodeError) as error:
        listing.error = f"{source.api}: {str(error) or 'it did not answer in time'}"
    return listing


class _Lister(Struct):
    source: Discover
    session: aiohttp.ClientSession
    listing: OwnerListing

    async def run(self) -> None:
        source = self.source
        for paths in FORGES[source.forge].listing_paths(
            source.owner, with_private=source.include_private
        ):
            try:
                for path in paths:
                    await self._read_pages(URL(source.api.clean.rstrip("/") + path, encoded=True))
            except _NotFoundError:
                continue
            return
        raise RemoteError(f"it has no owner {source.owner!r}, or the token may not see it")

    async def _read_pages(self, url: URL) -> None:
        # The token's own repositories are wanted only if it is the owner's.
        prefix = f"{self.source.owner.lower()}/" if url.path.endswith("/user/repos") else ""
        for page in range(MOST_PAGES):
            response, body = await self._get(url)
            if response.status == 404 and not page:
                raise _NotFoundError
            if response.status != 200:
                advice = "; check the token" if response.status in (401, 403) else ""
                raise RemoteError(f"it answered {response.status} {response.reason}{advice}")
            found = FORGES[self.source.forge].parse_listing(body)
            self.listing.repos += [repo for repo in found if repo.path.lower().startswith(prefix)]
            if not (link := response.links.get("next")):
                return
            # Whatever host the link names, the token goes only to the configured one.
            url = url.join(URL(link["url"]).relative())
        raise RemoteError(f"its listing has over {MOST_PAGES:,} pages")

    async def _get(self, url: URL) -> tuple[aiohttp.ClientResponse, bytes]:
        tries = 0
        while True:
            async with self.session.get(url) as response:
                body = await response.read()
            if (pause := _rate_limit_pause(response, body)) is None:
                return response, body
            if pause > _LONGEST_PAUSE or (tries := tries + 1) == _TRIES:
                break
            await asyncio.sleep(pause)
        self.listing.not_before = time.time() + min(pause, 3600)
        raise RemoteError(f"its rate limit is reached, for another {pause:.0f} s")


def _rate_limit_pause(response: aiohttp.ClientResponse, body: bytes) -> float | None:
    headers = response.headers
    if response.status not in (403, 429):
        return None
    if (after := headers.get("Retry-After", "")).isdecimal():
        return int(after)
    for prefix in ("X-RateLimit-", "RateLimit-"):
        reset = headers.get(f"{prefix}Reset", "")
        if headers.get(f"{prefix}Remaining") == "0" and reset.isdecimal():
            return max(int(reset) - time.time(), 0) + 1
    return 60 if response.status == 429 or b"rate limit" in body.lower() else None
