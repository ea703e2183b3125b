"""Does what recurs in the daemon besides the polls of repositories."""

from functools import partial

from mirrorbot.activity.intake import retry_unmatched
from mirrorbot.config.discover import Discover
from mirrorbot.daemon.forge_polls import seconds_between_rounds
from mirrorbot.daemon.live_config import LiveConfig
from mirrorbot.daemon.polls import Polls
from mirrorbot.daemon.schedule import Work
from mirrorbot.daemon.self_report import SelfReport
from mirrorbot.fleet import listings
from mirrorbot.mirror import scratch
from mirrorbot.store import activity, clock, events, repos
from mirrorbot.store.database import Database
from mirrorbot.syncing import upkeep
from mirrorbot.workers.dispatch import Priority
from mirrorbot.workers.jobs import Upkeep
from mirrorbot.workers.runner import Runner
from mirrorbot.workers.threads import in_background

_HOUSEKEEPING_EVERY = 60
_AFTER_SYNC_EVERY = 2  # for events whose back-off has ended, or that another process has queued


class Chores:
    """Starts housekeeping and discovery, each as a task in the background."""

    def __init__(self, live: LiveConfig, runner: Runner, polls: Polls) -> None:
        self._live = live
        self._runner = runner
        self._polls = polls

    def timetable(self) -> list[tuple[float, Work]]:
        """Return each chore that the config calls for, with the seconds between its runs."""
        config = self._live.config
        sources = list(enumerate(config.discover, 1))
        chores: list[tuple[float, Work]] = [(_HOUSEKEEPING_EVERY, self.start_housekeeping)]
        for number, source in sources:
            chores.append((source.refresh_seconds, partial(self._start_discovery, number, source)))
        for number, source in sources:
            if not source.manifest:
                ask = partial(self._polls.ask_what_changed, number, source)
                chores.append((source.interval, ask))
        chores.append((seconds_between_rounds(config), self._polls.start_forge_round))
        if config.after_sync:
            chores.append((_AFTER_SYNC_EVERY, self._runner.after_syncs.wake))
        return chores

    def start_discoveries(self) -> None:
        """List the repositories of every `[[discover]]` now."""
        for number, source in enumerate(self._live.config.discover, 1):
            self._start_discovery(number, source)

    def _start_discovery(self, number: int, source: Discover) -> None:
        self._runner.supervisor.start(f"discovery #{number}", partial(self._discover, source))

    async def _discover(self, source: Discover) -> None:
        await in_background(partial(listings.refresh, self._live.config, source))
        # A manifest is read often, and mostly only its refs change. That needs no reconcile.
        if source.manifest and not await self._live.have_listings_changed():
            await self._polls.follow_manifests()
        else:
            await self._live.reconcile()

    def start_housekeeping(self) -> None:
        """Give a sign of life, send alerts, tidy up, and start the work that has become due."""
        self._runner.supervisor.start("chores", self._keep_house)

    async def _keep_house(self) -> None:
        runner = self._runner
        await SelfReport(runner.db).note_alive(sorted(runner.supervisor.failed))
        await runner.alert(self._live.config)
        await runner.db.run(self._tidy_up)
        runner.after_syncs.wake()  # with no `[[after_sync]]` left, that expires their events
        for job in await runner.db.run(self._due_upkeep):
            runner.request(job, Priority.BACKGROUND)
        await self.wake_those_with_events()  # as after a pause

    def _tidy_up(self, db: Database) -> None:
        config = self._live.config
        events.prune(db, clock.observe(db).earliest)
        retry_unmatched(db, config, self._live.ids)
        scratch.sweep(config.scratch_path)

    def _due_upkeep(self, db: Database) -> list[Upkeep]:
        earliest = clock.read(db).earliest
        records = repos.by_name(db)
        return [
            Upkeep(repo)
            for repo in self._live.config.repos
            if repo.name in records and upkeep.is_due(repo, records[repo.name], earliest)
        ]

    async def wake_those_with_events(self) -> None:
        """Start a job for each repository whose stored pushes or activity are waiting."""
        for name in await self._runner.db.run(events.repos_waiting):
            self._runner.sync(name, Priority.POLL)
        for name in await self._runner.db.run(activity.repos_waiting):
            self._runner.mail_activity(name)
