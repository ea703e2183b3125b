"""Decides which mails one audience gets for the pushes of one sync."""

import time
from collections.abc import Generator, Iterator

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.history.rebases import Rebase
from mirrorbot.mail.decisions import Treatment
from mirrorbot.mail.digest_drafts import period_end
from mirrorbot.mail.push_drafts import PushDrafts
from mirrorbot.mail.renderer import Renderer
from mirrorbot.model import DigestItem, FoundSecret, Mail, Outgoing, Push
from mirrorbot.routing.selection import Selection
from mirrorbot.util.globs import Matcher, matcher
from mirrorbot.util.parallel import fork_map
from mirrorbot.views.builder import ViewBuilder

_MAILS_IN_MEMORY = 600
_MAILS_WORTH_A_PROCESS = 12


class _Written(Struct, frozen=True):
    """A mail, with all that the process which wrote it has noted."""

    mail: Mail
    faults: list[str]
    secrets: dict[FoundSecret, None]


def compose(
    drafts: PushDrafts, renderer: Renderer, selections: list[Selection], default_branch: str | None
) -> Generator[Outgoing, None, list[Treatment]]:
    """Yield one audience's digest entries, and then its mails in the order of the pushes.

    Up to `max_ref_mails` pushes get mail of their own, and the rest share an overview.
    Returns how each push was treated.
    """
    repo = drafts.views.repo
    treatments = []
    for_now = []
    for selection in selections:
        if selection.style == "digest":
            due = period_end(selection.route, time.time())
            lines = drafts.digest_lines(selection.push)
            yield DigestItem(
                renderer.addresses, repo.name, due, lines, selection.push.update.number
            )
            treatments.append(Treatment(selection, "digest"))
        else:
            for_now.append(selection)
    is_protected = matcher(repo.protect)
    ranks = [_rank(selection.push, default_branch, is_protected) for selection in for_now]
    positions_by_rank = sorted(range(len(for_now)), key=lambda position: ranks[position])
    with_own_mail = set(positions_by_rank[: repo.max_ref_mails])
    in_overview = []
    for position, selection in enumerate(for_now):
        if position in with_own_mail:
            treatment = yield from _mails_of_push(drafts, renderer, selection)
            treatments.append(treatment)
        else:
            in_overview.append(selection.push)
            treatments.append(Treatment(selection, "overview"))
    if in_overview:
        yield renderer.render(drafts.overview(in_overview))
    return treatments


def _rank(push: Push, default_branch: str | None, is_protected: Matcher) -> int:
    """Rank a push by importance. The lower its rank, the sooner it gets a mail of its own."""
    if push.update.ref == default_branch:
        return 0
    if push.forced or (push.ref_type == "branch" and push.new_commits):
        return 1
    if is_protected(push.update.ref):
        return 2
    return 3 if push.new_commits else 4


def _mails_of_push(
    drafts: PushDrafts, renderer: Renderer, selection: Selection
) -> Generator[Mail, None, Treatment]:
    """Yield one combined mail, or else a summary and a reply to it for each commit."""
    repeats = frozenset[str]()
    rebase = drafts.reviews.rebase(selection.push)
    if rebase and selection.skips_same:
        wanted = frozenset(selection.commits)
        selection = _without_repeats(drafts, selection, rebase)
        repeats = wanted.difference(selection.commits)
    capped = len(selection.commits) > drafts.views.repo.max_commit_mails
    if not capped:
        drafts.reviews.verify(selection.commits)
        if _is_one_commit(drafts.views, selection):
            yield renderer.render(drafts.combined(selection))
            return Treatment(selection, "combined")
        drafts.reviews.find_backports(selection.push, rebase, selection.commits)
    yield from _thread(drafts, renderer, selection, rebase, capped=capped)
    return Treatment(selection, "summary" if capped else "own mail", repeats)


def _without_repeats(drafts: PushDrafts, selection: Selection, rebase: Rebase) -> Selection:
    """Leave out the commits that a rebase only repeats, unless their signature needs a notice."""
    drafts.reviews.verify(selection.commits)
    needless = {commit for commit in rebase.same if not drafts.reviews.signature(commit)}
    remaining = tuple(commit for commit in selection.commits if commit not in needless)
    return replace(selection, commits=remaining)


def _thread(
    drafts: PushDrafts,
    renderer: Renderer,
    selection: Selection,
    rebase: Rebase | None,
    *,
    capped: bool,
) -> Iterator[Mail]:
    """Yield a summary and, unless `capped`, its commit mails. Several processes may write them."""
    now = time.time()
    summary_id = renderer.new_id()

    def write(number: int) -> _Written:
        """Render one mail, where the summary is number 0."""
        if number == 0:
            draft = drafts.summary(selection, rebase, capped=capped)
            mail = renderer.render(draft, date=now, message_id=summary_id)
        else:
            draft = drafts.commit(selection, rebase, number)
            # Mail readers sort a thread by its dates, which count whole seconds.
            mail = renderer.render(draft, parent=summary_id, date=now + number)
        return _Written(mail, renderer.faults, drafts.views.secrets)

    commit_mails = 0 if capped else len(selection.commits)
    numbers = range(1 + commit_mails)
    for start in range(0, len(numbers), _MAILS_IN_MEMORY):
        written = fork_map(write, numbers[start : start + _MAILS_IN_MEMORY], _MAILS_WORTH_A_PROCESS)
        all_faults = [fault for each in written for fault in each.faults]
        renderer.faults[:] = dict.fromkeys(all_faults)  # each once, in order
        for each in written:
            drafts.views.secrets.update(each.secrets)
            yield each.mail


def _is_one_commit(views: ViewBuilder, selection: Selection) -> bool:
    """Whether a branch gained one plain commit, perhaps topped by a clean merge."""
    push = selection.push
    labels = [label for label, _ in push.rows]
    if push.forced or labels not in (["from", "new"], ["from", "new", "new"]):
        return False
    commit, *merges = push.new_commits
    if len(views.objects.commit(commit).parents) > 1:
        return False
    return all(views.is_clean_merge(merge) for merge in merges)
