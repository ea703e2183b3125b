"""What a worker process is asked to do. A job reports its failure and does not raise it."""

import sqlite3
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import pygit2

from mirrorbot.config import Config, Repo
from mirrorbot.errors import MirrorbotError
from mirrorbot.locks import take_turn
from mirrorbot.logs import printable
from mirrorbot.mirror.upstream import Upstream, scratch_repository
from mirrorbot.pipeline.steps import Pipeline, RepoResult
from mirrorbot.redact import redact
from mirrorbot.store import repos
from mirrorbot.store.database import connect, opened
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord

_worker_database = cache(connect)


def lock_name(repo: Repo) -> str:
    return f"repo {repo.name}"


@contextmanager
def reporting(result: RepoResult) -> Iterator[None]:
    try:
        yield
    except (MirrorbotError, OSError, sqlite3.Error, pygit2.GitError) as error:
        result.error = printable(error)
    except Exception as error:  # a bug, which must not stop the other repositories
        place = traceback.extract_tb(error.__traceback__)[-1]
        result.error = printable(f"{error!r} in {Path(place.filename).name}:{place.lineno}")


def sync_repo(config: Config, repo: Repo) -> RepoResult:
    result = RepoResult(repo.name)
    with reporting(result), take_turn(config.data_dir, lock_name(repo)) as our_turn:
        if not our_turn:
            return RepoResult(repo.name, left_to_another=True)
        db = _worker_database(config.data_dir)
        record = repos.register(db, repo.name, redact(repo.upstream.clean))
        pipeline = Pipeline(config, repo, db, record, config.data_dir / "tmp" / str(record.id))
        with reporting(result := pipeline.result):
            pipeline.run()
        if result.error:
            with suppress(sqlite3.Error):  # on a full disk, the first error says more
                repos.note_failure(db, record.id, time.time(), result.error)
    return result


def rehearse_repo(config: Config, repo: Repo) -> RepoResult:
    result = RepoResult(repo.name)
    with (
        reporting(result),
        opened(config.data_dir, read_only=True) as db,
        tempfile.TemporaryDirectory(prefix="mirrorbot-") as folder,
    ):
        record = repos.find(db, repo.name) or RepoRecord(repo.name, repo.upstream.clean)
        pipeline = Pipeline(config, repo, db, record, Path(folder, "scratch"))
        pipeline.rehearse()
        return pipeline.result
    return result


def try_connecting(config: Config, repo: Repo) -> RepoResult:
    result = RepoResult(repo.name)
    with (
        reporting(result),
        tempfile.TemporaryDirectory(prefix="mirrorbot-") as folder,
        scratch_repository(Path(folder, "scratch"), None) as objects,
    ):
        Upstream(objects, repo.upstream)
    return result


def note_lost_worker(config: Config, repo: Repo, error: str) -> None:
    """Do for a worker that was killed what it could not do itself."""
    with opened(config.data_dir) as db:
        record = repos.register(db, repo.name, redact(repo.upstream.clean))
        repos.note_failure(db, record.id, time.time(), error)
        Ledger(db, record.id).count_crash()
