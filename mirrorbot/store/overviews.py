"""Reads a few facts of all repositories, which is far quicker than reading their records."""

from msgspec import Struct

from mirrorbot.store.database import Database
from mirrorbot.store.repos import SQL_LACKS_LFS_OBJECTS, RepoRecord


class Overview(Struct, frozen=True, gc=False):
    """The few facts that tell whether a repository's whole record is worth reading."""

    id: int
    is_failing: bool
    has_synced: bool
    lacks_lfs_objects: bool
    last_attempt: float | None  # or when it was added


def by_name(db: Database) -> dict[str, Overview]:
    """Return an overview of each repository, by its name."""
    rows = db.execute(
        "SELECT name, id, coalesce(error, damage) NOTNULL, last_success NOTNULL,"
        f" {SQL_LACKS_LFS_OBJECTS}, coalesce(last_attempt, added) FROM repo"
    )
    return {name: Overview(*rest) for name, *rest in rows}


def of_record(record: RepoRecord) -> Overview:
    """Make the same overview from a record that has been read already."""
    return Overview(
        id=record.id,
        is_failing=bool(record.error or record.damage),
        has_synced=bool(record.last_success),
        lacks_lfs_objects=bool(record.lfs_missing),
        last_attempt=record.last_attempt or record.added,
    )
