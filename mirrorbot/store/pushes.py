"""The push log."""

import json
from collections.abc import Iterable

from mirrorbot.logs import printable
from mirrorbot.model import Push, RefUpdate
from mirrorbot.store.database import Database
from mirrorbot.text import encode

MOST_ROWS = 250
_CORRECTABLE_FOR = 86400


def next_number(db: Database, repo_id: int) -> int:
    query = "SELECT coalesce(max(number), 0) + 1 FROM push WHERE repo_id = ?"
    return int(db.execute(query, [repo_id]).fetchone()[0])


def add(db: Database, repo_id: int, pushes: Iterable[Push], time: float) -> None:
    db.executemany(
        "INSERT INTO push (repo_id, number, time, ref, old, new, ref_type, forced, pusher,"
        " pusher_source, row_count, rows) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                *(repo_id, push.update.number, time),
                *(encode(push.update.ref), push.update.old, push.update.new),
                *(
                    push.ref_type,
                    push.forced,
                    printable(push.pusher.name[:200]),
                    push.pusher.source,
                ),
                *(len(push.rows), json.dumps(push.rows[-MOST_ROWS:])),
            )
            for push in pushes
        ],
    )


def correct_pusher(db: Database, repo_id: int, event: RefUpdate, received: float) -> bool:
    """Name the pusher of a push that was logged before its event came."""
    changed = db.execute(
        "UPDATE push SET pusher = :pusher, pusher_source = 'reported'"
        " WHERE repo_id = :repo AND :pusher IS NOT NULL AND number = ("
        "  SELECT max(number) FROM push WHERE repo_id = :repo AND time > :since AND ref = :ref"
        "  AND old IS :old AND new IS :new AND pusher_source != 'reported')",
        {
            "repo": repo_id,
            "since": received - _CORRECTABLE_FOR,
            "pusher": event.pusher,
            "ref": encode(event.ref),
            "old": event.old,
            "new": event.new,
        },
    )
    return bool(changed.rowcount)
