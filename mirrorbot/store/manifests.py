"""Stores what a followed manifest says of each mirror, and what our own manifest says."""

from collections.abc import Callable

from msgspec import Struct

from mirrorbot.model import fingerprint
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import SQL_IS_AT_REST

# SQL conditions: that a mirror is the one which a manifest lists, and that it is as listed.
# The CAST lets a query start from the few mirrors that matter, and look up only their entries.
_LISTED = """
    discovered.source = :key AND repo.origin = :site || '#' || discovered.id
    AND discovered.id = CAST(substr(repo.origin, length(:site) + 2) AS INTEGER)"""
_IN_STEP = f"""
    upstream_fingerprint = discovered.fingerprint
    AND coalesce(upstream_head = discovered.head, 1) AND {SQL_IS_AT_REST}"""
_NOTED_EVERY = 240  # a write for each of many thousands, at each look, would wear the disk


class Followed(Struct, frozen=True, gc=False):
    """How a mirror compares with its entry in a manifest that we follow."""

    fingerprint: str  # in the manifest
    in_step: bool
    patterns: str | None  # as JSON
    has_lfs_objects: bool


class Entry(Struct, frozen=True, gc=False):
    """What our own manifest says of one mirror."""

    name: str
    fingerprint: str
    head: str | None
    modified: float | None
    pool: str | None


def followed(db: Database, key: str, site: str, *, awake_only: bool) -> dict[str, Followed]:
    """Return how each mirror of a source compares with its manifest, by the mirror's name."""
    wanted = "repo.id NOT IN (SELECT repo_id FROM resting)" if awake_only else "TRUE"
    rows = db.execute(
        f"SELECT name, discovered.fingerprint, {_IN_STEP}, patterns, has_lfs_objects"
        f" FROM repo CROSS JOIN discovered ON {_LISTED} WHERE {wanted}",
        {"key": key, "site": site},
    )
    return {name: Followed(*fields) for name, *fields in rows}


def note_in_step(db: Database, key: str, site: str, moment: float) -> None:
    """Count the mirrors that agree with the manifest as synced at that moment."""
    db.execute(
        "UPDATE repo SET last_attempt = :moment, last_success = :moment"
        f" WHERE last_success < :moment - {_NOTED_EVERY}"
        f" AND EXISTS (SELECT 1 FROM discovered WHERE {_LISTED} AND {_IN_STEP})",
        {"key": key, "site": site, "moment": moment},
    )


def entries(db: Database, head_of: Callable[[str], str | None]) -> list[Entry]:
    """Return an entry for each mirror that has refs, be it public or not.

    `head_of` gives the HEAD of a mirror by its name. It is asked only of those that have changed.
    """
    _update_fingerprints(db, head_of)
    rows = db.execute(
        "SELECT name, fingerprint, head, modified, pool FROM repo"
        " WHERE fingerprint != '' ORDER BY name"
    )
    return [Entry(*row) for row in rows]


def _update_fingerprints(db: Database, head_of: Callable[[str], str | None]) -> None:
    changed = db.execute("SELECT id, name FROM repo WHERE fingerprint_due AND patterns NOTNULL")
    for repo_id, name in changed:
        with transaction(db):
            db.execute(
                "UPDATE repo SET fingerprint = ?, head = ?, fingerprint_due = 0 WHERE id = ?",
                [fingerprint(Ledger(db, repo_id).refs()), head_of(name), repo_id],
            )
