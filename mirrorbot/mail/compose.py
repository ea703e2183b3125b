"""Decides which mails one audience gets for the pushes of one sync."""

import time
from collections.abc import Iterator, Sequence

from mirrorbot.globs import Matcher, matcher
from mirrorbot.mail.digest import period_end
from mirrorbot.mail.drafts import Drafts
from mirrorbot.mail.presenter import Presenter
from mirrorbot.mail.writer import Writer
from mirrorbot.model import DigestItem, Mail, Outgoing, Push
from mirrorbot.parallel import spread
from mirrorbot.routing.selection import Selection

_AT_A_TIME = 600  # commit mails in memory
_WORTH_A_PROCESS = 12


def compose(
    drafts: Drafts,
    writer: Writer,
    selections: Sequence[Selection],
    default_branch: str | None,
) -> Iterator[Outgoing]:
    repo = drafts.presenter.repo
    for each in selections:
        if each.style == "digest":
            due = period_end(each.route, time.time())
            yield DigestItem(writer.addresses, repo.name, due, drafts.brief(each.push))
    at_once = [each for each in selections if each.style != "digest"]
    is_protected = matcher(repo.protect)
    by_claim = sorted(
        range(len(at_once)), key=lambda n: _claim(at_once[n].push, default_branch, is_protected)
    )
    own, rest = sorted(by_claim[: repo.max_ref_mails]), sorted(by_claim[repo.max_ref_mails :])
    for position in own:
        yield from _thread(drafts, writer, at_once[position])
    if rest:
        yield writer.write(drafts.overview([at_once[position].push for position in rest]))


def _claim(push: Push, default_branch: str | None, is_protected: Matcher) -> int:
    """The lower, the sooner a push gets a mail of its own."""
    if push.update.ref == default_branch:
        return 0
    if push.forced or (push.ref_type == "branch" and push.new_commits):
        return 1
    if is_protected(push.update.ref):
        return 2
    return 3 if push.new_commits else 4


def _thread(drafts: Drafts, writer: Writer, selection: Selection) -> Iterator[Mail]:
    presenter, commits = drafts.presenter, selection.commits
    capped = len(commits) > presenter.repo.max_commit_mails
    if not capped and _is_one_commit(presenter, selection):
        yield writer.write(drafts.combined(selection))
        return
    now, summary_id = time.time(), writer.new_id()

    def write(number: int) -> tuple[Mail, list[str]]:
        """The summary is number 0. Faults go along, since this may be another process."""
        if not number:
            draft = drafts.summary(selection, capped=capped)
            return writer.write(draft, date=now, message_id=summary_id), writer.faults
        # Mail readers sort a thread by its dates, which count whole seconds.
        mail = writer.write(drafts.commit(selection, number - 1), summary_id, now + number)
        return mail, writer.faults

    numbers = range(1 if capped else len(commits) + 1)
    for start in range(0, len(numbers), _AT_A_TIME):
        written = spread(write, numbers[start : start + _AT_A_TIME], _WORTH_A_PROCESS)
        writer.faults[:] = dict.fromkeys(fault for _, faults in written for fault in faults)
        yield from (mail for mail, _ in written)


def _is_one_commit(presenter: Presenter, selection: Selection) -> bool:
    """Whether a branch gained one plain commit, perhaps topped by a clean merge."""
    push = selection.push
    labels = [label for label, _ in push.rows]
    if push.forced or labels not in (["from", "new"], ["from", "new", "new"]):
        return False
    commit, *merges = push.new_commits
    return len(presenter.objects.commit(commit).parents) < 2 and all(
        map(presenter.is_clean_merge, merges)
    )
