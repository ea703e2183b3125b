"""The spellings of a git URL: `scheme://`, scp-style and plain paths."""

import re
from urllib.parse import unquote, urlsplit

from mirrorbot.redact import remember

DEFAULT_PORTS = {"git": 9418, "http": 80, "https": 443}
_SCP_STYLE = re.compile(r"(?:([^@/:]+)@)?(\[[^\]/]+\]|[^@/:]+):(.*)")


class GitUrl:
    """A parsed URL. Its `str` has no secret in it; the scheme of a path is `file`."""

    # Not a dataclass, which msgspec would expect the config to spell as a table.
    __slots__ = ("clean", "host", "password", "path", "port", "scheme", "username")

    def __init__(
        self,
        clean: str,
        scheme: str,
        host: str,
        port: int | None,
        path: str,
        username: str | None = None,
        password: str | None = None,
    ) -> None:
        self.clean, self.scheme, self.host, self.port, self.path = clean, scheme, host, port, path
        self.username, self.password = username, password

    def __str__(self) -> str:
        return self.clean

    def __repr__(self) -> str:
        return f"GitUrl({self.clean!r})"

    @property
    def last_part(self) -> str:
        path = self.path.rstrip("/").removesuffix(".git").rstrip("/")
        return path.rpartition("/")[2]


def parse_url(text: str) -> GitUrl:
    """Raises ValueError, with a message that does not repeat the URL and its secrets."""
    if not text or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("must be a URL or a path, on one line")
    if "://" in text:
        return _parse_with_scheme(text)
    if scp := _SCP_STYLE.fullmatch(text):
        return GitUrl(text, "ssh", scp[2].strip("[]").lower(), 22, scp[3], scp[1])
    return GitUrl(text, "file", "", None, text)


def _parse_with_scheme(text: str) -> GitUrl:
    try:
        parts = urlsplit(text, allow_fragments=False)
        port = parts.port
    except ValueError:
        raise ValueError(
            "has a bad host or port; in a password, write / as %2F and ? as %3F"
        ) from None
    if parts.scheme == "file":
        return GitUrl(unquote(parts.path), "file", "", None, unquote(parts.path))
    if parts.scheme not in DEFAULT_PORTS:
        known = ", ".join(f"{scheme}://" for scheme in DEFAULT_PORTS)
        raise ValueError(f"must be a path or start with one of {known}")
    if not parts.hostname:
        raise ValueError("names no host")
    if parts.query:
        raise ValueError("must not have a query (the part from ? on)")
    username = unquote(parts.username) if parts.username else None
    password = remember(unquote(parts.password)) if parts.password else None
    address = parts.netloc.rpartition("@")[2]
    # Over HTTP a lone user name is often a token; over SSH it is part of the address.
    if parts.scheme == "ssh" and username:
        address = f"{parts.username}@{address}"
    elif username and not password:
        remember(username)
    clean = f"{parts.scheme}://{address}{parts.path}"
    port = port or DEFAULT_PORTS[parts.scheme]
    return GitUrl(
        clean, parts.scheme, parts.hostname, port, unquote(parts.path), username, password
    )
