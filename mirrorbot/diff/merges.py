"""Makes the diff of a commit. A merge's patch has the files that differ from every parent."""

from collections.abc import Iterator
from itertools import permutations

from msgspec.structs import replace

from mirrorbot.diff.chooser import PatchChooser
from mirrorbot.diff.combined import combined_hunks
from mirrorbot.diff.compare import Diff, Differ
from mirrorbot.diff.content import load, too_large
from mirrorbot.diff.names import quote
from mirrorbot.diff.patch import FilePatch
from mirrorbot.diff.remerge import Remerge
from mirrorbot.diff.renames import find_renames
from mirrorbot.diff.trees import TREE, Entry, Pair, changed_pairs, entry_at
from mirrorbot.diff.withheld import Withheld
from mirrorbot.model import Commit
from mirrorbot.util.text import decode


def commit_diff(differ: Differ, commit: Commit, budget: int) -> Diff:
    """Make what `git log --stat -p --cc` shows. A merge's diffstat is against its first parent.

    Raises TooManyPathsError.
    """
    trees = [differ.objects.commit(parent).tree for parent in commit.parents]
    if len(trees) < 2:
        return differ.trees(trees[0] if trees else None, commit.tree, budget)
    pairs, limit_hit = differ.pairs(trees[0], commit.tree)
    diffstat = differ.measure(pairs, budget=None, rename_limit_hit=limit_hit)
    chooser: PatchChooser[FilePatch] = PatchChooser(budget)
    withheld = []
    leaks = []
    for result, versions in _changed_from_all(differ, pairs, trees[1:], commit.tree).items():
        if differ.only is not None and result.path not in differ.only:
            continue
        path = decode(result.path)
        text = _file_patch(differ, result, versions)
        if text != "" and differ.withholds(result, versions):
            withheld.append(path)
            continue
        if text is None:
            chooser.omit(path)
            continue
        leak = differ.leak_in(text, (load(differ.objects, each) for each in (result, *versions)))
        if leak:
            withheld.append(path)
            leaks.append((path, leak))
        else:
            chooser.offer(path, FilePatch(path, text), len(text))
    return replace(
        diffstat,
        patches=chooser.kept(),
        omitted=chooser.omitted(),
        withheld=tuple(withheld),
        leaks=tuple(leaks),
    )


def edits_diff(differ: Differ, commit: Commit, merge: Remerge, budget: int) -> Diff:
    """Make the diff from the automatic merge to the commit, which is what was edited by hand."""
    withheld = differ.withheld
    if withheld:
        # A side may have moved a withheld file, and the merge has its content under the new name.
        moved: frozenset[str] = frozenset()
        if _has_new_path(differ, commit, merge.differences):
            moved = frozenset(_moved_paths(differ, withheld, commit))
        withheld = withheld.for_merge(merge.objects, moved)
    merge_differ = replace(differ, objects=merge.objects, withheld=withheld)
    return merge_differ.measure(merge.differences, budget, rename_limit_hit=merge.rename_limit_hit)


def _has_new_path(differ: Differ, commit: Commit, pairs: list[Pair]) -> bool:
    """Whether a parent of a merge lacks one of these files. If none does, none was moved."""
    paths = {entry.path for pair in pairs for entry in (pair.old, pair.new)}
    for parent in map(differ.objects.commit, commit.parents):
        entries = (entry_at(differ.objects, parent.tree, path) for path in paths)
        if any(not entry or entry.mode == TREE for entry in entries):
            return True
    return False


def _moved_paths(differ: Differ, withheld: Withheld, commit: Commit) -> Iterator[str]:
    """Yield the paths to which a merge, or a side of it, renamed or copied a withheld path."""
    trees = [differ.objects.commit(parent).tree for parent in commit.parents]
    for old, new in permutations([*trees, commit.tree], 2):
        if old == commit.tree:
            continue
        pairs = changed_pairs(differ.objects, old, new)
        if not any(withheld.has_path(decode(pair.old.path)) for pair in pairs):
            continue
        pairs, _ = find_renames(differ.objects, pairs, differ.detect, old, new)
        for pair in pairs:
            is_moved = pair.similarity and withheld.has_path(decode(pair.old.path))
            if is_moved and withheld.has_file(pair.new, [pair.old], copied=pair.copied):
                yield decode(pair.new.path)


def _changed_from_all(
    differ: Differ, from_first_parent: list[Pair], other_trees: list[str], tree: str
) -> dict[Entry, list[Entry]]:
    """Find the files of a merge that differ from every parent, each with the parents' versions."""
    versions = {pair.new: [pair.old] for pair in from_first_parent}
    for other in other_trees:
        if not versions:
            break
        pairs = changed_pairs(differ.objects, other, tree)
        # The search for renames is costly, and matters only for a file that is added or deleted.
        if any(pair.new in versions and not (pair.old.mode and pair.new.mode) for pair in pairs):
            pairs, _ = find_renames(differ.objects, pairs, differ.detect, other, tree)
        versions = {
            pair.new: [*versions[pair.new], pair.old] for pair in pairs if pair.new in versions
        }
    return versions


def _file_patch(differ: Differ, result: Entry, versions: list[Entry]) -> str | None:
    """Write the combined patch of one file, from the parents' `versions` to the merge's `result`.

    It is None if the file is too large to compare, and empty if the merge only chose between sides.
    """
    path = decode(result.path)
    new = load(differ.objects, result)
    olds = [load(differ.objects, version) for version in versions]
    if any(too_large(old, new) for old in olds):
        return None
    header = [f"diff --cc {quote(path)}", _index_line(differ, result, versions)]
    modes = ",".join(f"{version.mode:06o}" for version in versions)
    created = not any(version.mode for version in versions)
    mode_differs = any(version.mode != result.mode for version in versions)
    if created:
        header.append(f"new file mode {result.mode:06o}")
    elif not result.mode:
        header.append(f"deleted file mode {modes}")
    elif mode_differs:
        header.append(f"mode {modes}..{result.mode:06o}")
    if any(content.binary for content in (new, *olds)):
        return "\n".join([*header, "Binary files differ\n"])
    hunks = combined_hunks([old.data or b"" for old in olds], new.data or b"")
    if not hunks and not mode_differs:
        return ""
    header.append("--- /dev/null" if created else f"--- {quote('a/' + path)}")
    header.append(f"+++ {quote('b/' + path)}" if result.mode else "+++ /dev/null")
    return "\n".join(header) + "\n" + decode(hunks)


def _index_line(differ: Differ, result: Entry, versions: list[Entry]) -> str:
    # git takes no notice of --abbrev here.
    differ = replace(differ, abbrev=max(differ.abbrev, differ.objects.default_abbrev))
    old_ids = ",".join(differ.abbreviate(version.id) for version in versions)
    return f"index {old_ids}..{differ.abbreviate(result.id)}"
