"""Opens the SQLite file and brings its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mirrorbot.errors import StoreError, UsageError
from mirrorbot.locks import lock
from mirrorbot.store.migrations import MIGRATIONS

FILE_NAME = "mirrorbot.db"
Database = sqlite3.Connection


def connect(data_dir: Path, *, read_only: bool = False) -> Database:
    """`read_only` leaves the disk alone: what is missing or old is made good in memory."""
    path = data_dir / FILE_NAME
    if not read_only:
        data_dir.mkdir(parents=True, exist_ok=True)
    in_memory = read_only and not path.exists()
    db = _open(":memory:" if in_memory else path)
    try:
        if _version(db, path) < len(MIGRATIONS):
            if read_only:
                db.backup(copy := _open(":memory:"))
                db.close()
                _migrate(db := copy, path)
            else:
                with lock(data_dir, "schema"):
                    db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                    db.execute("PRAGMA journal_mode = WAL")
                    _migrate(db, path)
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute(f"PRAGMA query_only = {read_only}")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def opened(data_dir: Path, *, read_only: bool = False) -> Iterator[Database]:
    try:
        db = connect(data_dir, read_only=read_only)
        try:
            yield db
        finally:
            db.close()
    except sqlite3.Error as error:
        raise StoreError(f"{data_dir / FILE_NAME}: {error}") from None


@contextmanager
def transaction(db: Database, *, durable: bool = False) -> Iterator[None]:
    """Every commit survives kill -9; a `durable` one survives a power cut too. They may nest."""
    if db.in_transaction:
        yield
        return
    db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextmanager
def snapshot(db: Database) -> Iterator[None]:
    """Reads inside see one moment, and hold up no writer."""
    db.execute("BEGIN")
    with db:
        yield


def erase_free_space(db: Database) -> None:
    """Deleted rows linger in free pages and in the write-ahead log until these are rewritten."""
    db.execute("VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise StoreError("the database is busy, so its log is not erased yet; try again")


def _open(path: Path | str) -> Database:
    db = sqlite3.connect(path, timeout=120, isolation_level=None)
    db.row_factory = sqlite3.Row
    return db


def _version(db: Database, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise UsageError(
            f"{path} is from a newer mirrorbot (schema version {version}; this one knows "
            f"{len(MIGRATIONS)}) and was left untouched; upgrade mirrorbot"
        )
    return version


def _migrate(db: Database, path: Path) -> None:
    for done in range(_version(db, path), len(MIGRATIONS)):
        db.executescript(
            f"BEGIN IMMEDIATE; {MIGRATIONS[done]}; PRAGMA user_version = {done + 1}; COMMIT"
        )
