"""Reads the story of a push: what its mail has told.

Of dropped commits that is their subjects, and never their content.
"""

from contextlib import suppress
from functools import lru_cache

from msgspec import Struct

from mirrorbot.diff.compare import Diff, Differ
from mirrorbot.errors import ConfigError
from mirrorbot.history.comparing import Comparer
from mirrorbot.history.graph import Graph
from mirrorbot.history.rebases import Rebase, pair_up
from mirrorbot.model import TAGS, Label, Push, Pusher, RefUpdate
from mirrorbot.store import pushes
from mirrorbot.store.pushes import LoggedPush
from mirrorbot.views.builder import ViewBuilder
from mirrorbot.views.notices import Notice, same_commits
from mirrorbot.views.reviews import Reviews
from mirrorbot.views.size_budget import SizeBudget
from mirrorbot.views.values import subject_of
from mirrorbot.web.messages import not_found
from mirrorbot.web.paging import Paging
from mirrorbot.web.reading.published import PublicMirror, Revision

MOST_COMPARED = 3000  # rows of a rebase
_MOST_COMPARED_FOR_A_COMMIT = 400  # of a larger rebase, only the push's page has the verdicts
_ROWS_ON_A_PAGE = 250
_MOST_VERDICTS_FIRST = 100
_MOST_SAME_FIRST = 10  # more would bury the rest of the page, and tell nothing
_LoggedRows = tuple[tuple[Label, str], ...]  # each a label and an object's id


class Row(Struct, frozen=True):
    """One commit of a push, as its page lists it."""

    label: str
    id: str
    subject: str | None = None  # None: it is purged or expired, or is no commit
    author: str = ""
    is_public: bool = False
    verdict: str | None = None  # what a rebase did to it


class Story(Struct, frozen=True):
    """All that the page of a push shows of the repository."""

    push: LoggedPush
    rows: list[Row]  # of this page
    labels: set[Label]  # of all pages
    paging: Paging
    stat: Diff
    is_stat_lost: bool  # one of the two tips is no longer kept
    rebase: Notice | None  # the counts of its verdicts
    verdicts: list[Row]  # the commits to look at first, from any page
    more_verdicts: int  # how many others have one
    old: str | None  # these two only if they are public commits
    new: str | None
    is_present_tag: bool  # the push set a tag that has not changed since
    dropped: str | None  # the commit whose link has led here


def read_story(mirror: PublicMirror, number: int) -> Story:
    """Read the requested page of the push with this number. Raises PageError if there is none."""
    found = _find_push(mirror, number)
    if not found:
        raise not_found("push")
    push, rows = found
    graph = mirror._graph
    dropped = _requested_dropped_commit(mirror, rows)
    if dropped:
        page_number = rows.index(("discard", dropped)) // _ROWS_ON_A_PAGE + 1
        paging = Paging(page_number, _ROWS_ON_A_PAGE, len(rows))
    else:
        paging = Paging.of(mirror.request, _ROWS_ON_A_PAGE, len(rows))
    on_page = rows[paging.window]
    old = graph.peel(push.update.old)
    new = graph.peel(push.update.new)
    rebase = _rebase(mirror, push, rows)
    first_rows, more_verdicts = _rows_to_see_first(rebase, rows) if rebase else ((), 0)
    shown = tuple(dict.fromkeys(first_rows + on_page))
    commits = graph.commits_of([old, new, *(object_id for _, object_id in shown)])
    public = mirror._reachable(commits)
    public_or_kept = mirror._reachable(commits, with_kept=True)
    described_rows = _describe_rows(mirror, shown, rebase, public, public_or_kept)
    described = dict(zip(shown, described_rows, strict=True))
    stat = Diff()
    if old and new and old in public_or_kept and new in public_or_kept:
        stat = Differ(graph.objects, mirror.repo.detect).commits(old, new)
    ref = push.update.ref
    is_moved_branch = push.ref_type == "branch" and push.update.action == "updated"
    return Story(
        push=push,
        rows=[described[row] for row in on_page],
        labels={label for label, _ in rows},
        paging=paging,
        stat=stat,
        is_stat_lost=is_moved_branch and not {old, new} <= public_or_kept,
        rebase=_rebase_notice(rebase, rows) if rebase else None,
        verdicts=[described[row] for row in first_rows],
        more_verdicts=more_verdicts,
        old=old if old in public else None,
        new=new if new in public else None,
        is_present_tag=ref.startswith(TAGS) and mirror.refs.get(ref, "") == push.update.new,
        dropped=dropped,
    )


def _find_push(mirror: PublicMirror, number: int) -> tuple[LoggedPush, _LoggedRows] | None:
    """Find a push and its rows in the log. The rows are tuples, so that they can key a cache."""
    found = pushes.find(mirror.db, mirror.record.id, number)
    if not found:
        return None
    push, rows = found
    return push, tuple((label, object_id) for label, object_id in rows)


def _requested_dropped_commit(mirror: PublicMirror, rows: _LoggedRows) -> str | None:
    """Return the discarded commit whose id starts as `?dropped=` says."""
    start = mirror.request.query.get("dropped")
    if not start:
        return None
    for label, commit in rows:
        if label == "discard" and commit.startswith(start):
            return commit
    return None


def _rows_to_see_first(rebase: Rebase, rows: _LoggedRows) -> tuple[_LoggedRows, int]:
    """Choose the rows with the verdicts that matter most, and count the others that have one."""
    notable = [
        *rebase.changed,
        *rebase.left_out,
        *rebase.added,
        *rebase.unmatched_new,
        *rebase.unmatched_dropped,
        *rebase.not_compared,
    ]
    chosen = notable[:_MOST_VERDICTS_FIRST]
    if len(rebase.same) <= _MOST_SAME_FIRST:
        chosen += rebase.same
    labels = {object_id: label for label, object_id in rows}
    others = len(notable) + len(rebase.same) - len(chosen)
    return tuple((labels[commit], commit) for commit in chosen), others


def _describe_rows(
    mirror: PublicMirror,
    rows: _LoggedRows,
    rebase: Rebase | None,
    public: set[str],
    public_or_kept: set[str],
) -> list[Row]:
    """Add subjects, authors and verdicts to the rows whose commits are public or kept."""
    graph = mirror._graph
    described = []
    with ViewBuilder(graph, mirror.repo, {}) as views:
        reviews = Reviews(views, graph, mirror.refs, mirror.default_branch)
        for label, object_id in rows:
            commit_id = graph.peel(object_id)
            if not commit_id or commit_id not in public_or_kept:
                described.append(Row(label, object_id))
                continue
            commit = graph.objects.commit(commit_id)
            row = Row(
                label,
                commit_id,
                subject=subject_of(commit),
                author=commit.author.name,
                is_public=commit_id in public,
                verdict=_verdict(reviews, rebase, object_id) if rebase else None,
            )
            described.append(row)
    return described


def _rebase(mirror: PublicMirror, push: LoggedPush, rows: _LoggedRows) -> Rebase | None:
    """Compare the commits of a forced push, if the log and the mirror still have them all."""
    if not push.forced or push.row_count > len(rows):
        return None
    ids = {object_id for _, object_id in rows}
    if mirror._reachable(ids, with_kept=True) != ids:
        return None
    return pair_rows(mirror._graph, push.update, rows)


@lru_cache(maxsize=1)
def pair_rows(graph: Graph, update: RefUpdate, rows: _LoggedRows) -> Rebase | None:
    """Pair the new commits of a forced push with those that it dropped."""
    push = Push(update, "branch", rows, forced=True, pusher=Pusher())
    has_dropped = any(label in ("discard", "omit") for label, _ in rows)
    if len(rows) > MOST_COMPARED and push.new_commits and has_dropped:
        return Rebase(not_compared=push.new_commits)
    return pair_up(Comparer(graph.objects), push)


def _rebase_notice(rebase: Rebase, rows: _LoggedRows) -> Notice:
    """Count the verdicts of a rebase. One that no commit got is not mentioned."""
    total = sum(label == "new" for label, _ in rows)
    sentences = [same_commits(len(rebase.same), len(rebase.not_compared), total)]
    not_compared = len(rebase.not_compared)
    if not_compared >= total:  # the first sentence has said so
        not_compared = 0
    counts = {
        "Changed": len(rebase.changed),
        "Not compared": not_compared,
        "Added": len(rebase.added),
        "Dropped and left out": len(rebase.left_out),
        "Not matched": len(rebase.unmatched_new) + len(rebase.unmatched_dropped),
    }
    sentences += [f"{verdict}: {number:,}." for verdict, number in counts.items() if number]
    return Notice("rebased", (" ".join(sentences),))


def _verdict(reviews: Reviews, rebase: Rebase, commit: str) -> str | None:
    """Say in a few words what a rebase did to a commit."""
    if commit in rebase.same:
        return f"the same as {rebase.same[commit][:7]}"
    if commit in rebase.changed:
        old = rebase.changed[commit]
        names, _ = reviews.differences(old, commit, SizeBudget(0, "unwanted"))
        return f"differs from {old[:7]} in {', '.join(names)}"
    if commit in rebase.not_compared:
        return "not compared"
    if commit in rebase.added:
        return "added"
    if commit in rebase.left_out:
        return "left out"
    if commit in rebase.unmatched_new or commit in rebase.unmatched_dropped:
        return "not matched"
    return None


def push_that_brought(mirror: PublicMirror, revision: Revision) -> int | None:
    """Return the number of the last push in which a commit was new."""
    return pushes.last_with(mirror.db, mirror.record.id, "new", revision.commit.id)


def review_notices(
    mirror: PublicMirror, revision: Revision, push_number: int | None, most_characters: int
) -> tuple[list[Notice], str | None]:
    """Return the notices of a commit's mail that are not about its files, and what it backports.

    `push_number` is that of the push that brought it.
    """
    commit = revision.commit.id
    graph = mirror._graph
    rebase = None
    found = _find_push(mirror, push_number) if push_number else None
    if found:
        logged, rows = found
        if len(rows) <= _MOST_COMPARED_FOR_A_COMMIT:
            rebase = _rebase(mirror, logged, rows)
    # Only a commit that the default branch lacks can be a backport from it.
    is_off_default = commit in graph.only_in([commit], graph.commits_of([mirror._default_tip()]))
    ref = None if is_off_default else mirror.default_branch
    push = Push(RefUpdate(ref or "", None, commit), "branch", (), forced=False, pusher=Pusher())
    budget = SizeBudget(most_characters)
    with ViewBuilder(graph, mirror.repo, {}) as views:
        reviews = Reviews(views, graph, mirror.refs, mirror.default_branch)
        with suppress(ConfigError):  # it is about a file of the operator's
            reviews.verify([commit])
        facts = reviews.facts(push, rebase, commit)
        notices = reviews.about_commit(facts, commit, budget)
    if budget.left_out:
        notices.append(Notice("truncated", ("Left out for size:", *budget.left_out)))
    return notices, facts.backport_of
