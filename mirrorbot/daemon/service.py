"""Starts and stops the daemon, and passes news between its parts."""

import asyncio
import logging
import signal
from functools import partial
from pathlib import Path

from mirrorbot.config import Config
from mirrorbot.daemon import server, systemd
from mirrorbot.daemon.chores import Chores
from mirrorbot.daemon.live_config import LiveConfig
from mirrorbot.daemon.metrics import Metrics
from mirrorbot.daemon.polls import Polls
from mirrorbot.daemon.schedule import Schedule
from mirrorbot.daemon.self_report import SelfReport
from mirrorbot.daemon.webhooks import Webhooks
from mirrorbot.fleet.survey import Fleet
from mirrorbot.store import events
from mirrorbot.syncing.results import RepoResult
from mirrorbot.util.text import count
from mirrorbot.workers import sender
from mirrorbot.workers.dispatch import Priority
from mirrorbot.workers.jobs import Job, PollForge, Sync
from mirrorbot.workers.nursery import Nursery
from mirrorbot.workers.runner import Runner

log = logging.getLogger(__name__)

DRAIN_TIME = 20  # for running syncs, and as long again for the outbox


class Daemon:
    """The daemon's parts, put together. Make it on a running event loop, and then await `run`."""

    def __init__(self, file: Path, config: Config) -> None:
        self.nursery = Nursery(anew=True)
        self._runner = Runner(config, self.nursery, self._on_done, one_shot=False)
        self.supervisor = self._runner.supervisor
        self._live = LiveConfig(
            file, config, self._runner, on_fleet=self._on_fleet, on_reload=self._on_reload
        )
        self._polls = Polls(config, self._runner)
        self._chores = Chores(self._live, self._runner, self._polls)
        self._schedule = Schedule(self._polls.poll)
        self.webhooks = Webhooks(self._live, self._runner, self._chores.start_discoveries)
        self._report = SelfReport(self._runner.db)
        self._metrics = Metrics()
        self._scrape: asyncio.Task[bytes] | None = None  # the last rendering of the metrics
        self._activity_timers: set[str] = set()  # the names that have one

    @property
    def config(self) -> Config:
        """The config that is in force, with the discovered repositories."""
        return self._live.config

    async def run(self) -> None:
        """Run until SIGTERM or SIGINT comes, and then let the running work finish."""
        stopping = asyncio.Event()
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stopping.set)
        loop.add_signal_handler(signal.SIGHUP, self.supervisor.start, "reload", self._live.reload)

        await self._live.reconcile()
        self.supervisor.start("first delivery", self._start_sending)
        close_port = await server.listen(self) if self.config.http else None
        await self._report.note_start(self._live.digest)
        self._schedule_chores()
        for name in await self._runner.db.run(events.repos_waiting):
            self._runner.sync(name, Priority.URGENT)
        repos = count(len(self.config.repos), "repository", "repositories")
        log.info("ready, with %s", repos, extra={"event": "ready"})
        systemd.notify("READY=1")
        systemd.feed_watchdog()

        await stopping.wait()

        systemd.notify("STOPPING=1")
        log.info("stopping", extra={"event": "stopping"})
        self._schedule.stop()
        await self._report.note_stop()
        if close_port:
            await close_port()
        await self._runner.stop(DRAIN_TIME)
        self.webhooks.close()
        self.nursery.close()

    async def metrics(self) -> bytes:
        """Return the text of `/metrics`. Requests that come together share the work."""
        if not self._scrape or self._scrape.done():
            render = partial(
                self._metrics.render,
                config=self.config,
                queued=self._runner.dispatcher.waiting,
                skipped_polls=self._runner.dispatcher.skipped_polls,
            )
            self._scrape = asyncio.create_task(self._runner.db.run(render))
        return await asyncio.shield(self._scrape)

    async def _start_sending(self) -> None:
        """Let mail leave, once the forges have told which issues turned confidential meanwhile."""
        try:
            await self._polls.forges.poll_for_hidden_issues()
        finally:
            self._runner.sender.start()

    def _schedule_chores(self) -> None:
        # The other tasks start anew, or are gone from the config.
        self.supervisor.failed &= {sender.TASK}
        self._schedule.set_chores(self._chores.timetable())

    async def _on_fleet(self, fleet: Fleet) -> None:
        """Make webhooks, polls and the schedule follow a reconcile."""
        self.webhooks.configure(fleet.config, self._live.ids)
        self._polls.configure(fleet.config, self._live.ids, fleet.moving)
        await self._polls.follow_manifests()
        synced = {name for name, record in fleet.records.items() if record.last_success}
        never_synced = {repo.name for repo in fleet.config.repos} - synced
        self._schedule.set_repos(fleet.config.repos, never_synced)
        await self._catch_up(fleet)

    async def _catch_up(self, fleet: Fleet) -> None:
        """Start the work that a change of visibility, or a newly known name, has made due."""
        has_any_turned = False
        for change in fleet.changes:
            if change.before and change.before.state != change.after.state:
                has_any_turned = True
                if change.repo:
                    self._runner.sync(change.repo.name, Priority.POLL)
        await self._chores.wake_those_with_events()
        if has_any_turned:
            self._polls.start_forge_round()
            self._runner.sender.wake()
            self._chores.start_housekeeping()  # forks must let go of what has closed

    def _on_reload(self) -> None:
        """Try everything afresh, since the new config may have mended it."""
        self._polls.quiet_owners.forget()
        self._schedule_chores()
        self._runner.sender.wake()
        for job in self._runner.dispatcher.forgive():
            self._runner.request(job, Priority.POLL)

    def _on_done(self, job: Job, result: RepoResult, seconds: float) -> None:
        """Tell each part what it needs to know of a job that has ended."""
        news = result.news
        if news:
            log.info("%s", news, extra={"event": "synced", "repo": result.name})
        if result.outdated:  # perhaps by a `sync` beside us
            self._live.reconcile_and_sync(result.name)
        if result.again_in is not None:
            self._mail_activity_later(result.name, result.again_in)
        if result.stranger_refused:
            self._chores.start_discoveries()
        if isinstance(job, PollForge):
            self._polls.forges.note_done(job, result)
        if isinstance(job, Sync):
            self._polls.quiet_owners.note_sync(job, result, seconds)
            self._metrics.note_sync(seconds, ok=result.ok)

    def _mail_activity_later(self, name: str, seconds: float) -> None:
        """Mail a repository's activity after that long, unless a timer is set for that already."""

        def mail_now() -> None:
            self._activity_timers.discard(name)
            self._runner.mail_activity(name)

        if name not in self._activity_timers:
            self._activity_timers.add(name)
            self._schedule.once(seconds, mail_now)
