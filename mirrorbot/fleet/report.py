"""Gathers all that `status` shows. The field names are the keys of `status --json`."""

from collections.abc import Sequence

from msgspec import Struct

from mirrorbot.config import Config, Repo
from mirrorbot.fleet import discovery
from mirrorbot.fleet.idle_settings import idle_settings
from mirrorbot.fleet.liveness import Liveness, daemon_liveness
from mirrorbot.fleet.problems import Problem, general_problems, repo_problems
from mirrorbot.fleet.status import RepoStatus, Troubles, repo_status
from mirrorbot.fleet.survey import Fleet
from mirrorbot.publication import Visibility
from mirrorbot.store import backlog, deliveries, discovered, hosts, repos, webhooks
from mirrorbot.store.database import Database
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.text import count, timestamp


class OutboxStatus(Struct, frozen=True):
    waiting: int
    failed: int
    last_error: str | None
    next_digest: str | None


class Orphan(Struct, frozen=True):
    """A mirror that the config no longer names."""

    name: str
    upstream: str
    path: str


class DiscoveryStatus(Struct, frozen=True):
    owner: str
    last_success: str | None
    error: str | None
    skipped: dict[str, str]


class WaitStatus(Struct, frozen=True):
    """A host that is not asked at present."""

    host: str
    until: str | None
    reason: str


class DaemonStatus(Struct, frozen=True):
    state: str
    pid: int | None = None
    started: str | None = None
    last_seen: str | None = None


class WebhookStatus(Struct, frozen=True):
    name: str
    last_accepted: str | None
    last_refused: str | None
    refusal: str | None


class Status(Struct, frozen=True):
    repos: list[RepoStatus]
    outbox: OutboxStatus
    orphans: list[Orphan]
    discovery: list[DiscoveryStatus]
    withheld: dict[str, int]  # the failed mails that the gate holds back, by cause
    waits: list[WaitStatus]
    daemon: DaemonStatus
    webhooks: list[WebhookStatus]
    problems: list[Problem]
    warnings: list[str]  # of settings that can have no effect


def read_status(fleet: Fleet, db: Database, names: Sequence[str] = ()) -> Status:
    """Return how the named repositories stand, or all, and everything that they share."""
    config, troubles = fleet.config, Troubles.read(db)
    daemon = daemon_liveness(config, db)
    statuses, problems = [], general_problems(config, db, daemon)
    for repo in config.select(names):
        record = fleet.records.get(repo.name) or RepoRecord(repo.name, repo.upstream.clean)
        status = repo_status(config, repo, record, troubles)
        visibility = fleet.visibilities[repo.name]
        remark = fleet.remarks.get(repo.name) or _explain_opening(db, repo, record, visibility)
        if remark:
            status.warnings.insert(0, remark)
        statuses.append(status)
        problems += repo_problems(config, repo, record, troubles, daemon)
    return Status(
        repos=statuses,
        outbox=_outbox(db),
        orphans=_orphans(fleet, db),
        discovery=_listings(config, db),
        withheld=deliveries.count_withheld(db),
        waits=_waits(db),
        daemon=_daemon(daemon),
        webhooks=_webhooks(config, db),
        problems=problems,
        warnings=_idle_settings(fleet, db, statuses),
    )


def _idle_settings(fleet: Fleet, db: Database, statuses: list[RepoStatus]) -> list[str]:
    """Return the warnings about settings, except those already in a repository's status."""
    told = {f"{status.name}: {warning}" for status in statuses for warning in status.warnings}
    return [warning for warning in idle_settings(fleet, db) if warning not in told]


def _outbox(db: Database) -> OutboxStatus:
    return OutboxStatus(
        waiting=deliveries.count(db, "waiting"),
        failed=deliveries.count(db, "failed"),
        last_error=backlog.last_mail_error(db),
        next_digest=timestamp(backlog.next_digest(db)),
    )


def _orphans(fleet: Fleet, db: Database) -> list[Orphan]:
    in_use = {record.id for record in fleet.records.values()}
    orphans = []
    for record in repos.by_name(db).values():
        if record.id not in in_use:
            path = fleet.config.mirror_path(record.name)
            if path.exists():
                orphans.append(Orphan(record.name, record.upstream, str(path)))
    return orphans


def _listings(config: Config, db: Database) -> list[DiscoveryStatus]:
    listings = []
    for source in config.discover:
        last, skipped = discovered.source(db, source.key), discovery.left_out(config, source, db)
        listings.append(
            DiscoveryStatus(source.label, timestamp(last.last_success), last.error, skipped)
        )
    return listings


def _waits(db: Database) -> list[WaitStatus]:
    by_key = {wait.key: wait for wait in hosts.spent_allowances(db) + hosts.waits(db)}
    return [WaitStatus(key, timestamp(each.until), each.reason) for key, each in by_key.items()]


def _daemon(daemon: Liveness) -> DaemonStatus:
    record = daemon.record
    if not record:
        return DaemonStatus(daemon.state)
    started, last_seen = timestamp(record.started), timestamp(record.last_seen)
    return DaemonStatus(daemon.state, record.pid, started, last_seen)


def _webhooks(config: Config, db: Database) -> list[WebhookStatus]:
    records, statuses = webhooks.by_name(db), []
    for hook in config.webhooks:
        record = records.get(hook.name, webhooks.WebhookRecord())
        accepted, refused = timestamp(record.last_accepted), timestamp(record.last_refused)
        statuses.append(WebhookStatus(hook.name, accepted, refused, record.refusal))
    return statuses


def _explain_opening(
    db: Database, repo: Repo, record: RepoRecord, visibility: Visibility
) -> str | None:
    """Say what keeps a formerly private repository from being wholly public, if anything does."""
    if visibility.state == "opening":
        return visibility.reason
    if not (repo.export and visibility.state == "public" and visibility.has_private_objects):
        return None
    kept = Ledger(db, record.id).count_private_kept()
    if kept:
        return (
            f"it is not exported while it has {count(kept, 'kept tip')} from its private time; "
            "see `mirrorbot kept list`, and remove them with `mirrorbot kept drop`"
        )
    return "it is exported once its private history is pruned; `mirrorbot maintain` does that now"
