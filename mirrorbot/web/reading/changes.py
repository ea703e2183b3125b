"""Reads what a commit, or a range of them, changes, in parts that a page can hold."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.diff.appliable import WITHHELD, NotAppliableError, appliable_file, failing_patch
from mirrorbot.diff.compare import Diff, Differ
from mirrorbot.diff.merges import commit_diff, edits_diff
from mirrorbot.diff.names import quote
from mirrorbot.diff.remerge import remerger
from mirrorbot.diff.trees import TOO_MANY
from mirrorbot.diff.withheld import Withheld
from mirrorbot.errors import TooManyPathsError
from mirrorbot.history.graph import Graph
from mirrorbot.model import Commit, Detect, FileChange
from mirrorbot.util.text import encode
from mirrorbot.web.reading.files import hidden_files
from mirrorbot.web.reading.published import PublicMirror, Revision

NO_LIMIT = 1 << 40  # a budget that leaves nothing out
_FILES_IN_A_PART = 1000
_BYTES_IN_A_PART = 8_000_000  # of both versions of its files


class Part(Struct, frozen=True):
    """The diff of some files, and for a merge what its author did to them by hand."""

    diff: Diff
    by_hand: Diff  # from the automatic merge to the commit
    conflicts: tuple[str, ...] = ()
    unchecked: str | None = None  # why the merge could not be repeated


class DiffSettings(Struct, frozen=True):
    """The settings of a repository that a diff depends on, and so part of its cache key."""

    detect: Detect
    abbrev: int
    hide_diff: tuple[str, ...]
    withhold_secrets: bool


class Change:
    """The difference between two commits, or between a commit and its parents.

    `whole` is the diffstat. `files` also has the files that only a merge's author touched,
    and `merge_edits` tells of those. Patches are made on demand.
    """

    def __init__(self, graph: Graph, settings: DiffSettings, old: str | None, new: Commit) -> None:
        objects = graph.objects
        self._new = new
        self._is_merge = not old and len(new.parents) > 1
        parent = old or next(iter(new.parents), None)
        old_tree = objects.commit(parent).tree if parent else None
        ends = [objects.commit(old), new] if old else [new]
        hidden = hidden_files(objects, settings.hide_diff)
        withheld = Withheld(objects, hidden, ends, old_tree, secrets=settings.withhold_secrets)
        # .gitattributes only spare a reader's eyes, and a patch must be whole to apply.
        self._withheld_from_patch = Withheld(
            objects, hidden, ends, tree=None, secrets=settings.withhold_secrets
        )
        self._differ = Differ(objects, settings.detect, settings.abbrev, withheld)
        budget = None if self._is_merge else 0  # 0 finds hidden text, and keeps no patch
        try:
            self._pairs, limit_hit = self._differ.pairs(old_tree, new.tree)
            self.whole = self._differ.measure(self._pairs, budget, rename_limit_hit=limit_hit)
        except TooManyPathsError:
            self._pairs = []
            self.whole = Diff(too_many_paths=True)
        self.merge_edits = self._with_merge_edits(Diff(), self._differ, budget=0)
        self.files: dict[str, FileChange] = {
            file.path: file for file in (*self.merge_edits.by_hand.files, *self.whole.files)
        }

    def part(self, paths: Iterable[str], budget: int) -> Part:
        """Make the patches of these files, as far as they fit in `budget` characters."""
        differ = self._differ_for(paths)
        if not self._is_merge or self.whole.too_many_paths:
            return Part(differ.measure(self._pairs, budget, rename_limit_hit=False), Diff())
        diff = commit_diff(differ, self._new, budget)
        if self.merge_edits.by_hand.files:
            return self._with_merge_edits(diff, differ, budget)
        return Part(diff, Diff())

    def patch_from(self, position: int) -> tuple[str, int | None]:
        """Make the patch of some files against the first parent, from the file at `position`.

        It also returns the position of the next file, or None after the last.
        """
        paths = self._paths_from(position)
        differ = replace(self._differ_for(paths), withheld=self._withheld_from_patch)
        text, left_out = self._appliable_text(differ)
        if self.whole.too_many_paths:
            left_out.append(f"Left out: all files, since it changes {TOO_MANY}.\n")
        if left_out:  # so that none of the patch applies in part
            text += "".join(left_out) + failing_patch(self._new.id)
        end = position + len(paths)
        next_position = end if end < len(self.whole.files) else None
        return text, next_position

    def _differ_for(self, paths: Iterable[str]) -> Differ:
        return replace(self._differ, only=frozenset(map(encode, paths)))

    def _with_merge_edits(self, diff: Diff, differ: Differ, budget: int) -> Part:
        """Repeat the merge, if this is one, and add to `diff` how the commit differs from it."""
        if not self._is_merge:
            return Part(diff, Diff())
        try:
            with remerger(differ.objects) as merging:
                merge = merging.remerge(self._new)
                by_hand = Diff() if merge.clean else edits_diff(differ, self._new, merge, budget)
        except TooManyPathsError as error:
            return Part(diff, Diff(), unchecked=str(error))
        except Exception:  # its text could name a path on this machine
            return Part(diff, Diff(), unchecked="libgit2 cannot merge it")
        return Part(diff, by_hand, tuple(merge.conflicts))

    def _paths_from(self, position: int) -> list[str]:
        """Choose as many files as fit in one part of a patch, and one at least."""
        paths: list[str] = []
        size = 0
        for file in self.whole.files[position : position + _FILES_IN_A_PART]:
            size += file.old_size + file.new_size
            if paths and size > _BYTES_IN_A_PART:
                break
            paths.append(file.path)
        return paths

    def _appliable_text(self, differ: Differ) -> tuple[str, list[str]]:
        """Join the patches in a form that `git am` applies, and say which files are left out."""
        diff = differ.measure(self._pairs, NO_LIMIT, rename_limit_hit=False)
        binaries = {file.path for file in diff.files if file.binary}
        pairs = {pair.new.path: pair for pair in self._pairs}
        reasons = dict.fromkeys(diff.withheld, WITHHELD)
        texts = []
        for patch in diff.patches:
            if patch.path not in binaries and "\r" not in patch.text:  # git am drops CRs
                texts.append(patch.text)
                continue
            try:
                texts.append(appliable_file(differ, pairs[encode(patch.path)]))
            except NotAppliableError as error:
                reasons[patch.path] = str(error)
        left_out = [f"Left out: {quote(path)}, since {why}.\n" for path, why in reasons.items()]
        return "".join(texts), left_out


cached_change = lru_cache(maxsize=1)(Change)  # a reader's next request is often its next page


def read_change(mirror: PublicMirror, tip: Revision, base: Revision | None = None) -> Change:
    """Return the change from `base` to `tip`. With no base, it is the commit's own."""
    repo = mirror.repo
    settings = DiffSettings(repo.detect, repo.abbrev, repo.hide_diff, repo.withhold_secrets)
    base_id = base.commit.id if base else None
    return cached_change(mirror._graph, settings, base_id, tip.commit)
