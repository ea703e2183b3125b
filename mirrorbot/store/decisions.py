"""What each sync decided about its commits, kept beside each push in the log for `explain`.

No row stands for one commit. A decision covers all commits with one label in a run of pushes, and
lists only the exceptions. Commits that the log does not list are known by the tips that had them.
"""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct, json

from mirrorbot.store.database import Database, transaction

KEPT_FOR = 90 * 86400  # seconds
_DIGITS = 16  # how many digits of a listed commit's id are stored
_ID_BYTES = 20

# What a decision applies to.
Covers = Literal[
    "new",  # the commits with that label in the push log
    "add",  # likewise
    "unlabelled",  # those with neither label, which are new only to one who follows few branches
    "tag",  # the pushed tag itself
    "all",  # the whole push
    "listed",  # the commits in `Decision.commits`
]
Form = Literal[
    "own mail",
    "combined",  # a clean merge, which the mail of the commit below it names
    "summary",  # capped: one mail told of the push
    "overview",  # capped: one mail told of many pushes
    "minimal",  # the push could not be described or routed
    "digest",
    "known",  # the readers had the commit from another ref
    "filtered",  # a setting kept it from them
    "unrecorded",  # the exceptions were too many to list
]


class Setting(Struct, frozen=True, array_like=True):
    """A key of the config, with the value that it had when it decided something."""

    key: str
    value: str = ""  # as TOML; empty if the key was not set
    place: str = ""  # such as "[[route]] #2"; empty for the repository's own settings


class Verdict(Struct, frozen=True, array_like=True):
    """The form in which some readers were told of a commit, or why they were not."""

    recipients: tuple[str, ...]  # none: it is about everybody who is not named in another
    form: Form
    settings: tuple[Setting, ...] = ()


class Decision(Struct):
    """A verdict, and the pushes and commits to which it applies."""

    first_push: int
    last_push: int
    covers: Covers
    verdict: Verdict
    commits: tuple[str, ...] = ()  # if it covers those listed


class Arrival(Struct, frozen=True):
    """Stands for commits that came without a row in the push log.

    They are those that `tips` reach and `bases` do not.
    """

    cause: Literal["first sync", "refs", "push"]
    time: float
    tips: frozenset[str]
    bases: frozenset[str] = frozenset()
    push: int | None = None  # its number, if the cause is a push


def add(db: Database, repo_id: int, decisions: Iterable[Decision], time: float) -> None:
    """Store the decisions of a sync that ran at that time."""
    rows = []
    for each in decisions:
        listed = " ".join(commit[:_DIGITS] for commit in each.commits)
        verdict = json.encode(each.verdict)
        rows.append((repo_id, each.first_push, each.last_push, time, each.covers, verdict, listed))
    db.executemany("INSERT INTO decision VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def pushes_listing(db: Database, repo_id: int, commit: str) -> set[int]:
    """Return the numbers of the pushes in which a decision names this commit."""
    query = "SELECT first_push FROM decision WHERE repo_id = ? AND instr(commits, ?)"
    return {number for (number,) in db.execute(query, [repo_id, commit[:_DIGITS]])}


def pushes_with_unlisted_commits(db: Database, repo_id: int) -> set[int]:
    """Return the numbers of the pushes whose unlabelled commits were too many to list."""
    query = "SELECT first_push, last_push FROM decision WHERE repo_id = ? AND covers = 'unlabelled'"
    numbers: set[int] = set()
    for first, last in db.execute(query, [repo_id]):
        numbers.update(range(first, last + 1))
    return numbers


def verdicts(db: Database, repo_id: int, push: int, label: Covers, commit: str) -> list[Verdict]:
    """Return each audience's verdict on a commit that has this label in a push.

    A decision that lists the commit overrules the general one for the same recipients.
    """
    rows = db.execute(
        "SELECT covers, verdict FROM decision WHERE repo_id = :repo"
        " AND last_push >= :push AND first_push <= :push"
        " AND (covers IN (:label, 'all') OR instr(commits, :commit)) ORDER BY rowid",
        {"repo": repo_id, "push": push, "label": label, "commit": commit[:_DIGITS]},
    )
    found = [(covers, json.decode(verdict, type=Verdict)) for covers, verdict in rows]
    with_exception = {verdict.recipients for covers, verdict in found if covers == "listed"}
    return [
        verdict
        for covers, verdict in found
        if covers == "listed" or verdict.recipients not in with_exception
    ]


def add_arrivals(db: Database, repo_id: int, arrivals: Iterable[Arrival]) -> None:
    rows = [
        (repo_id, each.cause, each.time, _packed(each.tips), _packed(each.bases), each.push)
        for each in arrivals
    ]
    db.executemany("INSERT INTO arrival VALUES (?, ?, ?, ?, ?, ?)", rows)


def arrivals(db: Database, repo_id: int) -> list[Arrival]:
    """Return a repository's arrivals, oldest first."""
    query = "SELECT cause, time, tips, bases, push FROM arrival WHERE repo_id = ? ORDER BY rowid"
    return [
        Arrival(cause, time, _unpacked(tips), _unpacked(bases), push)
        for cause, time, tips, bases, push in db.execute(query, [repo_id])
    ]


def _packed(ids: Iterable[str]) -> bytes:
    """Join object ids into 20 bytes each."""
    return bytes.fromhex("".join(ids))


def _unpacked(packed: bytes) -> frozenset[str]:
    starts = range(0, len(packed), _ID_BYTES)
    return frozenset(packed[start : start + _ID_BYTES].hex() for start in starts)


def erase(
    db: Database, repo_id: int, purged: set[str], survivors: Callable[[str], set[str]]
) -> None:
    """Remove the ids of purged objects from the decisions and arrivals.

    In an arrival, each is replaced by the tips that `survivors` returns for it.
    """

    def without_purged(packed: bytes) -> bytes:
        ids = _unpacked(packed)
        remaining = set(ids - purged)
        for each in ids & purged:
            remaining |= survivors(each)
        return _packed(remaining)

    short_ids = {each[:_DIGITS] for each in purged}
    with transaction(db, durable=True):
        query = "SELECT rowid, commits FROM decision WHERE repo_id = ? AND commits != ''"
        for rowid, commits in db.execute(query, [repo_id]):
            left = " ".join(each for each in commits.split() if each not in short_ids)
            if left != commits:
                db.execute("UPDATE decision SET commits = ? WHERE rowid = ?", [left, rowid])
        query = "SELECT rowid, tips, bases FROM arrival WHERE repo_id = ?"
        for rowid, tips, bases in db.execute(query, [repo_id]):
            row = [without_purged(tips), without_purged(bases), rowid]
            db.execute("UPDATE arrival SET tips = ?, bases = ? WHERE rowid = ?", row)


def forget_unlogged(db: Database, repo_id: int) -> None:
    """Forget what is recorded of the pushes that have left the log.

    A decision's first push stands for all of them: they are from one sync, and so leave together.
    """
    logged = "SELECT number FROM push WHERE repo_id = :repo"
    for table, column in (("decision", "first_push"), ("arrival", "push")):
        db.execute(
            f"DELETE FROM {table} WHERE repo_id = :repo"
            f" AND {column} NOTNULL AND {column} NOT IN ({logged})",
            {"repo": repo_id},
        )


def prune(db: Database, now: float) -> None:
    """Forget the decisions, arrivals and receipts that are too old. A first sync stays."""
    for expired in (
        "decision WHERE time < ?",
        "arrival WHERE time < ? AND cause != 'first sync'",
        "receipt WHERE time < ?",
    ):
        # Looking first spares the lock for writing, since there is seldom anything to do.
        if db.row(f"SELECT 1 FROM {expired} LIMIT 1", [now - KEPT_FOR]):
            db.execute(f"DELETE FROM {expired}", [now - KEPT_FOR])
