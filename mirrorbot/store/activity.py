"""Stores events other than pushes until they are mailed, and the threads that they continue."""

import hashlib

from msgspec import Struct, json
from msgspec.structs import astuple, replace

from mirrorbot.forge_events import Activity, RunEvent, TopicEvent
from mirrorbot.model import About, Mail
from mirrorbot.store.database import Database, Row

# The class of a stored event, by its `format` column. The names are in released databases.
_FORMATS: dict[str, type[Activity]] = {"pull-requests": TopicEvent, "jobs": RunEvent}
_TWINS_WITHIN = 300  # seconds by which a webhook and a poll may differ on the time of one event
_MOST_BYTES = 20_000_000  # of the events that are read at a time


class RunState(Struct, frozen=True):
    """The last CI run of one workflow on one branch, and whether it failed."""

    number: int = 0
    attempt: int = 0
    failing: bool = False


class PullRequestState(Struct, frozen=True):
    """What earlier events have told of a pull request. What is not known is empty."""

    step: str = ""  # the last one, with its head
    branch: str = ""  # the one to be merged into
    head: str | None = None  # its last commit, as of its opening or its last update


class Waiting(Struct, frozen=True):
    """A stored event that has not been mailed yet."""

    id: int
    received: float
    event: Activity
    suspect: bool = False  # a worker was lost while it waited
    period: int | None = None  # as in About


def _digest(parts: object) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()[:12]


def note_if_new(db: Database, repo_id: int, *identity: object) -> bool:
    """Note that an event was reported, and return whether that is the first time."""
    query = "INSERT OR IGNORE INTO heard VALUES (?, ?) RETURNING 1"
    return bool(db.row(query, [repo_id, _digest(identity)]))


def was_reported(db: Database, repo_id: int, *identity: object) -> bool:
    """Whether `note_if_new` has noted this event."""
    query = "SELECT 1 FROM heard WHERE repo_id = ? AND digest = ?"
    return bool(db.row(query, [repo_id, _digest(identity)]))


def forget_reports_and_run_numbers(db: Database, repo_id: int) -> None:
    """Forget which events were reported, and how far CI runs have counted."""
    db.execute("DELETE FROM heard WHERE repo_id = ?", [repo_id])
    db.execute("UPDATE run SET number = 0, attempt = 0 WHERE repo_id = ?", [repo_id])


def pair_up(
    db: Database, repo_id: int, likeness: object, happened: float | None, *, is_polled: bool
) -> bool:
    """Return whether an event that one way has just reported has come by the other way before.

    The two ways are the webhook and the poll. Each report is paired with at most one other, the
    nearest in time, so an issue that is closed twice is mailed twice.
    """
    values = {"repo": repo_id, "digest": _digest(likeness), "polled": is_polled, "time": happened}
    twin = db.row(
        "DELETE FROM unpaired WHERE rowid = (SELECT rowid FROM unpaired"
        "  WHERE repo_id = :repo AND digest = :digest AND is_polled != :polled"
        f"  AND coalesce(abs(happened - :time), 0) <= {_TWINS_WITHIN}"
        "  ORDER BY abs(happened - :time) LIMIT 1) RETURNING 1",
        values,
    )
    if not twin:
        db.execute("INSERT INTO unpaired VALUES (:repo, :digest, :polled, :time)", values)
    return bool(twin)


def add(db: Database, about: About, event: Activity, now: float) -> None:
    """Store an event until it is mailed."""
    event_format = next(name for name, kind in _FORMATS.items() if isinstance(event, kind))
    db.execute(
        "INSERT INTO activity (repo_id, period, kind, topic, format, event, received)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        [*astuple(about), event_format, json.encode(event), now],
    )


def any_waiting(db: Database, repo_id: int) -> bool:
    return bool(db.row("SELECT 1 FROM activity WHERE repo_id = ? LIMIT 1", [repo_id]))


def repos_waiting(db: Database) -> set[str]:
    """Return the names of the repositories that have events waiting."""
    query = "SELECT name FROM repo WHERE id IN (SELECT repo_id FROM activity)"
    return {name for (name,) in db.execute(query)}


def repos_with_unsent_issues(db: Database) -> set[int]:
    """Return the ids of the repositories for which `unsent_issues` has any."""
    return {row["repo_id"] for row in db.execute(_unsent_issues_where("1"))}


def _unsent_issues_where(condition: str) -> str:
    """Return a query for the issues that have a public event, digest entry or mail waiting."""
    where = f"WHERE {condition} AND kind = 'issue' AND period NOTNULL"
    return (
        f"SELECT repo_id, topic FROM activity {where}"
        f" UNION SELECT repo_id, topic FROM digest_item {where}"
        f" UNION SELECT repo_id, topic FROM mail_about {where} AND EXISTS (SELECT 1 FROM recipient"
        "  WHERE recipient.mail_id = mail_about.mail_id AND state != 'sent')"
    )


def unsent_issues(db: Database, repo_id: int) -> list[int]:
    """Return the numbers of the issues about which public mail waits, at any stage."""
    rows = db.execute(_unsent_issues_where("repo_id = :repo"), {"repo": repo_id})
    numbers = [row["topic"].removeprefix("issue ") for row in rows]
    return [int(number) for number in numbers if number.isdecimal()]


def waiting(db: Database, repo_id: int, most: int) -> list[Waiting]:
    """Return a repository's oldest events: at most that many, and as many as fit in memory."""
    query = "SELECT id, length(event) FROM activity WHERE repo_id = ? ORDER BY id LIMIT ?"
    last_id = total = 0
    for event_id, size in db.execute(query, [repo_id, most]):
        if total > _MOST_BYTES:
            break
        last_id = event_id
        total += size
    query = "SELECT * FROM activity WHERE repo_id = ? AND id <= ? ORDER BY id"
    return [_waiting(row) for row in db.execute(query, [repo_id, last_id])]


def _waiting(row: Row) -> Waiting:
    event = json.decode(row["event"], type=_FORMATS[row["format"]])
    return Waiting(row["id"], row["received"], event, bool(row["suspect"]), row["period"])


def note_lost_worker(db: Database, repo_id: int) -> None:
    """Mark a repository's waiting events as suspect, since one may have killed a worker."""
    db.execute("UPDATE activity SET suspect = 1 WHERE repo_id = ?", [repo_id])


def blank_run_titles(db: Database, repo_id: int, commits: set[str]) -> None:
    """Remove the titles of the waiting CI runs of these commits, which often are their subjects."""
    for row in db.execute("SELECT * FROM activity WHERE repo_id = ? AND kind = 'run'", [repo_id]):
        event = _waiting(row).event
        if event.head in commits:
            blanked = json.encode(replace(event, title="(purged)"))
            db.execute("UPDATE activity SET event = ? WHERE id = ?", [blanked, row["id"]])


def take(db: Database, group: list[Waiting]) -> bool:
    """Remove these events and return True, unless one has changed or gone since it was read."""
    for each in group:
        row = db.row("SELECT * FROM activity WHERE id = ?", [each.id])
        if not row or _waiting(row) != each:
            return False
    db.executemany("DELETE FROM activity WHERE id = ?", [(each.id,) for each in group])
    return True


def thread_root(db: Database, repo_id: int, topic: str, address: str, *, is_new_topic: bool) -> str:
    """Return the Message-ID of the first mail that the address got on a topic, or "".

    A new topic does not continue the thread that its number had in an earlier project.
    """
    query = (
        "SELECT message_id FROM thread_root WHERE repo_id = ? AND topic = ?"
        " AND address IN (?, '') AND NOT (? AND is_of_old_project) ORDER BY address DESC"
    )
    return db.value(query, [repo_id, topic, address, is_new_topic]) or ""


def start_thread(db: Database, repo_id: int, topic: str, mail: Mail) -> None:
    """Make this mail the one that later mail on the topic replies to, for its recipients."""
    rows = [(repo_id, topic, address, mail.message_id) for address in mail.recipients]
    db.executemany("INSERT OR REPLACE INTO thread_root VALUES (?, ?, ?, ?, FALSE)", rows)


def mark_threads_as_old(db: Database, repo_id: int) -> None:
    """Note that a repository's threads are those of the project that it was until now."""
    db.execute("UPDATE thread_root SET is_of_old_project = TRUE WHERE repo_id = ?", [repo_id])


def pull_request(db: Database, repo_id: int, number: int) -> PullRequestState:
    query = "SELECT step, branch, head FROM pull_request WHERE repo_id = ? AND number = ?"
    row = db.row(query, [repo_id, number])
    if not row:
        return PullRequestState()
    return PullRequestState(row["step"], row["branch"] or "", row["head"])


def note_pull_request(db: Database, repo_id: int, number: int, state: PullRequestState) -> None:
    query = "INSERT OR REPLACE INTO pull_request VALUES (?, ?, ?, ?, ?)"
    db.execute(query, [repo_id, number, *astuple(state)])


def run_state(db: Database, repo_id: int, topic: str) -> RunState:
    query = "SELECT number, attempt, failing FROM run WHERE repo_id = ? AND topic = ?"
    row = db.row(query, [repo_id, topic])
    return RunState(*row) if row else RunState()


def set_run_state(db: Database, repo_id: int, topic: str, state: RunState) -> None:
    db.execute(
        "INSERT OR REPLACE INTO run VALUES (?, ?, ?, ?, ?)", [repo_id, topic, *astuple(state)]
    )
