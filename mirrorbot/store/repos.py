"""Stores each repository's identity, and how its last sync went.

`overviews.py` and `repacks.py` work on the same table.
"""

import time
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec import Struct, field, json

from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.config.repos import Repo
from mirrorbot.model import AsfSettings, RefState, TransportNotes
from mirrorbot.store import pauses
from mirrorbot.store.database import Database, Row, transaction
from mirrorbot.util.logs import printable

_MOST_SKIPPED_REFS = 10  # whose reasons are stored
# The column is NULL, or a JSON object. An empty one has two characters.
SQL_LACKS_LFS_OBJECTS = "(coalesce(length(lfs_missing), 2) > 2)"


class RepoRecord(Struct, frozen=True):
    """What the store knows of one repository. Each field is the column of that name."""

    name: str
    upstream: str
    id: int = 0  # 0: not in the database yet
    patterns: tuple[str, ...] | None = None  # the `refs` setting of the last sync
    listing: str | None = None  # a digest of the upstream listing that the ledger stands for
    stamp: str | None = None  # of the mirror, as the last sync left it
    last_attempt: float | None = None
    last_success: float | None = None
    error: str | None = None
    warning: str | None = None
    oldest_kept: float | None = None  # when its oldest kept tip was saved
    next_check: float | None = None  # when the mirror is next checked for damage
    damage: str | None = None  # what such a check has found
    uses_lfs: bool = False
    has_lfs_objects: bool = False  # all of them, as of the last sync
    origin: str | None = None  # of a discovered one: its forge, and its id there
    added: float | None = None
    last_event: float | None = None  # the last push that a webhook has reported
    last_webhook: float | None = None
    stale: bool = False  # as the last alert has said
    source: str | None = None  # the key of the `[[discover]]` that found it
    skipped: str | None = None  # why some refs of upstream are not mirrored, a line for each
    resumed_at: int = 0  # the id of the newest mail when it was last resumed
    modified: float | None = None  # when its refs last changed
    exported: str | None = None  # what its files for cgit stand for; see fleet/exports.py
    pool: str | None = None  # its root commit; empty if it has none
    repack_due: bool = False
    moved_to: str | None = None  # the new address to which its upstream redirects
    move_doubts: int = 0  # the number of clues to such a move that are not looked into yet
    asf_yaml: AsfSettings = field(default_factory=AsfSettings)
    transport: TransportNotes = field(default_factory=TransportNotes)
    lfs_missing: dict[str, str] = field(default_factory=dict)  # each missing object's pointer

    @property
    def never_synced(self) -> bool:
        return self.patterns is None


_FIELDS = RepoRecord.__struct_fields__
_COLUMNS = ", ".join(_FIELDS)
# Thousands of repositories have the same patterns and settings, so each value is decoded once.
_read_patterns = lru_cache(maxsize=64)(json.Decoder(tuple[str, ...]).decode)
_JSON_COLUMNS: dict[int, Callable[[bytes], object]] = {  # each one's position and decoder
    _FIELDS.index("asf_yaml"): lru_cache(maxsize=8)(json.Decoder(AsfSettings).decode),
    _FIELDS.index("transport"): json.Decoder(TransportNotes).decode,
    _FIELDS.index("lfs_missing"): json.Decoder(dict[str, str]).decode,
}
_PATTERNS = _FIELDS.index("patterns")


def _record(row: Row) -> RepoRecord:
    """Turn a row of `_COLUMNS` into a record. It goes by positions, which is fastest."""
    values = list(row)
    if values[_PATTERNS]:
        values[_PATTERNS] = _read_patterns(values[_PATTERNS])
    for position, read in _JSON_COLUMNS.items():
        values[position] = read(values[position] or b"{}")
    return RepoRecord(*values)


def _select(db: Database, condition: str, *parameters: object) -> dict[str, RepoRecord]:
    """Return the records that meet an SQL condition, by their names and in that order."""
    rows = db.execute(f"SELECT {_COLUMNS} FROM repo WHERE {condition} ORDER BY name", parameters)
    return {row["name"]: _record(row) for row in rows}


def find(db: Database, name: str) -> RepoRecord | None:
    return _select(db, "name = ?", name).get(name)


def with_id(db: Database, repo_id: int) -> RepoRecord:
    (record,) = _select(db, "id = ?", repo_id).values()
    return record


def by_name(db: Database) -> dict[str, RepoRecord]:
    """Return the records of all repositories, by their names."""
    return _select(db, "TRUE")


def awake(db: Database) -> dict[str, RepoRecord]:
    """Return the records of the repositories that do not rest, by their names."""
    return _select(db, "id NOT IN (SELECT repo_id FROM resting)")


def to_repack(db: Database) -> dict[str, RepoRecord]:
    """Return the repositories whose repack is due, by their names."""
    return _select(db, "repack_due")


def in_pool(db: Database, pool: str) -> dict[str, RepoRecord]:
    return _select(db, "pool = ?", pool)


def exported(db: Database) -> dict[str, RepoRecord]:
    """Return the repositories that are or were exported, by their names."""
    return _select(db, "exported NOTNULL")


def add(db: Database, repo: Repo) -> RepoRecord:
    """Store a new repository, and return its record."""
    (row,) = db.execute(
        "INSERT INTO repo (name, upstream, origin, source, added) VALUES (?, ?, ?, ?, ?)"
        f" RETURNING {_COLUMNS}",
        [repo.name, *_address_of(repo), time.time()],
    )
    return _record(row)


def note_address(db: Database, repo_id: int, repo: Repo) -> RepoRecord:
    """Store where a repository is now, and forget what was learnt about the old server."""
    upstream, origin, source = _address_of(repo)
    db.execute(
        "UPDATE repo SET transport = NULL, moved_to = NULL, move_doubts = 0"
        " WHERE id = ? AND upstream != ?",
        [repo_id, upstream],
    )
    (row,) = db.execute(
        f"UPDATE repo SET upstream = ?, origin = ?, source = ? WHERE id = ? RETURNING {_COLUMNS}",
        [upstream, origin, source, repo_id],
    )
    return _record(row)


def has_address_of(record: RepoRecord, repo: Repo) -> bool:
    """Whether a record has the upstream, origin and source of these settings."""
    return (record.upstream, record.origin, record.source) == _address_of(repo)


def _address_of(repo: Repo) -> tuple[str, str | None, str | None]:
    """Return a repository's upstream, origin and source. Only a discovered one has the last two."""
    if isinstance(repo, DiscoveredRepo):
        return repo.upstream.clean, repo.origin, repo.source
    return repo.upstream.clean, None, None


def origin_of(repo: Repo) -> str | None:
    """Return the forge and id of a discovered repository, or None for any other."""
    return repo.origin if isinstance(repo, DiscoveredRepo) else None


def asf_settings(db: Database) -> dict[int, AsfSettings]:
    """Return what each repository's .asf.yaml says, by the repository's id."""
    rows = db.execute("SELECT id, asf_yaml FROM repo WHERE asf_yaml NOTNULL")
    return {repo_id: json.decode(stored, type=AsfSettings) for repo_id, stored in rows}


def identities(db: Database) -> dict[tuple[str, str], int]:
    """Return each repository's id, by its name and upstream."""
    rows = db.execute("SELECT name, upstream, id FROM repo")
    return {(name, upstream): repo_id for name, upstream, repo_id in rows}


def former_names_of(db: Database, repo_id: int) -> list[str]:
    """Return all names that a repository had. `old_names.py` has only those that were public."""
    rows = db.execute("SELECT name FROM former_name WHERE repo_id = ?", [repo_id])
    return [name for (name,) in rows]


def former_names(db: Database) -> dict[int, list[str]]:
    """Return the former names of each repository that has any, by its id."""
    names: dict[int, list[str]] = {}
    for repo_id, name in db.execute("SELECT repo_id, name FROM former_name"):
        names.setdefault(repo_id, []).append(name)
    return names


# A repository is at rest if a sync has nothing to do or to report unless upstream has changed.
# Whatever gives a sync other work belongs here: see syncing/idle.py.
SQL_IS_AT_REST = f"""(
    listing NOTNULL AND stamp NOTNULL AND next_check NOTNULL AND repo.error ISNULL AND damage ISNULL
    AND NOT {SQL_LACKS_LFS_OBJECTS} AND NOT move_doubts
    AND NOT EXISTS (SELECT 1 FROM hold WHERE repo_id = repo.id)
    AND NOT EXISTS (SELECT 1 FROM event WHERE repo_id = repo.id)
    AND NOT EXISTS (SELECT 1 FROM activity WHERE repo_id = repo.id)
    AND NOT EXISTS (SELECT 1 FROM pause WHERE repo_id = repo.id AND cause = 'flood')
    AND NOT EXISTS (SELECT 1 FROM visibility WHERE repo_id = repo.id AND state = 'opening')
    AND NOT {pauses.sql_is_paused("repo.id", "all")})"""


def is_at_rest(db: Database, repo_id: int) -> bool:
    """Whether a sync would have nothing to do or to report, unless upstream has changed."""
    return bool(db.value(f"SELECT {SQL_IS_AT_REST} FROM repo WHERE id = ?", [repo_id]))


def all_at_rest(db: Database) -> set[int]:
    """Return the ids of the repositories that are at rest."""
    return {repo_id for (repo_id,) in db.execute(f"SELECT id FROM repo WHERE {SQL_IS_AT_REST}")}


def last_attempt(db: Database) -> float:
    """Return when any repository was last synced or tried, or 0."""
    return db.value("SELECT max(last_attempt) FROM repo") or 0.0


def troubled(db: Database) -> dict[str, RepoRecord]:
    """Return the repositories that fail, or that were last reported as stale."""
    return _select(db, "error IS NOT NULL OR stale")


def _update(db: Database, repo_id: int, **columns: str | bytes | float | None) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    with transaction(db):
        db.execute(f"UPDATE repo SET {assignments} WHERE id = ?", [*columns.values(), repo_id])


def _printable_or_none(text: str | None) -> str | None:
    return None if text is None else printable(text)


def note_success(db: Database, repo_id: int, now: float, listing: str, stamp: str | None) -> None:
    """Note a sync that went well, with the digest of its listing and the mirror's stamp."""
    _update(
        db, repo_id, last_attempt=now, last_success=now, error=None, listing=listing, stamp=stamp
    )


def note_upstream_state(db: Database, repo_id: int, state: RefState) -> None:
    """Store upstream's fingerprint and HEAD, for comparing with its manifest."""
    head = _printable_or_none(state.head)
    _update(db, repo_id, upstream_fingerprint=state.fingerprint, upstream_head=head)


def note_exported(db: Database, repo_id: int, exported: str | None) -> None:
    _update(db, repo_id, exported=exported)


def note_idle(db: Database, records: Iterable[RepoRecord], now: float) -> None:
    """Note a success for each of these repositories, which a poll in bulk has found idle.

    That poll holds no lock, so one that has been synced since its record was read is left alone.
    """
    with transaction(db):
        db.executemany(
            "UPDATE repo SET last_attempt = ?, last_success = ?"
            " WHERE id = ? AND last_attempt = ? AND stamp = ?",
            [(now, now, record.id, record.last_attempt, record.stamp) for record in records],
        )


def note_quiet(db: Database, repo_ids: Iterable[int], now: float) -> None:
    """Note a success for each of these repositories, in which their forge has shown no change."""
    with transaction(db):
        db.executemany(
            "UPDATE repo SET last_attempt = :now, last_success = :now"
            " WHERE id = :id AND last_success < :now AND error ISNULL",
            [{"now": now, "id": repo_id} for repo_id in repo_ids],
        )


def note_failure(db: Database, repo_id: int, now: float, error: str) -> None:
    _update(db, repo_id, last_attempt=now, error=printable(error))


def note_warning(db: Database, repo_id: int, warning: str | None) -> None:
    _update(db, repo_id, warning=_printable_or_none(warning))


def note_skipped(db: Database, repo_id: int, reasons: list[str]) -> None:
    """Store why refs of upstream are not mirrored: the first few reasons, and how many follow."""
    lines = [printable(reason) for reason in reasons[:_MOST_SKIPPED_REFS]]
    if len(reasons) > _MOST_SKIPPED_REFS:
        lines.append(f"and {len(reasons) - _MOST_SKIPPED_REFS:,} more refs are not mirrored")
    _update(db, repo_id, skipped="\n".join(lines) or None)


def note_held(db: Database, repo_id: int, now: float) -> None:
    """Note that upstream has answered, but that a hold keeps the mirror from following it."""
    _update(db, repo_id, last_attempt=now, error=None, listing=None)


def note_webhook(db: Database, repo_id: int, now: float) -> None:
    _update(db, repo_id, last_webhook=now)


def note_stale(db: Database, repo_id: int, stale: bool) -> None:
    _update(db, repo_id, stale=stale)


def note_damage(db: Database, repo_id: int, damage: str | None) -> None:
    _update(db, repo_id, damage=_printable_or_none(damage))


def note_asf_yaml(db: Database, repo_id: int, settings: AsfSettings) -> None:
    _update(db, repo_id, asf_yaml=json.encode(settings))


def note_uses_lfs(db: Database, repo_id: int, uses_lfs: bool) -> None:
    _update(db, repo_id, uses_lfs=uses_lfs)


def note_lfs_objects(db: Database, repo_id: int, complete: bool) -> None:
    """Note whether the mirror has all its LFS objects."""
    _update(db, repo_id, has_lfs_objects=complete)


def note_lfs_missing(db: Database, repo_id: int, missing: dict[str, str]) -> None:
    _update(db, repo_id, lfs_missing=json.encode(missing))


def note_transport(db: Database, repo_id: int, notes: TransportNotes) -> None:
    _update(db, repo_id, transport=json.encode(notes))


def note_upkeep(db: Database, repo_id: int, stamp: str | None, oldest_kept: float | None) -> None:
    """Store the mirror's stamp after upkeep, and the time of its oldest kept tip."""
    _update(db, repo_id, stamp=stamp, oldest_kept=oldest_kept)


def schedule_check(db: Database, repo_id: int, when: float) -> None:
    """Set when the mirror is next checked for damage."""
    _update(db, repo_id, next_check=when)


def rename(db: Database, repo_id: int, name: str) -> None:
    """Give a repository a new name, and remember the old one."""
    with transaction(db):
        query = "INSERT OR IGNORE INTO former_name SELECT id, name FROM repo WHERE id = ?"
        db.execute(query, [repo_id])
        _update(db, repo_id, name=name)
