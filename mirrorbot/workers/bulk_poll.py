"""Finds the idle ones among many repositories, without a job for each.

A job costs several times as much as listing a repository's refs. So the repositories are split into
*shares*, and a worker lists those of a share one after another, in short *turns*. A repository that
is not idle, or is not reached in time, is left for a job, which also reports its errors.
"""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from mirrorbot.config import Config, Repo
from mirrorbot.config.credentials import ca_file_for, secret_commands_for
from mirrorbot.config.discover import follows_manifest
from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.scratch import Scratch, scratch_in
from mirrorbot.remote import Connection, Server
from mirrorbot.remote.choice import MANY_UNFOLLOWED
from mirrorbot.store import repos
from mirrorbot.store.database import opened
from mirrorbot.store.hosts import HostWaits
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing.idle import is_idle
from mirrorbot.workers.jobs import with_secrets
from mirrorbot.workers.runner import Runner, printed_by

WORTH_A_BULK_POLL = 20  # repositories
_SHARE = 32  # repositories that one worker takes at a time
_TURN_TIME = 1.0  # seconds, after which a worker hands back the rest of its share
_TURN_DEADLINE = 2.0  # seconds, after which the worker is killed
_FEWEST_IN_A_TURN = 8  # with fewer, the share's servers are too slow for this to pay

_Candidate = tuple[Repo, RepoRecord]


async def poll_in_bulk(
    runner: Runner, config: Config, chosen: Sequence[Repo], records: dict[str, RepoRecord]
) -> set[str]:
    """Return the names of the chosen repositories that were found idle, and note their success."""
    if len(chosen) < WORTH_A_BULK_POLL:
        return set()
    began = time.time()
    at_rest = await runner.db.run(repos.all_at_rest)
    candidates = [
        (repo, records[repo.name])
        for repo in chosen
        if records[repo.name].id in at_rest
        and not follows_manifest(repo)  # its sync also notes upstream's fingerprint
        and not ca_file_for(config.credentials, repo.upstream)  # it needs workers of its own
    ]
    upstreams = (repo.upstream for repo, _ in candidates)
    secrets = await printed_by(secret_commands_for(config.credentials, upstreams))

    idle: set[str] = set()
    # Each worker has one connection open, and all may be to the same host.
    connections = asyncio.Semaphore(config.daemon.connections_per_host)

    async def poll(share: list[_Candidate]) -> None:
        """Poll one share turn by turn, until it is done or proves too slow."""
        while share:
            turn = partial(_take_turn, config.for_worker(), share)
            work = partial(with_secrets, secrets, turn)
            async with connections:
                verdicts = await runner.pool.run(work, _TURN_DEADLINE)
            idle.update(name for name, found_idle in verdicts.items() if found_idle)
            if len(verdicts) < _FEWEST_IN_A_TURN:
                return
            share = share[len(verdicts) :]

    shares = [candidates[start : start + _SHARE] for start in range(0, len(candidates), _SHARE)]
    await asyncio.gather(*map(poll, shares), return_exceptions=True)  # what fails is left to jobs
    idle_records = [records[name] for name in idle]
    await runner.db.run(lambda db: repos.note_idle(db, idle_records, began))
    return idle


def _take_turn(config: Config, share: list[_Candidate]) -> dict[str, bool]:
    """Poll a share in a worker, as far as time allows, and return by name which ones are idle."""
    verdicts = {}
    end = time.monotonic() + _TURN_TIME
    with scratch_in(config.scratch_path) as scratch, opened(config.data_dir) as db:
        waits = HostWaits(db, longest_sleep=0)
        for repo, record in share:
            try:
                verdicts[repo.name] = _is_found_idle(config, scratch, waits, repo, record)
            except Exception:  # its own job meets the error again, and reports it
                verdicts[repo.name] = False
            if time.monotonic() > end:
                break
    return verdicts


def _is_found_idle(
    config: Config, scratch: Scratch, waits: HostWaits, repo: Repo, record: RepoRecord
) -> bool:
    """List the upstream of a repository that is at rest, and return whether it is idle."""
    untouched = Mirror(config.mirror_path(repo.name)).stamp() == record.stamp
    # This poll stores nothing about transports, so it tries only the one that the record names.
    notes = replace(record.transport)  # a copy, since the connection writes to it
    transport = repo.transport
    if transport == "auto":
        transport = "git" if notes.git else "libgit2"
    server = Server(repo.upstream, config.credentials, scratch, waits)
    listing = Connection(server, transport, notes, repo.refs).list_refs()
    if notes.narrow is None and len(listing.refs) > MANY_UNFOLLOWED:
        return False  # a job can learn whether a narrower listing pays
    return is_idle(repo, record, listing, at_rest=True, mirror_untouched=untouched)
