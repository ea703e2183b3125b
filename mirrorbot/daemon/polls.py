"""Decides what each poll that the schedule calls for has to ask, and of whom."""

from functools import partial

from mirrorbot.config import Config
from mirrorbot.config.discover import Discover
from mirrorbot.daemon.forge_polls import ForgePolls
from mirrorbot.daemon.quiet_owners import QuietOwners
from mirrorbot.fleet import following
from mirrorbot.workers.dispatch import Priority
from mirrorbot.workers.runner import Runner


class Polls:
    """Starts the polls of upstreams and forges.

    An upstream is spared its poll while a manifest or its forge shows that it has not changed.
    """

    def __init__(self, config: Config, runner: Runner) -> None:
        self.forges = ForgePolls(runner)
        self.quiet_owners = QuietOwners(runner)
        self._config = config
        self._runner = runner
        self._by_cron: set[str] = set()
        self._repo_ids: set[int] = set()
        self._manifests = following.Comparison(in_step=set(), behind={})

    def configure(self, config: Config, ids: dict[str, int], moving: set[str]) -> None:
        """Take a new fleet. No job runs under a name in `moving` until its rename is done."""
        self._config = config
        self._by_cron = {repo.name for repo in config.repos if repo.cron}
        self.forges.configure(ids)
        self.quiet_owners.configure(config, ids)
        before, self._repo_ids = self._repo_ids, {ids[name] for name in ids.keys() - moving}
        if self._repo_ids - before:  # one that is new, or back, is polled at once
            self.start_forge_round()

    def poll(self, name: str) -> None:
        """Do what is due when the schedule calls for a poll of this repository."""
        # The forges of the others are polled in rounds.
        if name in self._by_cron and self.forges.is_polled(name):
            self._runner.poll_forge(name, Priority.BACKGROUND)
        if name in self._manifests.in_step or self.quiet_owners.is_quiet(name):
            self._runner.push_downstream(name)  # as a sync would have done
        else:
            self._runner.sync(name, Priority.POLL)

    async def follow_manifests(self) -> None:
        """Sync each repository of which a manifest has shown something new."""
        before = self._manifests
        self._manifests = await self._runner.db.run(partial(following.compare, self._config))
        for name, fingerprint in self._manifests.behind.items():
            if before.behind.get(name) != fingerprint:
                self._runner.sync(name, Priority.POLL)

    def start_forge_round(self) -> None:
        """Start a round of polls for activity, in the background."""
        self._runner.supervisor.start("forge polls", partial(self.forges.run_round, self._config))

    def ask_what_changed(self, number: int, source: Discover) -> None:
        """Ask the forge of that `[[discover]]` which repositories to sync, in the background."""
        look = partial(self.quiet_owners.look, self._config, source)
        self._runner.supervisor.start(f"changes #{number}", look)
