"""Does the work of `share_objects`: what a repository takes from its pool, and what it gives."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.config.outlets import Outlet
from mirrorbot.errors import GitError
from mirrorbot.git import as_lines, run_git
from mirrorbot.mirror.local import SHARED, Mirror
from mirrorbot.mirror.packs import write_pack
from mirrorbot.mirror.pool import Pool
from mirrorbot.mirror.scratch import Scratch, scratch_in
from mirrorbot.model import Listing
from mirrorbot.store import pools, repacks, repos
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing.values import Snapshot, Workplace
from mirrorbot.util.locks import lock
from mirrorbot.util.timing import is_recent

_REBUILT_EVERY = 7 * 86400
_MOST_PACKS = 30
_WORTH_A_PACK = 0.01  # of the pool's size; each pack costs every member a link and a lookup


def _family(repo: Repo) -> str:
    """Return a name that the forks of one repository are likely to have in common."""
    if isinstance(repo, DiscoveredRepo) and repo.family:
        return repo.family
    return repo.upstream.last_part.lower()


def _may_give(db: Database, record: RepoRecord) -> bool:
    return publication.is_open(db, record.id, Outlet.SHARED_OBJECTS)


@contextmanager
def founders_first(config: Config, db: Database, repo: Repo, record: RepoRecord) -> Iterator[None]:
    """Make new forks take turns at their first sync, so that only one fetches their history."""
    with ExitStack() as held:
        if repo.share_objects and record.never_synced:
            held.enter_context(lock(config.data_dir, f"family {_family(repo)}"))
            if not _may_give(db, record) or pools.likely_pool(db, _family(repo), []):
                held.close()  # it will found no pool, so the others need not wait for it
        yield


def borrow(work: Workplace, snapshot: Snapshot, target: Listing) -> set[str]:
    """Lend the scratch a pool's packs, and return their tips. A wrong guess does no harm."""
    if not work.repo.share_objects or not target.refs:
        return set()
    db = work.ledger.db
    root = snapshot.record.pool or pools.likely_pool(db, _family(work.repo), target.refs.values())
    if not root:
        return set()
    with suppress(GitError):  # upkeep reports it
        Pool(work.config.data_dir, root).lend(work.scratch, work.mirror)
    if snapshot.mirror_refs and not work.scratch.packs():  # the pool has nothing that it lacks
        return set()
    return {tip for tip in pools.tips(db, root) if tip in work.scratch.objects}


def start_or_join_pool(work: Workplace, record: RepoRecord) -> None:
    """Start or join a pool, after the first sync that brings history.

    Upkeep then lets go of the mirror's own copy.
    """
    db = work.ledger.db
    if record.never_synced and work.mirror.alternates.exists():
        repacks.note_due(db, record.id)
    if not work.repo.share_objects or record.pool or not work.mirror.exists():
        return
    # A pool of "" means that the mirror had no root commit when it last tried to join.
    if record.pool is None or _root(work.mirror):
        repacks.note_due(db, record.id)
        with suppress(GitError):
            join(work.config, db, work.repo)


def join(config: Config, db: Database, repo: Repo) -> None:
    """Have a repository join the pool of its root commit, or leave it, as the config says."""
    record = repos.find(db, repo.name)
    if not record or (record.pool is None and not repo.share_objects):
        return
    root = _root(Mirror(config.mirror_path(repo.name))) if repo.share_objects else None
    gives = _may_give(db, record)
    if root != record.pool or not gives:
        pools.take_back(db, record.id)
    if root and gives:
        note_needs(config, db, record, root, giving=True)
        pools.note_family(db, _family(repo), root)
    else:
        pools.join(db, record.id, root, [])
    if record.pool and pools.taint_of(db, record.pool):
        rebuild(config, db, record.pool)


def empty(config: Config, root: str) -> None:
    """Take all packs out of a pool."""
    with lock(config.data_dir, f"pool {root}"):
        Pool(config.data_dir, root).replace(None)


def _root(mirror: Mirror) -> str:
    """Return the first commit of the default branch, or "" if it has none."""
    options = "--first-parent", "--max-parents=0", "--ignore-missing"
    return run_git(mirror.path, "rev-list", *options, "HEAD", "--").decode().strip()


def note_needs(
    config: Config, db: Database, record: RepoRecord, root: str, *, giving: bool
) -> None:
    """Note what a repository's present refs need of the pool. If `giving`, add what it lacks.

    Kept tips and held commits are never added.
    """
    pool = Pool(config.data_dir, root)
    with lock(config.data_dir, f"pool {root}"), scratch_in(config.scratch_path) as scratch:
        with transaction(db, writes=False):  # the refs as of the gate's answer
            if not _may_give(db, record):
                return
            refs = Ledger(db, record.id).refs()
        pool.lend(scratch)
        with scratch_in(config.scratch_path) as own:
            own.borrow(Mirror(config.mirror_path(record.name)))
            pool.lend(own)
            tips = {tip for tip in refs.values() if tip in own.objects}
            in_pool = {tip for tip in tips | pools.tips(db, root) if tip in scratch.objects}
            needed = _needed_of_pool(pool, own, tips, in_pool, giving=giving)
        with transaction(db):
            pools.join(db, record.id, root, needed)
            if not _may_give(db, record):  # it has closed meanwhile
                pools.take_back(db, record.id)


def _needed_of_pool(
    pool: Pool, scratch: Scratch, tips: set[str], in_pool: set[str], *, giving: bool
) -> set[str]:
    """Give the pool the tips that it lacks, if `giving`, and return where they lead into it."""
    lacking = tips - in_pool
    if not lacking:
        return tips
    revisions = [*lacking, *(f"^{tip}" for tip in in_pool)]
    if giving and _give(pool, scratch, revisions):
        return tips
    return (tips & in_pool) | _boundary(scratch, revisions)


def _give(pool: Pool, scratch: Scratch, revisions: list[str]) -> bool:
    """Add a pack of these revisions to the pool, unless it is too small. Return True if added."""
    size = pool.size()
    names = write_pack(scratch.path, ["--revs"], revisions)
    packs = [scratch.path / f"objects/pack/pack-{name}.pack" for name in names]
    if not packs or packs[0].stat().st_size < size * _WORTH_A_PACK:
        return False
    pool.add(packs[0])
    return True


def _boundary(scratch: Scratch, revisions: list[str]) -> set[str]:
    """Return the excluded commits that are parents of the included ones."""
    listed = run_git(scratch.path, "rev-list", "--boundary", "--stdin", stdin=as_lines(revisions))
    return {line[1:] for line in listed.decode().split() if line.startswith("-")}


def rebuild(config: Config, db: Database, root: str, *, if_due: bool = False) -> None:
    """Rewrite a pool as one pack, without what no public member needs any more.

    With `if_due`, that is done only if it is old, has many packs, or holds what was taken back.
    """
    pool = Pool(config.data_dir, root)
    with lock(config.data_dir, f"pool {root}"):
        taint = pools.taint_of(db, root)
        if not taint and (not pool.packs() or (if_due and not _is_due_for_rebuild(pool))):
            return
        for record in repos.in_pool(db, root).values():
            if not config.mirror_path(record.name).exists():
                pools.join(db, record.id, root, [])
        with scratch_in(config.scratch_path) as scratch:
            pool.lend(scratch)
            scratch.set_refs(tip for tip in pools.tips(db, root) if tip in scratch.objects)
            with suppress(GitError):  # the members then fill it anew
                write_pack(scratch.path, ["--all", "--write-bitmap-index"], [])
            written = [pack for pack in scratch.packs() if not pack.name.startswith(SHARED)]
            pool.replace(written[0] if written else None)
        pools.note_rebuilt(db, root, taint)


def _is_due_for_rebuild(pool: Pool) -> bool:
    return len(pool.packs()) >= _MOST_PACKS or not is_recent(pool.began(), _REBUILT_EVERY)
