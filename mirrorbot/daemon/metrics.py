"""Makes `/metrics`, for Prometheus."""

import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from mirrorbot import publication
from mirrorbot.config import Config
from mirrorbot.config.outlets import Outlet
from mirrorbot.fleet.liveness import daemon_liveness
from mirrorbot.fleet.problems import HEADLINES, general_problems, repo_problems
from mirrorbot.fleet.status import Troubles, repo_status
from mirrorbot.store import deliveries, repos
from mirrorbot.store.database import Database
from mirrorbot.store.repos import RepoRecord

_BUCKETS = (0.05, 0.25, 1, 5, 30, 120, 600, 1800)


class Metrics(Collector):
    """Keeps the metrics of the process, and reads all others from the store when it is asked."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._durations = Histogram(
            "mirrorbot_sync_duration_seconds",
            "How long syncs took.",
            ["result"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._last_read: list[Metric] = []

    def note_sync(self, seconds: float, *, ok: bool) -> None:
        self._durations.labels("ok" if ok else "failed").observe(seconds)

    def render(self, db: Database, config: Config, queued: int, skipped_polls: int) -> bytes:
        """Return the text of `/metrics`."""
        self._last_read = [
            *_fleet_metrics(db, config),
            *_outbox_metrics(db),
            *_queue_metrics(queued, skipped_polls),
        ]
        return generate_latest(self._registry) + generate_latest(self)

    def collect(self) -> list[Metric]:
        """Give `generate_latest` what `render` has read."""
        return self._last_read


def _fleet_metrics(db: Database, config: Config) -> Iterator[Metric]:
    stored = repos.by_name(db)
    troubles = Troubles.read(db)
    records = {
        repo.name: stored.get(repo.name) or RepoRecord(repo.name, repo.upstream.clean)
        for repo in config.repos
    }
    public = {repo.name for repo in publication.public_repos(db, config, Outlet.METRICS)}
    yield _last_successes(records, public)
    yield _states(config, records, troubles)
    yield _paused(records, public, troubles)
    yield _problems(config, db, records, troubles)


def _outbox_metrics(db: Database) -> Iterator[Metric]:
    mails = {"waiting": deliveries.count(db, "waiting"), "failed": deliveries.count(db, "failed")}
    yield _by_state("mirrorbot_outbox_mails", "Mails not yet delivered.", mails)
    oldest = deliveries.oldest_waiting(db)
    age = time.time() - oldest if oldest else 0
    yield GaugeMetricFamily("mirrorbot_outbox_age_seconds", "Of the oldest waiting mail.", age)


def _queue_metrics(queued: int, skipped_polls: int) -> Iterator[Metric]:
    yield GaugeMetricFamily("mirrorbot_queued_jobs", "Jobs waiting for a worker.", queued)
    explanation = "Polls due while the last one still waited."
    yield CounterMetricFamily("mirrorbot_skipped_polls", explanation, skipped_polls)


def _last_successes(records: dict[str, RepoRecord], public: set[str]) -> Metric:
    family = GaugeMetricFamily(
        "mirrorbot_last_success_timestamp_seconds",
        "When each public repository was last in step with upstream; 0 if never.",
        labels=["repo"],
    )
    for name, record in records.items():
        if name in public:
            family.add_metric([name], record.last_success or 0)
    return family


def _states(config: Config, records: dict[str, RepoRecord], troubles: Troubles) -> Metric:
    counts = {"new": 0, "ok": 0, "failing": 0, "held": 0}
    for repo in config.repos:
        counts[repo_status(config, repo, records[repo.name], troubles).state] += 1
    return _by_state("mirrorbot_repositories", "Repositories, private ones too.", counts)


def _paused(records: dict[str, RepoRecord], public: set[str], troubles: Troubles) -> Metric:
    counts: Counter[tuple[str, str, str]] = Counter()
    for name, record in records.items():
        pause = troubles.pauses.strongest(record.id)
        if pause:
            shown_name = name if name in public else ""
            counts[shown_name, pause.scope, pause.cause] += 1
    family = GaugeMetricFamily(
        "mirrorbot_paused",
        "Paused repositories; private ones without a name.",
        labels=["repo", "scope", "cause"],
    )
    for labels, number in counts.items():
        family.add_metric(labels, number)
    return family


def _problems(
    config: Config, db: Database, records: dict[str, RepoRecord], troubles: Troubles
) -> Metric:
    daemon = daemon_liveness(config, db)
    problems = general_problems(config, db, daemon)
    for repo in config.repos:
        problems += repo_problems(config, repo, records[repo.name], troubles, daemon)
    counts = Counter(problem.kind for problem in problems)
    explanation = "What `mirrorbot status --check` lists."
    family = GaugeMetricFamily("mirrorbot_problems", explanation, labels=["kind"])
    for kind in HEADLINES:
        family.add_metric([kind], counts[kind])
    return family


def _by_state(name: str, explanation: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(name, explanation, labels=["state"])
    for state, value in values.items():
        family.add_metric([state], value)
    return family
