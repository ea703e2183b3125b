"""`kept drop`: removes old tips at once, with all that we stored of them."""

import re
from functools import partial

from msgspec import Struct

from mirrorbot.commands.erasing import erase_mentions
from mirrorbot.commands.revisions import resolve
from mirrorbot.config import Config
from mirrorbot.errors import UsageError
from mirrorbot.fleet import exports
from mirrorbot.fleet.reconcile import reconcile_or_fail
from mirrorbot.history.graph import Graph
from mirrorbot.mirror import lfs
from mirrorbot.mirror.kept import KEPT, KeptTip, kept_tips
from mirrorbot.mirror.local import Mirror
from mirrorbot.model import Refs
from mirrorbot.store import decisions, repos
from mirrorbot.store.database import Database, erase_free_space, opened
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing import sharing
from mirrorbot.syncing.upkeep import drop_kept_tips, locked_for_upkeep, prune
from mirrorbot.util.locks import lock, upkeep_lock_name


class Purged(Struct, frozen=True):
    """What `kept drop` has destroyed, and what it could not."""

    tips: list[KeptTip]
    commits: int  # how many were pruned
    mails: int  # how many were deleted
    still_reachable: list[str]  # those of the operator's arguments that the mirror still has
    in_forks: dict[str, list[str]]  # for each argument, the forks that still hold it


class _Plan(Struct, frozen=True):
    """What a purge takes out of a mirror."""

    targets: dict[str, str]  # the object that each of the operator's arguments names
    dropped: dict[str, KeptTip]  # by ref
    leaving_tips: set[str]  # the targets, and the tips of the dropped refs
    staying_tips: set[str]  # of all other refs
    commits: set[str]  # those that only the leaving tips reach
    objects: set[str]  # those commits, and the leaving tips that are no commits or are gone


def drop_kept(written: Config, name: str, wanted: tuple[str, ...]) -> Purged:
    """Destroy kept tips, with their objects and all that is stored about them.

    Each of `wanted` is a kept ref, or a commit's id that stands for all kept tips that have it.
    `written` is the config as its files have it.
    """
    with opened(written.data_dir) as db:
        config = reconcile_or_fail(written, db).config
    (repo,) = config.select([name])
    if not _mirror(config, name).exists():
        raise UsageError(f"{name} has no mirror yet, so it has no kept tips")
    with opened(config.data_dir) as db:
        with (
            lock(config.data_dir, upkeep_lock_name(name)),
            locked_for_upkeep(config, db, name) as mirror,
        ):
            record = repos.find(db, name)
            if record and Ledger(db, record.id).read_journal():
                raise UsageError(f"a sync of {name} was interrupted; run `mirrorbot sync` first")
            graph = Graph(mirror.open())
            plan = _plan(graph, wanted)
            # The refs go last, so that the command can be run again after a crash.
            if record:
                decisions.erase(db, record.id, plan.objects, partial(_survivors, graph, plan))
            mails = _erase_stored(config, db, record, plan)
            present = {tip for tip in plan.leaving_tips if tip in graph.objects}
            lfs.remove(mirror, present, plan.staying_tips)
            drop_kept_tips(mirror, Ledger(db, record.id if record else 0), plan.dropped.values())
        forks = _prune_with_forks(config, db, name, set(plan.targets.values()))
        if record:  # its last private kept tip may be gone now
            exports.update(config, db, record.id, repo)
    return Purged(
        tips=list(plan.dropped.values()),
        commits=len(plan.commits),
        mails=mails,
        still_reachable=[each for each in wanted if plan.targets[each] in mirror.open()],
        in_forks={each: _forks_holding(config, forks, plan.targets[each]) for each in wanted},
    )


def _mirror(config: Config, name: str) -> Mirror:
    return Mirror(config.mirror_path(name))


def _plan(graph: Graph, wanted: tuple[str, ...]) -> _Plan:
    """Find what goes and what stays. Raises UsageError for what cannot be dropped."""
    refs = graph.objects.refs()
    targets = {each: _target(graph, refs, each) for each in wanted}
    dropped = {}
    for each, target in targets.items():
        for kept in _kept_tips_for(graph, refs, each, target):
            dropped[kept.ref] = kept
    staying = {tip for ref, tip in refs.items() if ref not in dropped}
    leaving = set(targets.values()) | {kept.tip for kept in dropped.values()}
    commits = graph.only_in(graph.commits_of(leaving), graph.commits_of(staying))
    others = {tip for tip in leaving - staying if graph.peel(tip) != tip}
    return _Plan(targets, dropped, leaving, staying, commits, objects=commits | others)


def _target(graph: Graph, refs: Refs, wanted: str) -> str:
    """Return the id of the object that one of the operator's arguments names."""
    if wanted.startswith(KEPT) and wanted in refs:
        return refs[wanted]
    if re.fullmatch("[0-9a-f]{40}", wanted):  # it may be pruned already, with its mail still stored
        return wanted
    if re.fullmatch("[0-9a-f]{4,39}", wanted):
        found = resolve(graph.objects, wanted)
        if found:
            return found
    raise UsageError(f"{wanted} is neither a kept ref nor a commit id; see `mirrorbot kept list`")


def _kept_tips_for(graph: Graph, refs: Refs, wanted: str, target: str) -> list[KeptTip]:
    """Return the kept tips that an argument stands for: none, if they have expired already."""
    if wanted in refs:
        found = [kept for kept in kept_tips(refs) if kept.ref == wanted]
    else:
        found = [kept for kept in kept_tips(refs) if _contains(graph, kept, target)]
    if found:
        return found
    if target in refs.values() or _reaches(graph, refs, graph.peel(target)):
        raise UsageError(f"{wanted} is still on a branch or tag; remove it upstream and sync first")
    if graph.objects.type_of(target) in ("blob", "tree"):
        raise UsageError(f"{wanted} is no commit; name the commit that added it")
    return []


def _contains(graph: Graph, kept: KeptTip, target: str) -> bool:
    """Whether the kept tip is the target, or has it as a commit in its history."""
    if kept.tip == target:
        return True
    tip_commit = graph.peel(kept.tip)
    if not tip_commit or graph.peel(target) != target:
        return False
    return graph.is_ancestor(target, tip_commit)


def _reaches(graph: Graph, refs: Refs, commit: str | None) -> bool:
    """Whether the commit is in the history of any of the refs."""
    if not commit:
        return False
    return not graph.only_in([commit], graph.commits_of(refs.values()))


def _survivors(graph: Graph, plan: _Plan, purged: str) -> set[str]:
    """Return the newest commits that stay, of those that a purged commit or tag reaches."""
    tip = graph.peel(purged)
    if not tip:
        return set()
    going = graph.oldest_first(tip, plan.commits)
    return {tip}.union(*map(graph.parents, going)) - plan.commits


def _erase_stored(config: Config, db: Database, record: RepoRecord | None, plan: _Plan) -> int:
    """Take what goes out of the database, and return the number of deleted mails."""
    mails = 0
    if record:
        with lock(config.data_dir, "digests"):
            mails = erase_mentions(db, record.id, plan.objects, set(plan.dropped))
    erase_free_space(db)
    return mails


def _prune_with_forks(config: Config, db: Database, name: str, targets: set[str]) -> list[str]:
    """Prune the mirror and its forks, and return the names of the forks.

    All that share packs with it, or did, have the objects too.
    """
    family = _family(config, db, name, targets)
    givers = {repo.name for repo in config.repos if repo.share_objects}
    undamaged = {member: record for member, record in family.items() if not record.damage}
    for root in {record.pool for record in family.values() if record.pool}:
        for member, record in undamaged.items():
            if record.pool == root:
                sharing.note_needs(config, db, record, root, giving=member in givers)
        sharing.rebuild(config, db, root)
    for member in dict.fromkeys([name, *undamaged]):
        with lock(config.data_dir, upkeep_lock_name(member)):
            prune(config, db, member)
    return [member for member in family if member != name]


def _family(config: Config, db: Database, name: str, targets: set[str]) -> dict[str, RepoRecord]:
    """Find the mirrors in this one's pool, and those that await a repack and have a target."""
    own = repos.find(db, name)
    in_pool = repos.in_pool(db, own.pool) if own and own.pool else {}
    family = {}
    for member, record in (in_pool | repos.to_repack(db)).items():
        mirror = _mirror(config, member)
        if not mirror.exists():
            continue
        if member in in_pool or any(target in mirror.open() for target in targets):
            family[member] = record
    return family


def _forks_holding(config: Config, forks: list[str], target: str) -> list[str]:
    """Name the forks whose own refs keep the object, or else all that still have it."""
    having = [fork for fork in forks if target in _mirror(config, fork).open()]
    keeping = [fork for fork in having if _refs_keep(_mirror(config, fork), target)]
    return keeping or having


def _refs_keep(mirror: Mirror, target: str) -> bool:
    """Whether a ref points at the object, or has it as a commit in its history."""
    graph = Graph(mirror.open())
    refs = graph.objects.refs()
    if target in refs.values():
        return True
    return graph.peel(target) == target and _reaches(graph, refs, target)
