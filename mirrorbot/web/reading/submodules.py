"""Reads what a commit's .gitmodules says of its submodules."""

import re
from urllib.parse import urljoin

from msgspec import Struct

from mirrorbot.util.redact import redact
from mirrorbot.util.text import decode
from mirrorbot.web.reading import files
from mirrorbot.web.reading.published import PublicMirror, Revision

_LARGEST_READ = 1_000_000
_LONGEST_LINE = 1000
_SECTION = re.compile(r'\[submodule\s+"(?P<name>.*)"\]', re.IGNORECASE)


class Submodule(Struct, frozen=True):
    """One section of a .gitmodules."""

    name: str
    url: str | None


def by_path(mirror: PublicMirror, revision: Revision) -> dict[str, Submodule]:
    """Return a revision's submodules. There are none if its .gitmodules is withheld."""
    place = files.find(mirror, revision, ".gitmodules")
    if not place or place.kind != "file":
        return {}
    text = decode(files.read_file(mirror, place).data[:_LARGEST_READ])
    return {
        keys["path"].rstrip("/"): Submodule(name, _address(mirror, keys.get("url")))
        for name, keys in _sections(text).items()
        if "path" in keys
    }


def _sections(text: str) -> dict[str, dict[str, str]]:
    """Parse the keys and values of each submodule, by its name."""
    sections: dict[str, dict[str, str]] = {}
    keys: dict[str, str] = {}
    for whole_line in text.split("\n"):
        line = whole_line[:_LONGEST_LINE].strip()
        if line.startswith("["):
            header = _SECTION.match(line)
            keys = sections.setdefault(header["name"], {}) if header else {}
        else:
            key, _, value = line.partition("=")
            keys[key.strip().lower()] = value.strip().strip('"')
    return sections


def _address(mirror: PublicMirror, url: str | None) -> str | None:
    """Return a submodule's URL without a login. A relative one starts from the upstream's."""
    if not url:
        return None
    upstream = mirror.repo.upstream
    if url.startswith(("./", "../")) and upstream.scheme in ("http", "https"):
        url = urljoin(f"{upstream.clean.rstrip('/')}/", url)
    return redact(url)
