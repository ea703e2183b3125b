"""What becomes of a webhook once it is known to be authentic."""

import time
from collections.abc import Callable
from contextlib import suppress

from mirrorbot.activity.intake import Intake, may_close_something
from mirrorbot.config import Config
from mirrorbot.daemon.live_config import LiveConfig
from mirrorbot.errors import StoreError
from mirrorbot.forge_events import Activity, Notification
from mirrorbot.store import webhooks
from mirrorbot.workers.dispatch import Priority
from mirrorbot.workers.runner import Runner
from mirrorbot.workers.threads import DatabaseThread

_LIST_AGAIN_EVERY = 60  # at most, for webhooks that name an unknown address
_MOST_WOKEN = 20  # of those that may have moved to it; more wait for their next poll


class Webhooks:
    def __init__(
        self, live: LiveConfig, runner: Runner, start_discovery: Callable[[], None]
    ) -> None:
        config = live.config
        self._runner = runner
        self._live = live
        self._start_discovery = start_discovery
        self._db = DatabaseThread(config.data_dir)  # its own, so that replies are quick
        self._next_listing = 0.0
        self._intake = Intake(config, {})

    def configure(self, config: Config, ids: dict[str, int]) -> None:
        self._intake = Intake(config, ids)

    def close(self) -> None:
        self._db.close()

    async def receive(self, key: str, notification: Notification) -> str:
        """Store a webhook, start what it calls for, and say in words what became of it."""
        if may_close_something(notification) and self._live.config.discover:
            # It must find its repository, even one that only another process has listed so far.
            await self._live.follow_listings()
        intake, now = self._intake, time.time()
        receipt = await self._db.run(lambda db: intake.receive(db, key, notification, now))
        if receipt.made_undecided:
            await self._live.reconcile()  # which also closes its wiki and its export
            self._start_discovery()
        elif receipt.needs_listing and time.monotonic() >= self._next_listing:
            self._next_listing = time.monotonic() + _LIST_AGAIN_EVERY
            self._start_discovery()

        if len(receipt.may_have_moved) <= _MOST_WOKEN:
            for repo in receipt.may_have_moved:
                self._runner.sync(repo.name, Priority.POLL)

        for repo in receipt.repos:
            if isinstance(notification.event, Activity):
                self._runner.mail_activity(repo.name)
            else:
                self._runner.sync(repo.name, Priority.URGENT)
        return receipt.outcome

    async def note_answer(self, name: str, refusal: webhooks.Refusal | None) -> None:
        """Store for `status` that a request was accepted, or why it was refused."""
        now = time.time()
        with suppress(StoreError):  # the answer stands all the same
            if refusal:
                await self._db.run(lambda db: webhooks.note_refused(db, name, refusal, now))
            else:
                await self._db.run(lambda db: webhooks.note_accepted(db, name, now))
