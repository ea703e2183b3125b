"""Lists all that needs a person. `status --check`, the pages and the metrics show this list."""

import shlex
import time
from collections.abc import Iterator

from msgspec import Struct

from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import Discover
from mirrorbot.config.schedule import AT_START
from mirrorbot.config.values import spell_duration
from mirrorbot.fleet.liveness import Liveness
from mirrorbot.fleet.status import Troubles, explain_after_sync, explain_feed_errors, explain_lfs
from mirrorbot.store import backlog, deliveries, discovered, repos, webhooks
from mirrorbot.store.database import Database
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.logs import printable
from mirrorbot.util.text import count, timestamp
from mirrorbot.views.holds import accept_command, hold_cause

# Each kind of problem, with a headline that names nothing and so may be shown to anybody.
HEADLINES = {
    "daemon": "The daemon is not working",
    "config": "The daemon runs with an old config",
    "discovery": "A list of repositories cannot be read",
    "webhook": "A webhook is refused",
    "mail-waiting": "Mail cannot leave",
    "mail-failed": "Mail has failed",
    "mail-withheld": "Mail is withheld",
    "stale": "Syncs have stopped coming",
    "failing": "The sync fails",
    "damaged": "The mirror is damaged",
    "held": "A change is held for the operator",
    "flood": "A flood has paused its mail",
    "downstream": "A downstream cannot be pushed to",
    "lfs": "LFS objects are missing",
    "after-sync": "A program that runs after each sync fails",
    "forge": "Its forge's activity is not being mailed",
}
_LONGEST_WAIT = 1800  # for mail or events that have no error, and that nothing has paused
_REPLACED_AFTER = 86400  # a daemon that died counts as replaced by cron if syncs come so much later
_START_SYNCING = "start `mirrorbot daemon`, or run `mirrorbot sync` from cron"
_UNDO_DIVERGENCE = "merge the downstream's own commits upstream, or delete that ref downstream"


class Problem(Struct, frozen=True):
    """One thing that needs a person, with its cause and what to do about it."""

    kind: str  # one of HEADLINES
    cause: str
    remedy: str
    repo: str | None = None


def general_problems(config: Config, db: Database, daemon: Liveness) -> list[Problem]:
    """Return the problems that are not those of one repository."""
    return [
        *_daemon_problems(config, db, daemon),
        *(each for source in config.discover for each in source_problems(source, db, daemon)),
        *_webhook_problems(config, db),
        *_mail_problems(db, daemon),
    ]


def _daemon_problems(config: Config, db: Database, daemon: Liveness) -> Iterator[Problem]:
    record = daemon.record
    if not record:
        return
    who = f"the daemon (process {record.pid})"
    last_seen = timestamp(record.last_seen)
    if daemon.state == "died" and repos.last_attempt(db) < record.last_seen + _REPLACED_AFTER:
        cause = f"{who} has died; it was last seen at {last_seen}"
        yield Problem("daemon", cause, "see its log, and start `mirrorbot daemon` again")
    if daemon.state == "hung":
        cause = f"{who} has given no sign of life since {last_seen}"
        yield Problem("daemon", cause, "see its log and the free disk space, and restart it")
    if daemon.state != "running":
        return

    if record.failed_tasks:
        cause = f"these tasks of the daemon fail: {record.failed_tasks}"
        yield Problem("daemon", cause, "mend what its log names; they start again by themselves")
    reload = f"reload it with `systemctl reload mirrorbot` or `kill -HUP {record.pid}`"
    if record.reload_error:
        cause = f"the daemon has refused its new config: {record.reload_error}"
        yield Problem("config", cause, f"mend that, and {reload}")
    elif record.config_digest != config.layers.digest:
        yield Problem("config", "the config has changed since the daemon read it", reload)


def source_problems(source: Discover, db: Database, daemon: Liveness) -> Iterator[Problem]:
    """Yield what keeps one `[[discover]]` from being listed."""
    record = discovered.source(db, source.key)
    if record.error:
        cause = f"discovery of {source.label} fails: {record.error}"
        remedy = "mend its [[discover]] or token, and try it with `mirrorbot check --connect`"
        yield Problem("discovery", cause, remedy)
    elif not record.began and daemon.state != "running":
        yield Problem("discovery", f"{source.label} has never been listed", _START_SYNCING)


def _webhook_problems(config: Config, db: Database) -> Iterator[Problem]:
    """Yield the refusals that no stranger can have caused."""
    records = webhooks.by_name(db)
    for hook in config.webhooks:
        record = records.get(hook.name)
        if record and record.fault:
            cause = f"the webhook {hook.name} has refused a request: {record.fault}"
            yield Problem("webhook", cause, "mend that, and let the forge send a test delivery")
        elif record and webhooks.has_refused_a_real_push(db, hook.name):
            cause = f"the webhook {hook.name} has refused a real push, which lacked its secret"
            remedy = (
                "give the forge the secret that this [[webhook]] has, check that "
                f'forge = "{hook.forge}" is right, and let the forge send a test delivery'
            )
            yield Problem("webhook", cause, remedy)


def _mail_problems(db: Database, daemon: Liveness) -> Iterator[Problem]:
    waiting = backlog.stuck_mail(db, "waiting")
    for stuck in waiting:
        remedy = "mend that, and run `mirrorbot sync`, which tries the mail again at once"
        yield Problem("mail-waiting", f"{_count_mails(stuck)} cannot leave: {stuck.error}", remedy)

    oldest = deliveries.oldest_waiting(db)
    last_progress = max(oldest or 0, deliveries.last_delivery(db))
    if oldest and not waiting and time.time() - last_progress > _LONGEST_WAIT:
        remedy = "see the daemon's log" if daemon.state == "running" else _START_SYNCING
        yield Problem("mail-waiting", f"mail has waited untried since {timestamp(oldest)}", remedy)

    for stuck in backlog.stuck_mail(db, "failed"):
        remedy = "mend that and run `mirrorbot outbox retry`, or `mirrorbot outbox drop ID`"
        yield Problem("mail-failed", f"{_count_mails(stuck)} failed: {stuck.error}", remedy)
    for cause, mails in deliveries.count_withheld(db).items():
        remedy = (
            "see `mirrorbot outbox list`; delete each with `mirrorbot outbox drop ID`, "
            "or send it all the same with `mirrorbot outbox retry ID`"
        )
        yield Problem("mail-withheld", f"{count(mails, 'mail')} withheld: {cause}", remedy)


def _count_mails(stuck: backlog.Stuck) -> str:
    """Say how many mails are stuck, and to whom if they are all for one address."""
    mails = count(stuck.mails, "mail")
    return f"{mails} to {stuck.address}" if stuck.address else mails


def repo_problems(
    config: Config, repo: Repo, record: RepoRecord, troubles: Troubles, daemon: Liveness
) -> list[Problem]:
    """Return the problems of one repository."""
    found = [
        *_sync_problems(config, repo, record, troubles, daemon),
        *_outlet_problems(config, repo, record, troubles),
        *_forge_problems(repo, record, troubles),
    ]
    return [Problem(each.kind, printable(each.cause), each.remedy, repo.name) for each in found]


def _sync_problems(
    config: Config, repo: Repo, record: RepoRecord, troubles: Troubles, daemon: Liveness
) -> Iterator[Problem]:
    """Yield what keeps the mirror from being in step with its upstream."""
    sync_again = f"run `mirrorbot sync {shlex.quote(repo.name)}`"
    pause = troubles.pauses.strongest(record.id)
    is_paused = pause is not None and pause.scope == "all"
    last_attempt = record.last_attempt or record.added
    if record.damage:
        remedy = f"move {config.mirror_path(record.name)} away, and {sync_again} to rebuild it"
        yield Problem("damaged", f"the mirror is damaged ({record.damage})", remedy)
    elif record.error:
        yield Problem("failing", record.error, f"mend that, and {sync_again}")
    elif not is_paused:
        yield from _stale_problems(repo, record, daemon)
    elif pause and pause.cause == "undecided" and is_overdue(repo, last_attempt, time.time()):
        remedy = "run `mirrorbot check --connect`, which tells what the forge answers"
        yield Problem("discovery", f"it is not synced, since {pause.why}", remedy)

    held = troubles.holds.get(record.id)
    if held:
        remedy = f"if that is meant, run `{accept_command(repo.name)}`"
        yield Problem("held", f"held: {hold_cause(held)}", remedy)
    if record.lfs_missing:
        remedy = "push them to upstream's LFS server, or set lfs_url if they are on another"
        yield Problem("lfs", explain_lfs(record.lfs_missing), remedy)


def _stale_problems(repo: Repo, record: RepoRecord, daemon: Liveness) -> Iterator[Problem]:
    """Yield a problem if nothing is syncing the repository."""
    is_running = daemon.state == "running"
    if not record.last_attempt and not is_running:
        yield Problem("stale", "it has never been synced", _START_SYNCING)
    elif is_overdue(repo, record.last_attempt or record.added, time.time()):
        cause = f"no sync has come in time (stale_after = {spell_duration(repo.stale_after)})"
        if is_running:
            yield Problem("stale", cause, "see the daemon's log; raise workers if it lags behind")
        else:
            yield Problem("stale", cause, f"{_START_SYNCING}; raise stale_after if that is rarer")


def is_overdue(repo: Repo, last_attempt: float | None, now: float) -> bool:
    """Whether no sync has come for `stale_after`, although the schedule has called for one."""
    if last_attempt is None or repo.cron == AT_START:
        return False
    if now - last_attempt <= repo.stale_after:
        return False
    if not repo.cron:
        return now - last_attempt > 2 * repo.interval
    due = repo.cron.next_after(last_attempt)
    return due is not None and now - due > repo.stale_after


def _outlet_problems(
    config: Config, repo: Repo, record: RepoRecord, troubles: Troubles
) -> Iterator[Problem]:
    """Yield what keeps a repository's mail, pushes and `after_sync` events from leaving."""
    name = shlex.quote(repo.name)
    for pause in troubles.pauses.of(record.id):
        if pause.cause == "flood":
            remedy = (
                f"see `mirrorbot outbox list --repo {name}`, then run `mirrorbot resume {name}`"
            )
            yield Problem("flood", f"its mail is paused: {pause.why}", remedy)

    for url in repo.downstreams:
        push = troubles.pushes.get((record.id, url.clean))
        if push and push.error:
            has_diverged = any(ref.result == "diverged" for ref in push.refs)
            first_step = _UNDO_DIVERGENCE if has_diverged else "mend that"
            yield Problem(
                "downstream", push.error, f"{first_step}, and run `mirrorbot sync {name}`"
            )

    # Once the last table is removed, its events stay stored, and nothing is left to mend.
    if config.after_sync and record.id in troubles.after_sync:
        cause = explain_after_sync(*troubles.after_sync[record.id])
        remedy = f"mend that [[after_sync]], and run `mirrorbot outbox retry --repo {name}`"
        yield Problem("after-sync", cause, remedy)


def _forge_problems(repo: Repo, record: RepoRecord, troubles: Troubles) -> Iterator[Problem]:
    """Yield what keeps the activity on a repository's forge from being mailed."""
    name = shlex.quote(repo.name)
    remedy = "if the forge is up, check api_url and the token; its events are mailed afterwards"
    for cause in explain_feed_errors(troubles.feed_errors.get(record.id, {})):
        yield Problem("forge", cause, remedy)
    oldest = troubles.oldest_activity.get(record.id)
    if oldest and time.time() - oldest > _LONGEST_WAIT:
        cause = f"events of its forge have waited since {timestamp(oldest)}"
        yield Problem("forge", cause, f"run `mirrorbot sync {name}`, which says what stops them")
