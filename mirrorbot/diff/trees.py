"""Which paths differ between two trees."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from mirrorbot.model import ZERO_ID
from mirrorbot.objects import Objects

TYPE_BITS = 0o170000
TREE, FILE, SYMLINK, SUBMODULE = 0o040000, 0o100000, 0o120000, 0o160000


class Entry(Struct, frozen=True, order=True, gc=False):
    path: bytes
    mode: int
    id: str

    @property
    def type(self) -> int:
        return self.mode & TYPE_BITS


class Pair(Struct, frozen=True, gc=False):
    """A path before and after. A side that does not exist has mode 0."""

    old: Entry
    new: Entry
    similarity: int | None = None
    copied: bool = False


def absent(path: bytes) -> Entry:
    return Entry(path, 0, ZERO_ID)


def parse_entry(folder: bytes, raw: bytes) -> Entry:
    digits, _, name = raw[:-21].partition(b" ")
    return Entry(folder + name, _mode(digits), raw[-20:].hex())


@lru_cache(maxsize=32)
def _mode(digits: bytes) -> int:
    mode = int(digits, 8)
    # Old trees hold modes like 100664, which git reads as one of the two that it knows.
    if mode & TYPE_BITS == FILE:
        return 0o100755 if mode & 0o100 else 0o100644
    return mode & TYPE_BITS if mode & TYPE_BITS in (TREE, SYMLINK) else SUBMODULE


def changed_pairs(
    objects: Objects, old_tree: str | None, new_tree: str | None, containing: bytes = b""
) -> list[Pair]:
    """In git's order. Subtrees that are the same on both sides are never opened.

    `containing` skips, unparsed, the files whose raw entry lacks those bytes.
    """
    files: tuple[dict[bytes, Entry], dict[bytes, Entry]] = {}, {}
    pending = [(b"", [old_tree, new_tree])]
    while pending:
        folder, trees = pending.pop()
        old, new = (objects.tree_entries(tree) if tree else frozenset() for tree in trees)
        subtrees: dict[bytes, list[str | None]] = {}
        for side, differing in enumerate((old - new, new - old)):
            for raw in differing:
                if containing not in raw and raw.startswith(b"1"):
                    continue
                entry = parse_entry(folder, raw)
                if entry.mode == TREE:
                    subtrees.setdefault(entry.path + b"/", [None, None])[side] = entry.id
                else:
                    files[side][entry.path] = entry
        pending += subtrees.items()
    before, after = files
    return [
        Pair(before.get(path) or absent(path), after.get(path) or absent(path))
        for path in sorted(before.keys() | after.keys())
        if before.get(path) != after.get(path)
    ]


def all_files(objects: Objects, tree: str) -> Iterator[Entry]:
    pending = [(b"", tree)]
    while pending:
        folder, tree = pending.pop()
        for raw in objects.tree_entries(tree):
            entry = parse_entry(folder, raw)
            if entry.mode == TREE:
                pending.append((entry.path + b"/", entry.id))
            else:
                yield entry


def find_entry(objects: Objects, tree: str, name: bytes) -> Entry | None:
    ending = b" %s\0" % name
    for raw in objects.tree_entries(tree):
        if ending in raw and (entry := parse_entry(b"", raw)).path == name:
            return entry
    return None
