"""Stores the names under which mirrors were once published.

A name that a repository had only while it was private is not among them. `repos.former_names` has
those too, and so must never lead a visitor to a mirror.
"""

from mirrorbot.store.database import Database


def add(db: Database, name: str, repo_id: int) -> None:
    """Note that a repository has given up a name. Of all that had the name, the last one counts."""
    db.execute("INSERT OR REPLACE INTO old_name VALUES (?, ?)", [name, repo_id])


def present_names(db: Database) -> dict[str, str]:
    """Return the present name for each old one."""
    rows = db.execute(
        "SELECT old_name.name AS old, repo.name AS present FROM old_name JOIN repo ON id = repo_id"
    )
    return {row["old"]: row["present"] for row in rows}
