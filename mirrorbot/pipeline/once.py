"""A one-shot run: sync the repositories in parallel, then deliver."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mirrorbot.config import Config
from mirrorbot.delivery.sender import Delivery, deliver
from mirrorbot.pipeline import jobs
from mirrorbot.pipeline.steps import RepoResult
from mirrorbot.pipeline.workers import run_all
from mirrorbot.store.database import opened

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SyncReport:
    repos: list[RepoResult]
    delivery: Delivery

    @property
    def ok(self) -> bool:
        return self.delivery.ok and not any(repo.error for repo in self.repos)


def log_problems(result: RepoResult) -> None:
    for warning in result.warnings:
        log.warning("%s: %s", result.name, warning, extra={"event": "sync-warning"})
    if result.error:
        log.error("%s: %s", result.name, result.error, extra={"event": "sync-failed"})


def sync(
    config: Config,
    names: Sequence[str] = (),
    *,
    dry_run: bool = False,
    on_result: Callable[[RepoResult], None] | None = None,
) -> SyncReport:
    """Sync the named repositories, or all, then try all waiting mail once."""
    chosen = {repo.name: repo for repo in config.select(tuple(names))}
    with opened(config.data_dir, read_only=dry_run):
        pass  # migrated, or refused, before any worker starts
    results = {}
    job = jobs.rehearse_repo if dry_run else jobs.sync_repo
    for result in run_all(job, config, list(chosen.values())):
        results[result.name] = result
        log_problems(result)
        if on_result:
            on_result(result)
    in_order = [results[name] for name in chosen]
    if dry_run:
        return SyncReport(in_order, Delivery())
    for result in in_order:
        if result.worker_lost:
            jobs.note_lost_worker(config, chosen[result.name], result.error or "")
    with opened(config.data_dir) as db:
        return SyncReport(in_order, deliver(config, db))
