"""Finds where the history of a file or folder goes on, before it got its name."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from mirrorbot.diff.compare import Differ
from mirrorbot.errors import TooManyPathsError
from mirrorbot.model import Commit
from mirrorbot.objects import Objects
from mirrorbot.util.text import decode
from mirrorbot.web.reading.files import entry_at
from mirrorbot.web.reading.published import PublicMirror

_MOST_SEARCHES = 5  # on one page, since each compares all that a commit changes


class Rename(Struct, frozen=True):
    """Where a path came from."""

    old_path: str
    parent: str  # the commit that has it there
    is_copy: bool


def among(mirror: PublicMirror, commits: Iterable[Commit], path: str) -> dict[str, Rename]:
    """Find the commits that moved or copied something to `path`, and return each by its id."""
    objects = mirror._graph.objects
    differ = Differ(objects, mirror.repo.detect)
    adding = (commit for commit in commits if _adds(objects, commit, path))
    found = {}
    for commit in islice(adding, _MOST_SEARCHES):
        rename = _rename_in(differ, commit, path)
        if rename:
            found[commit.id] = rename
    return found


def _adds(objects: Objects, commit: Commit, path: str) -> bool:
    """Whether a commit has the path, and has parents that all lack it."""
    if not commit.parents or not entry_at(objects, commit.id, path):
        return False
    return not any(entry_at(objects, parent, path) for parent in commit.parents)


def _rename_in(differ: Differ, commit: Commit, path: str) -> Rename | None:
    """Find what a commit made `path` from. For a folder, that is where most of its files were."""
    parent = commit.parents[0]
    try:
        pairs, _ = differ.pairs(differ.objects.commit(parent).tree, commit.tree)
    except TooManyPathsError:
        return None
    sources: Counter[Rename] = Counter()
    files = 0
    for pair in pairs:
        old, new = decode(pair.old.path), decode(pair.new.path)
        if new != path and not new.startswith(f"{path}/"):
            continue
        files += 1
        inner_path = new.removeprefix(path)  # empty for the file itself
        if pair.similarity is not None and old.endswith(inner_path):
            sources[Rename(old.removesuffix(inner_path), parent, pair.copied)] += 1
    for source, number in sources.items():
        if number > files / 2:
            return source
    return None
