"""Records how a sync has left its repository."""

import time
from contextlib import suppress

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo, follows_manifest
from mirrorbot.errors import StoreError
from mirrorbot.fleet import exports
from mirrorbot.fleet.status import explain_damage
from mirrorbot.mail.floods import explain_flood
from mirrorbot.model import RefState, fingerprint
from mirrorbot.store import activity, clock, holds, pauses, repos
from mirrorbot.store.database import Database
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing import sharing, upkeep
from mirrorbot.syncing.attribution import settle_unused_events
from mirrorbot.syncing.results import RepoResult
from mirrorbot.syncing.values import Outcome, Workplace
from mirrorbot.views.holds import explain_holds


def conclude(work: Workplace, record: RepoRecord, outcome: Outcome, began: float) -> None:
    """Record a sync that did not fail: its holds, an opening, the time, and what upkeep is due."""
    db = work.ledger.db
    now = time.time()
    was_idle = outcome.holds is None
    if outcome.holds is not None:
        work.ledger.drop_journal()  # if one was set aside
        holds.replace(db, record.id, outcome.holds, now)
        sharing.start_or_join_pool(work, record)

    held = list(holds.of_repo(db, record.id).values())
    has_opened = False
    if not held:  # a held ref may still be at a private commit
        has_opened = publication.finish_opening(db, record.id, work.visibility)

    stamp = record.stamp
    if has_opened or not was_idle:
        if work.repo.export:
            exports.update(work.config, db, record.id, work.repo)
        record = repos.with_id(db, record.id)
        stamp = work.mirror.stamp()

    if outcome.listed and follows_manifest(work.repo):
        state = RefState(fingerprint(outcome.listed.refs), outcome.listed.head)
        repos.note_upstream_state(db, record.id, state)
    if outcome.listing:
        settle_unused_events(work.ledger, began)
        repos.note_success(db, record.id, now, outcome.listing, stamp)
    else:
        repos.note_held(db, record.id, now)
    if record.next_check is None:
        repos.schedule_check(db, record.id, upkeep.first_check(now))

    result = work.result
    result.error = explain_damage(work.config, record.name, record.damage)
    result.held = explain_holds(record.name, held)
    result.mostly_done = True
    result.upkeep_due = _is_upkeep_due(work, record, was_idle=was_idle)


def _is_upkeep_due(work: Workplace, record: RepoRecord, *, was_idle: bool) -> bool:
    # Only a sync that has changed something can have rebuilt or cluttered the mirror.
    if not was_idle and (record.damage or upkeep.is_cluttered(work.mirror)):
        return True
    return upkeep.is_due(work.repo, record, clock.read(work.ledger.db).earliest)


def note_failure(
    config: Config,
    db: Database,
    repo: Repo,
    record: RepoRecord,
    error: Exception,
    result: RepoResult,
) -> None:
    """Record a sync that has raised an error."""
    result.fail(error)
    follow_refusal(config, db, repo, record.id, result)
    if result.error:
        with suppress(StoreError):  # on a full disk, the first error says more
            repos.note_failure(db, record.id, time.time(), result.error)


def follow_refusal(
    config: Config, db: Database, repo: Repo, repo_id: int, result: RepoResult
) -> None:
    """Stop publishing a repository that may no longer be public, until a listing tells."""
    if result.stranger_refused and isinstance(repo, DiscoveredRepo):
        publication.make_undecided(db, repo_id, repo, result.error or "")
        exports.update(config, db, repo_id, repo)


def report_what_waits(db: Database, record: RepoRecord, result: RepoResult) -> None:
    """Add to the result that a flood has paused its mail, or that events wait to be mailed."""
    result.held = result.held or explain_flood(record.name, pauses.flood_of(db, record.id))
    result.activity_waits = activity.any_waiting(db, record.id)
