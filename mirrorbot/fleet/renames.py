"""Keeps a repository's mirror and ledger when its name in the config changes."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.config.outlets import Outlet
from mirrorbot.errors import ConfigError
from mirrorbot.store import old_names, repos
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.locks import lock, repo_lock_name, try_lock, upkeep_lock_name
from mirrorbot.util.urls import parse_url

# The ways to tell that a record is a configured repository's, the surest first. Each makes a key
# from a name, an upstream and an origin, and the two must have the same key. None matches nothing.
_MakeKey = Callable[[str, str, str | None], Hashable]
_KEYS: tuple[_MakeKey, ...] = (
    lambda name, upstream, origin: origin,
    lambda name, upstream, origin: (name, upstream),
    lambda name, upstream, origin: (name, parse_url(upstream).identity),
    lambda name, upstream, origin: parse_url(upstream).identity,
    lambda name, upstream, origin: name,
)
_FindPairs = Callable[[list[Repo], list[RepoRecord]], dict[str, RepoRecord]]


def match(
    db: Database, configured: Iterable[Repo], records: Iterable[RepoRecord]
) -> dict[str, RepoRecord]:
    """Return each configured name's record, by the surest of the ways that finds one."""
    matched: dict[str, RepoRecord] = {}
    repos_left, records_left = list(configured), list(records)
    ways: list[_FindPairs] = [partial(_match_by, make_key, db) for make_key in _KEYS]
    ways.insert(1, _match_by_symlinks)  # only the origin is surer
    for find_pairs in ways:
        matched |= find_pairs(repos_left, records_left)
        repos_left = [repo for repo in repos_left if repo.name not in matched]
        if not repos_left:
            break
        taken = {record.id for record in matched.values()}
        records_left = [record for record in records_left if record.id not in taken]
    return matched


def _match_by(
    make_key: _MakeKey, db: Database, configured: list[Repo], records: list[RepoRecord]
) -> dict[str, RepoRecord]:
    """Pair repositories with records that have the same key. Each record is given out once."""
    free = {make_key(record.name, record.upstream, record.origin): record for record in records}
    free.pop(None, None)
    matched = {}
    for repo in configured:
        if not free:
            break
        key = make_key(repo.name, repo.upstream.clean, repos.origin_of(repo))
        if key in free and not _is_another(db, free[key], repo):
            matched[repo.name] = free.pop(key)
    return matched


def _match_by_symlinks(configured: list[Repo], records: list[RepoRecord]) -> dict[str, RepoRecord]:
    """Pair a manifest's entries with the records whose names are among their symlinks.

    A manifest has no ids, so that is how a rename shows in it.
    """
    free = {(record.source, record.name): record for record in records}
    matched = {}
    for repo in configured:
        if not isinstance(repo, DiscoveredRepo):
            continue
        old_name = next((name for name in repo.symlinks if (repo.source, name) in free), None)
        if old_name:
            matched[repo.name] = free.pop((repo.source, old_name))
    return matched


def _is_another(db: Database, record: RepoRecord, repo: Repo) -> bool:
    """Whether the record cannot be that repository's, whatever their names."""
    origin = repos.origin_of(repo)
    if origin and record.origin:
        if origin == record.origin:
            return False
        if origin.split("#")[0] == record.origin.split("#")[0]:
            return True  # the same forge gives them different ids
    if repo.private is not False or record.upstream == repo.upstream.clean:
        return False
    # A public repository from elsewhere must not inherit a private one's history.
    has_moved = parse_url(record.upstream).identity != repo.upstream.identity
    return has_moved and publication.visibility_of(db, record.id).has_private_past


def moving(
    configured: Sequence[Repo], matched: dict[str, RepoRecord], by_name: dict[str, RepoRecord]
) -> set[str]:
    """Return the names, old and new, that `follow` would touch."""
    names = {record.name for record in _in_the_way(configured, matched, by_name)}
    for name, record in matched.items():
        if record.name != name:
            names |= {name, record.name}
    return names


def _in_the_way(
    configured: Sequence[Repo], matched: dict[str, RepoRecord], by_name: dict[str, RepoRecord]
) -> list[RepoRecord]:
    """Return the records whose name now belongs to another repository."""
    named = (by_name[repo.name] for repo in configured if repo.name in by_name)
    return [record for record in named if matched.get(record.name) is not record]


def follow(config: Config, db: Database, *, wait: bool) -> None:
    """Give each record and mirror its configured name. Without `wait`, skip those in use.

    Raises ConfigError if a folder is in the way of one, after the others are done.
    """
    with ExitStack() as held:
        if not _take_locks(held, config, ["renames"], wait=wait):
            return
        # Whatever is in the way steps aside first: an orphan for good, a swapped name for now.
        by_name = repos.by_name(db)
        matched = match(db, config.repos, by_name.values())
        for record in _in_the_way(config.repos, matched, by_name):
            _rename(config, db, record, record.name + _set_aside_suffix(record), wait=wait)

        clashes = []
        for name, earlier in matched.items():
            if earlier.name == name or repos.find(db, name):  # it is done, or still in the way
                continue
            record = repos.with_id(db, earlier.id)
            if config.mirror_path(name).exists() and config.mirror_path(record.name).exists():
                clashes.append(
                    f"{record.name} cannot be renamed to {name}: move "
                    f"{config.mirror_path(name)} out of the way, or choose another name"
                )
            else:
                _rename(config, db, record, name, wait=wait)
    if clashes:
        raise ConfigError(clashes[0])


def _rename(config: Config, db: Database, record: RepoRecord, name: str, *, wait: bool) -> None:
    """Rename one mirror and its record. Without `wait`, do nothing if it is in use."""
    with ExitStack() as held:
        locks = [upkeep_lock_name(record.name), repo_lock_name(record.name)]
        if not _take_locks(held, config, locks, wait=wait):
            return
        # The folder first: after a crash in between, the next run finds only the record to change.
        source = config.mirror_path(record.name)
        if source.exists():
            config.mirror_path(name).parent.mkdir(parents=True, exist_ok=True)
            source.rename(config.mirror_path(name))
        with transaction(db):
            was_set_aside = record.name.endswith(_set_aside_suffix(record))
            if publication.is_open(db, record.id, Outlet.PAGES) and not was_set_aside:
                old_names.add(db, record.name, record.id)
            repos.rename(db, record.id, name)


def _set_aside_suffix(record: RepoRecord) -> str:
    """Return what is added to the name of a mirror that is in another's way."""
    return f".replaced-{record.id}"


def _take_locks(held: ExitStack, config: Config, names: list[str], *, wait: bool) -> bool:
    """Take these locks, and return whether all are ours now."""
    for name in names:
        if wait:
            held.enter_context(lock(config.data_dir, name))
        elif not held.enter_context(try_lock(config.data_dir, name)):
            return False
    return True
