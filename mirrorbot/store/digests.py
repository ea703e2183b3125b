"""What waits for the next digest."""

import json
from collections.abc import Callable, Iterable

from mirrorbot.model import DigestItem
from mirrorbot.store.database import Database

_NOT_PAUSED = "NOT EXISTS (SELECT 1 FROM pause WHERE pause.repo_id IN (0, digest_item.repo_id))"


def add(db: Database, repo_id: int | None, item: DigestItem) -> None:
    db.executemany(
        "INSERT INTO digest_item (repo_id, address, due, lines) VALUES (?, ?, ?, ?)",
        [(repo_id, address, item.due, json.dumps(item.lines)) for address in item.recipients],
    )


def addresses_due(db: Database, now: float) -> list[str]:
    query = "SELECT DISTINCT address FROM digest_item WHERE due <= ? AND " + _NOT_PAUSED
    return [address for (address,) in db.execute(query, [now])]


def due_for(db: Database, address: str, now: float) -> dict[int, DigestItem]:
    """By their ids, in the order of their repositories."""
    rows = db.execute(
        "SELECT digest_item.id, name, due, lines FROM digest_item JOIN repo ON repo.id = repo_id"
        f" WHERE address = ? AND due <= ? AND {_NOT_PAUSED} ORDER BY name, digest_item.id",
        [address, now],
    )
    return {
        item_id: DigestItem((address,), name, due, tuple(json.loads(lines)))
        for item_id, name, due, lines in rows
    }


def remove(db: Database, item_ids: Iterable[int]) -> None:
    db.executemany("DELETE FROM digest_item WHERE id = ?", [(item_id,) for item_id in item_ids])


def edit(db: Database, repo_id: int, change: Callable[[str], str]) -> None:
    rows = db.execute("SELECT id, lines FROM digest_item WHERE repo_id = ?", [repo_id])
    db.executemany(
        "UPDATE digest_item SET lines = ? WHERE id = ?",
        [(json.dumps([*map(change, json.loads(lines))]), item_id) for item_id, lines in rows],
    )


def withhold(db: Database, repo_id: int, readers: list[str], having: str = "") -> None:
    db.execute(
        "DELETE FROM digest_item WHERE repo_id = ? AND instr(lines, ?)"
        " AND lower(address) NOT IN (SELECT lower(value) FROM json_each(?))",
        [repo_id, having, json.dumps(readers)],
    )
