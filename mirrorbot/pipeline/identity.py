"""Keeps a repository's mirror and ledger when its name in the config changes."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from mirrorbot.config import Config, Repo
from mirrorbot.errors import ConfigError
from mirrorbot.locks import lock, repo_lock
from mirrorbot.store import repos
from mirrorbot.store.database import Database
from mirrorbot.store.repos import RepoRecord
from mirrorbot.urls import parse_url

_Key = Callable[[str, str], Hashable]  # from a name and an upstream
_KEYS: tuple[_Key, ...] = (
    lambda name, upstream: (name, upstream),
    lambda name, upstream: (name, parse_url(upstream).identity),
    lambda name, upstream: parse_url(upstream).identity,
    lambda name, upstream: name,
)


def match(configured: Iterable[Repo], records: Iterable[RepoRecord]) -> dict[str, RepoRecord]:
    """Each configured name's record: by name and upstream, else by upstream, else by name."""
    matched: dict[str, RepoRecord] = {}
    open_repos, open_records = list(configured), list(records)
    for key in _KEYS:
        free = {key(record.name, record.upstream): record for record in open_records}
        for repo in open_repos if free else ():
            if record := free.pop(key(repo.name, repo.upstream.clean), None):
                matched[repo.name] = record
        taken = {record.id for record in matched.values()}
        open_repos = [repo for repo in open_repos if repo.name not in matched]
        open_records = [record for record in open_records if record.id not in taken]
        if not open_repos:
            break
    return matched


def follow_renames(config: Config, db: Database) -> None:
    def renamed() -> dict[str, RepoRecord]:
        matched = match(config.repos, repos.by_name(db).values())
        return {name: record for name, record in matched.items() if record.name != name}

    if not renamed():
        return
    with lock(config.data_dir, "renames"):
        moves, records = renamed(), repos.by_name(db)
        vacated = {record.name for record in moves.values()}
        for name, record in moves.items():
            both = all(config.mirror_path(each).exists() for each in (name, record.name))
            if name not in vacated and (name in records or both):
                raise ConfigError(
                    f"{record.name} cannot be renamed to {name}: {config.mirror_path(name)} is "
                    "another repository's mirror; choose another name"
                )
        # Those in another's way step aside first, so that two can swap names.
        for record in moves.values():
            if record.name in moves:
                _rename(config, db, record, f".renaming-{record.id}")
        for name, record in renamed().items():
            _rename(config, db, record, name)


def _rename(config: Config, db: Database, record: RepoRecord, name: str) -> None:
    """The folder first: after a crash in between, the next run finds only the record to change."""
    with lock(config.data_dir, repo_lock(record.name)):
        source: Path = config.mirror_path(record.name)
        if source.exists():
            config.mirror_path(name).parent.mkdir(parents=True, exist_ok=True)
            source.rename(config.mirror_path(name))
        repos.update(db, record.id, name=name)
