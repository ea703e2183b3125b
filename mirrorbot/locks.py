"""Locks between processes. The system frees them when their holder dies."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def repo_lock(name: str) -> str:
    """The lock to hold while changing that repository's mirror or ledger."""
    return f"repo {name}"


def _open(data_dir: Path, name: str) -> BinaryIO:
    path = data_dir / "locks" / hashlib.sha256(name.encode()).hexdigest()[:32]
    try:
        return path.open("ab", buffering=0)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("ab", buffering=0)


@contextmanager
def lock(data_dir: Path, name: str) -> Iterator[None]:
    """Wait for the lock of that name."""
    with _open(data_dir, name) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def take_turn(data_dir: Path, name: str) -> Iterator[bool]:
    """Wait for the lock and yield True, unless another process waits for it already.

    That process has yet to start, so it will do all that this one would. Runs from cron
    therefore do not pile up behind a slow one.
    """
    with _open(data_dir, f"{name}\0queue") as queue:
        try:
            fcntl.flock(queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            someone_waits = True
        else:
            someone_waits = False
        if someone_waits:
            yield False
            return
        with lock(data_dir, name):
            fcntl.flock(queue, fcntl.LOCK_UN)
            yield True
