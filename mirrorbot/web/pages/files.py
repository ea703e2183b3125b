"""Folders, files and their raw content."""

from contextlib import suppress

from markupsafe import Markup
from msgspec import Struct
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.lexers.special import TextLexer
from pygments.util import ClassNotFound

from mirrorbot.diff.content import MAX_FILE_SIZE, count_lines, load
from mirrorbot.diff.trees import FILE, SUBMODULE, SYMLINK, TREE, Entry, find_entry, parse_entry
from mirrorbot.globs import path_matcher
from mirrorbot.mail.views import subject_of
from mirrorbot.model import Commit
from mirrorbot.objects import Objects
from mirrorbot.text import decode, encode, hidden_characters
from mirrorbot.web.pages.base import PageError, Paging, Reply, marked, not_found
from mirrorbot.web.pages.published import Published

LARGEST_SHOWN = 1_000_000
MOST_LINES = 20_000
LARGEST_HIGHLIGHTED = 200_000
HISTORY_SEARCHED = 5000  # commits, for a path's last change
_ENTRIES = 1000
_KINDS = {TREE: "folder", FILE: "file", SYMLINK: "link", SUBMODULE: "submodule"}


class _Place(Struct, frozen=True):
    revision: str
    commit: str
    path: str
    entry: Entry


def _lookup(objects: Objects, commit: str, path: str) -> Entry | None:
    entry: Entry | None = Entry(b"", TREE, objects.commit(commit).tree)
    for name in filter(None, encode(path).split(b"/")):
        entry = find_entry(objects, entry.id, name) if entry and entry.mode == TREE else None
    return entry


def _locate(site: Published, text: str) -> _Place:
    revision, commit, path = site.revision(text)
    # One spelling, so that no other gets round `hide_diff`.
    path = "/".join(filter(None, path.split("/")))
    if not (entry := _lookup(site.graph.objects, commit, path)) or entry.mode == SUBMODULE:
        raise not_found("file or folder")
    return _Place(revision, commit, path, entry)


def _last_commit(objects: Objects, place: _Place) -> Commit | None:
    """As `git log -1 -- PATH` finds it: follow any parent that has the same content."""
    commit = objects.commit(place.commit)
    for _ in range(HISTORY_SEARCHED):
        same = (
            each for each in commit.parents if _lookup(objects, each, place.path) == place.entry
        )
        if not (parent := next(same, None)):
            return commit
        commit = objects.commit(parent)
    return None


def _is_withheld(site: Published, place: _Place) -> bool:
    return bool(site.repo.hide_diff and path_matcher(site.repo.hide_diff)(place.path))


def path_page(site: Published, text: str) -> Reply:
    place, objects = _locate(site, text), site.graph.objects
    last = _last_commit(objects, place)
    common = {
        "revision": place.revision,
        "path": place.path,
        "last": last,
        "last_subject": last and subject_of(last),
    }
    if place.entry.mode == TREE:
        return Reply(site.render("tree.html", **common, **_folder(site, place)))
    return Reply(site.render("blob.html", **common, **_file(site, place)))


def _folder(site: Published, place: _Place) -> dict[str, object]:
    objects = site.graph.objects
    entries = [parse_entry(b"", raw) for raw in objects.tree_entries(place.entry.id)]
    entries.sort(key=lambda entry: (entry.mode != TREE, entry.path))
    paging = Paging.of(site.ask, _ENTRIES, len(entries))
    rows = [
        (decode(e.path), _KINDS[e.type], objects.size(e.id) if e.type == FILE else None, e.id)
        for e in entries[paging.start : paging.start + _ENTRIES]
    ]
    return {"entries": rows, "paging": paging}


def _file(site: Published, place: _Place) -> dict[str, object]:
    content = load(site.graph.objects, place.entry)
    facts: dict[str, object] = {"size": content.size, "lines": None}
    if _is_withheld(site, place):
        return facts | {"absent": "withheld"}
    if content.data is None or content.binary:
        return facts | {"absent": "too large" if content.data is None else "binary"}
    whole = decode(content.data)
    start = "\n".join(whole[:LARGEST_SHOWN].split("\n", MOST_LINES)[:MOST_LINES])
    text = start.removeprefix("\ufeff").replace("\r\n", "\n")
    lexer = _lexer(place, text)
    cheap = lexer if len(text) <= LARGEST_HIGHLIGHTED else TextLexer(stripnl=False)
    # Pygments would take a lone CR for a line end, and drop another BOM.
    plain = text.replace("\r", "<U+000D>").replace("\ufeff", "<U+FEFF>")
    html = marked(highlight(plain, cheap, HtmlFormatter(nowrap=True, classprefix="t-")))
    return facts | {
        "absent": None,
        "language": "Symbolic link" if place.entry.mode == SYMLINK else lexer.name,
        "line_count": count_lines(content.data),
        "lines": [Markup(line) for line in str(html).split("\n")[:-1]] if text else [],
        "cut": len(start) < len(whole.removesuffix("\n")),
        "hidden": any(hidden_characters(whole)),
    }


def _lexer(place: _Place, text: str) -> Lexer:
    with suppress(ClassNotFound):
        return get_lexer_for_filename(place.path.rpartition("/")[2], text[:2000], stripnl=False)
    return TextLexer(stripnl=False)


def raw(site: Published, text: str) -> Reply:
    place = _locate(site, text)
    if place.entry.mode == TREE:
        raise not_found("file")
    if _is_withheld(site, place):
        raise PageError(403, "The content of this file is withheld.")
    content = load(site.graph.objects, place.entry)
    if content.data is None:
        raise PageError(
            403, f"Files over {MAX_FILE_SIZE >> 20} MiB are not served. Clone the repository."
        )
    return Reply(
        content.data, "application/octet-stream" if content.binary else "text/plain; charset=utf-8"
    )
