"""Turns stored activity into mail. It runs after a sync has fetched."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import pygit2
from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.activity import Activity, RunEvent, TopicEvent
from mirrorbot.changes.graph import Graph
from mirrorbot.config import Config, Repo
from mirrorbot.config.routes import Route
from mirrorbot.config.values import Address
from mirrorbot.diff.compare import Differ
from mirrorbot.errors import GitError
from mirrorbot.globs import path_matcher
from mirrorbot.mail.activity import PullRequestChanges, run_draft, topic_draft
from mirrorbot.mail.digest import period_end
from mirrorbot.mail.renderer import Draft, Renderer
from mirrorbot.mirror.local import Mirror
from mirrorbot.model import BRANCHES, AsfSettings, DigestItem, Mail
from mirrorbot.notify.floods import brake
from mirrorbot.notify.gathering import gather
from mirrorbot.routing.asf_subjects import custom_subject
from mirrorbot.routing.rules import ASF_YAML, refusal, rules_for
from mirrorbot.routing.selection import fullest
from mirrorbot.store import activity, outbox, repos
from mirrorbot.store.database import transaction
from mirrorbot.store.ledger import Ledger

_AT_A_TIME = 1000  # events in memory


class _News(Struct, frozen=True):
    event: Activity
    kind: str | None  # as routes name it; None if there is nothing to tell
    topic: str
    draft: Draft
    remember: Callable[[], None]  # stores what the next event is compared with
    paths: Sequence[str] | None = None  # None: they are not known
    starts_anew: bool = False


class _Reader(Struct, frozen=True):
    address: Address
    route: Route
    subject: str | None


def mail_activity(config: Config, repo: Repo, ledger: Ledger) -> tuple[int, list[str]]:
    """Returns how many mails were queued, and the faults in rendering them."""
    db, repo_id = ledger.db, ledger.repo_id
    settings, queued, faults = repos.register(db, repo).asf_yaml, 0, list[str]()
    while groups := list(gather(activity.waiting(db, repo_id, _AT_A_TIME), time.time())):
        for group in groups:
            if isinstance(first := group[0].event, RunEvent):
                news = _run_news(repo, ledger, first)
            else:
                events = [each.event for each in group if isinstance(each.event, TopicEvent)]
                news = _topic_news(config, repo, ledger, events, careful=group[0].suspect)
            readers, now = list(_readers(config, repo, settings, news)), time.time()
            root = "" if news.starts_anew else activity.thread_root(db, repo_id, news.topic)
            mails = list(_render(config, repo, news.draft, readers, root, faults))
            entries = [
                DigestItem(
                    (r.address.email,), repo.name, period_end(r.route, now), news.draft.brief
                )
                for r in readers
                if r.route.style == "digest"
            ]
            with transaction(db, durable=True):
                if not activity.take(db, group):  # a webhook has made it confidential meanwhile
                    break
                news.remember()
                if mails and not root:
                    activity.start_thread(db, repo_id, news.topic, mails[0].message_id)
                queued += outbox.add(db, repo_id, [*entries, *mails], now)
                brake(db, repo, repo_id)
    return queued, faults


def _render(
    config: Config, repo: Repo, draft: Draft, readers: list[_Reader], root: str, faults: list[str]
) -> Iterator[Mail]:
    """One mail for all who get the same subject and as much of the code."""
    forms: dict[tuple[str, bool], list[Address]] = {}
    for reader in (reader for reader in readers if reader.route.style != "digest"):
        form = reader.subject or draft.subject, reader.route.style != "stat"
        forms.setdefault(form, []).append(reader.address)
    first = ""
    for (subject, with_patches), addresses in forms.items():
        renderer = Renderer(config, addresses, repo.max_mail_size)
        own = replace(draft, subject=subject, with_patches=with_patches)
        yield (mail := renderer.render(own, root or first or None))
        first = first or mail.message_id
        faults += renderer.faults


def _topic_news(
    config: Config, repo: Repo, ledger: Ledger, events: list[TopicEvent], *, careful: bool
) -> _News:
    """If `careful`, nothing is compared: that may be what the last worker was lost on."""
    # A verdict leads its comments.
    event, *others = sorted(events, key=lambda e: (e.action == "commented", bool(e.spot)))
    others = [each for each in others if each.description.strip()]
    # GitHub wraps each single comment in a review, which may come late.
    is_empty = event.review and event.action == "reviewed" and not event.description.strip()
    if is_empty and len(others) == 1:
        event, others, is_empty = others[0], [], False
    kind = None if is_empty and not others else event.routed_as
    changes, key = PullRequestChanges(), (ledger.db, ledger.repo_id, event.number)
    step = ""
    if event.kind == "pull request":
        last_step, branch = activity.pull_request(*key)
        event = replace(event, branch=event.branch or branch)
        step = last_step if event.is_remark else f"{event.action} {event.head}"
        if step == last_step and event.identity is None:
            kind = None
        is_needed = not event.is_remark or (repo.hide_diff and any(each.spot for each in events))
        if not careful and (
            is_needed or any(r.paths and r.takes("comments") for r in config.routes)
        ):
            changes = _changes(Mirror(config.mirror_path(repo.name)), repo, ledger, event)

    def remember() -> None:
        if event.kind == "pull request":
            activity.note_pull_request(*key, step, event.branch)

    paths = None
    if all(each.spot for each in events if each.description.strip()) and any(
        e.spot for e in events
    ):
        paths = [each.spot.path for each in events if each.spot]
    elif changes.diff and not changes.diff.too_many_paths:
        paths = [path for file in changes.diff.files for path in (file.path, file.old_path)]
    draft = topic_draft(repo, [event, *others], changes)
    return _News(event, kind, event.topic, draft, remember, paths)


def _run_news(repo: Repo, ledger: Ledger, event: RunEvent) -> _News:
    """A run that ends after a later one has begun is superseded."""
    key = ledger.db, ledger.repo_id, f"run {event.key}\n{event.branch}"
    state = before = activity.run_state(*key)
    if (event.number, event.attempt) >= (before.number, before.attempt):
        failing = event.outcome == "failed" if event.outcome else before.failing
        state = activity.RunState(event.number, event.attempt, failing)
    return _News(
        event,
        "jobs" if state.failing != before.failing else None,
        key[2],
        run_draft(repo, event),
        lambda: activity.set_run_state(*key, state),
        starts_anew=event.outcome == "failed",
    )


def _readers(config: Config, repo: Repo, settings: AsfSettings, news: _News) -> Iterator[_Reader]:
    about = news.event if isinstance(news.event, TopicEvent) else None
    ref = BRANCHES + news.event.branch if news.event.branch else ""

    def takes(route: Route) -> bool:
        if not news.kind or refusal(route, news.kind, ref):
            return False
        if about and not route.covers_user(about.login or about.actor):
            return False
        if not route.paths or news.paths is None:
            return True
        return any(map(path_matcher(route.paths), news.paths))

    closed = replace(repo, private=True) if news.event.confidential else repo
    routes: dict[Address, list[Route]] = {}
    customised = set()
    for rule in rules_for(config, closed, settings, about=about):
        for address in rule.route.to if not rule.excluded and takes(rule.route) else ():
            routes.setdefault(address, []).append(rule.route)
            customised |= {address} if rule.origin == ASF_YAML else set()
    for address, taking in routes.items():
        subject = None
        if about and address in customised:
            subject = custom_subject(settings, about, repo.name, address.email)
        yield _Reader(address, fullest(taking), subject)


def _changes(mirror: Mirror, repo: Repo, ledger: Ledger, event: TopicEvent) -> PullRequestChanges:
    # Any of these says that the mirror lacks something.
    with suppress(GitError, pygit2.GitError, KeyError, ValueError):
        graph = Graph(objects := mirror.open())
        head, merge = graph.peel(event.head), graph.peel(event.merge)
        base = graph.peel(event.base) or graph.peel(ledger.tip(BRANCHES + event.branch))
        if merge and len(parents := graph.parents(merge)) > 1:
            base, head = parents[:2]
        elif merge and not head and event.commits == 1:
            base, head = parents[0], merge
        if base and head and (commits := graph.only_in([head], [base])):
            fork = str(objects.repository.merge_base(base, head))
            return PullRequestChanges(Differ(objects, repo.detect).commits(fork, head), commits)
    return PullRequestChanges()
