"""Works through the events of each `[[after_sync]]`, in workers that no sync waits for."""

import asyncio
import logging
import math
import time
from collections import Counter
from contextlib import aclosing
from functools import partial

from mirrorbot.config import Config, secrets
from mirrorbot.config.after_sync import AfterSync
from mirrorbot.config.values import spell_duration
from mirrorbot.errors import WorkerError
from mirrorbot.store import after_sync, clock
from mirrorbot.store.database import Database
from mirrorbot.syncing.after_sync import deliver, deliverable_event, follow_config
from mirrorbot.util.locks import try_lock
from mirrorbot.workers.jobs import with_secrets
from mirrorbot.workers.nursery import Nursery
from mirrorbot.workers.pool import WorkerPool
from mirrorbot.workers.supervisor import Supervisor
from mirrorbot.workers.threads import DatabaseThread, in_background

log = logging.getLogger(__name__)

_TASK = "after_sync"  # the start of the names of our tasks
# After so many, a one-shot run leaves a hook alone, lest it cost a deadline for each repository.
_MOST_TIMEOUTS = 3


class AfterSyncs:
    """Runs one task for each hook, so that a slow hook holds up no other.

    If `one_shot`, each event is tried once, due or not.
    """

    def __init__(
        self, config: Config, nursery: Nursery, supervisor: Supervisor, *, one_shot: bool
    ) -> None:
        self.config = config
        self.ok = True  # no event has failed
        self._nursery = nursery
        self._supervisor = supervisor
        self._one_shot = one_shot
        self._db: DatabaseThread | None = None  # opened at the first task
        self._tried: set[int] = set()  # the events that have failed in a one-shot run
        self._timeouts: Counter[str] = Counter()  # by the hook's key

    def wake(self) -> None:
        """Have each hook get the events that are due, in the background."""
        for number, hook in enumerate(self.config.after_sync, 1):
            self._supervisor.start(f"{_TASK} #{number}", partial(self._work_through, hook))
        if not self.config.after_sync:  # otherwise each hook's task sees to that
            self._supervisor.start(f"{_TASK} expiry", self._expire_events)

    async def finish(self) -> None:
        """Deliver the events that are left, and wait for that."""
        self.wake()
        await asyncio.gather(*self._supervisor.running(_TASK))
        if any(task.startswith(_TASK) for task in self._supervisor.failed):
            self.ok = False

    async def stop(self) -> None:
        """Stop at once. An event that is cut off is delivered again later."""
        tasks = self._supervisor.running(_TASK)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._db:
            self._db.close()

    def _database(self) -> DatabaseThread:
        if not self._db:
            self._db = DatabaseThread(self.config.data_dir)
        return self._db

    async def _expire_events(self) -> None:
        """Delete the events of the hooks that have left the config, once their time is up."""
        await self._database().run(partial(follow_config, self.config))

    def _due(self, hook: AfterSync, db: Database) -> list[int]:
        """Return the ids of the events that a hook is to get now."""
        if hook not in self.config.after_sync:  # a reload has changed it, and starts it anew
            return []
        follow_config(self.config, db)
        due = after_sync.due(db, hook.key, math.inf if self._one_shot else time.time())
        return [event_id for event_id in due if event_id not in self._tried]

    async def _work_through(self, hook: AfterSync) -> None:
        """Deliver a hook's due events, unless another process is doing that."""
        with try_lock(self.config.data_dir, f"after_sync {hook.key}") as has_lock:
            if has_lock:
                async with aclosing(WorkerPool(self._nursery, 1)) as pool:
                    await self._deliver_due(self._database(), pool, hook)

    async def _deliver_due(self, db: DatabaseThread, pool: WorkerPool, hook: AfterSync) -> None:
        """Deliver a hook's events one by one, until none is due."""
        while due := await db.run(partial(self._due, hook)):
            for event_id in due:
                if self._is_to_be_left_alone(hook):
                    return
                waiting = await db.run(partial(deliverable_event, hook=hook, event_id=event_id))
                if not waiting:
                    continue
                error = await self._deliver(pool, hook, waiting)
                if error:
                    await db.run(partial(self._note_failure, hook, waiting, error))
                else:
                    await db.run(partial(after_sync.remove, event_id=event_id))

    def _is_to_be_left_alone(self, hook: AfterSync) -> bool:
        """Whether to stop delivering to a hook: it has left the config, or keeps timing out."""
        if hook not in self.config.after_sync:
            return True
        return self._one_shot and self._timeouts[hook.key] >= _MOST_TIMEOUTS

    async def _deliver(
        self, pool: WorkerPool, hook: AfterSync, waiting: after_sync.Waiting
    ) -> str | None:
        """Deliver one event in a worker, and return what went wrong, if anything."""
        commands = [hook.secret_command] if hook.secret_command else []
        printed = await in_background(partial(secrets.outputs, commands))
        work = partial(deliver, self.config.for_worker(), hook, waiting)
        try:
            return await pool.run(partial(with_secrets, printed, work), hook.timeout)
        except TimeoutError:
            self._timeouts[hook.key] += 1
            return f"it was not done by its deadline (timeout = {spell_duration(hook.timeout)})"
        except WorkerError as error:
            return str(error)

    def _note_failure(
        self, hook: AfterSync, waiting: after_sync.Waiting, cause: str, db: Database
    ) -> None:
        """Log a failed delivery, and store when the event is to be tried again."""
        self.ok = False
        if self._one_shot:
            self._tried.add(waiting.id)
        error = f"after_sync {hook.label}: {cause}"
        details = {"event": "after-sync-failed", "repo": waiting.repo}
        log.error("%s: %s", waiting.repo, error, extra=details)
        expired = clock.read(db).earliest - self.config.mail.give_up_after
        after_sync.note_failure(db, waiting.id, error, time.time(), expired)
