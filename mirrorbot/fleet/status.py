"""How one repository stands. The field names are keys of `status --json`."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from mirrorbot.activity.feeds import feed_in_words
from mirrorbot.config import Config, Repo
from mirrorbot.fleet.addresses import move_advice
from mirrorbot.model import ZERO_ID, Hold, RefResult
from mirrorbot.routing.asf_routes import complaints
from mirrorbot.store import (
    after_sync,
    backlog,
    downstreams,
    feeds,
    holds,
    pauses,
)
from mirrorbot.store.database import Database
from mirrorbot.store.downstreams import DownstreamRecord
from mirrorbot.store.pauses import Pauses, Scope
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.logs import printable
from mirrorbot.util.text import timestamp
from mirrorbot.views.holds import explain_holds

State = Literal["new", "ok", "failing", "held"]
_NAMED = 3  # of a list that may be long
NOT_PUSHED = "it is private, so it is not pushed to an inherited push_to; set private_push_to"


class HoldStatus(Struct, frozen=True):
    ref: str
    reason: str
    old: str | None
    new: str | None
    since: str | None


class DownstreamStatus(Struct, frozen=True):
    url: str
    state: State
    last_success: str | None
    error: str | None
    refs: tuple[RefResult, ...]


class RepoStatus(Struct, frozen=True):
    name: str
    upstream: str
    state: State
    last_success: str | None
    last_attempt: str | None
    error: str | None
    warnings: list[str]
    holds: list[HoldStatus]
    downstreams: list[DownstreamStatus]
    transport: str
    private: bool
    path: str
    paused: Scope | None
    paused_why: str | None


class RepoWarning(Struct, frozen=True):
    """Something that an operator should know of a repository, and that does not fail its sync."""

    kind: str  # by which the pages decide how much of it they show
    text: str


class Troubles(Struct, frozen=True):
    """What is wrong with each repository beyond its own record, by the repository's id."""

    holds: dict[int, list[Hold]]
    pushes: dict[tuple[int, str], DownstreamRecord]
    pauses: Pauses
    after_sync: dict[int, tuple[int, int, str]]
    feed_errors: dict[int, dict[str, str]]
    oldest_activity: dict[int, float]

    @classmethod
    def read(cls, db: Database) -> "Troubles":
        return cls(
            holds.by_repo(db),
            downstreams.by_repo_and_url(db),
            pauses.read(db),
            after_sync.troubles(db),
            feeds.errors(db),
            backlog.oldest_activity(db),
        )

    def repo_ids(self) -> set[int]:
        """Return the ids of the repositories that have any trouble or pause of their own."""
        pushing = {repo_id for (repo_id, _), push in self.pushes.items() if push.error}
        others = (self.holds, self.pauses.by_repo, self.after_sync, self.feed_errors)
        return pushing.union(*others, self.oldest_activity)


def explain_damage(config: Config, name: str, damage: str | None) -> str | None:
    """Tell what is wrong with a mirror and the remedy, or return None if it has no damage."""
    if not damage:
        return None
    remedy = f"move {config.mirror_path(name)} away and sync to rebuild it"
    return printable(f"the mirror is damaged ({damage}); {remedy}")


def explain_lfs(missing: dict[str, str]) -> str:
    return f"LFS objects did not arrive, and are tried again: {_first_few(list(missing))}"


def _first_few(names: list[str]) -> str:
    listed = ", ".join(names[:_NAMED])
    return f"{listed} and {len(names) - _NAMED:,} more" if len(names) > _NAMED else listed


def repo_status(config: Config, repo: Repo, record: RepoRecord, troubles: Troubles) -> RepoStatus:
    held = troubles.holds.get(record.id, [])
    pause = troubles.pauses.strongest(record.id)
    targets = [
        _downstream(url.clean, troubles.pushes.get((record.id, url.clean)) or DownstreamRecord())
        for url in repo.downstreams
    ]
    own_error = explain_damage(config, record.name, record.damage) or record.error
    errors = [own_error, explain_holds(repo.name, held), *(target.error for target in targets)]
    error = next(filter(None, errors), None)
    learnt_transport = "git" if record.transport.git else "libgit2"
    return RepoStatus(
        name=repo.name,
        upstream=repo.upstream.clean,
        state="held" if held and not own_error else _state(error, record.last_success),
        last_success=timestamp(record.last_success),
        last_attempt=timestamp(record.last_attempt),
        error=error,
        warnings=[warning.text for warning in repo_warnings(repo, record, troubles)],
        holds=[_hold(hold) for hold in held],
        downstreams=targets,
        private=bool(repo.private) or bool(pause and pause.cause == "undecided"),
        path=str(config.mirror_path(record.name)),
        paused=pause.scope if pause else None,
        paused_why=pause.why if pause else None,
        transport=learnt_transport if repo.transport == "auto" else repo.transport,
    )


def repo_warnings(repo: Repo, record: RepoRecord, troubles: Troubles) -> Iterator[RepoWarning]:
    """Yield the warnings about one repository."""
    if record.warning:
        yield RepoWarning("mail", record.warning)
    if record.skipped:
        for reason in record.skipped.split("\n"):
            yield RepoWarning("skipped", reason)
    if record.moved_to and record.upstream == repo.upstream.clean:
        yield RepoWarning("moved", f"its upstream has moved; {move_advice(repo, record.moved_to)}")
    if repo.lacks_private_downstream:
        yield RepoWarning("not-pushed", NOT_PUSHED)
    if repo.asf_yaml:
        for complaint in complaints(record.asf_yaml, repo.allowed_domains):
            yield RepoWarning("asf-yaml", printable(complaint))
    if record.id in troubles.after_sync:
        yield RepoWarning("after-sync", explain_after_sync(*troubles.after_sync[record.id]))

    shown_pause = troubles.pauses.strongest(record.id)
    for pause in troubles.pauses.of(record.id):
        if pause.cause == "flood" and pause != shown_pause:
            yield RepoWarning("flood", f"its mail is also paused by a flood: {pause.why}")
    for error in explain_feed_errors(troubles.feed_errors.get(record.id, {})):
        yield RepoWarning("forge", error)

    if record.lfs_missing:
        yield RepoWarning("lfs", explain_lfs(record.lfs_missing))
    if record.uses_lfs and not repo.lfs:
        advice = "it uses Git LFS, whose files are not mirrored; set lfs = true"
        yield RepoWarning("lfs-off", advice)
    for url in repo.downstreams:
        push = troubles.pushes.get((record.id, url.clean))
        if push:
            yield from _downstream_warnings(url.clean, push)


def _downstream_warnings(url: str, push: DownstreamRecord) -> Iterator[RepoWarning]:
    if push.warning:
        yield RepoWarning("head", push.warning)
    foreign = [each.ref for each in push.refs if each.result == "foreign"]
    if foreign:
        more = " and more" if len(foreign) > _NAMED else ""  # not all are stored
        names = ", ".join(foreign[:_NAMED])
        yield RepoWarning("foreign", f"{url} has refs of its own: {names}{more}")


def explain_after_sync(waiting: int, failed: int, error: str) -> str:
    return f"{error}; its events: {waiting:,} waiting, {failed:,} failed"


def explain_feed_errors(errors: dict[str, str]) -> list[str]:
    """Tell each error once, with the feeds that have it."""
    feeds_by_error: dict[str, list[str]] = {}
    for feed, error in errors.items():
        feeds_by_error.setdefault(error, []).append(feed_in_words(feed))
    return [
        f"its forge cannot be asked for {', '.join(names)}: {error}"
        for error, names in feeds_by_error.items()
    ]


def _hold(hold: Hold) -> HoldStatus:
    old = None if hold.old == ZERO_ID else hold.old
    return HoldStatus(printable(hold.ref), hold.reason, old, hold.new, timestamp(hold.since))


def _state(error: str | None, last_success: float | None) -> State:
    return "failing" if error else "ok" if last_success else "new"


def _downstream(url: str, push: DownstreamRecord) -> DownstreamStatus:
    state = _state(push.error, push.last_success)
    return DownstreamStatus(url, state, timestamp(push.last_success), push.error, push.refs)
