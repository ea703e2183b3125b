"""Spreads work that needs only the processor over the cores."""

import os
import pickle
import signal
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import IO, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_PROCESSES = 4
_allowed = False


def allow() -> None:
    """Say that this process can fork safely: no other thread of it ever holds a lock."""
    global _allowed
    _allowed = True


def in_shares(work: Callable[[Sequence[T]], R], items: Sequence[T], least_share: int) -> list[R]:
    """`work` on consecutive shares of the items, each but the first in a forked process.

    A fork, unlike a pool, takes along open repositories and their caches at no cost.
    """
    global _allowed
    count = min(os.cpu_count() or 1, _MOST_PROCESSES, len(items) // least_share)
    if count < 2 or not _allowed:
        return [work(items)]
    first, *others = (
        items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)
    )
    _allowed = False  # the cores are taken now
    running: list[int] = []
    try:
        with ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile()) for _ in others]
            running += (
                _start(work, share, file) for share, file in zip(others, files, strict=True)
            )
            results = [work(first)]
            for share, file in zip(others, files, strict=True):
                _, failed = os.waitpid(running.pop(0), 0)
                file.seek(0)
                # Done again here, a share that failed raises its error where it can be handled.
                results.append(work(share) if failed else pickle.load(file))
            return results
    finally:
        _allowed = True
        for child in running:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _start(work: Callable[[Sequence[T]], R], share: Sequence[T], file: IO[bytes]) -> int:
    if child := os.fork():
        return child
    try:
        pickle.dump(work(share), file)
        file.flush()
        os._exit(0)
    finally:
        os._exit(1)
