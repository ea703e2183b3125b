"""Ends a sync, by `apply` or by `rehearse`. They differ only in what becomes of the batch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import Struct

from mirrorbot import publication
from mirrorbot.errors import GitError, StoreError
from mirrorbot.fleet.status import explain_lfs
from mirrorbot.history.describe import describe, undescribed
from mirrorbot.history.graph import Graph
from mirrorbot.mail.alerts import moved_tag_alerts, secret_alerts
from mirrorbot.mail.decisions import Recorder
from mirrorbot.mail.floods import pause_if_flooding
from mirrorbot.mail.spool import rendered
from mirrorbot.mirror import lfs
from mirrorbot.model import AsfSettings, Batch, FoundSecret, Mail, Outgoing, Push, Refs, refs_after
from mirrorbot.remote.lfs import Lfs
from mirrorbot.routing import asf_routes, asf_yaml
from mirrorbot.routing.rules import audiences, rules_for
from mirrorbot.store import decisions, feeds, outbox, repos
from mirrorbot.store.database import transaction
from mirrorbot.store.decisions import Arrival, Decision
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing import after_sync
from mirrorbot.syncing.arrivals import unlisted_arrivals
from mirrorbot.syncing.results import in_words
from mirrorbot.syncing.values import Proposal, Snapshot, Workplace

# A batch that has cost this many workers gets minimal mail, so that it cannot block the rest.
_CRASHES_BEFORE_MINIMAL = 2
_CRASHES_BEFORE_BARE = 3  # then no object is read for it


class _News(Struct, frozen=True):
    """Holds all that is to be told and stored about a batch."""

    pushes: list[Push]
    mails: Iterator[Outgoing]
    asf_yaml: AsfSettings
    warnings: list[str]
    secrets: list[FoundSecret]  # those that were kept out of the mails
    decisions: list[Decision]
    arrivals: list[Arrival]


def apply(work: Workplace, snapshot: Snapshot, proposal: Proposal) -> Snapshot:
    """Move the refs and queue their mail. From the journal on, a crash loses nothing."""
    batch = proposal.batch
    arriving = _arriving_commits(work, snapshot, batch)
    warnings = [] if proposal.is_journalled else _write_journal(work, snapshot, proposal)
    work.mirror.apply(batch)
    graph = Graph(work.mirror.open(), arriving)
    db = work.ledger.db
    with _news(work, snapshot, proposal, graph) as news:
        alerts = moved_tag_alerts(work.config, work.repo, batch)
        alerts += secret_alerts(work.config, work.repo, news.secrets)
        with transaction(db, durable=True):
            queued = work.ledger.record(batch, news.pushes, news.mails, time.time())
            queued += outbox.add_alerts(db, alerts, time.time())
            _store_what_follows(work, snapshot.record.id, proposal, news)
    with suppress(GitError, ValueError):
        _note_use_of_lfs(work, graph, batch)
    work.result.mails += queued
    work.result.warnings += warnings
    _report(work, snapshot, proposal, news)
    return snapshot.after(batch, news.asf_yaml)


def rehearse(work: Workplace, snapshot: Snapshot, proposal: Proposal) -> Snapshot:
    """Render the mail into the result, and change nothing."""
    graph = Graph(work.scratch.objects, _arriving_commits(work, snapshot, proposal.batch))
    with _news(work, snapshot, proposal, graph) as news:
        work.result.previews += [mail for mail in news.mails if isinstance(mail, Mail)]
    _report(work, snapshot, proposal, news)
    return snapshot.after(proposal.batch, news.asf_yaml)


def _write_journal(work: Workplace, snapshot: Snapshot, proposal: Proposal) -> list[str]:
    """Take in a batch's objects, write it to the journal, and return warnings."""
    # What was fetched may be from after a closing, and must then be routed as private.
    db = work.ledger.db
    ask_gate = partial(publication.require_unchanged, db, snapshot.record.id, work.visibility)
    ask_gate()
    warnings = _take_in_objects(work, snapshot, proposal)
    work.ledger.write_journal(proposal.batch, proposal.used_events, ask_gate)
    return warnings


def _store_what_follows(work: Workplace, repo_id: int, proposal: Proposal, news: _News) -> None:
    """Store all that goes with a batch besides its mail. Call it in the ledger's transaction."""
    db = work.ledger.db
    batch = proposal.batch
    decisions.add(db, repo_id, news.decisions, batch.time)
    decisions.add_arrivals(db, repo_id, news.arrivals)
    pause_if_flooding(db, work.repo, repo_id)
    if batch.announced:  # a push starts CI runs, and may merge or release something
        feeds.make_urgent(db, repo_id)
    after_sync.queue(work.config, db, work.repo.name, repo_id, batch)
    repos.note_asf_yaml(db, repo_id, news.asf_yaml)
    repos.note_skipped(db, repo_id, proposal.warnings)
    if news.warnings:
        repos.note_warning(db, repo_id, news.warnings[0])
    elif batch.announced:
        repos.note_warning(db, repo_id, None)


@contextmanager
def _news(work: Workplace, snapshot: Snapshot, proposal: Proposal, graph: Graph) -> Iterator[_News]:
    """Describe the pushes, route them and render their mail. Nothing in a repository stops that."""
    repo = work.repo
    batch = proposal.batch
    crashes = proposal.crashes or 0
    faults: list[str] = []
    announced_refs = snapshot.announced_refs | _stand_ins(work.ledger, graph, batch)

    pushes = undescribed(batch.announced, batch.head)
    described = False
    if crashes < _CRASHES_BEFORE_BARE:
        with _noting_fault(faults, "minimal mail told of a push that could not be described"):
            pushes = describe(graph, announced_refs, batch.announced, batch.head)
            described = True

    earlier = snapshot.record.asf_yaml
    settings = earlier if repo.asf_yaml else AsfSettings()
    if repo.asf_yaml and described:
        with _noting_fault(faults, ".asf.yaml could not be read"):
            tip = refs_after(announced_refs, batch.announced + batch.silent).get(batch.head or "")
            settings = asf_yaml.read(graph.objects, graph.peel(tip), earlier)

    # The lists that a push takes out of .asf.yaml still get that push.
    rules = rules_for(work.config, repo, earlier, settings) if pushes else []
    readers = audiences(rules)
    recorder = Recorder(repo, rules, pushes)
    secrets: list[FoundSecret] = []

    def mails() -> Iterator[Outgoing]:
        if not readers:
            return
        from mirrorbot.mail.announcer import Announcer  # slow to import

        minimal = crashes >= _CRASHES_BEFORE_MINIMAL
        announcer = Announcer(
            work.config, repo, graph, work.scratch.path, minimal, faults=faults, recorder=recorder
        )
        if described:
            with _noting_fault(faults, "minimal mail told of a push that could not be routed"):
                yield from announcer.mails(readers, pushes, announced_refs, batch.head)
        yield from announcer.bare_mails(readers[announcer.served :], pushes)
        secrets.extend(announcer.secrets)

    with rendered(mails(), work.scratch.path) as finished:
        if pushes:
            recorder.note_left_out(readers, is_private=batch.period is None)
        arrivals = list(unlisted_arrivals(snapshot, batch, pushes, graph))
        yield _News(pushes, finished, settings, faults, secrets, recorder.decisions, arrivals)


def _stand_ins(ledger: Ledger, graph: Graph, batch: Batch) -> Refs:
    """Return the former tips of each ref whose last tip was lost with the mirror.

    They count as announced, under names that no ref can have, so that no mail repeats.
    """
    stand_ins = {}
    for update in batch.announced:
        if update.old and update.old not in graph.objects:
            for tip in ledger.former_tips(update.ref):
                stand_ins[f"{update.ref} {tip}"] = tip
    return stand_ins


@contextmanager
def _noting_fault(faults: list[str], consequence: str) -> Iterator[None]:
    """Add an error of the block to `faults`, with its consequence, and go on after the block."""
    try:
        yield
    except (StoreError, OSError):  # the machine's fault, which passes
        raise
    except Exception as error:
        faults.append(f"{consequence}: {in_words(error)}")


def _report(work: Workplace, snapshot: Snapshot, proposal: Proposal, news: _News) -> None:
    """Add a finished batch to the result."""
    result = work.result
    result.updates += proposal.batch.ref_count
    result.first_sync |= snapshot.record.never_synced
    result.warnings += proposal.warnings + news.warnings
    if news.asf_yaml != snapshot.record.asf_yaml:
        result.warnings += asf_routes.complaints(news.asf_yaml, work.repo.allowed_domains)


def _arriving_commits(work: Workplace, snapshot: Snapshot, batch: Batch) -> frozenset[str]:
    """Return the commits that a batch brings to the mirror. Of a disturbed one, none are known."""
    if not snapshot.mirror_untouched:
        return frozenset()
    fetched = Graph(work.scratch.objects)
    tips = fetched.commits_of(update.new for update in batch.announced)
    return fetched.lacking_in(work.mirror.open(), tips)


def _take_in_objects(work: Workplace, snapshot: Snapshot, proposal: Proposal) -> list[str]:
    """Add the fetched packs and LFS objects to the mirror, and return warnings."""
    db = work.ledger.db
    record = snapshot.record
    if not snapshot.mirror_untouched:
        if record.damage and not work.mirror.exists():
            repos.note_damage(db, record.id, None)
        work.mirror.prepare()

    missing: dict[str, str] = {}
    warnings = []
    if work.repo.lfs:
        wanted = _wanted_lfs_objects(work, snapshot, proposal.batch)
        missing, cause = Lfs(work.upstream, work.mirror, work.repo.lfs_url).fetch(wanted)
        if missing.keys() - record.lfs_missing.keys():
            warnings.append(f"{explain_lfs(missing)}: {cause}")
    _note_lfs_state(work, record, missing)

    work.mirror.add_packs(proposal.packs)
    return warnings


def _wanted_lfs_objects(work: Workplace, snapshot: Snapshot, batch: Batch) -> dict[str, str]:
    """Return the LFS objects that a batch brings or that are still missing, with their pointers."""
    objects = work.scratch.objects
    complete_tips: set[str] = set()  # those whose LFS objects an earlier sync has seen to
    if snapshot.mirror_untouched and snapshot.record.has_lfs_objects:
        complete_tips = set(snapshot.mirror_refs.values())
    tips = set(refs_after(snapshot.mirror_refs, batch.moves).values()) - complete_tips
    wanted = lfs.pointers(objects, tips, complete_tips)
    wanted |= {key: blob for key, blob in snapshot.record.lfs_missing.items() if blob in objects}
    return wanted


def _note_lfs_state(work: Workplace, record: RepoRecord, missing: dict[str, str]) -> None:
    """Store whether the mirror keeps LFS objects, and which it lacks, if that has changed."""
    if missing != record.lfs_missing:
        repos.note_lfs_missing(work.ledger.db, record.id, missing)
    if work.repo.lfs != record.has_lfs_objects:
        repos.note_lfs_objects(work.ledger.db, record.id, work.repo.lfs)


def _note_use_of_lfs(work: Workplace, graph: Graph, batch: Batch) -> None:
    """Store whether the default branch uses LFS, if the batch tells anything new of that."""
    for update in batch.announced + batch.silent:
        if update.ref != batch.head:
            continue
        new = graph.peel(update.new)
        if not new:
            continue
        uses_lfs = lfs.uses_lfs(graph.objects, graph.peel(update.old), new)
        if uses_lfs is not None:
            repos.note_uses_lfs(work.ledger.db, work.ledger.repo_id, uses_lfs)
