"""Stores the new addresses to which renamed upstreams redirect.

A *clue* is a sign that an upstream may have moved, such as a webhook that matches no mirror.
The column `move_doubts` counts those that no sync has looked into yet.
"""

from collections.abc import Iterable

from msgspec import Struct

from mirrorbot.store.database import Database
from mirrorbot.util.logs import printable


class Move(Struct, frozen=True):
    """Where one repository's upstream redirects to."""

    address: str
    seen: float  # when the redirect was last seen; the old address may have been reused since


def by_name(db: Database) -> dict[str, Move]:
    """Return the move of each repository that has one."""
    rows = db.execute("SELECT name, moved_to, move_seen FROM repo WHERE moved_to NOTNULL")
    return {name: Move(address, seen) for name, address, seen in rows}


def note(
    db: Database, repo_id: int, address: str | None, now: float, *, answered_clues: int
) -> None:
    """Store where an upstream redirects to, if anywhere, and remove the clues that this answers.

    Their count is not reset, so that a clue which came during the look is kept.
    """
    db.execute(
        "UPDATE repo SET moved_to = ?, move_seen = ?, move_doubts = max(move_doubts - ?, 0)"
        " WHERE id = ?",
        [printable(address) if address else None, now, answered_clues, repo_id],
    )


def add_clue(db: Database, repo_ids: Iterable[int]) -> None:
    """Have the next sync of each of these look whether its upstream has moved."""
    query = "UPDATE repo SET move_doubts = move_doubts + 1 WHERE id = ?"
    db.executemany(query, [(repo_id,) for repo_id in repo_ids])
