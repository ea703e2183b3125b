"""Writes and queues alerts, which are mail to the operator."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice

from mirrorbot.config import Config, Repo
from mirrorbot.model import TAGS, Batch, FoundSecret, Mail
from mirrorbot.store import holds, outbox, pauses, repos
from mirrorbot.store.database import Database, transaction
from mirrorbot.util.leaks import mask_leaks
from mirrorbot.util.locks import lock
from mirrorbot.util.logs import printable
from mirrorbot.util.text import count, timestamp
from mirrorbot.util.timing import is_recent
from mirrorbot.views.holds import accept_command, held_change, hold_cause

_REPEAT_AFTER = 86400
_MOST_LISTED = 50
MANY_TAGS = 10
_DueAlert = tuple[Mail, Callable[[], None]]  # an alert, and what records that it was given


def queue_due(config: Config, db: Database, now: float) -> int:
    """Queue the alerts about holds, stale mirrors and floods that are due. Returns how many."""
    due = chain(
        _hold_alerts(config, db, now), _stale_alerts(config, db, now), _flood_alerts(config, db)
    )
    return _queue(config, db, due)


def queue_failures(config: Config, db: Database) -> int:
    """Queue an alert about the mail that has failed since the last. Returns how many it queued."""
    return _queue(config, db, _failed_mail_alerts(config, db))


def _queue(config: Config, db: Database, due: Iterable[_DueAlert]) -> int:
    """Queue each alert, and record it in the same transaction.

    `due` is lazy, so what is due is decided under the lock, and no two processes both say it.
    """
    if not config.mail.admin:
        return 0
    queued = 0
    with lock(config.data_dir, "alerts"):
        for mail, note_told in due:
            with transaction(db, durable=True):
                queued += outbox.add_alerts(db, [mail], time.time())
                note_told()
    return queued


def render_alert(
    config: Config, kind: str, subject: str, repo: Repo | None, **variables: object
) -> Mail:
    """Render an alert from the template `<kind>.txt`. It is not queued."""
    from mirrorbot.mail.renderer import Content, Draft, Renderer  # slow to import

    about = {"repo": repo.name, "upstream": repo.upstream.clean} if repo else {}
    headers = {"X-Git-Repo": about.get("repo"), "X-Mirrorbot-Alert": kind}
    content = Content(about | variables)
    draft = Draft(f"{kind}.txt", f"[mirrorbot] {subject}", lambda _: content, headers)
    settings = repo or config.defaults
    renderer = Renderer(config, config.mail.admin, settings.max_mail_size, html=settings.html)
    return renderer.render(draft)


def _failed_mail_alerts(config: Config, db: Database) -> Iterator[_DueAlert]:
    """Yield one alert for all failures that have not been reported.

    It names no subject, since that may be a private repository's.
    """
    failures = outbox.unreported_failures(db)
    if not failures:
        return
    causes = Counter((address, error[:300]) for _, address, error in failures)
    total = len({mail_id for mail_id, _, _ in failures})
    commonest = causes.most_common(_MOST_LISTED)
    mail = render_alert(
        config,
        "failed",
        f"{count(total, 'mail')} failed",
        repo=None,
        total=total,
        failures=[(address, error, times) for (address, error), times in commonest],
        withheld=any(error.startswith("withheld: ") for _, error in causes),
    )
    yield mail, partial(outbox.note_reported, db, failures)


def moved_tag_alerts(config: Config, repo: Repo, batch: Batch) -> list[Mail]:
    """Return an alert if the batch moves many tags, unless the operator has accepted that."""
    if not config.mail.admin or not batch.announced:
        return []
    moved = [
        (move.ref, move.old, move.new)
        for move in batch.moves
        if move.ref.startswith(TAGS) and move.old and move.new and move.kept
    ]
    # More than `max_moved_tags` get this far only through a hold that was accepted.
    was_accepted = repo.max_moved_tags is not None and len(moved) > repo.max_moved_tags
    if len(moved) <= MANY_TAGS or was_accepted:
        return []
    listed = moved[:_MOST_LISTED]
    mail = render_alert(
        config,
        "moved-tags",
        f"{repo.name}: {len(moved):,} tags were moved",
        repo,
        changes=[printable(f"{ref} {old[:12]} -> {new[:12]}") for ref, old, new in listed],
        total=len(moved),
        name=shlex.quote(repo.name),
    )
    return [mail]


def secret_alerts(config: Config, repo: Repo, found: Collection[FoundSecret]) -> list[Mail]:
    """Return an alert about the secrets that were kept out of a sync's mail, if there are any."""
    if not config.mail.admin or not found:
        return []
    places = [_place_of(secret) for secret in islice(found, _MOST_LISTED)]
    nouns = sorted({"tag" if secret.is_tag else "commit" for secret in found})
    total = len({secret.id for secret in found})
    if total == 1:
        subject = f"a {nouns[0]} seems to hold a secret"
    else:
        subject = f"{total:,} {'s and '.join(nouns)}s seem to hold a secret"
    return [_secret_alert(config, repo, subject, places, len(found))]


def _place_of(secret: FoundSecret) -> str:
    if secret.path is not None:
        where = mask_leaks(printable(secret.path))  # even a file's name may be a token
    elif secret.is_tag:
        where = "the tag's message"
    else:
        where = "the message"
    return f"{secret.id}: {secret.kind} in {where}"


def secret_in_talk_alerts(config: Config, repo: Repo, places: list[str]) -> list[Mail]:
    """Return an alert about the secrets that were masked in a forge's texts, if there are any."""
    if not config.mail.admin or not places:
        return []
    subject = "a text on the forge seems to hold a secret"
    return [_secret_alert(config, repo, subject, places[:_MOST_LISTED], len(places), in_git=False)]


def _secret_alert(
    config: Config, repo: Repo, subject: str, places: list[str], total: int, *, in_git: bool = True
) -> Mail:
    """Render an alert that lists `places`, which are the first of `total` secrets."""
    return render_alert(
        config,
        "secret",
        f"{repo.name}: {subject}",
        repo,
        places=places,
        total=total,
        in_git=in_git,
        name=shlex.quote(repo.name),
    )


def _flood_alerts(config: Config, db: Database) -> Iterator[_DueAlert]:
    """Yield an alert for each repository whose mail a flood has newly paused."""
    unreported = {}
    for repo_id, repo_pauses in pauses.read(db).by_repo.items():
        for pause in repo_pauses:
            if pause.cause == "flood" and not pause.reported:
                unreported[repo_id] = pause
    if not unreported:
        return
    for repo in config.repos:
        record = repos.find(db, repo.name)
        if record and record.id in unreported:
            mail = render_alert(
                config,
                "flood",
                f"the mail of {repo.name} is paused",
                repo,
                cause=unreported[record.id].why,
                name=shlex.quote(repo.name),
            )
            yield mail, partial(pauses.note_reported, db, record.id)


def _stale_alerts(config: Config, db: Database, now: float) -> Iterator[_DueAlert]:
    """Yield an alert when a failing repository has had no success for `stale_after`.

    Another follows when it has recovered.
    """
    troubled = repos.troubled(db)
    for repo in config.repos:
        record = troubled.get(repo.name)
        if not record:
            continue
        overdue = (record.last_success or record.added or 0) + repo.stale_after <= now
        if record.error and overdue and not record.stale:
            kind, subject = "stale", "is stale"
        elif record.stale and not record.error and record.last_success == record.last_attempt:
            kind, subject = "recovered", "has recovered"
        else:
            continue
        last_success = timestamp(record.last_success)
        mail = render_alert(
            config,
            kind,
            f"{repo.name} {subject}",
            repo,
            last_success=last_success,
            error=record.error,
        )
        yield mail, partial(repos.note_stale, db, record.id, kind == "stale")


def _hold_alerts(config: Config, db: Database, now: float) -> Iterator[_DueAlert]:
    """Yield an alert for each repository with a new hold, and again daily while that lasts."""
    by_repo = holds.by_repo(db)
    if not by_repo:
        return
    for repo in config.repos:
        record = repos.find(db, repo.name)
        if not record:
            continue
        held = by_repo.get(record.id, [])
        unaccepted = [hold for hold in held if not hold.accepted]
        if any(not is_recent(hold.alerted, _REPEAT_AFTER, now) for hold in unaccepted):
            variables = {
                "cause": hold_cause(held),
                "whole": held[0].holds_whole_repo,
                "changes": [held_change(hold) for hold in held[:_MOST_LISTED]],
                "total": len(held),
                "command": accept_command(repo.name),
            }
            mail = render_alert(config, "held", f"{repo.name} is held", repo, **variables)
            yield mail, partial(holds.note_alert, db, record.id, held, now)
