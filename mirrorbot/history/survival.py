"""Establishes that a commit's change is missing from another version of its branch.

That a commit has no counterpart does not show this: it may have been squashed or split.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache

from mirrorbot.diff.content import MAX_LINES, count_lines, load
from mirrorbot.diff.renames import find_renames
from mirrorbot.diff.trees import TREE, Entry, Pair, absent, changed_pairs, parse_entry
from mirrorbot.errors import TooManyPathsError
from mirrorbot.history.normalized import MOST_FILES
from mirrorbot.objects import Objects

_PLAIN_MODE = 0o100644


class Survival:
    """Looks in `other_tip` for the changes of the commits from `oldest` to `tip`.

    It goes by how often a file has each *piece*: a line without its white space, the whole
    content of a binary file, or an unusual mode.
    """

    def __init__(self, objects: Objects, oldest: str, tip: str, other_tip: str) -> None:
        self._objects = objects
        self._base_tree = self._tree_before(oldest)
        self._own_tree = objects.commit(tip).tree
        self._other_tree = objects.commit(other_tip).tree
        self._pieces = lru_cache(maxsize=8)(self._pieces_of)
        self._folder = lru_cache(maxsize=32)(self._read_folder)

    def is_missing(self, commit: str) -> bool:
        """Say whether the other tip lacks some of a commit's change, and has none of it."""
        tree = self._objects.commit(commit).tree
        is_some_lacking = False
        try:
            pairs = changed_pairs(self._objects, self._tree_before(commit), tree)
            if len(pairs) > MOST_FILES:
                return False
            for pair in pairs:
                for has_survived in self._fates(pair):
                    if has_survived:
                        return False
                    is_some_lacking = True
        except TooManyPathsError:
            return False
        return is_some_lacking

    def _fates(self, pair: Pair) -> Iterator[bool]:
        """Yield for each piece that a file gains or loses whether the other tip has that change.

        Nothing is yielded where the counts do not tell, as for a change that later commits undid.
        """
        path = pair.new.path
        before, after = self._pieces(pair.old), self._pieces(pair.new)
        base = self._pieces(self._entry(self._base_tree, path))
        own = self._pieces(self._entry(self._own_tree, path))
        other = self._pieces(self._other_entry(path))
        for pieces, direction in ((after - before, 1), (before - after, -1)):
            for piece in pieces:
                has_left_base = (other[piece] - base[piece]) * direction > 0
                is_as_far_as_own = (other[piece] - own[piece]) * direction >= 0
                # Only if both agree is it clear: the other tip has all of the change, or none.
                if has_left_base == is_as_far_as_own:
                    yield has_left_base

    def _tree_before(self, commit: str) -> str | None:
        parents = self._objects.commit(commit).parents
        return self._objects.commit(parents[0]).tree if parents else None

    def _entry(self, tree: str | None, path: bytes) -> Entry:
        """Find the file at a path of a tree. Where there is none, the entry is an absent one."""
        entry = Entry(b"", TREE, tree) if tree else None
        for name in path.split(b"/"):
            if not entry or entry.mode != TREE:
                return absent(path)
            entry = self._folder(entry.id).get(name)
        return entry if entry and entry.mode != TREE else absent(path)

    def _read_folder(self, tree: str) -> dict[bytes, Entry]:
        """Return a tree's entries by name, so that a wide folder is not searched for each file."""
        entries = (parse_entry(b"", raw) for raw in self._objects.tree_entries(tree))
        return {entry.path: entry for entry in entries}

    def _other_entry(self, path: bytes) -> Entry:
        """Find the other tip's version of a file, which may have another name there."""
        entry = self._entry(self._other_tree, path)
        return entry if entry.mode else self._renamed.get(path, entry)

    @cached_property
    def _renamed(self) -> dict[bytes, Entry]:
        """The files that the other tip has under another name, by their path in our own."""
        pairs = changed_pairs(self._objects, self._own_tree, self._other_tree)
        pairs, _ = find_renames(self._objects, pairs, "renames", self._own_tree, self._other_tree)
        return {pair.old.path: pair.new for pair in pairs if pair.old.path != pair.new.path}

    def _pieces_of(self, entry: Entry) -> Counter[bytes]:
        """Count the pieces of a file.

        The keys for content and mode contain a space, so no stripped line can equal them.
        """
        pieces: Counter[bytes] = Counter()
        if not entry.mode:
            return pieces
        content = load(self._objects, entry)
        if content.data and not content.binary and count_lines(content.data) <= MAX_LINES:
            pieces.update(content.data.translate(None, b" \t\r\f\v").split())
        if not pieces:
            pieces[f"content {entry.id}".encode()] = 1
        if entry.mode != _PLAIN_MODE:
            pieces[b"mode %o" % entry.mode] = 1
        return pieces
