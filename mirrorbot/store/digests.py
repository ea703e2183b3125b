"""What waits for the next digest."""

import json
from collections.abc import Callable

from mirrorbot.model import DigestItem
from mirrorbot.store.database import Database


def add(db: Database, repo_id: int | None, item: DigestItem) -> None:
    db.executemany(
        "INSERT INTO digest_item (repo_id, address, due, lines) VALUES (?, ?, ?, ?)",
        [(repo_id, address, item.due, json.dumps(item.lines)) for address in item.recipients],
    )


def addresses_due(db: Database, now: float) -> list[str]:
    query = "SELECT DISTINCT address FROM digest_item WHERE due <= ?"
    return [address for (address,) in db.execute(query, [now])]


def take(db: Database, address: str, now: float) -> list[DigestItem]:
    """Removes them, so call it in the transaction that queues their mail."""
    rows = db.execute(
        "SELECT name, due, lines FROM digest_item JOIN repo ON repo.id = repo_id"
        " WHERE address = ? AND due <= ? ORDER BY name, digest_item.id",
        [address, now],
    ).fetchall()
    db.execute("DELETE FROM digest_item WHERE address = ? AND due <= ?", [address, now])
    return [
        DigestItem((address,), name, due, tuple(json.loads(lines))) for name, due, lines in rows
    ]


def edit(db: Database, repo_id: int, change: Callable[[str], str]) -> None:
    rows = db.execute("SELECT id, lines FROM digest_item WHERE repo_id = ?", [repo_id]).fetchall()
    db.executemany(
        "UPDATE digest_item SET lines = ? WHERE id = ?",
        [(json.dumps([*map(change, json.loads(lines))]), item_id) for item_id, lines in rows],
    )
