"""Stores whether a mirror is due for a repack. `repos.to_repack` lists those that are."""

from mirrorbot.store.database import Database, transaction

# The values of the column `repack_due`.
_NOT_DUE = 0
_DUE = 1
_BEGUN = 2


def note_due(db: Database, repo_id: int) -> None:
    _set_state(db, repo_id, _DUE)


def note_begun(db: Database, repo_id: int) -> None:
    """Note that a due repack has begun. It stays due, so that a kill does not lose it."""
    _set_state(db, repo_id, _BEGUN)


def note_done(db: Database, repo_id: int) -> None:
    """Note that the repack has ended. One that has become due since it began stays so."""
    query = "UPDATE repo SET repack_due = ? WHERE id = ? AND repack_due = ?"
    db.execute(query, [_NOT_DUE, repo_id, _BEGUN])


def _set_state(db: Database, repo_id: int, state: int) -> None:
    with transaction(db):
        db.execute("UPDATE repo SET repack_due = ? WHERE id = ?", [state, repo_id])
