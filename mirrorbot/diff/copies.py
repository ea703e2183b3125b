"""Recognizes the content of `hide_diff` files at other paths.

git's copy detection cannot do this. It looks only at added files, gives up past a limit, and
must stay as it is for the diffstat's sake.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from msgspec import Struct

from mirrorbot.diff.content import load
from mirrorbot.diff.trees import FILE, Entry, Pair, changed_pairs
from mirrorbot.errors import TooManyPathsError
from mirrorbot.model import Commit
from mirrorbot.objects import Objects
from mirrorbot.util.globs import path_matcher
from mirrorbot.util.text import decode

COMMITS_SEARCHED = 200  # for hidden files that have since been changed, moved or deleted
_PATHS_SEARCHED = 50_000  # changed by those commits
_BYTES_COMPARED = 4_000_000  # of one group of files; the rest count only as exact copies

# Unrelated files have a few bytes in common by chance. These are the fewest bytes that count.
_LEAST_IN_A_FILE = 6
_LEAST_IN_A_COPY = 16
_LEAST_IN_A_PART = 64
_COMMENT_STARTS = (b"# ", b"##", b"//", b"/*", b"*")  # `#define` is no comment
_CHUNK = re.compile(rb"\S[^\r\n]{3,127}")  # long enough to keep a comment line whole

_Chunks = frozenset[bytes]


class _Text(Struct, frozen=True, dict=True):
    """Holds a file's distinct chunks, and counts the bytes in them."""

    chunks: _Chunks

    @cached_property
    def size(self) -> int:
        return _size(self.chunks)

    @cached_property
    def size_without_comments(self) -> int:
        return _size_without_comments(self.chunks)


class Originals:
    """Holds some versions of hidden files, and checks other files against them."""

    def __init__(
        self,
        objects: Objects,
        present: frozenset[Entry],
        past: frozenset[Entry],
        last_read: dict[str, _Text],
    ) -> None:
        """Read nothing yet. `last_read` passes texts, by blob id, to the next instance."""
        self._objects = objects
        self._last_read = last_read
        self._present = present
        self._past = past
        self._ids = {entry.id for entry in present | past}
        self._verdicts: dict[str, bool] = {}

    def has_copy(self, objects: Objects, version: Entry) -> bool:
        """Say whether `version`, which is read from `objects`, repeats one of the originals."""
        if version.type != FILE or not self._ids:
            return False
        if version.id in self._ids:
            return not is_trivial(objects, version)
        if version.id not in self._verdicts:
            self._verdicts[version.id] = self._has_edited_copy(_chunks_of(objects, version))
        return self._verdicts[version.id]

    def _has_edited_copy(self, chunks: _Chunks) -> bool:
        """Say whether a file with these chunks is an edited copy of one of the originals."""
        # Most files share next to nothing with any original, and this makes the loop cheap.
        familiar = chunks & self._all_chunks
        if _size(familiar) < _LEAST_IN_A_COPY:
            return False
        text = _Text(chunks)
        return any(
            _is_edited_copy(familiar & original.chunks, text, original)
            for original in self._compared
        )

    @cached_property
    def _compared(self) -> list[_Text]:
        """Read the originals that are compared by content."""
        # Each group has its own allowance, so that neither can crowd out the other.
        entries = _affordable(self._objects, self._present) + _affordable(self._objects, self._past)
        read = {}
        for entry in entries:
            known = self._last_read.get(entry.id)
            read[entry.id] = known or _Text(_chunks_of(self._objects, entry))
        self._last_read.clear()
        self._last_read.update(read)
        return list(read.values())

    @cached_property
    def _all_chunks(self) -> set[bytes]:
        found: set[bytes] = set()
        for original in self._compared:
            found |= original.chunks
        return found


class _Step(Struct, frozen=True):
    """What one commit did to hidden files."""

    versions: Sequence[Entry]  # those that it replaced, deleted or moved out
    changed_paths: int  # hidden or not


class HideDiffFiles:
    """Finds a repository's `hide_diff` files. Keep it: neighbouring commits share the work."""

    def __init__(self, objects: Objects, hide_diff: tuple[str, ...]) -> None:
        self._objects = objects
        self.has_path = lru_cache(maxsize=4096)(path_matcher(hide_diff))
        self._listed_tree: str | None = None
        self._listed: set[Entry] = set()
        self._last_read: dict[str, _Text] = {}
        self._step = lru_cache(maxsize=10 * COMMITS_SEARCHED)(self._step_of)
        self._originals = lru_cache(maxsize=2)(self._new_originals)

    def originals(self, commits: Sequence[Commit]) -> Originals:
        """Collect the hidden files of `commits`, of their parents and of their recent history."""
        present: set[Entry] = set()
        past: set[Entry] = set()
        for commit in commits:
            for commit_id in (*commit.parents, commit.id):
                present |= self._in_tree(self._objects.commit(commit_id).tree)
            past.update(self._in_history(commit))
        return self._originals(frozenset(present), frozenset(past - present))

    def _new_originals(self, present: frozenset[Entry], past: frozenset[Entry]) -> Originals:
        return Originals(self._objects, present, past, self._last_read)

    def _is_hidden(self, entry: Entry) -> bool:
        return entry.type == FILE and bool(self.has_path(decode(entry.path)))

    def _in_tree(self, tree: str) -> set[Entry]:
        """List the hidden files in `tree`, reading only where it differs from the last one."""
        try:
            pairs = changed_pairs(self._objects, self._listed_tree, tree)
        except TooManyPathsError:
            return set()
        for pair in pairs:
            self._listed.discard(pair.old)
            if self._is_hidden(pair.new):
                self._listed.add(pair.new)
        self._listed_tree = tree
        return self._listed

    def _in_history(self, commit: Commit) -> Iterator[Entry]:
        """Yield the hidden versions that `commit` and its nearest ancestors left behind."""
        pending, seen = deque([commit.id]), {commit.id}
        commits = paths = 0
        while pending and commits < COMMITS_SEARCHED and paths < _PATHS_SEARCHED:
            commit_id = pending.popleft()
            step = self._step(commit_id)
            yield from step.versions
            commits += 1
            paths += step.changed_paths
            for parent in self._objects.commit(commit_id).parents:
                if parent not in seen:
                    seen.add(parent)
                    pending.append(parent)

    def _step_of(self, commit_id: str) -> _Step:
        """Find what a commit did to hidden files, compared with its first parent."""
        commit = self._objects.commit(commit_id)
        if not commit.parents:
            return _Step(versions=(), changed_paths=0)
        before = self._objects.commit(commit.parents[0]).tree
        try:
            pairs = changed_pairs(self._objects, before, commit.tree)
        except TooManyPathsError:
            return _Step(versions=(), changed_paths=_PATHS_SEARCHED)  # this ends the search
        replaced = [pair.old for pair in pairs if self._is_hidden(pair.old)]
        return _Step([*replaced, *self._moved_out(pairs)], len(pairs))

    def _moved_out(self, pairs: list[Pair]) -> Iterator[Entry]:
        """Yield the files that gain a tenth of a hidden file which the same commit deletes.

        The deletion is evidence of a move, so far less likeness is needed than for a copy.
        """
        deleted = [pair.old for pair in pairs if not pair.new.mode and self._is_hidden(pair.old)]
        if not deleted:
            return
        objects = self._objects
        originals = [_chunks_of(objects, entry) for entry in _affordable(objects, deleted)]
        sizes = [_size(original) for original in originals]
        old_versions = {
            pair.new: pair.old
            for pair in pairs
            if pair.new.type == FILE and not self._is_hidden(pair.new)
        }
        for new in _affordable(objects, old_versions):
            gained = _chunks_of(objects, new) - _chunks_of(objects, old_versions[new])
            for original, size in zip(originals, sizes, strict=True):
                if _size_without_comments(gained & original) >= max(size / 10, _LEAST_IN_A_COPY):
                    yield new
                    break


def is_trivial(objects: Objects, version: Entry) -> bool:
    """Say whether a file has so little in it, like `{}`, that an equal one need not be a copy."""
    data = load(objects, version).data
    return data is not None and len(data.strip()) < _LEAST_IN_A_FILE


def _is_edited_copy(shared: _Chunks, text: _Text, original: _Text) -> bool:
    """Say whether a file and an original share enough to count as a copy.

    Comments alone are weak evidence: many files are little more than a licence header.
    """
    shared_size = _size(shared)
    if shared_size < _LEAST_IN_A_COPY:
        return False
    if shared_size >= max(text.size, original.size) / 2:
        smaller = min(text.size_without_comments, original.size_without_comments)
        return _size_without_comments(shared) >= smaller / 2
    contains_original = shared_size >= 0.9 * original.size
    # A source file is a small part of the bundle that is built from it, and no copy of that.
    is_excerpt = shared_size >= 0.9 * text.size and shared_size >= original.size / 10
    if contains_original or is_excerpt:
        return _size_without_comments(shared) >= _LEAST_IN_A_PART
    return False


def _affordable(objects: Objects, entries: Iterable[Entry]) -> list[Entry]:
    """Choose the files to compare by content: the smallest first, since secrets are small."""
    chosen = []
    left = _BYTES_COMPARED
    for size, entry in sorted((objects.size(entry.id), entry) for entry in entries):
        if size > left:
            break
        chosen.append(entry)
        left -= size
    return chosen


def _chunks_of(objects: Objects, entry: Entry) -> _Chunks:
    """Return a file's lines without indentation. Long ones are cut, and tiny ones dropped."""
    return frozenset(_CHUNK.findall(load(objects, entry).data or b""))


def _size(chunks: _Chunks) -> int:
    return sum(map(len, chunks))


def _size_without_comments(chunks: _Chunks) -> int:
    return sum(len(chunk) for chunk in chunks if not chunk.startswith(_COMMENT_STARTS))
