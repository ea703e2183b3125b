"""Stores which mirrors rest. `fleet/resting.py` explains what that is.

A mirror rests while it has a row in `resting`. Triggers in `migrations.py` delete that row when the
mirror's entry in the manifest changes, or its record does, other than by a new success. They also
count each change of any repository's identity or visibility.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from mirrorbot.store.database import Database, transaction
from mirrorbot.store.repos import SQL_IS_AT_REST


class Rest(Struct, frozen=True, gc=False):
    """One mirror's rest. Each field is the column of that name."""

    repo_id: int
    name: str
    position: int  # among all repositories of the fleet
    source: str  # the key of its `[[discover]]`
    forge_id: int  # its id in that source's listing
    since: float  # if the clock goes back before this, the mirror wakes
    until: float


class Basis(Struct, frozen=True):
    """The state of the fleet when the mirrors came to rest. They rest only while it lasts."""

    digest: str  # of the release, the config, the listings and the stored fleet
    size: int  # how many repositories it has


def basis(db: Database) -> Basis:
    """Return the basis on which the resting mirrors came to rest."""
    (row,) = db.execute("SELECT digest, size FROM rest_basis")
    return Basis(*row)


def count_fleet_changes(db: Database) -> int:
    """Count how often any repository's name, address or visibility has been stored."""
    return int(db.value("SELECT fleet_changes FROM rest_basis"))


def add(db: Database, new_basis: Basis, rests: Iterable[Rest]) -> None:
    """Let these mirrors rest. If the basis has changed, those that rested before wake."""
    with transaction(db):
        if new_basis != basis(db):
            db.execute("DELETE FROM resting")
            db.execute("UPDATE rest_basis SET digest = ?, size = ?", astuple(new_basis))
        query = "INSERT OR REPLACE INTO resting VALUES (?, ?, ?, ?, ?, ?, ?)"
        db.executemany(query, map(astuple, rests))


def wake_due(db: Database, now: float) -> None:
    """Wake each mirror whose time is up, or for which work waits in another table."""
    db.execute(
        "DELETE FROM resting WHERE :now < since OR :now >= until"
        " OR repo_id IN (SELECT repo_id FROM digest_item)"  # a mail digest needs its settings
        f" OR repo_id IN (SELECT id FROM repo WHERE NOT {SQL_IS_AT_REST})",
        {"now": now},
    )


def wake_all(db: Database) -> None:
    db.execute("DELETE FROM resting")


def names(db: Database) -> dict[int, str]:
    """Return the name of each resting mirror, by its position."""
    rows = db.execute("SELECT position, name FROM resting")
    return {row["position"]: row["name"] for row in rows}
