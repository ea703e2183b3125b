"""Runs the loop of both `sync` and the daemon: as each job ends, its mail goes out."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import aclosing
from functools import partial

from msgspec.structs import replace

from mirrorbot.activity.feeds import TOPICS
from mirrorbot.config import Config, Repo, secrets
from mirrorbot.config.credentials import ca_file_for, secret_commands_for
from mirrorbot.config.values import spell_duration
from mirrorbot.errors import WorkerError
from mirrorbot.forges.projects import project_of
from mirrorbot.mail import alerts
from mirrorbot.store import repos
from mirrorbot.store.database import Database
from mirrorbot.syncing.results import RepoResult, in_words
from mirrorbot.workers.after_sync import AfterSyncs
from mirrorbot.workers.dispatch import Dispatcher, Lane, Priority
from mirrorbot.workers.jobs import (
    Job,
    MailActivity,
    PollForge,
    PushDownstream,
    Sync,
    Upkeep,
    with_secrets,
)
from mirrorbot.workers.nursery import Nursery
from mirrorbot.workers.pool import WorkerPool
from mirrorbot.workers.sender import Sender
from mirrorbot.workers.supervisor import Supervisor
from mirrorbot.workers.threads import DatabaseThread, in_background

log = logging.getLogger(__name__)
OnProgress = Callable[[int, int], None]  # how many are done, and of how many
OnDone = Callable[[Job, RepoResult, float], None]  # with the seconds that it took

_ASK_GATE_EVERY = 0.2  # seconds, while a push runs


async def run_job(pool: WorkerPool, config: Config, job: Job) -> RepoResult:
    """Run a job in a worker. If a secret from a command is refused, get a new one and try again."""
    start = time.monotonic()
    commands = _secret_commands(config, job)
    result = await _run_once(pool, config, job, commands)
    if result.distrusted and secrets.forget(commands, older_than=start):  # it may have expired
        return await _run_once(pool, config, job, commands)
    return result


def _secret_commands(config: Config, job: Job) -> list[secrets.Program]:
    """Return the commands that print the secrets which a job may need."""
    commands = secret_commands_for(config.credentials, [job.downstream or job.repo.upstream])
    project = project_of(config, job.repo)  # its API may have another credential than git
    if project and project.api.credential and project.api.credential.password_command:
        commands.append(project.api.credential.password_command)
    return commands


async def printed_by(commands: list[secrets.Program]) -> secrets.Printed:
    """Return the secrets that these commands print, without holding up the event loop."""
    return await in_background(partial(secrets.outputs, commands)) if commands else {}


async def _run_once(
    pool: WorkerPool, config: Config, job: Job, commands: list[secrets.Program]
) -> RepoResult:
    """Run a job in a worker. A worker that dies or times out gives a result with that error."""
    # A process trusts a CA for good and for every server, so each CA gets its own workers.
    authority = ca_file_for(config.credentials, job.downstream or job.repo.upstream)
    printed = await printed_by(commands)
    work = partial(with_secrets, printed, partial(job.run, config.for_worker()))
    try:
        return await pool.run(work, job.repo.timeout, kind=authority)
    except TimeoutError:
        timeout = spell_duration(job.repo.timeout)
        error = f"timed out: not done by its deadline (timeout = {timeout})"
    except (WorkerError, OSError) as lost:
        error = str(lost)
    url = job.downstream.clean if job.downstream else None
    if url:
        error = f"{url}: {error}"
    return RepoResult(job.repo.name, error, downstream=url, worker_lost=True)


def _note_lost_worker(job: Job, error: str, db: Database) -> None:
    record = repos.find(db, job.repo.name)
    if record:
        job.note_lost_worker(db, record, error)


def run_all(
    nursery: Nursery, config: Config, jobs: Sequence[Job], on_progress: OnProgress | None = None
) -> list[RepoResult]:
    """Run jobs that queue no mail, and return their results in the same order."""

    async def run() -> list[RepoResult]:
        async with aclosing(WorkerPool(nursery, config.workers)) as pool:
            runs = [asyncio.create_task(run_job(pool, config, job)) for job in jobs]
            for done, each in enumerate(asyncio.as_completed(runs), 1):
                await each
                if on_progress:
                    on_progress(done, len(runs))
            return [each.result() for each in runs]

    return asyncio.run(run())


class Runner:
    """Runs jobs in workers as the dispatcher allows, and starts what follows from each.

    A `one_shot` run keeps no worker or connection free for what may come later. A request for a
    name that is not in the config is ignored.
    """

    def __init__(
        self, config: Config, nursery: Nursery, on_done: OnDone, *, one_shot: bool
    ) -> None:
        self._config = config
        self._on_done = on_done
        self._one_shot = one_shot
        self._repos: dict[str, Repo] = {}
        self._runs: dict[asyncio.Task[None], str] = {}  # with the name of each one's repository
        self._troubled: set[str] = set()  # those whose last sync failed or was held
        self._synced_at: dict[str, float] = {}  # of those with activity: when the last sync began
        self._polled_at: dict[str, float] = {}  # when the last poll of its topics began
        self._awaiting_poll: set[str] = set()  # those with an event that waits for such a poll
        self._stopping = False
        self.db = DatabaseThread(config.data_dir)
        self.pool = WorkerPool(nursery, config.workers)
        self.supervisor = Supervisor()
        self.sender = Sender(config, self.supervisor, one_shot=one_shot)
        self.after_syncs = AfterSyncs(config, nursery, self.supervisor, one_shot=one_shot)
        self.dispatcher: Dispatcher[Job] = Dispatcher(
            config.workers, config.daemon.connections_per_host, reserves=not one_shot
        )
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Go on with this config, and drop the waiting jobs that it has no place for."""
        self._config = config
        self.sender.config = config
        self.after_syncs.config = config
        self._repos = {repo.name: repo for repo in config.repos}
        self.dispatcher.per_host = config.daemon.connections_per_host
        self.dispatcher.forget(self._is_obsolete)

    def _is_obsolete(self, job: Job) -> bool:
        """Whether a job's repository or downstream has left the config."""
        repo = self._repos.get(job.repo.name)
        if not repo:
            return True
        return job.downstream is not None and job.downstream not in repo.downstreams

    def sync(self, name: str, priority: Priority) -> None:
        """Have a repository synced."""
        repo = self._repos.get(name)
        if repo:
            self.request(Sync(repo), priority)

    def mail_activity(self, name: str) -> None:
        """Have the stored events of a repository's forge mailed."""
        repo = self._repos.get(name)
        if repo:
            # A one-shot run has polled already, or never will.
            polled_at = math.inf if self._one_shot else self._polled_at.get(name, 0)
            job = MailActivity(repo, synced_at=self._synced_at.get(name, 0), polled_at=polled_at)
            self.request(job, Priority.URGENT)

    def poll_forge(self, name: str, priority: Priority, feeds: tuple[str, ...] = ()) -> None:
        """Ask a repository's forge for these feeds, or for all."""
        repo = self._repos.get(name)
        if repo:
            self.request(PollForge(repo, feeds=feeds), priority)

    def push_downstream(self, name: str) -> None:
        """Have a repository pushed to each of its downstreams."""
        repo = self._repos.get(name)
        if repo:
            for url in repo.downstreams:
                self.request(PushDownstream(repo, url), Priority.BACKGROUND)

    def request(self, job: Job, priority: Priority) -> None:
        """Queue a job, and start it if there is room."""
        if self._is_obsolete(job):
            return
        server = None if self._one_shot else job.server(self._config)
        host = (server.host, server.port) if server and server.host else None
        key = (type(job), job.repo.name, job.downstream)
        self.dispatcher.request(key, host, job, priority, time.monotonic())
        self._start_what_may()

    def _start_what_may(self) -> None:
        while not self._stopping:
            lane = self.dispatcher.take()
            if not lane:
                return
            # With the settings of now, not those of when it was queued.
            job = replace(lane.work, repo=self._repos[lane.work.repo.name])
            run = asyncio.create_task(self._run(lane, job))
            self._runs[run] = job.repo.name
            run.add_done_callback(self._runs.pop)

    async def _run(self, lane: Lane[Job], job: Job) -> None:
        """Run one job, follow it up, and give its place to the next."""
        start = time.monotonic()
        began = time.time()
        failed = True
        try:
            result = await self._run_while_allowed(job)
            failed = bool(result.error) and not result.mostly_done
            result.log()
            self._on_done(job, result, time.monotonic() - start)
            if isinstance(job, Sync) and (result.activity_waits or result.worker_lost):
                self._synced_at[result.name] = began
                self.mail_activity(result.name)
            elif isinstance(job, PollForge) and not self._one_shot:
                self._after_poll(job, result, began)
            await self.follow_up(job, result)
        except Exception as error:  # the loop outlives any one repository's trouble
            log.error("%s: %s", job.repo.name, in_words(error), extra={"event": "failed"})
        finally:
            now = time.monotonic()
            self.dispatcher.finish(lane, failed=failed, interval=job.repo.interval, now=now)
            self._start_what_may()

    async def _run_while_allowed(self, job: Job) -> RepoResult:
        """Run a job, and kill it if it is a push that the gate no longer allows.

        A push asks the gate itself, but then git can take hours with a slow server.
        """
        if not isinstance(job, PushDownstream):
            return await run_job(self.pool, self._config, job)
        push = asyncio.create_task(run_job(self.pool, self._config, job))
        try:
            while True:
                await asyncio.wait([push], timeout=_ASK_GATE_EVERY)
                if push.done():
                    return push.result()
                if not await self.db.run(job.is_allowed):
                    return RepoResult(job.repo.name)
        finally:
            push.cancel()
            await asyncio.wait([push])

    def _after_poll(self, job: PollForge, result: RepoResult, began: float) -> None:
        """Mail what a poll has brought, and the events that waited for it, even if it failed."""
        if not job.feeds or TOPICS in job.feeds:
            self._polled_at[result.name] = began
        if result.activity_waits or result.name in self._awaiting_poll:
            self._awaiting_poll.discard(result.name)
            self.mail_activity(result.name)

    async def follow_up(self, job: Job, result: RepoResult) -> None:
        """Start all that a job's result calls for."""
        if result.mails:
            self.sender.wake()
        if result.updates:
            self.after_syncs.wake()
        if result.worker_lost:
            await self.db.run(partial(_note_lost_worker, job, result.error or ""))
        self._request_what_activity_awaits(result)
        if isinstance(job, MailActivity) and result.held:  # by a flood
            await self._alert_about(job.repo)
        self._request_upkeep(job.repo, result)
        was_skipped = result.left_to_another or result.paused or result.outdated
        if isinstance(job, Sync) and not was_skipped:
            await self._after_sync(job.repo, result)

    def _request_what_activity_awaits(self, result: RepoResult) -> None:
        """Ask for the sync or the poll that an event needs before it can be mailed."""
        name = result.name
        if result.wants_sync and not self._one_shot and not self._is_running(Sync, name):
            self.sync(name, Priority.URGENT)
        if result.wants_poll:
            self._awaiting_poll.add(name)
            if not self._is_running(PollForge, name):
                self.poll_forge(name, Priority.URGENT, (TOPICS,))

    def _request_upkeep(self, repo: Repo, result: RepoResult) -> None:
        for fork in result.forks_due:
            if fork in self._repos:
                self.request(Upkeep(self._repos[fork]), Priority.BACKGROUND)
        if result.upkeep_due:
            self.request(Upkeep(repo), Priority.BACKGROUND)

    async def _after_sync(self, repo: Repo, result: RepoResult) -> None:
        """Push to the downstreams, and alert the operator of trouble or of its end."""
        # Downstreams are served even while upstream fails: they may have catching up to do.
        self.push_downstream(repo.name)
        if not result.ok:
            self._troubled.add(repo.name)
            await self._alert_about(repo)
        elif repo.name in self._troubled:
            self._troubled.remove(repo.name)
            await self._alert_about(repo)

    def _is_running(self, kind: type[Job], name: str) -> bool:
        return self.dispatcher.is_running((kind, name, None))

    async def _alert_about(self, repo: Repo) -> None:
        await self.alert(replace(self._config, repos=(repo,)))

    async def alert(self, config: Config) -> None:
        """Send the alerts that are due about the repositories of this config."""
        if await self.db.run(lambda db: alerts.queue_due(config, db, time.time())):
            self.sender.wake()

    async def finished_with(self, names: Collection[str]) -> None:
        """Wait until no job of these repositories is running."""
        while True:  # a job that ends may start another
            runs = [run for run, name in self._runs.items() if name in names]
            if not runs:
                return
            await asyncio.wait(runs)

    async def stop(self, seconds: float) -> None:
        """Start nothing more. What still runs after that long is killed, and loses nothing."""
        self._stopping = True
        if self._runs:
            await asyncio.wait(list(self._runs), timeout=seconds)
        for run in self._runs:
            run.cancel()
        await asyncio.gather(*self._runs, self.pool.aclose(), return_exceptions=True)
        await asyncio.gather(self.sender.finish(seconds), self.after_syncs.stop())
        self.db.close()
