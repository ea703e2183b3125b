"""Compares two trees, for a diffstat and as many patches as a budget allows."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import islice, pairwise
from typing import Literal

from msgspec import Struct, field

from mirrorbot.diff.chooser import PatchChooser
from mirrorbot.diff.content import Content, LineDiff, load, too_large
from mirrorbot.diff.display import HiddenText, find_hidden
from mirrorbot.diff.patch import FilePatch, Section, section_text, sections
from mirrorbot.diff.renames import find_renames
from mirrorbot.diff.stat import StatLayout
from mirrorbot.diff.trees import Entry, Pair, changed_pairs
from mirrorbot.diff.withheld import Withheld
from mirrorbot.errors import TooManyPathsError
from mirrorbot.model import ZERO_ID, Detect, FileChange
from mirrorbot.objects import Objects
from mirrorbot.util.parallel import fork_map, processes_for
from mirrorbot.util.text import decode, may_hide

HIDDEN_LINES_PER_FILE = 3  # so that one noisy file cannot crowd out the others
_FILES_WORTH_A_PROCESS = 1000
_FILES_REMEMBERED = 1000
_LEAST_HEADER = 50  # bytes of a patch's header lines, apart from the four paths in them


class Diff(Struct, frozen=True, dict=True):
    """The changed files of a comparison, their patches, and what had to be left out."""

    files: tuple[FileChange, ...] = ()
    patches: tuple[FilePatch, ...] = ()
    omitted: tuple[str, ...] = ()  # paths whose patch was over the budget
    rename_limit_hit: bool = False
    hidden: tuple[HiddenText, ...] = ()  # in omitted patches too
    withheld: tuple[str, ...] = ()  # paths whose content may not be shown
    leaks: tuple[tuple[str, str], ...] = ()  # those withheld for a secret, each with its kind
    too_many_paths: bool = False  # if so, it has nothing else

    @cached_property
    def layout(self) -> StatLayout:
        """The layout of its diffstat. It must have a file."""
        return StatLayout(self.files)


class Differ(Struct, frozen=True):
    """Makes diffs with one repository's settings."""

    objects: Objects
    detect: Detect = "copies"
    abbrev: int = 7
    withheld: Withheld | None = None
    only: frozenset[bytes] | None = None  # the paths to measure, where a page shows a part
    # A merge's diffstat is mostly that of the commits just before it.
    _recent: dict[Pair, FileChange] = field(default_factory=dict)

    def abbreviate(self, object_id: str) -> str:
        """Shorten an object id, though never so far that it fits two objects."""
        if object_id == ZERO_ID:
            return object_id[: self.abbrev]
        return self.objects.abbreviate(object_id, self.abbrev)

    def withholds(self, new: Entry, olds: Sequence[Entry], *, copied: bool = False) -> bool:
        """Say whether the patch from the versions `olds` to `new` may not be shown."""
        return self.withheld is not None and self.withheld.has_file(new, olds, copied=copied)

    def leak_in(self, patch: str, versions: Iterable[Content]) -> str | None:
        """Return the kind of a secret for which a patch between these versions may not be shown."""
        return self.withheld.leak_in_patch(patch, versions) if self.withheld else None

    def pairs(self, old_tree: str | None, new_tree: str | None) -> tuple[list[Pair], bool]:
        """List the files that differ between two trees, with renames and copies joined.

        Also says whether the rename limit cut the search short. Raises TooManyPathsError.
        """
        pairs = changed_pairs(self.objects, old_tree, new_tree)
        return find_renames(self.objects, pairs, self.detect, old_tree, new_tree)

    def trees(self, old_tree: str | None, new_tree: str | None, budget: int | None = None) -> Diff:
        """Compare two trees. With no budget for patches, make the diffstat alone.

        Raises TooManyPathsError.
        """
        pairs, limit_hit = self.pairs(old_tree, new_tree)
        return self.measure(pairs, budget, rename_limit_hit=limit_hit)

    def commits(self, old: str, new: str) -> Diff:
        """Make the diffstat from one commit to another."""
        try:
            return self.trees(self.objects.commit(old).tree, self.objects.commit(new).tree)
        except TooManyPathsError:
            return Diff(too_many_paths=True)

    def measure(self, pairs: list[Pair], budget: int | None, *, rename_limit_hit: bool) -> Diff:
        """Count the changed lines of each pair, and make the patches that fit into `budget`.

        Many files are spread over several processes, each of which may use the whole budget.
        """
        if self.only is not None:
            pairs = [pair for pair in pairs if pair.new.path in self.only]
        processes = processes_for(len(pairs), _FILES_WORTH_A_PROCESS)
        ends = [len(pairs) * number // processes for number in range(processes + 1)]
        shares = [pairs[start:end] for start, end in pairwise(ends)]
        diffs = fork_map(partial(self._measure_share, budget), shares)
        return Diff(
            files=tuple(file for diff in diffs for file in diff.files),
            patches=tuple(patch for diff in diffs for patch in diff.patches),
            omitted=tuple(path for diff in diffs for path in diff.omitted),
            rename_limit_hit=rename_limit_hit,
            hidden=tuple(found for diff in diffs for found in diff.hidden),
            withheld=tuple(path for diff in diffs for path in diff.withheld),
            leaks=tuple(leak for diff in diffs for leak in diff.leaks),
        )

    def _measure_share(self, budget: int | None, pairs: Sequence[Pair]) -> Diff:
        """Measure one process's share of the files."""
        chooser: PatchChooser[list[Section]] = PatchChooser(budget or 0)
        files: list[FileChange] = []
        withheld: list[str] = []
        leaks: list[tuple[str, str]] = []
        hidden: list[HiddenText] = []
        if len(self._recent) > _FILES_REMEMBERED:
            self._recent.clear()
        for pair in pairs:
            if budget is None and pair in self._recent:
                files.append(self._recent[pair])
                continue
            comparison = _FileComparison(self.objects, pair)
            file = comparison.change
            files.append(file)
            if len(pairs) < _FILES_REMEMBERED:
                self._recent[pair] = file
            if budget is None:
                continue
            hidden += comparison.hidden_text()
            if self.withholds(pair.new, [pair.old], copied=pair.copied):
                withheld.append(file.path)
                continue
            if not chooser.could_take(file.path, comparison.least_patch_size):
                chooser.omit(file.path)  # and its hunks are never written
                continue
            parts = comparison.sections()
            hunks = decode(b"".join([part.hunks or b"" for part in parts]))
            leak = self.leak_in(hunks, comparison.versions)
            if leak:
                withheld.append(file.path)
                leaks.append((file.path, leak))
            else:
                chooser.offer(file.path, parts, comparison.patch_size(parts))
        return Diff(
            files=tuple(files),
            patches=tuple(map(self._patch, chooser.kept())),
            omitted=chooser.omitted(),
            hidden=tuple(hidden),
            withheld=tuple(withheld),
            leaks=tuple(leaks),
        )

    def _patch(self, parts: list[Section]) -> FilePatch:
        text = "".join([section_text(part, self.abbreviate) for part in parts])
        return FilePatch(decode(parts[0].pair.new.path), text)


class _FileComparison:
    """Reads and compares the two versions of one file."""

    def __init__(self, objects: Objects, pair: Pair) -> None:
        old = load(objects, pair.old)
        new = old if pair.old.id == pair.new.id else load(objects, pair.new)
        oversized = old is not new and too_large(old, new)
        binary = oversized or old.binary or new.binary
        lines = None if binary else LineDiff(old, new)
        self._pair = pair
        self._old, self._new = old, new
        self._lines = lines
        self.change = FileChange(
            status=_status(pair),
            old_path=decode(pair.old.path),
            path=decode(pair.new.path),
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

    @property
    def versions(self) -> tuple[Content, Content]:
        return self._old, self._new

    def sections(self) -> list[Section]:
        return sections(self._pair, self._old, self._new, self._lines)

    @property
    def least_patch_size(self) -> int:
        """The patch takes at least this many bytes."""
        return self.patch_size([]) + (self._lines.least_size if self._lines else 0)

    def patch_size(self, parts: list[Section]) -> int:
        """Estimate the size of the patch that has these sections."""
        header_size = _LEAST_HEADER + 4 * len(self.change.path)
        return header_size + sum(len(part.hunks or b"") for part in parts)

    def hidden_text(self) -> Iterable[HiddenText]:
        """Find the first few added lines that have bidirectional or invisible characters."""
        if not self._lines or not self._lines.insertions or not may_hide(self._new.data or b""):
            return ()
        found = find_hidden(self.change.path, decode(self._lines.hunks()))
        return islice(found, HIDDEN_LINES_PER_FILE)


def _status(pair: Pair) -> Literal["added", "deleted", "modified", "renamed", "copied"]:
    if pair.similarity is not None:
        return "copied" if pair.copied else "renamed"
    if not pair.old.mode:
        return "added"
    return "modified" if pair.new.mode else "deleted"
