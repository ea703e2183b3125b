"""Opens the SQLite file and brings its schema up to date. No other module sees sqlite3."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from mirrorbot.errors import StoreError, UsageError
from mirrorbot.store.migrations import MIGRATIONS
from mirrorbot.util.locks import lock

FILE_NAME = "mirrorbot.db"
R = TypeVar("R")
Row = sqlite3.Row
Parameters = Sequence[object] | Mapping[str, object]


class Database:
    """A connection to the database, whose methods are for the store alone.

    Whatever goes wrong in them is raised as a StoreError.
    """

    def __init__(self, path: Path, *, in_memory: bool = False) -> None:
        self.path = path
        self.is_read_only = False
        self.is_in_memory = in_memory
        self._is_durable: bool | None = None  # None: it has not been set
        file = ":memory:" if in_memory else path
        self._sqlite = self._guarded(
            lambda: sqlite3.connect(file, timeout=120, isolation_level=None)
        )
        self._sqlite.row_factory = Row

    def execute(self, query: str, parameters: Parameters = ()) -> list[Row]:
        """Run one statement, and return all its rows."""
        return self._guarded(lambda: self._sqlite.execute(query, parameters).fetchall())

    def row(self, query: str, parameters: Parameters = ()) -> Row | None:
        """Return the first row of a query, or None if it has none."""
        rows = self.execute(query, parameters)
        return rows[0] if rows else None

    def value(self, query: str, parameters: Parameters = ()) -> Any:
        """Return the first column of a query's first row, or None if it has no row."""
        row = self.row(query, parameters)
        return row[0] if row else None

    def executemany(self, query: str, rows: Iterable[Parameters]) -> None:
        self._guarded(lambda: self._sqlite.executemany(query, rows))

    def script(self, text: str) -> None:
        """Run several statements. A transaction that is open is committed first."""
        self._guarded(lambda: self._sqlite.executescript(text))

    def copy_to_memory(self) -> "Database":
        copy = Database(self.path, in_memory=True)
        self._guarded(lambda: self._sqlite.backup(copy._sqlite))
        return copy

    @property
    def in_transaction(self) -> bool:
        return self._sqlite.in_transaction

    def set_durability(self, durable: bool) -> None:
        """Set whether the commits from now on are flushed to the disk."""
        if durable != self._is_durable:
            self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._is_durable = durable

    def close(self) -> None:
        self._sqlite.close()

    def _guarded(self, work: Callable[[], R]) -> R:
        try:
            return work()
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from None


def connect(data_dir: Path, *, read_only: bool = False) -> Database:
    """Open the database of a data folder, and create or migrate it if that is needed.

    `read_only` leaves the disk alone: what is missing or old is made good in memory. Raises
    UsageError if the file is from a newer release.
    """
    path = data_dir / FILE_NAME
    if not read_only:
        data_dir.mkdir(parents=True, exist_ok=True)
    db = Database(path, in_memory=read_only and not path.exists())
    try:
        is_old = _version(db) < len(MIGRATIONS)
        if is_old and read_only:
            with closing(db):
                db = db.copy_to_memory()
            _migrate(db)
        elif is_old:
            with lock(data_dir, "schema"):
                db.script("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
                _migrate(db)
        db.script("PRAGMA foreign_keys = ON")
        db.set_durability(False)
        db.execute(f"PRAGMA query_only = {read_only}")
        db.is_read_only = read_only
    except BaseException:
        db.close()
        raise
    return db


def throwaway_copy(data_dir: Path) -> closing[Database]:
    """Open a copy of the database that can be changed, and that is gone once it is closed."""
    with opened(data_dir, read_only=True) as original:
        copy = original.copy_to_memory()
    copy.script("PRAGMA foreign_keys = ON")
    return closing(copy)


def opened(data_dir: Path, *, read_only: bool = False) -> closing[Database]:
    """Connect to the database for the length of a `with` block."""
    return closing(connect(data_dir, read_only=read_only))


@contextmanager
def transaction(db: Database, *, durable: bool = False, writes: bool = True) -> Iterator[None]:
    """Make the block one transaction, or a part of the one that is open already.

    Every commit survives kill -9, and a `durable` one survives a power cut too. One that `writes`
    holds up all other writers, so mail is rendered before it begins.
    """
    if db.in_transaction:
        yield
        return
    db.set_durability(durable)
    db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def changes_by_others(db: Database) -> int:
    """Return a number that changes whenever another connection commits."""
    return int(db.value("PRAGMA data_version"))


def erase_free_space(db: Database) -> None:
    """Rewrite the free pages and the write-ahead log, where deleted rows would linger."""
    db.execute("VACUUM")
    if db.value("PRAGMA wal_checkpoint(TRUNCATE)"):
        raise StoreError("the database is busy, so its log is not erased yet; try again")


def _version(db: Database) -> int:
    """Return how many steps of the schema have been taken. Refuse a file that has unknown ones."""
    version: int = db.value("PRAGMA user_version")
    if version > len(MIGRATIONS):
        raise UsageError(
            f"{db.path} is from a newer mirrorbot (schema version {version}; this one knows "
            f"{len(MIGRATIONS)}) and was left untouched; upgrade mirrorbot"
        )
    return version


def _migrate(db: Database) -> None:
    """Take the missing steps of the schema, each in a transaction of its own."""
    for done in range(_version(db), len(MIGRATIONS)):
        step = MIGRATIONS[done]
        note_done = f"PRAGMA user_version = {done + 1}"
        if isinstance(step, str):
            db.script(f"BEGIN IMMEDIATE; {step}; {note_done}; COMMIT")
        else:
            with transaction(db):
                step(db)
                db.execute(note_done)
