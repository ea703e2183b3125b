"""Runs one sync of one repository. It reads from top to bottom."""

import time

from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.errors import GitError, StoreError
from mirrorbot.fleet.addresses import advising_clone_url
from mirrorbot.fleet.strangers import confirm_public, confirm_same_repository
from mirrorbot.history.graph import Graph
from mirrorbot.mirror import guards
from mirrorbot.mirror.kept import last_kept
from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.plan import plan
from mirrorbot.mirror.scratch import scratch_in, temporary_scratch
from mirrorbot.model import ZERO_ID
from mirrorbot.routing.rules import has_readers
from mirrorbot.store import clock, holds, pauses, repos
from mirrorbot.store.database import Database
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing import idle, moves, propose, sharing, wikis
from mirrorbot.syncing.apply import apply, rehearse
from mirrorbot.syncing.attribution import attribute
from mirrorbot.syncing.conclude import conclude, note_failure, report_what_waits
from mirrorbot.syncing.repair import remove_link_to_neighbour, repair
from mirrorbot.syncing.results import RepoResult, in_words
from mirrorbot.syncing.values import LastStep, Outcome, Proposal, Snapshot, Workplace
from mirrorbot.util.locks import repo_lock_name, take_turn
from mirrorbot.util.parallel import in_thread
from mirrorbot.views.holds import explain_holds

_CRASHES_BEFORE_SETTING_ASIDE = 4


def sync(config: Config, db: Database, repo: Repo, result: RepoResult) -> None:
    """Sync a repository, and put into `result` what was done and what went wrong."""
    with take_turn(config.data_dir, repo_lock_name(repo.name)) as our_turn:
        if not our_turn:
            result.left_to_another = True
            return
        record, visibility = publication.look_up(db, repo)
        # A repack may take out what has turned private, so no pause or failure holds it up.
        result.upkeep_due = bool(record.repack_due)
        if pauses.stops_syncing(db, record.id) or visibility.state == "undecided":
            result.paused = True
            return

        began = time.time()
        transport_before = replace(record.transport)  # a copy, since the sync changes the notes
        ledger = Ledger(db, record.id)
        mirror = Mirror(config.mirror_path(repo.name))
        try:
            if record.never_synced:
                result.warnings += remove_link_to_neighbour(config, mirror)

            # Repair a mirror that is not as the last sync left it.
            mirror_untouched = mirror.stamp() == record.stamp
            if not mirror_untouched:
                result.warnings += repair(mirror, ledger)

            # Follow upstream, and record how that has left the repository.
            with sharing.founders_first(config, db, repo, record):
                with scratch_in(config.scratch_path) as scratch:
                    work = Workplace(config, repo, visibility, ledger, mirror, scratch, result)
                    outcome = follow_upstream(
                        work, record, apply, mirror_untouched=mirror_untouched
                    )
                conclude(work, record, outcome, began)
        except Exception as error:
            note_failure(config, db, repo, record, error, result)

        if record.transport != transport_before:
            repos.note_transport(db, record.id, record.transport)
        report_what_waits(db, record, result)


def dry_run(
    config: Config,
    db: Database,
    repo: Repo,
    record: RepoRecord,
    visibility: publication.Visibility,
    result: RepoResult,
) -> None:
    """Put into `result` the mail that a sync would send. Nothing is changed."""
    ledger = Ledger(db, record.id)
    mirror = Mirror(config.mirror_path(record.name))
    with temporary_scratch() as scratch:
        work = Workplace(config, repo, visibility, ledger, mirror, scratch, result)
        outcome = follow_upstream(work, record, rehearse, mirror_untouched=False)
    result.held = explain_holds(repo.name, outcome.holds or [])


def follow_upstream(
    work: Workplace, record: RepoRecord, last_step: LastStep, *, mirror_untouched: bool
) -> Outcome:
    """Work out what has changed upstream, and hand that to `last_step`: `apply` or `rehearse`.

    Nothing else here changes anything but the scratch repository and what is known of the server.
    """
    repo = work.repo
    db = work.ledger.db
    graph = Graph(work.scratch.objects)

    # Recover: finish what a killed run has left in the journal.
    snapshot = None if mirror_untouched else recover(work, record, last_step)

    # List. Most syncs end here.
    upstream = work.connect(record)
    with advising_clone_url(repo):
        listing = wikis.list_refs(work, record, upstream)
    at_rest = repos.is_at_rest(db, record.id)
    if idle.is_idle(repo, record, listing, at_rest=at_rest, mirror_untouched=mirror_untouched):
        return Outcome(record.listing, listed=listing)
    digest = idle.listing_digest(repo, listing)

    # What was listed may be published only if it is the same repository, and is still public.
    moves.look_for_move(work, record)
    if listing.refs:
        confirm_public(work.config, db, repo)
        wikis.confirm_not_redirected(work)
        # A first sync needs no such check, since the forge has only just listed the repository.
        if not record.never_synced and digest != record.listing:
            confirm_same_repository(work.config, db, repo)

    # Guard the whole: an upstream that has lost most of its refs is not followed.
    snapshot = snapshot or propose.read_snapshot(work, record, mirror_untouched)
    target, skipped = propose.storable_part(work, snapshot, listing)
    followed = propose.followed_refs(repo, snapshot)
    earlier_holds = holds.of_repo(db, record.id)
    held = guards.hold_everything(followed, target.refs, earlier_holds)
    if held:
        return Outcome(holds=held)

    # Fetch into the scratch repository, and check that nothing is missing.
    shared = sharing.borrow(work, snapshot, target)
    with in_thread(lambda: _prepare_mail(work, record)):
        packs = upstream.fetch(target, snapshot.mirror_refs, shared)
    target, skipped = propose.sound_part(graph.objects, snapshot, target, skipped)

    # Guard each ref.
    if not snapshot.record.never_synced or followed:
        dropped = last_kept(work.ledger.kept()) if repo.max_moved_tags is not None else {}
        held = guards.hold_refs(graph, repo, followed, target, earlier_holds, dropped)
    if any(hold.old != ZERO_ID and hold.old not in graph.objects for hold in held):
        return Outcome(holds=held)  # a lost mirror cannot be rebuilt around a held ref

    # Plan which refs move and which tips are kept, and find out who pushed what.
    batch = plan(
        graph,
        repo,
        target=guards.without_held(held, target),
        mirror_refs=snapshot.mirror_refs,
        announced_refs=snapshot.announced_refs,
        announced_patterns=snapshot.record.patterns,
        now=clock.read(db).latest,
    )
    batch = publication.prepare_batch(batch, work.visibility, graph.objects)
    batch, used_events = attribute(work, record, graph, batch, snapshot.next_push)

    # Apply or rehearse.
    last_step(work, snapshot, Proposal(batch, packs, used_events, skipped))
    return Outcome(digest, held, listing)


def recover(work: Workplace, record: RepoRecord, last_step: LastStep) -> Snapshot:
    """Finish the batch in the journal, if there is one, and return how things stand then.

    One that cannot be finished is set aside: the ledger and upstream tell what is to do.
    """
    snapshot = propose.read_snapshot(work, record, mirror_untouched=False)
    journal = work.ledger.read_journal()
    if not journal:
        return snapshot
    batch, crashes = journal
    # It may be from before a closing, and is then for private readers alone.
    routed = publication.settings_for(work.repo, work.visibility, batch.period)
    try:
        if crashes >= _CRASHES_BEFORE_SETTING_ASIDE:
            raise GitError(f"{crashes} workers died or ran out of time on it")
        tips = [update.new for update in batch.moves + batch.announced if update.new]
        if not all(tip in work.scratch.objects for tip in tips):
            raise GitError("the mirror has lost its objects")
        return last_step(replace(work, repo=routed), snapshot, Proposal(batch, crashes=crashes))
    except (StoreError, OSError):  # the machine's fault, and not the batch's
        raise
    except Exception as error:
        work.result.warnings.append(f"an interrupted sync was set aside: {in_words(error)}")
        return propose.read_snapshot(work, record, mirror_untouched=False)


def _prepare_mail(work: Workplace, record: RepoRecord) -> None:
    """Import the mail code and compile its templates, which takes as long as a small fetch."""
    if not record.never_synced and has_readers(work.config, work.repo):
        from mirrorbot.mail.announcer import warm_up

        warm_up(work.config)
