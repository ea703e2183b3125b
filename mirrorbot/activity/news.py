"""Decides what stored events have to tell, by comparing them with what was told before."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pygit2
from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.activity.drafts import (
    PullRequestChanges,
    leads_with_its_text,
    run_draft,
    topic_draft,
)
from mirrorbot.activity.markup import tidy
from mirrorbot.config import Config, Repo
from mirrorbot.diff.compare import Differ
from mirrorbot.errors import GitError
from mirrorbot.forge_events import Activity, RunEvent, TopicEvent
from mirrorbot.history.graph import Graph
from mirrorbot.mail.renderer import Draft
from mirrorbot.mirror.local import Mirror
from mirrorbot.model import BRANCHES
from mirrorbot.store import activity
from mirrorbot.store.ledger import Ledger
from mirrorbot.util.leaks import mask_leaks
from mirrorbot.views.values import Row, subject_of


class News(Struct, frozen=True, kw_only=True):
    """What a group of events tells, before it is known who reads it."""

    event: Activity  # the one that leads
    routed_as: str | None  # the word in a route's `events`; None if there is nothing to tell
    draft: Draft
    remember: Callable[[], None]  # stores what the next event is compared with
    paths: Sequence[str] | None = None  # the files that it is about; None if they are not known
    starts_new_thread: bool = False


def run_news(repo: Repo, ledger: Ledger, event: RunEvent) -> News:
    """Make the news of a CI run, which tells something only if the outcome has changed.

    A run that ends after a later one has begun is superseded.
    """
    before = activity.run_state(ledger.db, ledger.repo_id, event.topic)
    after = before
    if (event.number, event.attempt) >= (before.number, before.attempt):
        failing = before.failing if event.outcome is None else event.outcome == "failed"
        after = activity.RunState(event.number, event.attempt, failing)
    return News(
        event=event,
        routed_as=event.routed_as if after.failing != before.failing else None,
        draft=run_draft(repo, event),
        remember=lambda: activity.set_run_state(ledger.db, ledger.repo_id, event.topic, after),
        starts_new_thread=event.outcome == "failed",
    )


def topic_news(
    config: Config, repo: Repo, ledger: Ledger, events: list[TopicEvent], *, careful: bool
) -> News:
    """Make the news of one event on a topic, or of the parts of one review.

    If `careful`, no commits are compared: that may be what the last worker was lost on.
    """
    event, comments = _lead_and_comments(events)
    has_news = bool(comments) or not _is_empty_review(event)
    changes = PullRequestChanges()
    after = activity.PullRequestState()
    if event.kind == "pull request":
        before = activity.pull_request(ledger.db, ledger.repo_id, event.number)
        event = replace(event, branch=event.branch or before.branch)
        after = _state_after(before, event)
        # The intake cannot spot the repeat of an event that has no identity.
        is_repeat = after.step == before.step and event.identity is None
        if is_repeat and not event.is_labelling:
            has_news = False
        if not careful and _needs_changes(config, repo, event, events):
            mirror = Mirror(config.mirror_path(repo.name))
            changes = _changes(mirror, repo, ledger, event, before.head)
    shown, hidden_comments = _with_tidy_texts(repo, [event, *comments])

    def remember() -> None:
        if event.kind == "pull request":
            activity.note_pull_request(ledger.db, ledger.repo_id, event.number, after)

    return News(
        event=shown[0],
        routed_as=event.routed_as if has_news else None,
        draft=topic_draft(repo, shown, changes, hidden_comments),
        remember=remember,
        paths=_paths(events, changes),
    )


def _state_after(before: activity.PullRequestState, event: TopicEvent) -> activity.PullRequestState:
    """Return what is known of a pull request after an event."""
    if event.is_remark or event.is_labelling:
        return replace(before, branch=event.branch)
    # Another step can overtake the update that has brought its head, so only a push moves that.
    head = before.head
    if event.action in ("opened", "updated") or not head:
        head = event.head
    return activity.PullRequestState(f"{event.action} {event.head}", event.branch, head)


def _with_tidy_texts(repo: Repo, events: list[TopicEvent]) -> tuple[list[TopicEvent], int]:
    """Make the events' texts fit for mail, and count the HTML comments that the mail loses."""
    shown = []
    hidden_comments = 0
    for event in events:
        tidied = tidy(event.description, event.url, event.link_bases)
        text = tidied.text
        # Leaving out an HTML comment can join the two halves of a token.
        if repo.withhold_secrets and tidied.hidden_comments:
            text = mask_leaks(text)
        shown.append(replace(event, description=text))
        if event.is_remark or leads_with_its_text(event):
            hidden_comments += tidied.hidden_comments
    return shown, hidden_comments


def _lead_and_comments(events: list[TopicEvent]) -> tuple[TopicEvent, list[TopicEvent]]:
    """Choose the event that leads the mail, and the comments that follow it."""
    # A verdict comes before comments, and a comment on the whole before those on lines.
    lead, *others = sorted(events, key=lambda each: (each.action == "commented", bool(each.spot)))
    comments = [each for each in others if each.description.strip()]
    # GitHub wraps each single comment in a review, which may come late.
    if _is_empty_review(lead) and len(comments) == 1:
        return comments[0], []
    return lead, comments


def _is_empty_review(event: TopicEvent) -> bool:
    """Whether this is a review with neither a verdict nor a text of its own."""
    return event.may_only_wrap and event.action == "reviewed" and not event.description.strip()


def _needs_changes(config: Config, repo: Repo, lead: TopicEvent, events: list[TopicEvent]) -> bool:
    """Whether the mail, `hide_diff` or a route depends on the files of the pull request."""
    if not lead.is_remark:
        return True
    if repo.hide_diff and any(each.spot for each in events):
        return True
    return any(route.paths and route.takes("comments") for route in config.routes)


def _paths(events: list[TopicEvent], changes: PullRequestChanges) -> list[str] | None:
    """List the files that the events are about, or return None if they are not known."""
    commented_on = [each.spot.path for each in events if each.spot]
    is_about_the_whole = any(each.description.strip() and not each.spot for each in events)
    if commented_on and not is_about_the_whole:
        return commented_on
    if not changes.diff or changes.diff.too_many_paths:
        return None
    paths = []
    for file in changes.diff.files:
        paths += [file.path, file.old_path]
    return paths


def _changes(
    mirror: Mirror, repo: Repo, ledger: Ledger, event: TopicEvent, last_head: str | None
) -> PullRequestChanges:
    """Find a pull request's commits and diff. The result is empty if the mirror lacks them.

    `last_head` is its last commit as of its opening or its last update.
    """
    # Any of these says that the mirror lacks something.
    with suppress(GitError, pygit2.GitError, KeyError, ValueError):
        objects = mirror.open()
        objects.mask_secrets(repo.withhold_secrets)
        graph = Graph(objects)
        base, head = _base_and_head(graph, ledger, event)
        if base and head:
            commits = graph.only_in([head], [base])
            if commits:
                fork = str(objects.repository.merge_base(base, head))
                diff = Differ(objects, repo.detect).commits(fork, head)
                changes = PullRequestChanges(diff, commits)
                if event.action != "updated":
                    return changes
                return _with_pushed_commits(changes, graph, repo, graph.peel(last_head), head)
    return PullRequestChanges()


def _with_pushed_commits(
    changes: PullRequestChanges, graph: Graph, repo: Repo, last_head: str | None, head: str
) -> PullRequestChanges:
    """Add the commits that an update has brought. If those are not known, add its last commit."""
    new: list[str] = []
    is_forced = False
    if last_head:
        new = graph.oldest_first(head, graph.only_in([head], [last_head]) & set(changes.commits))
        # A head that has only gone back may be that of an update which is reported late.
        is_forced = bool(new) and not graph.is_ancestor(last_head, head)
    short_id = Differ(graph.objects, repo.detect, repo.abbrev).abbreviate
    label = "new" if new else "at"
    commits = [graph.objects.commit(each) for each in new or [head]]
    rows = [Row(label, each.id, short_id(each.id), subject_of(each)) for each in commits]
    authors = [commit.author.name for commit in commits]
    return replace(changes, rows=rows, authors=authors, is_forced=is_forced)


def _base_and_head(
    graph: Graph, ledger: Ledger, event: TopicEvent
) -> tuple[str | None, str | None]:
    """Find the commits in the mirror between which a pull request's changes lie."""
    head = graph.peel(event.head)
    base = graph.peel(event.base) or graph.peel(ledger.tip(BRANCHES + event.branch))
    merge = graph.peel(event.merge)
    if merge:
        parents = graph.parents(merge)
        if len(parents) > 1:
            return parents[0], parents[1]
        if not head and event.commits == 1:  # squashed or rebased, so the merge stands for it
            return parents[0], merge
    return base, head
