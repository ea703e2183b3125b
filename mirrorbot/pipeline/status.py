"""How each repository and the outbox stand."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from mirrorbot.config import Config, Repo
from mirrorbot.redact import redact
from mirrorbot.store import outbox, repos
from mirrorbot.store.database import Database
from mirrorbot.store.repos import RepoRecord

State = Literal["new", "ok", "failing"]


@dataclass(frozen=True, slots=True)
class RepoStatus:
    """The field names are the JSON keys of `status --json`."""

    name: str
    upstream: str
    state: State
    last_success: str | None
    last_attempt: str | None
    error: str | None
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Status:
    repos: list[RepoStatus]
    outbox: dict[str, int]


def timestamp(time: float | None) -> str | None:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}" if time else None


def read_status(config: Config, db: Database, names: Sequence[str] = ()) -> Status:
    records = repos.by_name(db)
    return Status(
        [_repo_status(repo, records.get(repo.name)) for repo in config.select(tuple(names))],
        {"waiting": outbox.count(db, "waiting"), "failed": outbox.count(db, "failed")},
    )


def _repo_status(repo: Repo, record: RepoRecord | None) -> RepoStatus:
    record = record or RepoRecord(repo.name, repo.upstream.clean)
    return RepoStatus(
        name=repo.name,
        upstream=redact(repo.upstream.clean),
        state="failing" if record.error else "ok" if record.last_success else "new",
        last_success=timestamp(record.last_success),
        last_attempt=timestamp(record.last_attempt),
        error=record.error,
        warnings=[record.warning] if record.warning else [],
    )
