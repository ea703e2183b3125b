"""Decides which mails the pushes of one sync get."""

from collections.abc import Iterator, Sequence

from mirrorbot.globs import Matcher, matcher
from mirrorbot.mail.drafts import Drafts
from mirrorbot.mail.presenter import Presenter
from mirrorbot.mail.writer import Writer
from mirrorbot.model import Commit, Mail, Push


def compose(
    presenter: Presenter, writer: Writer, pushes: Sequence[Push], default_branch: str | None
) -> Iterator[Mail]:
    drafts = Drafts(presenter)
    is_protected = matcher(presenter.repo.protect)
    by_claim = sorted(pushes, key=lambda push: _claim(push, default_branch, is_protected))
    own = {push.update for push in by_claim[: presenter.repo.max_ref_mails]}
    for push in pushes:
        if push.update in own:
            yield from _thread(drafts, writer, push)
    if rest := [push for push in pushes if push.update not in own]:
        yield writer.write(drafts.overview(rest))


def _claim(push: Push, default_branch: str | None, is_protected: Matcher) -> int:
    """The lower, the sooner a push gets a mail of its own."""
    if push.update.ref == default_branch:
        return 0
    if push.forced or (push.ref_type == "branch" and push.new_commits):
        return 1
    if is_protected(push.update.ref):
        return 2
    return 3 if push.new_commits else 4


def _thread(drafts: Drafts, writer: Writer, push: Push) -> Iterator[Mail]:
    presenter = drafts.presenter
    commits = push.new_commits
    capped = len(commits) > presenter.repo.max_commit_mails
    if not capped and (only := _only_commit(presenter, push)):
        yield writer.write(drafts.combined(push, only))
        return
    summary = writer.write(drafts.summary(push, capped=capped))
    yield summary
    for number, commit in enumerate([] if capped else commits, 1):
        draft = drafts.commit(push, presenter.objects.commit(commit), number, len(commits))
        yield writer.write(draft, parent=summary.message_id)


def _only_commit(presenter: Presenter, push: Push) -> Commit | None:
    """The one plain commit that a branch gained, perhaps topped by a clean merge."""
    labels = [label for label, _ in push.rows]
    if push.forced or labels not in (["from", "new"], ["from", "new", "new"]):
        return None
    commit, *merges = map(presenter.objects.commit, push.new_commits)
    plain = len(commit.parents) < 2 and all(map(presenter.is_clean_merge, merges))
    return commit if plain else None
