"""From two trees to a diffstat and as many patches as a budget allows."""

import heapq
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from mirrorbot.diff.content import LineDiff, load, too_large
from mirrorbot.diff.display import HiddenText, find_hidden
from mirrorbot.diff.patch import FilePatch, patch_text
from mirrorbot.diff.renames import find_renames
from mirrorbot.diff.trees import Pair, changed_pairs
from mirrorbot.model import Detect, FileChange
from mirrorbot.objects import Objects
from mirrorbot.text import decode, hidden_characters

HIDDEN_LINES_PER_FILE = 3  # so that one noisy file cannot crowd out the others


@dataclass(frozen=True, slots=True)
class Diff:
    files: tuple[FileChange, ...] = ()
    patches: tuple[FilePatch, ...] = ()
    omitted: tuple[str, ...] = ()  # paths whose patch was over the budget
    rename_limit_hit: bool = False
    hidden: tuple[HiddenText, ...] = ()  # in omitted patches too


class PatchBudget:
    """Holds as many whole patches as fit: when it is full, the largest make way."""

    def __init__(self, size: int) -> None:
        self._room = size
        self._held: list[tuple[int, int, FilePatch]] = []
        self._omitted: list[tuple[int, str]] = []

    def could_take(self, size: int) -> bool:
        return size <= self._room or (bool(self._held) and size < -self._held[0][0])

    def offer(self, patch: FilePatch, overhead: int = 0) -> None:
        size = len(patch.text) + overhead
        heapq.heappush(self._held, (-size, -self._next_position(), patch))
        self._room -= size
        while self._room < 0:
            negative_size, negative_position, largest = heapq.heappop(self._held)
            self._room -= negative_size
            self._omitted.append((-negative_position, largest.path))

    def omit(self, path: str) -> None:
        self._omitted.append((self._next_position(), path))

    def _next_position(self) -> int:
        return len(self._held) + len(self._omitted)

    def patches(self) -> tuple[FilePatch, ...]:
        return tuple(patch for _, _, patch in sorted(self._held, key=lambda held: -held[1]))

    def omitted(self) -> tuple[str, ...]:
        return tuple(path for _, path in sorted(self._omitted))


@dataclass(frozen=True)
class Differ:
    objects: Objects
    detect: Detect = "copies"
    abbrev: int = 7

    def abbreviate(self, object_id: str) -> str:
        if not object_id.strip("0"):
            return object_id[: self.abbrev]
        return self.objects.abbreviate(object_id, self.abbrev)

    def pairs(self, old_tree: str | None, new_tree: str | None) -> tuple[list[Pair], bool]:
        pairs = changed_pairs(self.objects, old_tree, new_tree)
        return find_renames(self.objects, pairs, self.detect, old_tree)

    def trees(self, old_tree: str | None, new_tree: str | None, budget: int | None = None) -> Diff:
        """With no budget, the diffstat alone."""
        pairs, limited = self.pairs(old_tree, new_tree)
        return self.measure(pairs, budget, rename_limit_hit=limited)

    def measure(self, pairs: list[Pair], budget: int | None, *, rename_limit_hit: bool) -> Diff:
        held = PatchBudget(budget or 0)
        hidden: list[HiddenText] = []
        files = tuple(self._file(pair, None if budget is None else held, hidden) for pair in pairs)
        return Diff(files, held.patches(), held.omitted(), rename_limit_hit, tuple(hidden))

    def _file(self, pair: Pair, budget: PatchBudget | None, hidden: list[HiddenText]) -> FileChange:
        old = load(self.objects, pair.old)
        new = old if pair.old.id == pair.new.id else load(self.objects, pair.new)
        oversized = pair.old.id != pair.new.id and too_large(old, new)
        binary = old.binary or new.binary or oversized
        lines = None if binary else LineDiff(old.data or b"", new.data or b"")
        path = decode(pair.new.path)
        if budget is not None:
            if budget.could_take(2 * len(path) + (lines.least_size if lines else 0)):
                budget.offer(FilePatch(path, patch_text(pair, old, new, lines, self.abbreviate)))
            else:
                budget.omit(path)
            if lines and lines.insertions and _has_hidden_characters(new.data or b""):
                hidden += islice(find_hidden(path, decode(lines.hunks())), HIDDEN_LINES_PER_FILE)
        return FileChange(
            status=_status(pair),
            old_path=decode(pair.old.path),
            path=path,
            old_mode=pair.old.mode,
            new_mode=pair.new.mode,
            old_id=pair.old.id,
            new_id=pair.new.id,
            similarity=pair.similarity,
            insertions=lines.insertions if lines else 0,
            deletions=lines.deletions if lines else 0,
            old_size=old.size,
            new_size=new.size,
            binary=binary,
            too_large=oversized,
        )


def _has_hidden_characters(data: bytes) -> bool:
    return not data.isascii() and any(hidden_characters(decode(data)))


def _status(pair: Pair) -> Literal["added", "deleted", "modified", "renamed", "copied"]:
    if pair.similarity is not None:
        return "copied" if pair.copied else "renamed"
    if not pair.old.mode:
        return "added"
    return "modified" if pair.new.mode else "deleted"
