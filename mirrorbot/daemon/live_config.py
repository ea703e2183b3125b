"""Keeps the config that is in force, through reloads, new listings and renames."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from mirrorbot.commands.check import check_files
from mirrorbot.config import Config, load_config, secrets
from mirrorbot.daemon.self_report import SelfReport
from mirrorbot.errors import ConfigError
from mirrorbot.fleet.reconcile import close_first, reconcile, record_ids
from mirrorbot.fleet.survey import Fleet
from mirrorbot.store import configs, discovered
from mirrorbot.store.database import Database
from mirrorbot.syncing.results import in_words
from mirrorbot.util.logs import log_to_stderr
from mirrorbot.util.text import count
from mirrorbot.workers.dispatch import Priority
from mirrorbot.workers.runner import Runner

log = logging.getLogger(__name__)

_RENAMES_EVERY = 0.5


class LiveConfig:
    """Reconciles the store with the config, and gives the result to the runner.

    The rest of the daemon hears of each reconcile by `on_fleet`, and of a new config after that by
    `on_reload`.
    """

    def __init__(
        self,
        file: Path,
        config: Config,
        runner: Runner,
        *,
        on_fleet: Callable[[Fleet], Awaitable[None]],
        on_reload: Callable[[], None],
    ) -> None:
        self.config = config  # as the last reconcile has put it in force
        self.ids: dict[str, int] = {}  # of the records, by name
        self._written = config  # as its files have it
        self._file = file
        self._runner = runner
        self._db = runner.db
        self._on_fleet = on_fleet
        self._on_reload = on_reload
        self._tried_digest = ""  # of another process's config that we have looked at already
        self._listing_versions: list[int] = []  # of the listings that are in force
        self._outdated: set[str] = set()  # the names of those that wait for a reconcile
        self._reconciling = asyncio.Lock()

    @property
    def digest(self) -> str:
        """The digest of the files of the config that is in force."""
        return self._written.layers.digest

    async def reconcile(self) -> None:
        """Reconcile with the present config, and put the result in force."""
        if await self._is_superseded():
            await self.reload()
        else:
            await self._adopt(None)

    def reconcile_and_sync(self, name: str) -> None:
        """Reconcile in the background, and then sync a repository whose job was outdated."""
        self._outdated.add(name)
        # One task serves them all. `/healthz` shows its name, so that must name no repository.
        self._runner.supervisor.start("reconcile", self._reconcile_and_sync_outdated)

    async def _reconcile_and_sync_outdated(self) -> None:
        names = self._outdated
        self._outdated = set()
        await self.reconcile()
        for name in names:
            self._runner.sync(name, Priority.URGENT)

    async def have_listings_changed(self) -> bool:
        """Whether the stored listings have other repositories than at the last reconcile."""
        versions = await self._db.run(partial(_listing_versions, self.config))
        return versions != self._listing_versions

    async def follow_listings(self) -> None:
        """Reconcile if the stored listings have changed, as they do by a `sync` beside us."""
        async with self._reconciling:  # one that is under way has not put them in force yet
            have_changed = await self.have_listings_changed()
        if have_changed:
            await self.reconcile()

    async def reload(self) -> None:
        """Read the config again and put it in force. If it is refused, the old one stays."""
        secrets.printed.clear()
        report = SelfReport(self._db)
        try:
            await self._adopt(await self._read_new_config())
        except Exception as error:
            try:
                await self.reconcile()  # what the refused config has closed takes effect
            finally:
                await report.note_reload(self.digest, in_words(error))
                message = f"{in_words(error)}; the old config stays"
                log.error("%s", message, extra={"event": "reload-failed"})
            return
        await report.note_reload(self.digest, error=None)
        self._on_reload()
        repos = count(len(self.config.repos), "repository", "repositories")
        log.info("reloaded, with %s", repos, extra={"event": "reloaded"})

    async def _read_new_config(self) -> Config:
        """Load and check the config's files. Raises ConfigError if we cannot go on with them."""
        config = await asyncio.to_thread(load_config, self._file)
        # What it makes private is so from now on, even if the rest of it is refused.
        if config.data_dir == self.config.data_dir:
            await self._db.run(partial(close_first, config))
        await asyncio.to_thread(check_files, config)
        if _fixed_settings(config) != _fixed_settings(self.config):
            raise ConfigError(f"{self._file}: data_dir, workers and listen need a restart")
        return config

    async def _adopt(self, new: Config | None) -> None:
        """Reconcile with a new config or the present one, and put the result in force."""
        async with self._reconciling:
            written = new or self._written
            self._listing_versions = await self._db.run(partial(_listing_versions, written))
            fleet = await self._db.run(partial(reconcile, written, wait=False))
            if new:
                if fleet.rename_error:
                    raise ConfigError(fleet.rename_error)
                self._written = new
                self._tried_digest = ""
            self._put_in_force(fleet)

            if fleet.rename_error:
                log.error("%s", fleet.rename_error, extra={"event": "failed"})
            elif fleet.moving:
                self._runner.supervisor.start("renames", partial(self._rename_later, fleet.moving))
            await self._on_fleet(fleet)

    def _put_in_force(self, fleet: Fleet) -> None:
        self.config = fleet.config
        self.ids = record_ids(fleet)
        # Nothing may run under a name until its folder has moved.
        settled = tuple(repo for repo in self.config.repos if repo.name not in fleet.moving)
        self._runner.configure(replace(self.config, repos=settled))
        log_to_stderr(logging.INFO, as_json=self.config.daemon.log_format == "json")

    async def _is_superseded(self) -> bool:
        """Whether a command has put a newer version of our config in force.

        Going on with the old one would undo its renames, and close again what it has opened.
        """
        digest = await self._db.run(configs.last_reconciled)
        if digest in (self.digest, self._tried_digest):
            return False
        try:
            on_disk = await asyncio.to_thread(load_config, self._file)
        except ConfigError:
            return False
        self._tried_digest = digest  # so that a reload which fails is not tried for ever
        return on_disk.layers.digest == digest

    async def _rename_later(self, names: set[str]) -> None:
        """Try again to move mirrors that were in use, by our jobs or by another process."""
        await self._runner.finished_with(names)
        await asyncio.sleep(_RENAMES_EVERY)
        await self.reconcile()


def _listing_versions(config: Config, db: Database) -> list[int]:
    return [discovered.source(db, source.key).version for source in config.discover]


def _fixed_settings(config: Config) -> tuple[object, ...]:
    """Return the settings that only a restart can change."""
    listen = config.http.listen if config.http else None
    return config.data_dir, config.workers, listen
