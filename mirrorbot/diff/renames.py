"""Pairs added files with the files that they were renamed or copied from, by asking git.

libgit2 scores similarity in another way, so its pairs and percentages would not be git's.
"""

from collections.abc import Iterator
from pathlib import Path

from mirrorbot.diff.content import MAX_FILE_SIZE
from mirrorbot.diff.trees import FILE, MOST_PATHS, Entry, Pair, count_paths
from mirrorbot.git import call_git, environment, require_success
from mirrorbot.model import Detect
from mirrorbot.objects import Objects
from mirrorbot.util.text import decode

RENAME_LIMIT = 1000  # git's default: at most this many sources times this many added files

_LIMIT_WARNING = b"diff.renameLimit"  # git names this setting when it cuts the search short


def may_have_renames(pairs: list[Pair], detect: Detect) -> bool:
    """Whether a file is added, and there is one that it could come from."""
    if not any(map(_is_added, pairs)):
        return False
    if detect == "renames":
        return any(map(_is_deleted, pairs))
    if detect == "copies":  # the source must be a file that is changed or deleted
        return not all(map(_is_added, pairs))
    return True


def _is_added(pair: Pair) -> bool:
    return not pair.old.mode


def _is_deleted(pair: Pair) -> bool:
    return not pair.new.mode


def find_renames(
    objects: Objects, pairs: list[Pair], detect: Detect, old_tree: str | None, new_tree: str | None
) -> tuple[list[Pair], bool]:
    """Join each added file with the file that it was renamed or copied from.

    `pairs` are all files that differ between the two trees. Returns the joined pairs, and whether
    RENAME_LIMIT cut the search short.
    """
    if not old_tree or not new_tree or not may_have_renames(pairs, detect):
        return pairs, False
    search = "-M" if detect == "renames" else "-C"
    arguments = [old_tree, new_tree]
    if detect == "copies-harder" and count_paths(objects, old_tree) <= MOST_PATHS:
        arguments.insert(0, "--find-copies-harder")

    # git would read a huge new file whole to score it, so that is paired only with an exact copy.
    # It reads no source of over twice the new file's size, so sources need no such limit.
    huge = {pair.new for pair in pairs if _is_added(pair) and _is_huge(objects, pair.new)}
    without_huge = [_excluding_file(entry.path) for entry in huge]
    moves, limit_hit = _ask_git(objects, search, *arguments, "--", *without_huge)
    if huge:
        exact, _ = _ask_git(objects, f"{search}100%", *arguments)
        moves += [move for move in exact if move.new in huge]
    return _joined(pairs, moves), limit_hit


def _is_huge(objects: Objects, entry: Entry) -> bool:
    return entry.type == FILE and objects.size(entry.id) > MAX_FILE_SIZE


def _excluding_file(path: bytes) -> str:
    """Write the pathspec that leaves out a file, and not a folder that had its name before.

    A literal path would match both. So this is a glob in which each character is escaped.
    """
    escaped = "".join(f"\\{character}" for character in decode(path))
    return f":(exclude,glob){escaped}"


def _ask_git(objects: Objects, *arguments: str) -> tuple[list[Pair], bool]:
    """Return the renames and copies that `git diff-tree` finds, and whether it hit the limit."""
    command = ["diff-tree", "-r", "-z", "--diff-filter=RC", f"-l{RENAME_LIMIT}", *arguments]
    variables = environment(variables=objects.variables_for_git)
    done = call_git(Path(objects.repository.path), command, variables)
    require_success(done)
    return list(_parse_moves(done.stdout)), _LIMIT_WARNING in done.stderr


def _parse_moves(output: bytes) -> Iterator[Pair]:
    """Parse records like `:100644 100644 OLD_ID NEW_ID R086`, each followed by its two paths."""
    fields = output.split(b"\0")[:-1]
    for record, old_path, new_path in zip(fields[0::3], fields[1::3], fields[2::3], strict=True):
        old_mode, new_mode, old_id, new_id, status = record.decode().removeprefix(":").split()
        old = Entry(old_path, int(old_mode, 8), old_id)
        new = Entry(new_path, int(new_mode, 8), new_id)
        yield Pair(old, new, similarity=int(status[1:]), copied=status.startswith("C"))


def _joined(pairs: list[Pair], moves: list[Pair]) -> list[Pair]:
    """Put each move in the place of its added file, and drop the deletions that were renames."""
    by_target = {move.new: move for move in moves}
    joined = [by_target.get(pair.new, pair) if _is_added(pair) else pair for pair in pairs]
    renamed = {pair.old for pair in joined if pair.similarity is not None and not pair.copied}
    return [pair for pair in joined if not (_is_deleted(pair) and pair.old in renamed)]
