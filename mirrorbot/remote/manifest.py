"""Fetches a grokmirror manifest, and reads it as a listing. Nothing in it is trusted."""

import gzip
import hashlib
import http.client
import io
import re
import time
import urllib.request
import zlib
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote

import msgspec
from msgspec import Struct

from mirrorbot.config.credentials import Credential, credential_for
from mirrorbot.errors import MirrorbotError
from mirrorbot.model import ListedRepo, OwnerListing, RefState
from mirrorbot.remote.http import add_login, opener
from mirrorbot.remote.probes import ObeyingWaits
from mirrorbot.remote.waits import Waits
from mirrorbot.util.logs import printable
from mirrorbot.util.network import with_certificate_advice
from mirrorbot.util.urls import GitUrl
from mirrorbot.version import __version__

LARGEST = 100_000_000  # bytes, packed or not
MOST_ENTRIES = 200_000
_MOST_SYMLINKS = 100  # of one entry
_SILENCE_TIMEOUT = 60
_DEADLINE = 600
_GZIP_START = b"\x1f\x8b"
# A part that is empty, dots or ".git", or a backslash: any of them could lead out of the site.
_ODD_PATH = re.compile(r"(?:^|/)\.{0,2}(?:\.git)?(?:/|$)|\\")


class _Entry(Struct, gc=False):
    """What a manifest says of one repository."""

    fingerprint: str | None = None
    head: str | None = None
    description: str | None = None
    forkgroup: str | None = None
    reference: str | None = None
    symlinks: object = None  # a list of paths; anything else is ignored


def list_repos(
    url: GitUrl,
    site: GitUrl,
    credentials: tuple[Credential, ...],
    waits: Waits,
    validator: str | None,
) -> OwnerListing:
    """Read the manifest at `url`, and list its repositories under `site`.

    `validator` is that of the last listing, and spares reading a manifest that has not changed.
    A failure is returned as the `error` of the listing.
    """
    try:
        if url.scheme == "file":
            data, validator = _read_file(Path(url.path), validator)
        else:
            data, validator = _download(url, credentials, waits, validator)
        listing = OwnerListing(unchanged=True) if data is None else parse(data, site)
    except HTTPError as refusal:
        with refusal:
            return OwnerListing(error=f"{url}: it answered {refusal.code} {refusal.reason}")
    except (EOFError, zlib.error, gzip.BadGzipFile, msgspec.DecodeError, RecursionError) as error:
        return OwnerListing(error=f"{url}: it is cut short, or is no manifest: {error}")
    except (MirrorbotError, OSError, ValueError, http.client.HTTPException) as error:
        said = with_certificate_advice(error, "ca_file in a [[credential]]")
        return OwnerListing(error=f"{url}: {said}")
    listing.validator = validator
    return listing


def _read_file(path: Path, validator: str | None) -> tuple[bytes | None, str]:
    """Return the bytes of a file, or None if it has not changed, and its validator."""
    status = path.stat()
    current = f"{status.st_mtime_ns} {status.st_size} {status.st_ino}"
    if current == validator:
        return None, current
    with path.open("rb") as file:
        return _read_within_limits(file), current


def _download(
    url: GitUrl, credentials: tuple[Credential, ...], waits: Waits, validator: str | None
) -> tuple[bytes | None, str | None]:
    """Return the bytes at a URL, or None if they have not changed, and their validator."""
    request = urllib.request.Request(url.clean, headers={"User-Agent": f"mirrorbot/{__version__}"})
    if validator:
        request.add_header(*validator.split(": ", 1))
    add_login(request, url, credentials)
    client = opener(credential_for(credentials, url), ObeyingWaits(waits))
    try:
        with client.open(request, timeout=_SILENCE_TIMEOUT) as reply:
            return _read_within_limits(reply), _validator(reply.headers)
    except HTTPError as answer:
        if answer.code != 304 or not validator:
            raise
        with answer:
            return None, validator


def _validator(headers: Message) -> str | None:
    """Return the header line with which to ask next time for a changed manifest only."""
    tag = headers.get("ETag", "")
    date = headers.get("Last-Modified", "")
    modified = parsedate_tz(date)
    now = parsedate_tz(headers.get("Date", ""))
    # A date counts whole seconds, so one of just now could hide a second change.
    if modified and now and 0 <= mktime_tz(now) - mktime_tz(modified) <= 1:
        return None
    if re.fullmatch("[ -~]{1,200}", tag):
        return f"If-None-Match: {tag}"
    if modified and re.fullmatch("[ -~]{1,60}", date):
        return f"If-Modified-Since: {date}"
    return None


def _read_within_limits(stream: io.BufferedIOBase) -> bytes:
    """Read a stream to its end. Raises if that takes too many bytes or too long."""
    data = bytearray()
    end = time.monotonic() + _DEADLINE
    while chunk := stream.read1(1 << 20):
        data += chunk
        if len(data) > LARGEST:
            raise ValueError(f"it is over {LARGEST // 10**6} MB")
        if time.monotonic() > end:
            raise TimeoutError(f"it takes over {_DEADLINE // 60} minutes to read")
    return bytes(data)


def parse(data: bytes, site: GitUrl) -> OwnerListing:
    """List the repositories of a manifest, packed or not. Raises if it is unusable."""
    if data.startswith(_GZIP_START):
        data = _read_within_limits(gzip.GzipFile(fileobj=io.BytesIO(data)))
    if data.count(b"{") > 2 * MOST_ENTRIES:  # before decoding takes the memory
        raise ValueError(f"it has over {MOST_ENTRIES:,} repositories")
    entries = msgspec.json.decode(data, type=dict[str, _Entry])
    if len(entries) > MOST_ENTRIES:
        raise ValueError(f"it has over {MOST_ENTRIES:,} repositories")
    listing = OwnerListing()
    real_paths = {key.removeprefix("/").removesuffix(".git") for key in entries}
    for key, entry in entries.items():
        listed = _listed(key.removeprefix("/"), entry, site, _symlinks(entry, real_paths))
        listing.repos.append(listed)
        listing.states[listed.id] = _ref_state(entry)
    if entries and all(listed.unusable for listed in listing.repos):
        raise ValueError("none of its paths is a plain one under the site")
    return listing


def _ref_state(entry: _Entry) -> RefState:
    head = None
    if entry.head and entry.head.startswith("ref: "):
        head = printable(entry.head.removeprefix("ref: "))
    return RefState((entry.fingerprint or "")[:64], head)


def _clone_url(site: GitUrl, path: str) -> str:
    start = site.clean if site.clean.endswith(("/", ":")) else f"{site.clean}/"
    if "://" in start:  # a local path and `host:path` know no escapes
        path = quote(path, "/+~")
    return start + path


def _is_odd(path: str) -> bool:
    return bool(_ODD_PATH.search(path)) or not path.isprintable() or len(path) > 1000


def _symlinks(entry: _Entry, real_paths: set[str]) -> tuple[str, ...]:
    """Return an entry's other paths, except for odd ones and those of other entries."""
    if not isinstance(entry.symlinks, list):
        return ()
    given = [each for each in entry.symlinks[:_MOST_SYMLINKS] if isinstance(each, str)]
    paths = [each.removeprefix("/") for each in given]
    plain = {path.removesuffix(".git") for path in paths if not _is_odd(path)}
    return tuple(sorted(plain - real_paths))


def _listed(path: str, entry: _Entry, site: GitUrl, symlinks: tuple[str, ...]) -> ListedRepo:
    """Describe an entry as a forge would. A manifest has no ids, so one is made from the path."""
    is_odd = _is_odd(path)
    family = entry.forkgroup or entry.reference
    return ListedRepo(
        id=int.from_bytes(hashlib.sha256(path.encode()).digest()[:8]) >> 1,  # SQLite has 63 bits
        path=printable(path[:1000]) if is_odd else path.removesuffix(".git"),
        clone_url="" if is_odd else _clone_url(site, path),
        ssh_url=None,
        web_url=None,
        private=False,
        fork=False,
        archived=False,
        created=0,
        description=entry.description and entry.description[:1000],
        family=family and family[:200],
        unusable="its path is not a plain one under the site" if is_odd else None,
        symlinks=symlinks,
    )
