"""Reads lists of commits, and tags."""

from contextlib import suppress

from msgspec import Struct

from mirrorbot.errors import GitError
from mirrorbot.git import run_git
from mirrorbot.history.tags import TagHistory
from mirrorbot.model import BRANCHES, TAGS, Commit, Tag
from mirrorbot.web.messages import not_found
from mirrorbot.web.paging import Paging
from mirrorbot.web.reading.published import PublicMirror, Revision

_COMMITS_ON_A_PAGE = 100
_MOST_PARENTS = 1000  # so that they fit on a command line
_MOST_SKIPPED = 10**9  # git reads `--skip` as a C int


class Log(Struct, frozen=True):
    """One page of a list of commits."""

    commits: list[Commit]
    paging: Paging
    is_counted: bool  # else the paging knows only whether another page follows


class TagFacts(Struct, frozen=True):
    """What a page shows of a tag."""

    tag: Tag | None  # None for a lightweight one
    target: Revision | None  # None if it leads to no commit
    previous: Revision | None  # the tag before it
    is_off_branch: bool


def log(mirror: PublicMirror, tip: Revision, path: str = "") -> Log:
    """Return the requested page of the history of `tip`, or of one path in it.

    git walks, since it is far quicker at passing over commits that leave the path alone.
    """
    if "\0" in path or any(name in (".", "..") for name in path.split("/")):
        raise not_found("file or folder")
    number = mirror.request.page_number("page")
    skipped = (number - 1) * _COMMITS_ON_A_PAGE
    # One commit more than a page tells whether another page follows.
    options = f"--skip={min(skipped, _MOST_SKIPPED)}", f"--max-count={_COMMITS_ON_A_PAGE + 1}"
    paths = [f":(literal){path}"] if path else []
    ids = _rev_list(mirror, *options, tip.commit.id, "--", *paths)
    if not ids:
        raise not_found("history")
    commits = [mirror._graph.objects.commit(each) for each in ids[:_COMMITS_ON_A_PAGE]]
    return Log(commits, Paging(number, _COMMITS_ON_A_PAGE, skipped + len(ids)), is_counted=False)


def between(mirror: PublicMirror, base: Revision, tip: Revision) -> Log:
    """Return the requested page of the commits that `tip` has and `base` lacks."""
    return _counted_log(mirror, f"{base.commit.id}..{tip.commit.id}")


def brought_by(mirror: PublicMirror, merge: Revision) -> Log:
    """Return the requested page of the commits that a merge has added to its first parent."""
    first, *others = merge.commit.parents
    return _counted_log(mirror, *others[:_MOST_PARENTS], f"^{first}")


def _counted_log(mirror: PublicMirror, *revisions: str) -> Log:
    ids = _rev_list(mirror, *revisions)
    paging = Paging.of(mirror.request, _COMMITS_ON_A_PAGE, len(ids), key="commits")
    commits = [mirror._graph.objects.commit(each) for each in ids[paging.window]]
    return Log(commits, paging, is_counted=True)


def _rev_list(mirror: PublicMirror, *arguments: str) -> list[str]:
    return run_git(mirror._path, "rev-list", *arguments).decode().split()


def fork_point(mirror: PublicMirror, one: Revision, other: Revision) -> Revision:
    """Find where two histories part. If they have nothing in common, that is `one` itself."""
    with suppress(GitError):
        found = run_git(mirror._path, "merge-base", one.commit.id, other.commit.id)
        return mirror._revision_of(found.decode().strip())
    return one


def tag_facts(mirror: PublicMirror, name: str) -> TagFacts:
    """Read a tag by its short name. Raises PageError if there is none."""
    tip = mirror.refs.get(TAGS + name)
    if not tip:
        raise not_found("tag")
    graph = mirror._graph
    annotated = graph.objects.tag(tip) if graph.objects.type_of(tip) == "tag" else None
    commit = graph.peel(tip)
    if not commit:
        return TagFacts(annotated, target=None, previous=None, is_off_branch=False)
    previous = None
    earlier = TagHistory(graph, mirror.refs).previous(commit)
    if earlier:
        earlier_name, _ = earlier
        previous = mirror.revision(TAGS + earlier_name)
    branch_tips = graph.commits_of(
        target for ref, target in mirror.refs.items() if ref.startswith(BRANCHES)
    )
    is_off_branch = bool(branch_tips and graph.only_in([commit], branch_tips))
    return TagFacts(annotated, mirror.revision(TAGS + name), previous, is_off_branch)
