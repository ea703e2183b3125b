"""Asks a git server, without logging in, whether it would hand out a repository."""

import http.client
import re
import urllib.request
from urllib.error import HTTPError

from mirrorbot.config.credentials import Credential, credential_for
from mirrorbot.errors import RateLimitedError
from mirrorbot.remote.http import add_login, opener
from mirrorbot.remote.probes import FETCHING, GIT_HEADERS, TIMEOUT, ObeyingWaits
from mirrorbot.remote.waits import NoWaits, Waits, asks_for_login
from mirrorbot.util.text import decode
from mirrorbot.util.urls import GitUrl

_ERROR_LINE = re.compile(rb"(?:^|0000)[0-9a-f]{4}ERR (.*)")
_LIMIT_ON_STRANGERS = re.compile(r"(?i)rate limit|limiting some unauthenticated")
_LIMITED = "it limits those who are not logged in"


def can_read(
    url: GitUrl, credentials: tuple[Credential, ...], waits: Waits, *, logging_in: bool = False
) -> bool | None:
    """Return whether a stranger, who has no login, could fetch this. None if it is unclear.

    With `logging_in`, it tells whether our own login may list it.
    Raises RateLimitedError for a limit, which says nothing about the repository.
    """
    if url.scheme not in ("http", "https"):
        return url.scheme == "git"  # git:// has no logins, so it is open to all
    credential = credential_for(credentials, url)
    try:
        client = opener(credential, ObeyingWaits(waits))
        listing = f"{url.clean.rstrip('/')}/info/refs?service={FETCHING}"
        request = urllib.request.Request(listing, headers=GIT_HEADERS)
        if logging_in:
            add_login(request, url, credentials)
        with client.open(request, timeout=TIMEOUT) as reply:
            if reply.headers.get_content_type() != f"application/x-{FETCHING}-advertisement":
                # A page to sign in on, or one that says that the site is down.
                return False if reply.url != listing else None
            if _is_error(url, reply):
                return None
            place = reply.url.partition("/info/refs?")[0]
        if logging_in:
            return True
        # A server may list refs to anyone, and ask for the password only now.
        headers = GIT_HEADERS | {"Content-Type": f"application/x-{FETCHING}-request"}
        request = urllib.request.Request(f"{place}/{FETCHING}", b"0000", headers)
        with client.open(request, timeout=TIMEOUT) as reply:
            return None if _is_error(url, reply) else True
    except HTTPError as refusal:
        with refusal:
            return False if _denies_access(url, refusal) else None
    except (OSError, ValueError, http.client.HTTPException):
        return None


def _is_error(url: GitUrl, reply: http.client.HTTPResponse) -> bool:
    """Whether a reply with the status 200 is an `ERR` line. Raises if that asks for a login."""
    found = _ERROR_LINE.search(reply.read(500))
    if found and asks_for_login(decode(found[1])):
        raise RateLimitedError(f"{url}: {_LIMITED}")
    return bool(found)


def _denies_access(url: GitUrl, refusal: HTTPError) -> bool:
    """Whether a refusal is about the repository, and not a fault. Raises if it is a limit."""
    try:
        text = decode(refusal.read(2000))
    except (OSError, http.client.HTTPException):  # the unread text may have named a limit
        return False
    # No wait is noted for the host, since requests with a login are still welcome.
    if _LIMIT_ON_STRANGERS.search(text + refusal.headers.get("X-GitHub-Edge-Message", "")):
        raise RateLimitedError(f"{url}: {_LIMITED}")
    return refusal.code in (401, 403, 404, 410) and "Retry-After" not in refusal.headers


def is_not_found(url: str) -> bool:
    """Whether a server answers a stranger's request for this page with 404.

    Raises RateLimitedError if it asks for a wait, since that is no answer.
    """
    try:
        opener(None, ObeyingWaits(NoWaits())).open(url, timeout=TIMEOUT).close()
    except HTTPError as refusal:
        with refusal:
            return refusal.code == 404
    except (OSError, ValueError, http.client.HTTPException):
        return False
    return False
