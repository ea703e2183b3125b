"""The gate: the one place that decides what may leave, and for whom.

`fleet/reconcile.py` stores each repository's visibility. Everything that waits says what it is
about. Every outlet asks here at the moment when it acts, and the answer comes from the store,
never from a config that may have been reloaded since. docs/privacy.md has the operator's view.

A repository is public, private, undecided (it may have turned private), or opening (it is public
again, but no sync has yet taken out its private past). Each closing starts a new *period*. What
waits is public only while the period that it is from lasts.
"""

import time
from collections.abc import Container
from typing import Literal, assert_never

from msgspec.structs import replace

from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.config.outlets import Outlet, unexplained_login
from mirrorbot.config.values import Address, Addresses
from mirrorbot.errors import OutdatedError
from mirrorbot.forge_events import Activity, RunEvent, TopicEvent
from mirrorbot.model import About, Batch, RefUpdate
from mirrorbot.store import (
    deliveries,
    discovered,
    downstreams,
    outbox,
    pools,
    pushes,
    repacks,
    repos,
    visibility,
)
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.store.visibility import Visibility as Visibility

# The answer for something that waits: it may leave, it is not known yet, or it may not leave.
Verdict = Literal["pass", "wait", "withhold"]

_NOT_RECONCILED = Visibility("undecided", "no sync has seen it yet")
_TURNED_MEANWHILE = "it has turned private or public meanwhile"


# The rules


def admits(visibility: Visibility, outlet: Outlet) -> bool:
    """Whether an outlet may show the public anything of a repository."""
    match outlet:
        case Outlet.MAIL | Outlet.DIGESTS | Outlet.AFTER_SYNC:
            # These tell only of new things, from which the private past is taken out.
            return visibility.state in ("public", "opening")
        case Outlet.EXPORT:
            # Such a server hands out any object in the mirror to whoever knows its id.
            return visibility.state == "public" and not visibility.has_private_objects
        case (
            Outlet.DOWNSTREAMS
            | Outlet.PAGES
            | Outlet.CLONES
            | Outlet.MANIFEST
            | Outlet.SHARED_OBJECTS
            | Outlet.METRICS
        ):
            return visibility.state == "public"
        case _:
            assert_never(outlet)


def judge(visibility: Visibility, about: About, outlet: Outlet, *, trusted: bool) -> Verdict:
    """Decide on something that waits. A `trusted` receiver may have what is private."""
    is_from_this_period = about.period == visibility.period
    if is_from_this_period and admits(visibility, outlet):
        return "pass"
    if visibility.state == "undecided":
        return "wait"
    return "pass" if trusted else "withhold"


def public_period(visibility: Visibility) -> int | None:
    """Return the period to which what happens now belongs, or None if it is private."""
    return None if visibility.state == "private" else visibility.period


def as_private(repo: Repo, visibility: Visibility) -> Repo:
    """Return a repository's settings for handling something private, whatever its config says."""
    if repo.private:
        return repo
    readers = Addresses(map(Address, visibility.own_readers))
    if not readers and isinstance(repo, DiscoveredRepo):
        readers = repo.private_to
    # Its own `push_to` may have been changed to a public place since it was last called private.
    private_push_to = repo.private_push_to
    if private_push_to == repo.push_to:
        private_push_to = None
    return replace(repo, private=True, to=readers, private_push_to=private_push_to)


def settings_for(repo: Repo, visibility: Visibility, period: int | None) -> Repo:
    """Return the settings by which to route something that is from that period."""
    is_public = period is not None and period == public_period(visibility)
    return repo if is_public else as_private(repo, visibility)


# What outlets ask


def visibility_of(db: Database, repo_id: int) -> Visibility:
    """Return a repository's stored visibility. One that has none yet counts as undecided."""
    return visibility.find(db, repo_id) or _NOT_RECONCILED


def all_visibilities(db: Database, *, awake_only: bool = False) -> dict[int, Visibility]:
    """Return the stored visibility of each repository, or each that does not rest, by its id."""
    return visibility.by_repo(db, awake_only=awake_only)


def is_open(db: Database, repo_id: int, outlet: Outlet) -> bool:
    """Whether the outlet may show the public anything of this repository now."""
    return admits(visibility_of(db, repo_id), outlet)


def has_opened_since(db: Database, repo_id: int, moment: float | None) -> bool:
    """Whether a repository has ceased to be private since that moment, if the moment is known."""
    opened = visibility.last_opening(db, repo_id)
    if opened is None or moment is None:
        return False
    return moment < opened <= time.time()  # else a clock that is set back would hide all news


def public_record(db: Database, repo: Repo, outlet: Outlet) -> RepoRecord | None:
    """Return a repository's record if the outlet may show it."""
    record = repos.find(db, repo.name)
    if not record or record.upstream != repo.upstream.clean:
        return None
    return record if is_open(db, record.id, outlet) else None


def public_repos(db: Database, config: Config, outlet: Outlet) -> list[Repo]:
    """Return the repositories of the config that the outlet may show."""
    with transaction(db, writes=False):
        ids = repos.identities(db)
        visibilities = visibility.by_repo(db)
    shown = []
    for repo in config.repos:
        repo_id = ids.get((repo.name, repo.upstream.clean), 0)  # no record has the id 0
        is_admitted = admits(visibilities.get(repo_id, _NOT_RECONCILED), outlet)
        if is_admitted and not unexplained_login(config, repo):
            shown.append(repo)
    return shown


def may_push(db: Database, repo_id: int, repo: Repo) -> bool:
    """Whether the downstreams that these settings name may get the repository."""
    current = visibility_of(db, repo_id)
    if repo.private:  # these settings name its private downstreams
        return current.state == "private"
    return admits(current, Outlet.DOWNSTREAMS)


def verdict_for_address(db: Database, about: About, outlet: Outlet, address: str) -> Verdict:
    """Decide whether an address may get a mail or a digest entry that is about this."""
    current = visibility_of(db, about.repo_id)
    readers = current.route_readers
    # A repository's own `to` reads its code only. It may be a public list for public talk.
    is_about_code = not about.kind
    if is_about_code:
        readers += current.own_readers
    return judge(current, about, outlet, trusted=address.lower() in readers)


def verdict_for_hook(db: Database, about: About, *, include_private: bool) -> Verdict:
    """Decide whether an `[[after_sync]]` may get an event that is about this."""
    current = visibility_of(db, about.repo_id)
    return judge(current, about, Outlet.AFTER_SYNC, trusted=include_private)


def updates_for_hook(
    db: Database, repo_id: int, batch: Batch, *, include_private: bool
) -> list[RefUpdate]:
    """Return the updates of a batch that an `[[after_sync]]` may hear of."""
    updates = [*batch.announced, *batch.silent]
    if include_private:
        return updates
    if batch.period is None:
        return []
    if visibility_of(db, repo_id).has_private_past:
        # Old tips and deleted refs may be from the private time, so only what is there now is told.
        created = [RefUpdate(each.ref, None, each.new) for each in batch.silent if each.new]
        return [*batch.announced, *created]
    return updates


def cleared_recipients(db: Database, mail_id: int) -> set[str]:
    """Return those who may be sent a mail now. Those from whom it is withheld are marked so."""
    cleared = set()
    for unsent in deliveries.unsent_of_mail(db, mail_id):
        if _review(db, unsent) == "pass":
            cleared.add(unsent.address)
    return cleared


def _review(db: Database, unsent: deliveries.Unsent) -> Verdict:
    """Decide on one recipient of a mail, and store in the outbox whether it is withheld."""
    verdict = _verdict_for_mail(db, unsent)
    is_withheld = verdict == "withhold"
    if verdict != "wait" and is_withheld != unsent.withheld:
        deliveries.note_withheld(db, unsent, withheld=is_withheld)
    return verdict


def _verdict_for_mail(db: Database, unsent: deliveries.Unsent) -> Verdict:
    """Decide on one recipient of a mail, by all that the mail is about."""
    if unsent.released or unsent.address == outbox.MAILDIR:
        return "pass"
    abouts = outbox.about(db, unsent.mail_id)
    if not abouts:  # only an alert may be about no repository
        return "pass" if outbox.is_alert(db, unsent.mail_id) else "withhold"
    verdicts = {verdict_for_address(db, each, Outlet.MAIL, unsent.address) for each in abouts}
    if len(verdicts) > 1:  # a digest, which waits until it is rewritten with what may pass
        return "wait"
    return verdicts.pop()


def _review_outbox(db: Database, repo_id: int) -> None:
    """Decide anew on all unsent mail about a repository."""
    for unsent in deliveries.unsent_of_repo(db, repo_id):
        _review(db, unsent)


# What a job asks


def look_up(db: Database, repo: Repo) -> tuple[RepoRecord, Visibility]:
    """Return a repository's record and visibility, for a job that was given these settings.

    Raises OutdatedError if the store has moved on since they were made.
    """
    record = repos.find(db, repo.name)
    if not record or record.upstream != repo.upstream.clean:
        raise OutdatedError("its name or upstream has changed meanwhile")
    current = visibility_of(db, record.id)
    is_private_now = current.state == "private"
    was_private = bool(repo.private)
    if current.state != "undecided" and is_private_now != was_private:
        raise OutdatedError(_TURNED_MEANWHILE)
    return record, current


def require_unchanged(db: Database, repo_id: int, earlier: Visibility) -> None:
    """Raise OutdatedError if a repository has closed or opened since it was seen so."""
    current = visibility_of(db, repo_id)
    if current.state != earlier.state or current.period != earlier.period:
        raise OutdatedError(_TURNED_MEANWHILE)


def prepare_batch(batch: Batch, visibility: Visibility, objects: Container[str]) -> Batch:
    """Give a batch its period, and keep the private past of an opening repository out of it.

    In such a repository a deletion is silent, and a rewritten ref is announced as a new one.
    """
    batch = replace(batch, period=public_period(visibility))
    if visibility.state != "opening":
        return batch
    announced = []
    silent = list(batch.silent)
    for update in batch.announced:
        if not update.new:
            silent.append(update)
        elif _is_rewrite(update, objects):
            announced.append(RefUpdate(update.ref, None, update.new))
        else:
            announced.append(update)
    return replace(batch, announced=tuple(announced), silent=tuple(silent))


def _is_rewrite(update: RefUpdate, objects: Container[str]) -> bool:
    """Whether a ref loses history: its old tip had to be kept, or is lost already."""
    if not update.old:
        return False
    return bool(update.kept) or update.old not in objects


# What changes visibility


def set_visibility(db: Database, repo_id: int, new: Visibility) -> None:
    """Store a repository's visibility, and apply it to what waits and to its pool."""
    if visibility_of(db, repo_id).state == "private" and new.state != "private":
        visibility.note_opening(db, repo_id, time.time())
    visibility.save(db, repo_id, new)
    _review_outbox(db, repo_id)
    if new.state == "private":
        pools.take_back(db, repo_id)


def make_undecided(db: Database, repo_id: int, repo: DiscoveredRepo, reason: str) -> bool:
    """Stop publishing a repository that may have turned private, until a listing tells.

    Returns False if it is private already.
    """
    with transaction(db, durable=True):
        current = visibility_of(db, repo_id)
        if current.state == "private":
            return False
        discovered.add_doubt(db, repo.source, repo.forge_id)
        visibility.save(db, repo_id, replace(current, state="undecided", reason=reason))
    return True


def finish_opening(db: Database, repo_id: int, at_start: Visibility) -> bool:
    """Make an opening repository public. Call this after a sync that has held nothing back.

    `at_start` is its visibility when that sync began. Returns whether it has become public.
    """
    if at_start.state != "opening":
        return False
    with transaction(db):
        current = visibility_of(db, repo_id)
        if current.state != "opening" or current.period != at_start.period:
            return False
        _hide_private_past(db, repo_id, current.period)
        public = replace(current, state="public", reason=None, has_private_past=False)
        visibility.save(db, repo_id, public)
    return True


def _hide_private_past(db: Database, repo_id: int, period: int) -> None:
    """Forget or hide what may tell of the private time, and have its objects pruned."""
    pushes.keep_only_period(db, repo_id, period)
    downstreams.forget_results(db, repo_id)
    repos.note_warning(db, repo_id, None)
    Ledger(db, repo_id).mark_kept_private()
    repacks.note_due(db, repo_id)


def period_that_pruning_cleans(db: Database, repo_id: int) -> int | None:
    """Return the present period if a pruning that begins now removes the last private objects.

    Otherwise return None. Once the pruning is done, pass the period to `note_pruned`.
    """
    current = visibility_of(db, repo_id)
    if current.state != "public" or not current.has_private_objects:
        return None
    if Ledger(db, repo_id).count_private_kept():  # a pruning keeps what these tips reach
        return None
    return current.period


def note_pruned(db: Database, repo_id: int, period: int) -> None:
    """Note that a mirror has no private objects left, unless it has closed again meanwhile."""
    with transaction(db):
        current = visibility_of(db, repo_id)
        if current.period == period:
            visibility.save(db, repo_id, replace(current, has_private_objects=False))


# Talk that is private although its repository is public


def close_talk(db: Database, repo_id: int, kind: str, topic: str | None = None) -> None:
    """Withhold from the public all that waits about one topic, or about a whole kind of talk."""
    with transaction(db, durable=True):
        if visibility.make_talk_private(db, repo_id, kind, topic):
            _review_outbox(db, repo_id)


def forget_confidential_topics(db: Database, repo_id: int) -> None:
    """Forget which topics are confidential, once a repository has moved to another kind of forge.

    Only GitLab tells when an issue is public again, so elsewhere its number would stay hidden.
    """
    visibility.forget_topic_states(db, repo_id)


def describe_event(db: Database, repo_id: int, event: Activity) -> About:
    """Return what a new event is about.

    If it shows its topic to be confidential, all that waits about the topic is withheld too.
    """
    is_confidential = event.confidential
    if isinstance(event, TopicEvent) and _follow_topic(db, repo_id, event):
        is_confidential = True
    if isinstance(event, RunEvent) and has_opened_since(db, repo_id, event.began or event.happened):
        is_confidential = True  # it names a branch and a commit, which may be gone by now
    period = None if is_confidential else public_period(visibility_of(db, repo_id))
    return About(repo_id, period, event.kind, event.topic)


def _follow_topic(db: Database, repo_id: int, event: TopicEvent) -> bool:
    """Take in what an event shows of its topic, and return whether that is confidential now.

    Events can come out of order. So one without a time can close a topic, but only one that is
    newer than all that is known can open it.
    """
    known = visibility.topic_state(db, repo_id, event.topic)
    shown = event.topic_state
    if not shown:
        return known.confidential
    if shown.confidential:
        is_outdated = shown.as_of is not None and shown.as_of < known.as_of
        if is_outdated:
            return known.confidential
        closed = visibility.KnownTopic(confidential=True, as_of=shown.as_of or time.time())
        visibility.save_topic_state(db, repo_id, event.topic, closed)
        close_talk(db, repo_id, event.kind, event.topic)
        return True
    if known.confidential and shown.as_of and shown.as_of > known.as_of:
        opened = visibility.KnownTopic(confidential=False, as_of=shown.as_of)
        visibility.save_topic_state(db, repo_id, event.topic, opened)
        return False
    return known.confidential
