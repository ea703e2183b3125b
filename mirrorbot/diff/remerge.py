"""Merges a merge commit's parents again, to see what its author changed by hand."""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import pygit2
from msgspec import Struct
from pygit2.enums import DiffOption, FileMode, MergeFileFlag

from mirrorbot.diff.content import MAX_FILE_SIZE
from mirrorbot.diff.renames import find_renames, may_have_renames
from mirrorbot.diff.trees import MOST_PATHS, Entry, Pair, absent, count_paths
from mirrorbot.errors import TooManyPathsError
from mirrorbot.model import Commit
from mirrorbot.objects import Objects

_FILE_MODES = (FileMode.BLOB, FileMode.BLOB_EXECUTABLE)

_Side = pygit2.IndexEntry | None  # of a conflict; None if that side lacks the file


class Remerge(Struct, frozen=True):
    """How a merge commit differs from the automatic merge of its parents."""

    objects: Objects  # also holds the files that the automatic merge made
    differences: list[Pair]  # from the automatic merge to the commit, with renames joined
    conflicts: list[str]
    rename_limit_hit: bool = False

    @property
    def clean(self) -> bool:
        """Whether the commit is just what merging its parents gives."""
        return not self.differences and not self.conflicts


@contextmanager
def remerger(objects: Objects, scratch: Path | None = None) -> Iterator["Remerger"]:
    """Yield a Remerger whose files go to a temporary folder, which is made in `scratch`."""
    with tempfile.TemporaryDirectory(prefix="mirrorbot-", dir=scratch) as folder:
        yield Remerger(objects, folder)


class Remerger:
    """Repeats merges without writing to the repository."""

    def __init__(self, objects: Objects, folder: str) -> None:
        self._original = objects
        self._folder = folder

    @cached_property
    def _objects(self) -> Objects:
        # libgit2 stores each file that it merges. These go to the folder, not the repository.
        objects = Objects(Path(self._original.repository.path))
        objects.write_to(os.path.abspath(self._folder))
        return objects

    @property
    def _repository(self) -> pygit2.Repository:
        return self._objects.repository

    def remerge(self, commit: Commit) -> Remerge:
        """Merge the parents of `commit`, and compare the outcome with it.

        Raises TooManyPathsError, and whatever libgit2 raises for what it cannot merge.
        """
        clean = Remerge(self._original, differences=[], conflicts=[])
        if self._is_fast_forward(commit):
            return clean
        self._check_size(commit)
        merge = self._merge_all_parents(commit)
        if not merge.clean and len(commit.parents) == 2 and self._is_clean_with_patience(commit):
            return clean
        return merge

    def _is_fast_forward(self, commit: Commit) -> bool:
        """Say whether the merge has the tree of its second parent, which contains the first.

        Most merges of pull requests do.
        """
        first, second, *more = commit.parents
        if more or self._original.commit(second).tree != commit.tree:
            return False
        return self._original.repository.descendant_of(second, first)

    def _check_size(self, commit: Commit) -> None:
        """Refuse a huge tree, since libgit2 goes through every path, changed or not."""
        sides = [commit.id, *commit.parents]
        base = self._original.repository.merge_base(*commit.parents[:2])
        if base:
            sides.append(str(base))
        for side in sides:
            if count_paths(self._original, self._original.commit(side).tree) > MOST_PATHS:
                raise TooManyPathsError(f"a side of it has over {MOST_PATHS:,} paths")

    def _is_clean_with_patience(self, commit: Commit) -> bool:
        """Say whether the merge is clean when lines are aligned in another way.

        git aligns them by histogram, which libgit2 lacks. Patience is the nearest it has.
        """
        index = self._merge_first_two(commit, MergeFileFlag.DIFF_PATIENCE)
        return not index.conflicts and not self._differences(index, commit)

    def _merge_first_two(self, commit: Commit, flags: MergeFileFlag) -> pygit2.Index:
        first, second = commit.parents[:2]
        return self._repository.merge_commits(first, second, file_flags=flags)

    def _merge_all_parents(self, commit: Commit) -> Remerge:
        """Merge the first two parents, and then each further one into the outcome."""
        repository = self._repository
        index = self._merge_first_two(commit, MergeFileFlag.DEFAULT)
        conflicts = self._mark_conflicts(index)
        for merged_count, parent in enumerate(commit.parents[2:], start=2):
            base = repository.merge_base_many([parent, *commit.parents[:merged_count]])
            if not base:  # the histories are unrelated, so the base is the empty tree
                base = repository.TreeBuilder().write()
            index = repository.merge_trees(
                base, index.write_tree(repository), self._objects.commit(parent).tree
            )
            conflicts += self._mark_conflicts(index)

        pairs = self._differences(index, commit)
        limit_hit = False
        if may_have_renames(pairs, "renames"):  # only then is the tree worth writing
            tree = str(index.write_tree(repository))
            pairs, limit_hit = find_renames(self._objects, pairs, "renames", tree, commit.tree)
        return Remerge(self._objects, pairs, conflicts, limit_hit)

    def _differences(self, index: pygit2.Index, commit: Commit) -> list[Pair]:
        """List the files that differ, from the automatic merge in `index` to the commit."""
        tree = self._repository[commit.tree].peel(pygit2.Tree)
        diff = tree.diff_to_index(index, DiffOption.INCLUDE_TYPECHANGE)
        # libgit2's diff runs the other way.
        return [Pair(_entry(delta.new_file), _entry(delta.old_file)) for delta in diff.deltas]

    def _mark_conflicts(self, index: pygit2.Index) -> list[str]:
        """Leave each conflict as git leaves it in a work tree, and return their paths."""
        conflicted_paths = []
        for base, ours, theirs in list(index.conflicts or ()):
            paths = [str(side.path) for side in (base, ours, theirs) if side]
            conflicted_paths.append(paths[-1])
            for path in set(paths):
                del index.conflicts[path]
            survivor = ours or theirs
            if survivor:
                blob_id = self._with_markers(base, ours, theirs) or survivor.id
                index.add(pygit2.IndexEntry(survivor.path, blob_id, survivor.mode))
        return conflicted_paths

    def _with_markers(self, base: _Side, ours: _Side, theirs: _Side) -> pygit2.Oid | None:
        """Store a file with conflict markers, and return its id; None if it can have none."""
        if not ours or not theirs:
            return None
        for side in filter(None, (base, ours, theirs)):
            if side.mode not in _FILE_MODES or self._objects.size(str(side.id)) > MAX_FILE_SIZE:
                return None
        try:
            merged = self._repository.merge_file_from_index(base, ours, theirs)
        except (UnicodeError, RuntimeError):  # pygit2 can return UTF-8 text only
            return None
        assert isinstance(merged, pygit2.index.MergeFileResult)
        return self._store(merged.contents.encode())

    def _store(self, content: bytes) -> pygit2.Oid:
        """Write a blob as a loose object, and return its id.

        libgit2 would compress it, which takes longer than the merge.
        """
        raw = b"blob %d\0%s" % (len(content), content)
        name = hashlib.sha1(raw, usedforsecurity=False).hexdigest()
        folder = Path(self._folder, name[:2])
        folder.mkdir(exist_ok=True)
        arriving = folder / f"tmp_{os.getpid()}"
        arriving.write_bytes(zlib.compress(raw, level=0))
        arriving.replace(folder / name[2:])
        return pygit2.Oid(hex=name)


def _entry(file: pygit2.DiffFile) -> Entry:
    if not file.mode:
        return absent(file.raw_path)
    return Entry(file.raw_path, int(file.mode), str(file.id))
