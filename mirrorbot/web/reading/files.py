"""Reads the folders and files of a published commit."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct

from mirrorbot.diff import trees
from mirrorbot.diff.content import count_lines, load
from mirrorbot.diff.copies import HideDiffFiles
from mirrorbot.diff.trees import FILE, SUBMODULE, SYMLINK, TREE, Entry, parse_entry
from mirrorbot.diff.withheld import Withheld
from mirrorbot.model import Commit
from mirrorbot.objects import Objects
from mirrorbot.util.text import decode, encode
from mirrorbot.web.messages import not_found
from mirrorbot.web.paging import Paging
from mirrorbot.web.reading.published import PublicMirror, Revision

HISTORY_SEARCHED = 5000  # commits, for a path's last change
_ENTRIES_ON_A_PAGE = 1000
_KINDS = {TREE: "folder", FILE: "file", SYMLINK: "link", SUBMODULE: "submodule"}


class Place(Struct, frozen=True):
    """A path in a revision, and what is there."""

    revision: Revision
    path: str
    kind: str  # one of `_KINDS`
    id: str


class File(Struct, frozen=True):
    """A file for its page: its size, and its content or the reason why that is not shown."""

    size: int
    why_not_shown: Literal["withheld", "too large", "binary"] | None
    data: bytes = b""  # of a binary one too
    lines: int = 0


class FolderEntry(Struct, frozen=True):
    name: str
    kind: str  # one of `_KINDS`
    size: int | None  # only of a plain file
    id: str


def entry_at(objects: Objects, commit: str, path: str) -> Entry | None:
    """Find what a commit has at a path. The empty path is its top folder."""
    return trees.entry_at(objects, objects.commit(commit).tree, encode(path))


def find(mirror: PublicMirror, revision: Revision, path: str) -> Place | None:
    """Find what a revision has at a path, if anything."""
    entry = entry_at(mirror._graph.objects, revision.commit.id, path)
    return Place(revision, path, _KINDS[entry.type], entry.id) if entry else None


def locate(mirror: PublicMirror, text: str) -> Place:
    """Find the place that `<revision>/<path>` names. Raises PageError if there is none."""
    for revision, path in mirror.interpretations(text):
        place = find(mirror, revision, path)
        if place:
            return place
    raise not_found("file or folder")


def last_commit(mirror: PublicMirror, place: Place) -> Commit | None:
    """Find the commit that last changed a place, or None if that is too long ago.

    Like `git log -1 -- PATH`, it follows any parent that has the same content.
    """
    objects = mirror._graph.objects
    commit = place.revision.commit
    entry = entry_at(objects, commit.id, place.path)
    for _ in range(HISTORY_SEARCHED):
        alike = (each for each in commit.parents if entry_at(objects, each, place.path) == entry)
        parent = next(alike, None)
        if not parent:
            return commit
        commit = objects.commit(parent)
    return None


def list_folder(mirror: PublicMirror, place: Place) -> tuple[Paging, list[FolderEntry]]:
    """Return the requested page of a folder's entries, with the folders first."""
    objects = mirror._graph.objects
    entries = [parse_entry(b"", raw) for raw in objects.tree_entries(place.id)]
    entries.sort(key=lambda entry: (entry.mode != TREE, entry.path))
    paging = Paging.of(mirror.request, _ENTRIES_ON_A_PAGE, len(entries))
    shown = []
    for entry in entries[paging.window]:
        size = objects.size(entry.id) if entry.type == FILE else None
        shown.append(FolderEntry(decode(entry.path), _KINDS[entry.type], size, entry.id))
    return paging, shown


@lru_cache(maxsize=1)
def hidden_files(objects: Objects, hide_diff: tuple[str, ...]) -> HideDiffFiles | None:
    """Return the finder of a mirror's `hide_diff` files, which is kept between requests."""
    return HideDiffFiles(objects, hide_diff) if hide_diff else None


def read_file(mirror: PublicMirror, place: Place) -> File:
    """Read the file at a place. One that is withheld or too large comes without its data."""
    objects = mirror._graph.objects
    entry = Entry(encode(place.path), FILE, place.id)
    content = load(objects, entry)
    hidden = hidden_files(objects, mirror.repo.hide_diff)
    # .gitattributes withhold only patches, so no tree is given for them.
    withheld = Withheld(
        objects, hidden, [place.revision.commit], tree=None, secrets=mirror.repo.withhold_secrets
    )
    if withheld.has_file(entry) or withheld.leak_in_file(entry):
        return File(content.size, "withheld")
    if content.data is None:
        return File(content.size, "too large")
    lines = count_lines(content.data)
    return File(content.size, "binary" if content.binary else None, content.data, lines)
