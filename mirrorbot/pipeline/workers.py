"""Worker processes that can be killed at a deadline, and that never outlive their parent."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from multiprocessing.connection import wait
from types import TracebackType
from typing import Any, Literal, Self

import pebble
from msgspec import structs

from mirrorbot import parallel
from mirrorbot.config import Config, Repo
from mirrorbot.config.values import spell_duration
from mirrorbot.pipeline.steps import RepoResult

Job = Callable[[Config, Repo], RepoResult]


def _start_worker() -> None:
    """The worker leads a process group, which ends as one: on SIGTERM, or with the parent."""
    os.setpgid(0, 0)
    parallel.allow()
    gc.freeze()  # a collection would copy the pages shared with the parent
    gc.set_threshold(50_000)  # large pushes make many objects, and few cycles
    parent = multiprocessing.parent_process()
    assert parent, "only a worker calls this"
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    # A Python handler would wait for libgit2 to return; the wake-up byte is written at once.
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.set_wakeup_fd(wake)

    def watch() -> None:
        wait([parent.sentinel, signalled])
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


class Workers:
    """With `fork`, no database may be open in this process: SQLite's locks would break."""

    def __init__(self, size: int, start_method: Literal["fork", "forkserver"] = "fork") -> None:
        if start_method == "fork":
            pebble.CONSTS.sleep_unit = 0.005  # how long a one-shot run takes to wind down
        context: Any = multiprocessing.get_context(start_method)
        self._pool = pebble.ProcessPool(size, initializer=_start_worker, context=context)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()

    def submit(self, job: Job, config: Config, repo: Repo) -> Future[RepoResult]:
        # The other repositories would be pickled for every job.
        arguments = (structs.replace(config, repos=()), repo)
        return self._pool.schedule(job, arguments, timeout=float(repo.timeout))


def result_of(future: Future[RepoResult], repo: Repo) -> RepoResult:
    try:
        return future.result()
    except TimeoutError:
        error = f"timed out: not done by its deadline (timeout = {spell_duration(repo.timeout)})"
    except pebble.ProcessExpired as expired:
        error = f"its worker died with status {expired.exitcode}; is memory short?"
    return RepoResult(repo.name, error=error, worker_lost=True)


def run_all(job: Job, config: Config, repos: Sequence[Repo]) -> Iterator[RepoResult]:
    """Results as they come."""
    if not repos:
        return
    with Workers(min(config.workers, len(repos))) as workers:
        futures = {workers.submit(job, config, repo): repo for repo in repos}
        for future in as_completed(futures):
            yield result_of(future, futures[future])
