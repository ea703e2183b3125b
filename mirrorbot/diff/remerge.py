"""Merges a merge commit's parents again, to see what its author changed by hand."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pygit2
from pygit2.enums import FileMode, MergeFileFlag, ObjectType

from mirrorbot.diff.content import MAX_FILE_SIZE
from mirrorbot.diff.trees import Entry, Pair, absent
from mirrorbot.model import Commit
from mirrorbot.objects import Objects


@dataclass(frozen=True, slots=True)
class Remerge:
    objects: Objects  # also holds the files that the automatic merge made
    differences: list[Pair]  # from the automatic merge to the commit
    conflicts: list[str]

    @property
    def clean(self) -> bool:
        return not self.differences and not self.conflicts


@contextmanager
def remerger(objects: Objects, scratch: Path | None = None) -> Iterator["Remerger"]:
    with tempfile.TemporaryDirectory(prefix="mirrorbot-", dir=scratch) as folder:
        yield Remerger(objects, folder)


class Remerger:
    def __init__(self, objects: Objects, folder: str) -> None:
        # libgit2 stores each file that it merges. These go to the folder, not the repository.
        self._objects = Objects(Path(objects.repository.path))
        self._repository = self._objects.repository
        self._repository.odb.add_backend(pygit2.OdbBackendLoose(folder, 1, False), 1000)

    def remerge(self, commit: Commit) -> Remerge:
        first = self._remerge(commit, MergeFileFlag.DEFAULT)
        # git aligns lines by histogram, which libgit2 lacks. Patience is the nearest it has.
        if not first.clean and (second := self._remerge(commit, MergeFileFlag.DIFF_PATIENCE)).clean:
            return second
        return first

    def _remerge(self, commit: Commit, flags: MergeFileFlag) -> Remerge:
        repository = self._repository
        index = repository.merge_commits(commit.parents[0], commit.parents[1], file_flags=flags)
        conflicts = self._mark_conflicts(index)
        for merged, parent in enumerate(commit.parents[2:], 2):
            base = repository.merge_base_many([parent, *commit.parents[:merged]])
            index = repository.merge_trees(
                base or repository.TreeBuilder().write(),
                index.write_tree(repository),
                self._objects.commit(parent).tree,
                file_flags=flags,
            )
            conflicts += self._mark_conflicts(index)
        deltas = (
            repository[commit.tree].peel(pygit2.Tree).diff_to_index(index, _TYPE_CHANGES).deltas
        )
        differences = [Pair(_entry(delta.new_file), _entry(delta.old_file)) for delta in deltas]
        return Remerge(self._objects, differences, conflicts)

    def _mark_conflicts(self, index: pygit2.Index) -> list[str]:
        """Leave each conflict as git leaves it in a work tree."""
        conflicts = list(index.conflicts or ())
        for sides in conflicts:
            for path in {str(side.path) for side in sides if side}:
                del index.conflicts[path]
            _, ours, theirs = sides
            if survivor := ours or theirs:
                content = self._with_markers(*sides) or survivor.id
                index.add(pygit2.IndexEntry(survivor.path, content, survivor.mode))
        return [str(next(filter(None, reversed(sides))).path) for sides in conflicts]

    def _with_markers(
        self,
        base: pygit2.IndexEntry | None,
        ours: pygit2.IndexEntry | None,
        theirs: pygit2.IndexEntry | None,
    ) -> pygit2.Oid | None:
        if not ours or not theirs:
            return None
        for side in filter(None, (base, ours, theirs)):
            if side.mode not in _FILES or self._objects.size(str(side.id)) > MAX_FILE_SIZE:
                return None
        try:
            merged = self._repository.merge_file_from_index(base, ours, theirs)
        except (UnicodeError, RuntimeError):  # pygit2 can return UTF-8 text only
            return None
        assert isinstance(merged, pygit2.index.MergeFileResult)
        return self._repository.odb.write(ObjectType.BLOB, merged.contents.encode())


_FILES = (FileMode.BLOB, FileMode.BLOB_EXECUTABLE)
_TYPE_CHANGES = pygit2.enums.DiffOption.INCLUDE_TYPECHANGE


def _entry(file: pygit2.DiffFile) -> Entry:
    return (
        Entry(file.raw_path, int(file.mode), str(file.id)) if file.mode else absent(file.raw_path)
    )
