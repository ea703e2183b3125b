"""Defines the jobs that worker processes run. A job reports its failure, and does not raise it."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.activity.access import close_members_only_talk
from mirrorbot.config import Config, Repo, secrets
from mirrorbot.errors import NoLongerPublicError, StoreError
from mirrorbot.fleet.addresses import advising_clone_url
from mirrorbot.fleet.status import explain_damage
from mirrorbot.fleet.strangers import confirm_public, confirm_public_by_api
from mirrorbot.forges.projects import project_of
from mirrorbot.mail.floods import explain_flood
from mirrorbot.mirror.scratch import release_packs, temporary_scratch
from mirrorbot.model import TransportNotes
from mirrorbot.remote import Connection, Server
from mirrorbot.remote.pushing import RefPusher
from mirrorbot.store import activity, database, downstreams, pauses, pools, repos
from mirrorbot.store.activity import Waiting
from mirrorbot.store.database import Database, opened
from mirrorbot.store.hosts import HostWaits
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing import upkeep
from mirrorbot.syncing.conclude import follow_refusal
from mirrorbot.syncing.pushing import push_downstream
from mirrorbot.syncing.results import RepoResult
from mirrorbot.syncing.run import dry_run, sync
from mirrorbot.util.locks import take_turn, upkeep_lock_name
from mirrorbot.util.urls import GitUrl

R = TypeVar("R")

# A worker keeps its connection from one job to the next.
_worker_database = cache(database.connect)


def with_secrets(printed: secrets.Printed, work: Callable[[], R]) -> R:
    """Do the work with the secrets that the parent has got from commands, so as not to run them."""
    secrets.printed.update(printed)
    return work()


class Job(Struct, frozen=True, eq=False):
    """One piece of work on one repository. Each subclass does its own in `_work`."""

    repo: Repo
    downstream: GitUrl | None = None  # the server that it talks to, if not the upstream

    def server(self, config: Config) -> GitUrl | None:
        """Return the server that the job keeps busy, for `connections_per_host`."""
        return self.downstream or self.repo.upstream

    def run(self, config: Config) -> RepoResult:
        """Do the work in this process, and return its result, which holds any error."""
        result = RepoResult(self.repo.name)
        result.downstream = self.downstream.clean if self.downstream else None
        try:
            self._work(config, result)
        except Exception as error:
            result.fail(error)
        release_packs()
        return result

    def _work(self, config: Config, result: RepoResult) -> None:
        raise NotImplementedError

    def note_lost_worker(self, db: Database, record: RepoRecord, error: str) -> None:
        """Record, in the main process, the failure that a dead or killed worker could not."""


class Sync(Job, frozen=True):
    """Brings a mirror up to date, and queues its mail."""

    def _work(self, config: Config, result: RepoResult) -> None:
        sync(config, _worker_database(config.data_dir), self.repo, result)

    def note_lost_worker(self, db: Database, record: RepoRecord, error: str) -> None:
        with suppress(StoreError):  # on a full disk, the first error says more
            repos.note_failure(db, record.id, time.time(), error)
        Ledger(db, record.id).count_crash()
        # One transport may be what hangs or crashes, so the next sync starts with the other.
        notes = record.transport
        repos.note_transport(db, record.id, replace(notes, git_first=not notes.git_first))


class DryRun(Job, frozen=True, kw_only=True):
    """Renders the mail that a sync would queue, and changes nothing."""

    visibility: publication.Visibility
    record: RepoRecord | None = None  # perhaps under its old name: a rename is not followed

    def _work(self, config: Config, result: RepoResult) -> None:
        record = self.record or RepoRecord(self.repo.name, self.repo.upstream.clean)
        with opened(config.data_dir, read_only=True) as db:
            dry_run(config, db, self.repo, record, self.visibility, result)


class MailActivity(Job, frozen=True):
    """Mails the stored events of a repository's forge. It waits for no git server."""

    synced_at: float = 0  # when the last finished sync began
    polled_at: float = 0  # when the last finished poll of its topics began

    def server(self, config: Config) -> None:
        return None

    def _work(self, config: Config, result: RepoResult) -> None:
        from mirrorbot.activity.mailing import mail_activity  # slow to import

        repo = self.repo
        db = _worker_database(config.data_dir)
        with take_turn(config.data_dir, f"activity {repo.name}") as our_turn:
            record, _ = publication.look_up(db, repo)
            if not our_turn or pauses.stops_syncing(db, record.id):
                return
            check = make_privacy_check(config, db, repo, record.id)
            try:
                ledger = Ledger(db, record.id)
                done = mail_activity(config, repo, ledger, self.synced_at, check, self.polled_at)
            except NoLongerPublicError as error:
                result.fail(error)
                follow_refusal(config, db, repo, record.id, result)
                return
        result.mails = done.mails
        result.warnings = done.faults
        result.again_in = done.again_in
        result.wants_sync = done.wants_sync
        result.wants_poll = done.wants_poll
        result.held = explain_flood(repo.name, pauses.flood_of(db, record.id))

    def note_lost_worker(self, db: Database, record: RepoRecord, error: str) -> None:
        activity.note_lost_worker(db, record.id)


def make_privacy_check(
    config: Config, db: Database, repo: Repo, repo_id: int
) -> Callable[[list[Waiting]], None]:
    """Return a function that asks the forge whether strangers can read the events to be mailed."""

    def check(waiting: list[Waiting]) -> None:
        has_public_event = any(each.period is not None for each in waiting)
        if has_public_event:
            confirm_public(config, db, repo)
            confirm_public_by_api(config, db, repo)
            close_members_only_talk(config, db, repo, repo_id, waiting)

    return check


class PollForge(Job, frozen=True):
    """Asks a repository's forge for its activity, and stores that."""

    feeds: tuple[str, ...] = ()  # the names of those to poll; empty for all

    def server(self, config: Config) -> GitUrl | None:
        project = project_of(config, self.repo)
        return project.api.url if project else None

    def _work(self, config: Config, result: RepoResult) -> None:
        from mirrorbot.activity.polling import poll_forge  # slow to import

        repo = self.repo
        db = _worker_database(config.data_dir)
        with take_turn(config.data_dir, f"forge {repo.name}") as our_turn:
            if not our_turn:
                return
            try:
                polled = poll_forge(config, db, repo, self.feeds)
            except NoLongerPublicError as error:
                result.fail(error)
                record, _ = publication.look_up(db, repo)
                follow_refusal(config, db, repo, record.id, result)
                return
        result.warnings = polled.new_errors
        result.requests = polled.requests
        result.activity_waits = bool(polled.events)


class PushDownstream(Job, frozen=True):
    """Pushes a mirror to one of its downstreams."""

    def _work(self, config: Config, result: RepoResult) -> None:
        assert self.downstream
        db = _worker_database(config.data_dir)
        push_downstream(config, db, self.repo, self.downstream, result)

    def is_allowed(self, db: Database) -> bool:
        """Whether the gate lets the repository go to this downstream at present."""
        record = repos.find(db, self.repo.name)
        return record is not None and publication.may_push(db, record.id, self.repo)

    def note_lost_worker(self, db: Database, record: RepoRecord, error: str) -> None:
        downstreams.note(db, record.id, str(self.downstream), time.time(), error, refs=[])


class Upkeep(Job, frozen=True):
    """Expires a mirror's kept tips, repacks it and checks it for damage, as far as that is due."""

    everything: bool = False  # whether to do what is not due, too

    def server(self, config: Config) -> None:
        return None

    def _work(self, config: Config, result: RepoResult) -> None:
        name = self.repo.name
        db = _worker_database(config.data_dir)
        with take_turn(config.data_dir, upkeep_lock_name(name)) as our_turn:
            record = repos.find(db, name)
            if not our_turn or not record or record.upstream != self.repo.upstream.clean:
                return
            # A due repack may take out what has turned private, so it waits for no pause.
            ignores_pause = self.everything or record.repack_due
            if pauses.stops_syncing(db, record.id) and not ignores_pause:
                return
            result.expired, damage = upkeep.run_upkeep(
                config, db, self.repo, everything=self.everything
            )
        result.error = explain_damage(config, name, damage)
        if record.pool and not damage:
            forks = pools.to_repack(db, record.pool)
            if name not in forks:  # two that are stuck must not wake each other
                result.forks_due = forks


class TryConnecting(Job, frozen=True):
    """Finds out whether an upstream or a downstream lets us in, and changes nothing."""

    def _work(self, config: Config, result: RepoResult) -> None:
        with temporary_scratch() as scratch, opened(config.data_dir, read_only=True) as db:
            url = self.downstream or self.repo.upstream
            server = Server(url, config.credentials, scratch, HostWaits(db))
            if self.downstream:
                RefPusher(server, {}, lambda ref, tip: None).check()
            else:
                notes = TransportNotes()
                with advising_clone_url(self.repo):
                    Connection(server, self.repo.transport, notes, self.repo.refs).list_refs()
