"""Events other than pushes until they are mailed, and the threads that they continue."""

import hashlib

from msgspec import Struct, json
from msgspec.structs import astuple, replace

from mirrorbot.activity import Activity, RunEvent, TopicEvent
from mirrorbot.store.database import Database

_KINDS: dict[str, type[Activity]] = {"pull-requests": TopicEvent, "jobs": RunEvent}


class RunState(Struct, frozen=True):
    number: int = 0
    attempt: int = 0
    failing: bool = False


class Waiting(Struct, frozen=True):
    id: int
    received: float
    event: Activity
    suspect: bool = False  # a worker was lost while it waited


def is_news(db: Database, repo_id: int, *identity: object) -> bool:
    digest = hashlib.sha256(ascii(identity).encode()).digest()[:12]
    return bool(db.row("INSERT OR IGNORE INTO heard VALUES (?, ?) RETURNING 1", [repo_id, digest]))


def add(db: Database, repo_id: int, event: Activity, now: float) -> None:
    kind = next(name for name, kind in _KINDS.items() if isinstance(event, kind))
    query = "INSERT INTO activity (repo_id, kind, event, received) VALUES (?, ?, ?, ?)"
    db.execute(query, [repo_id, kind, json.encode(event), now])


def any_waiting(db: Database, repo_id: int) -> bool:
    return bool(db.row("SELECT 1 FROM activity WHERE repo_id = ? LIMIT 1", [repo_id]))


def waiting(db: Database, repo_id: int, most: int) -> list[Waiting]:
    query = "SELECT id, received, kind, event, suspect FROM activity WHERE repo_id = ? ORDER BY id"
    return [
        Waiting(row_id, received, json.decode(event, type=_KINDS[kind]), suspect)
        for row_id, received, kind, event, suspect in db.execute(
            f"{query} LIMIT ?", [repo_id, most]
        )
    ]


def note_lost_worker(db: Database, repo_id: int) -> None:
    db.execute("UPDATE activity SET suspect = 1 WHERE repo_id = ?", [repo_id])


def make_confidential(db: Database, repo_id: int, issue: int) -> None:
    for each in waiting(db, repo_id, -1):
        if isinstance(each.event, TopicEvent) and each.event.topic == f"issue {issue}":
            event = json.encode(replace(each.event, confidential=True))
            db.execute("UPDATE activity SET event = ? WHERE id = ?", [event, each.id])


def take(db: Database, group: list[Waiting]) -> bool:
    """Remove them, unless one has changed since it was read."""
    for each in group:
        stored = db.value("SELECT event FROM activity WHERE id = ?", [each.id])
        if not stored or json.decode(stored, type=type(each.event)) != each.event:
            return False
    db.executemany("DELETE FROM activity WHERE id = ?", [(each.id,) for each in group])
    return True


def thread_root(db: Database, repo_id: int, topic: str) -> str:
    query = "SELECT message_id FROM thread WHERE repo_id = ? AND topic = ?"
    return db.value(query, [repo_id, topic]) or ""


def start_thread(db: Database, repo_id: int, topic: str, message_id: str) -> None:
    db.execute("INSERT OR REPLACE INTO thread VALUES (?, ?, ?)", [repo_id, topic, message_id])


def pull_request(db: Database, repo_id: int, number: int) -> tuple[str, str]:
    """Its last step, and the branch that it is for."""
    query = "SELECT step, branch FROM pull_request WHERE repo_id = ? AND number = ?"
    step, branch = db.row(query, [repo_id, number]) or ("", "")
    return step, branch or ""


def note_pull_request(db: Database, repo_id: int, number: int, step: str, branch: str) -> None:
    query = "INSERT OR REPLACE INTO pull_request VALUES (?, ?, ?, ?)"
    db.execute(query, [repo_id, number, step, branch])


def run_state(db: Database, repo_id: int, topic: str) -> RunState:
    query = "SELECT number, attempt, failing FROM run WHERE repo_id = ? AND topic = ?"
    return RunState(*db.row(query, [repo_id, topic]) or ())


def set_run_state(db: Database, repo_id: int, topic: str, state: RunState) -> None:
    db.execute(
        "INSERT OR REPLACE INTO run VALUES (?, ?, ?, ?, ?)", [repo_id, topic, *astuple(state)]
    )
