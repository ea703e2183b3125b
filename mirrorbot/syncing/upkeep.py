"""Keeps mirrors tidy: checks them, expires kept tips and repacks, each when it is due."""

import math
import random
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.fleet import exports
from mirrorbot.mirror import packs
from mirrorbot.mirror.kept import KeptTip, kept_tips
from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.pool import Pool
from mirrorbot.mirror.scratch import scratch_in
from mirrorbot.model import RefUpdate
from mirrorbot.store import clock, pauses, repacks, repos
from mirrorbot.store.database import Database
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing import sharing
from mirrorbot.syncing.repair import repair
from mirrorbot.util.locks import lock, repo_lock_name

CHECK_EVERY = 7 * 86400
MOST_PACKS = 16
MOST_LOOSE_REFS = 100


def is_due(repo: Repo, record: RepoRecord, earliest: float) -> bool:
    """Whether upkeep is due by the time, or was asked for. `earliest` is from `clock.read`.

    Clutter is looked for only after a sync that has changed something.
    """
    expiring = record.oldest_kept is not None and record.oldest_kept + repo.keep_for <= earliest
    return expiring or _is_check_due(record) or _needs_repack(repo, record)


def next_due(repo: Repo, record: RepoRecord) -> float:
    """Return the earliest time at which upkeep that is not due now can become due."""
    next_check = record.next_check or math.inf
    if record.oldest_kept is None:
        return next_check
    return min(next_check, record.oldest_kept + repo.keep_for)


def _is_check_due(record: RepoRecord) -> bool:
    if record.next_check is None:
        return False
    time_left = record.next_check - time.time()
    return time_left <= 0 or time_left > 2 * CHECK_EVERY  # as after the clock was set back


def _needs_repack(repo: Repo, record: RepoRecord) -> bool:
    """Whether a full repack was asked for, or `share_objects` has been turned on or off."""
    if record.damage:
        return False
    if record.repack_due:
        return True
    has_pool = record.pool is not None
    return not record.never_synced and repo.share_objects != has_pool


def first_check(now: float) -> float:
    """Return a random time in the coming week, so that new mirrors are not checked together."""
    return now + random.uniform(0.1, 1) * CHECK_EVERY


def is_cluttered(mirror: Mirror) -> bool:
    """Whether a mirror has so many packs or loose refs that merging them is worth it."""
    pack_count, loose_refs = mirror.count_packs_and_loose_refs()
    return pack_count >= MOST_PACKS or loose_refs >= MOST_LOOSE_REFS


@contextmanager
def locked_for_upkeep(config: Config, db: Database, name: str) -> Iterator[Mirror]:
    """Lock a mirror for a change that leaves its branches and tags alone."""
    with lock(config.data_dir, repo_lock_name(name)):
        mirror = Mirror(config.mirror_path(name))
        record = repos.find(db, name)
        mirror_untouched = record is not None and record.stamp == mirror.stamp()
        if record and not mirror_untouched:
            repair(mirror, Ledger(db, record.id))
        yield mirror
        if record:
            kept = kept_tips(mirror.open().refs())
            oldest_kept = kept[0].time if kept else None
            # Without a stamp, the next sync looks at all of a mirror that someone has touched.
            stamp = mirror.stamp() if mirror_untouched else None
            repos.note_upkeep(db, record.id, stamp, oldest_kept)


def drop_kept_tips(mirror: Mirror, ledger: Ledger, tips: Collection[KeptTip]) -> None:
    """Remove these kept tips from the ledger and the mirror. Their objects stay until a pruning."""
    ledger.forget_kept(kept.ref for kept in tips)
    mirror.update_refs([RefUpdate(kept.ref, kept.tip, None) for kept in tips])


def run_upkeep(
    config: Config, db: Database, repo: Repo, *, everything: bool
) -> tuple[int, str | None]:
    """Check a mirror, expire its kept tips and repack it: as far as is due, or `everything`.

    Returns how many kept tips expired, and the damage that was found.
    """
    earliest = clock.observe(db).earliest
    record = repos.find(db, repo.name)
    mirror = Mirror(config.mirror_path(repo.name))
    if not record or not mirror.exists():
        return 0, None

    is_checked = everything or record.damage or record.next_check is None or _is_check_due(record)
    damage = _check(config, db, record, mirror) if is_checked else None
    if damage:  # repacking could destroy what can still be saved
        if record.pool:  # a rebuilt mirror must not get the same packs
            sharing.empty(config, record.pool)
        return 0, damage

    with locked_for_upkeep(config, db, repo.name):
        expired = []
        if everything or not pauses.stops_syncing(db, record.id):
            tips = kept_tips(mirror.open().refs())
            expired = [kept for kept in tips if kept.time + repo.keep_for <= earliest]
        drop_kept_tips(mirror, Ledger(db, record.id), expired)

    # Expired objects wait for the weekly run, since pruning rewrites the whole repository.
    if is_checked or _needs_repack(repo, record):
        _repack_all(config, db, repo, record)
    else:
        _merge_small_packs(config, db, repo.name, mirror)
    return len(expired), None


def _check(config: Config, db: Database, record: RepoRecord, mirror: Mirror) -> str | None:
    """Look for damage in a mirror, and store and return what is found."""
    repos.schedule_check(db, record.id, time.time() + CHECK_EVERY)
    damage = packs.find_damage(mirror)  # it only reads, so syncs go on meanwhile
    if damage:  # perhaps it only saw a sync half way, or what can be mended
        with lock(config.data_dir, repo_lock_name(record.name)):
            repair(mirror, Ledger(db, record.id))
            damage = packs.find_damage(mirror)
    repos.note_damage(db, record.id, damage)
    return damage


def _repack_all(config: Config, db: Database, repo: Repo, record: RepoRecord) -> None:
    """Bring the mirror's pool up to date, and prune the mirror."""
    sharing.join(config, db, repo)
    if record.pool:
        sharing.rebuild(config, db, record.pool, if_due=True)
    prune(config, db, repo.name)
    exports.update(config, db, record.id, repo)  # its last private objects may be gone now


def _merge_small_packs(config: Config, db: Database, name: str, mirror: Mirror) -> None:
    with scratch_in(config.scratch_path) as scratch:
        scratch.borrow(mirror)
        merged = packs.pack_small(scratch, mirror)
        with locked_for_upkeep(config, db, name):
            packs.replace(mirror, scratch, merged)


def prune(config: Config, db: Database, name: str) -> None:
    """Repack a mirror without the objects that nothing needs any more.

    The caller holds the upkeep lock. The repository's lock is taken only at the start, and at the
    end to add what was pushed meanwhile.
    """
    with scratch_in(config.scratch_path) as scratch:
        with locked_for_upkeep(config, db, name) as mirror:
            packed = set(mirror.open().refs().values())
            record = repos.find(db, name)
            if record and record.repack_due:
                repacks.note_begun(db, record.id)
            cleaned_period = None
            if record:
                cleaned_period = publication.period_that_pruning_cleans(db, record.id)
        scratch.borrow(mirror)
        if record and record.pool:
            Pool(config.data_dir, record.pool).lend(scratch)
        packs.pack_all(scratch, mirror, packed)
        with locked_for_upkeep(config, db, name):
            record = repos.find(db, name)
            objects = mirror.open()
            # A journalled batch needs objects at which no ref points yet.
            awaited = Ledger(db, record.id).all_tips() if record else set()
            packs.replace_all(mirror, scratch, packed, {tip for tip in awaited if tip in objects})
    if record and record.repack_due:
        repacks.note_done(db, record.id)
    if record and cleaned_period is not None:
        publication.note_pruned(db, record.id, cleaned_period)
