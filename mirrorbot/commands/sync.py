"""Does the work of `sync`, which runs the daemon's loop until each repository is done."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from mirrorbot.activity import feeds
from mirrorbot.commands.dry_activity import add_activity_previews
from mirrorbot.config import Config, Repo
from mirrorbot.delivery.rounds import Delivery
from mirrorbot.fleet import following, listings, resting
from mirrorbot.fleet.reconcile import close_first, reconcile_or_fail, record_ids
from mirrorbot.fleet.survey import Fleet, survey
from mirrorbot.mirror import scratch
from mirrorbot.store import clock, repos
from mirrorbot.store import feeds as stored_feeds
from mirrorbot.store.database import Database, opened
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing import upkeep
from mirrorbot.syncing.results import RepoResult
from mirrorbot.workers.bulk_poll import poll_in_bulk
from mirrorbot.workers.dispatch import Priority
from mirrorbot.workers.jobs import DryRun, Job, MailActivity, PollForge, Sync, Upkeep
from mirrorbot.workers.nursery import Nursery
from mirrorbot.workers.runner import OnProgress, Runner, run_all


@dataclass(frozen=True, slots=True)
class SyncReport:
    """What one run of `sync` has done."""

    repos: list[RepoResult]
    delivery: Delivery = field(default_factory=Delivery)
    afterwards: list[RepoResult] = field(default_factory=list)  # downstreams and upkeep
    discovery_ok: bool = True
    after_sync_ok: bool = True

    @property
    def ok(self) -> bool:
        """Whether nothing at all has failed or is held."""
        results = self.repos + self.afterwards
        return (
            self.discovery_ok
            and self.after_sync_ok
            and self.delivery.ok
            and all(result.ok for result in results)
        )


@dataclass(frozen=True, slots=True)
class _Plan:
    """What one run of `sync` is to do."""

    written: Config  # the config as its files have it
    config: Config  # the same with the discovered repositories, except resting ones
    names: list[str]  # of the repositories that the run reports on, resting ones too
    chosen: list[Repo]  # the repositories in `names` that are awake
    records: dict[str, RepoRecord]
    polled: set[str]  # the names of those whose forge is polled for activity
    vouched: set[str]  # the names of those that a manifest shows to be in step
    discovery_ok: bool


def sync(
    config: Config, names: Sequence[str], dry_run: bool, on_progress: OnProgress | None
) -> SyncReport:
    """Sync the named repositories, or all, and deliver their mail. A dry run changes nothing."""
    on_progress = on_progress or (lambda done, total: None)
    if not config.discover:
        config.select(names)  # a wrong name changes nothing
    if dry_run:
        return _rehearse(config, names, on_progress)

    scratch.sweep(config.scratch_path)  # first, since that may be what fills the disk
    with closing(Nursery()) as nursery:
        plan = _make_plan(config, names)
        results = asyncio.run(_sync_all(nursery, plan, on_progress))
    scratch.sweep(config.scratch_path)
    return results.report()


def _rehearse(written: Config, names: Sequence[str], on_progress: OnProgress) -> SyncReport:
    """Do a dry run, which makes the mail that a sync would send and stores nothing."""
    with closing(Nursery()) as nursery:
        with opened(written.data_dir, read_only=True) as db:
            fleet = survey(written, db)
        jobs = []
        for repo in fleet.config.select(names):
            record = fleet.records.get(repo.name)
            jobs.append(DryRun(repo, record=record, visibility=fleet.visibilities[repo.name]))
        results = run_all(nursery, fleet.config, jobs, on_progress)
        add_activity_previews(written, results)
        return SyncReport([result.log() for result in results])


def _make_plan(written: Config, names: Sequence[str]) -> _Plan:
    """List the forges' repositories, reconcile the store, and work out what is to be done."""
    # This also migrates the database, or refuses it, before any worker starts.
    with opened(written.data_dir) as db:
        clock.observe(db)
        if written.discover and not resting.is_settled(written, db):
            close_first(written, db)
        listed = [listings.refresh(written, source) for source in written.discover]
        if names:  # these are synced whatever a manifest says, so none counts as resting
            roll = None
            fleet = reconcile_or_fail(written, db)
        else:
            roll = resting.reconcile_unless_resting(written, db)
            fleet = roll.awake
        chosen = fleet.config.select(names)
        polled = set(feeds.follow_config(fleet.config, db, record_ids(fleet)))
        vouched = set()
        if roll:
            vouched = following.compare(fleet.config, db, awake_only=roll.has_resting).in_step
            resting.let_rest(written, db, roll, _ends_of_rests(fleet, db, vouched - polled))
    return _Plan(
        written,
        fleet.config,
        names=roll.names if roll else [repo.name for repo in chosen],
        chosen=chosen,
        records=fleet.records,
        polled=polled,
        vouched=vouched,
        discovery_ok=all(listed),
    )


def _ends_of_rests(fleet: Fleet, db: Database, idle: set[str]) -> dict[str, float]:
    """Return, by name, until when each idle repository may rest.

    One that needs a job or an alert in this run may not rest, and is left out.
    """
    earliest = clock.read(db).earliest
    until = {}
    for repo in fleet.config.repos:
        if repo.name not in idle or repo.downstream_patterns:
            continue
        record = fleet.records[repo.name]
        if not record.stale and not upkeep.is_due(repo, record, earliest):
            until[repo.name] = upkeep.next_due(repo, record)
    return until


class _Results:
    """Collects the results of a run's jobs as they end."""

    def __init__(self, plan: _Plan, on_progress: OnProgress) -> None:
        chosen = {repo.name for repo in plan.chosen}
        # A resting mirror gets no job, so it is done from the start.
        self.synced = {name: RepoResult(name) for name in plan.names if name not in chosen}
        self.afterwards: list[RepoResult] = []
        self.with_news: set[str] = set()  # the names of those for which a poll has found events
        self.forks_due: set[str] = set()  # the names of those that a job has made due for upkeep
        self.delivery = Delivery()
        self.after_sync_ok = True
        self._plan = plan
        self._on_progress = on_progress

    def tell_progress(self) -> None:
        self._on_progress(len(self.synced), len(self._plan.names))

    def add(self, job: Job, result: RepoResult, seconds: float = 0) -> None:
        self.forks_due.update(result.forks_due)
        if isinstance(job, Sync):
            self.synced[result.name] = result
            self.tell_progress()
        elif isinstance(job, MailActivity):
            self.synced[result.name].include(result)
        elif isinstance(job, PollForge):
            if result.activity_waits:
                self.with_news.add(result.name)
            if result.error:
                self.afterwards.append(result)
        else:
            self.afterwards.append(result)

    def report(self) -> SyncReport:
        return SyncReport(
            repos=[self.synced[name] for name in self._plan.names if name in self.synced],
            delivery=self.delivery,
            afterwards=sorted(self.afterwards, key=lambda each: (each.name, each.downstream or "")),
            discovery_ok=self._plan.discovery_ok,
            after_sync_ok=self.after_sync_ok,
        )


async def _sync_all(nursery: Nursery, plan: _Plan, on_progress: OnProgress) -> _Results:
    """Run all jobs, deliver their mail, and return their results.

    The caller makes the report, since `asyncio.run` would spend time on a report's long `repr`.
    """
    results = _Results(plan, on_progress)
    results.tell_progress()
    runner = Runner(plan.config, nursery, results.add, one_shot=True)
    try:
        # The forges come first, so that each sync fetches the commits that their events name.
        await _poll_forges(runner, plan)
        runner.sender.start()  # only now, since a poll may have withheld mail that waits
        await _start_syncs(runner, plan, results)
        await _start_repacks_of_others(runner, plan)
        await runner.finished_with({repo.name for repo in plan.config.repos})
        await _repack_resting_forks(runner, plan, results.forks_due)
        await runner.alert(plan.config)
        await asyncio.gather(runner.sender.finish(None), runner.after_syncs.finish())
    finally:
        await runner.stop(0)
    results.delivery = runner.sender.total
    results.after_sync_ok = runner.after_syncs.ok
    return results


async def _poll_forges(runner: Runner, plan: _Plan) -> None:
    """Poll the forges of the chosen repositories for activity, and wait for that."""
    names = plan.polled & {repo.name for repo in plan.chosen}
    for name in await runner.db.run(partial(_longest_unpolled_first, names, plan.records)):
        runner.poll_forge(name, Priority.URGENT)
    await runner.finished_with(names)


async def _start_syncs(runner: Runner, plan: _Plan, results: _Results) -> None:
    """Start a sync of each chosen repository that is not idle, and report the others as done."""
    vouched = plan.vouched - results.with_news
    unvouched = [repo for repo in plan.chosen if repo.name not in vouched]
    idle = vouched | await poll_in_bulk(runner, plan.config, unvouched, plan.records)
    for repo in unvouched:
        if repo.name not in idle:
            runner.sync(repo.name, Priority.URGENT)

    now = await runner.db.run(clock.read)
    for repo in plan.chosen:
        if repo.name in idle:
            upkeep_due = upkeep.is_due(repo, plan.records[repo.name], now.earliest)
            nothing_new = RepoResult(repo.name, upkeep_due=upkeep_due)
            results.add(Sync(repo), nothing_new)
            await runner.follow_up(Sync(repo), nothing_new)


async def _start_repacks_of_others(runner: Runner, plan: _Plan) -> None:
    """Start the repacks that are due in repositories that this run was not asked to sync.

    A repository that has turned private may have left its objects in such forks.
    """
    if len(plan.chosen) >= len(plan.config.repos):
        return
    asked_for = {repo.name for repo in plan.chosen}
    to_repack = await runner.db.run(repos.to_repack)
    for repo in plan.config.repos:
        if repo.name in to_repack and repo.name not in asked_for:
            runner.request(Upkeep(repo), Priority.BACKGROUND)


async def _repack_resting_forks(runner: Runner, plan: _Plan, forks_due: set[str]) -> None:
    """Repack the resting forks whose pool this run has rebuilt, and wait for that."""
    unsurveyed = forks_due - {repo.name for repo in plan.config.repos}
    if unsurveyed.isdisjoint(plan.names):
        return
    fleet = await runner.db.run(partial(survey, plan.written))
    runner.configure(fleet.config)
    for repo in fleet.config.repos:
        if repo.name in unsurveyed:
            runner.request(Upkeep(repo), Priority.BACKGROUND)
    await runner.finished_with(fleet.records)


def _longest_unpolled_first(
    names: set[str], records: dict[str, RepoRecord], db: Database
) -> list[str]:
    """Sort repositories by how long ago their forge was polled, the longest first.

    So each gets its turn, even if the forge's rate limit ends every run's polls early.
    """
    if not names:
        return []
    oldest: dict[int, float] = {}
    for feed in stored_feeds.all_feeds(db):
        oldest[feed.repo_id] = min(oldest.get(feed.repo_id, math.inf), feed.polled or 0)
    return sorted(names, key=lambda name: (oldest.get(records[name].id, 0), name))
