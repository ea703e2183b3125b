"""Finds the paths that differ between two trees.

A *raw* entry is as git stores it in a tree: mode, space, name, NUL, and 20 bytes of id.
"""

from functools import lru_cache

from msgspec import Struct

from mirrorbot.errors import TooManyPathsError
from mirrorbot.model import ZERO_ID
from mirrorbot.objects import Objects

# A few kilobytes of trees that repeat can spell a billion paths.
MOST_PATHS = 200_000
_BYTES_PER_PATH = 200
_MOST_PATH_BYTES = _BYTES_PER_PATH * MOST_PATHS
TOO_MANY = f"over {MOST_PATHS:,} paths, or {_MOST_PATH_BYTES // 10**6} MB of their names"
# A diff that grows past these is counted in full before more of it is listed.
_PATHS_WORTH_COUNTING = 10_000
_BYTES_WORTH_COUNTING = _BYTES_PER_PATH * _PATHS_WORTH_COUNTING

TYPE_BITS = 0o170000
TREE = 0o040000
FILE = 0o100000
SYMLINK = 0o120000
SUBMODULE = 0o160000
_NOT_A_FOLDER = b"1"  # the start of a raw entry for a file, a link or a submodule

_TreePair = tuple[str | None, str | None]  # a folder's old and new tree


class Entry(Struct, frozen=True, order=True, gc=False):
    """One version of a file, folder, link or submodule."""

    path: bytes
    mode: int
    id: str

    @property
    def type(self) -> int:
        """TREE, FILE, SYMLINK or SUBMODULE; 0 for an entry that is absent."""
        return self.mode & TYPE_BITS


class Pair(Struct, frozen=True, gc=False):
    """A path before and after. A side that does not exist has mode 0."""

    old: Entry
    new: Entry
    similarity: int | None = None  # in percent, for a rename or a copy
    copied: bool = False


def absent(path: bytes) -> Entry:
    """Make the entry for a side on which `path` does not exist."""
    return Entry(path, 0, ZERO_ID)


def parse_entry(folder: bytes, raw: bytes) -> Entry:
    """Parse a raw entry of `folder`, which is empty or ends in a slash."""
    digits, _, name = raw[:-21].partition(b" ")
    return Entry(folder + name, _mode(digits), raw[-20:].hex())


@lru_cache(maxsize=32)
def _mode(digits: bytes) -> int:
    """Read a mode as git does."""
    mode = int(digits, 8)
    entry_type = mode & TYPE_BITS
    # Old trees hold modes like 100664, which git reads as one of the two that it knows.
    if entry_type == FILE:
        return 0o100755 if mode & 0o100 else 0o100644
    return entry_type if entry_type in (TREE, SYMLINK) else SUBMODULE


def changed_pairs(
    objects: Objects, old_tree: str | None, new_tree: str | None, containing: bytes = b""
) -> list[Pair]:
    """List the files that differ between two trees, in git's order.

    Subtrees that are the same on both sides are never opened. `containing` skips, unparsed, the
    files whose raw entry lacks those bytes. Raises TooManyPathsError.
    """
    before: dict[bytes, Entry] = {}
    after: dict[bytes, Entry] = {}
    files = (before, after)  # side 0 is the old one, and side 1 the new
    pending = [(b"", [old_tree, new_tree])]
    paths = path_bytes = 0
    size_checked = False
    while pending:
        folder, (old, new) = pending.pop()
        subtrees: dict[bytes, list[str | None]] = {}
        for side, differing in enumerate(_differing_entries(objects, old, new)):
            paths += len(differing)
            path_bytes += len(differing) * len(folder)
            is_large = paths > _PATHS_WORTH_COUNTING or path_bytes > _BYTES_WORTH_COUNTING
            if is_large and not size_checked:
                _check_size(objects, old_tree, new_tree)
                size_checked = True
            for raw in differing:
                if containing not in raw and raw.startswith(_NOT_A_FOLDER):
                    continue
                entry = parse_entry(folder, raw)
                if entry.mode == TREE:
                    subtrees.setdefault(entry.path + b"/", [None, None])[side] = entry.id
                else:
                    files[side][entry.path] = entry
        pending += subtrees.items()
    return [
        Pair(before.get(path) or absent(path), after.get(path) or absent(path))
        for path in sorted(before.keys() | after.keys())
        if before.get(path) != after.get(path)
    ]


def _differing_entries(
    objects: Objects, old_tree: str | None, new_tree: str | None
) -> tuple[frozenset[bytes], frozenset[bytes]]:
    """Return the raw entries that only the old tree has, and those that only the new one has."""
    old = objects.tree_entries(old_tree) if old_tree else frozenset()
    new = objects.tree_entries(new_tree) if new_tree else frozenset()
    return old - new, new - old


def _check_size(objects: Objects, old_tree: str | None, new_tree: str | None) -> None:
    """Raise TooManyPathsError if the diff of two trees has too many paths, or too long ones.

    It counts level by level, so that a pair of folders is opened once however often it occurs.
    """
    paths = path_bytes = 0
    # For each pair of trees: at how many paths it occurs, and the bytes in all those paths.
    level: dict[_TreePair, tuple[int, int]] = {(old_tree, new_tree): (1, 0)}
    while level:
        below: dict[_TreePair, tuple[int, int]] = {}
        for (old, new), (times, folder_bytes) in level.items():
            for name, (before, after) in _differing_names(objects, old, new).items():
                own_bytes = folder_bytes + times * (len(name) + 1)
                paths += times
                path_bytes += own_bytes
                if before or after:
                    times_so_far, bytes_so_far = below.get((before, after), (0, 0))
                    below[before, after] = (times_so_far + times, bytes_so_far + own_bytes)
            if paths > MOST_PATHS or path_bytes > _MOST_PATH_BYTES:
                raise TooManyPathsError(f"it changes {TOO_MANY}")
        level = below


def _differing_names(
    objects: Objects, old_tree: str | None, new_tree: str | None
) -> dict[bytes, list[str | None]]:
    """Map each name that differs to its old and new subtree, or None where it is no folder."""
    names: dict[bytes, list[str | None]] = {}
    for side, differing in enumerate(_differing_entries(objects, old_tree, new_tree)):
        for raw in differing:
            entry = parse_entry(b"", raw)
            subtrees = names.setdefault(entry.path, [None, None])
            subtrees[side] = entry.id if entry.mode == TREE else None
    return names


def count_paths(objects: Objects, tree: str) -> int:
    """Count the files and folders under a tree. Each subtree is counted once, for all trees."""
    sizes = objects.tree_sizes
    pending = [tree]
    while tree not in sizes:
        entries = objects.tree_entries(pending[-1])
        subtrees = [raw[-20:].hex() for raw in entries if not raw.startswith(_NOT_A_FOLDER)]
        uncounted = {subtree for subtree in subtrees if subtree not in sizes}
        if uncounted:
            pending += uncounted
        else:
            sizes[pending.pop()] = len(entries) + sum(sizes[subtree] for subtree in subtrees)
    return sizes[tree]


def all_files(objects: Objects, tree: str, containing: bytes = b"") -> list[Entry]:
    """List the files under a tree. `containing` and the limits are as for `changed_pairs`."""
    return [pair.new for pair in changed_pairs(objects, None, tree, containing)]


def find_entry(objects: Objects, tree: str, name: bytes) -> Entry | None:
    """Look up a name in one tree, and not in its subtrees."""
    framed_name = b" %s\0" % name
    for raw in objects.tree_entries(tree):
        if framed_name in raw:  # far cheaper than parsing each entry
            entry = parse_entry(b"", raw)
            if entry.path == name:
                return entry
    return None


def entry_at(objects: Objects, tree: str, path: bytes) -> Entry | None:
    """Find what a tree has at a path, under its last name. The empty path is the tree itself."""
    entry: Entry | None = Entry(b"", TREE, tree)
    for name in filter(None, path.split(b"/")):
        if not entry or entry.mode != TREE:
            return None
        entry = find_entry(objects, entry.id, name)
    return entry
