"""Tells the operator's own programs of each sync that has moved refs."""

import json
import subprocess
import tempfile
import uuid

from mirrorbot import publication
from mirrorbot.config import Config
from mirrorbot.config.after_sync import AfterSync
from mirrorbot.config.credentials import credential_for
from mirrorbot.errors import ConfigError
from mirrorbot.model import About, Batch, RefUpdate
from mirrorbot.store import after_sync, clock, repos
from mirrorbot.store.database import Database
from mirrorbot.util.text import decode, visible
from mirrorbot.util.urls import parse_url

_OUTPUT_SHOWN = 300  # bytes, from the end of what a failed command has printed


def follow_config(config: Config, db: Database) -> None:
    """Make the stored events agree with the `[[after_sync]]` tables of the config."""
    after_sync.follow_config(db, config.after_sync, clock.read(db).earliest)


def queue(config: Config, db: Database, name: str, repo_id: int, batch: Batch) -> None:
    """Store an event for each hook that may hear of the batch."""
    hooks = {hook.key: hook for hook in config.after_sync if hook.covers_repo(name)}
    if not hooks:
        return
    follow_config(config, db)
    event_id = str(uuid.uuid4())
    rewritten = {move.ref for move in batch.moves if move.kept and move.new}
    for key, hook in hooks.items():
        allowed = publication.updates_for_hook(
            db, repo_id, batch, include_private=hook.include_private
        )
        if allowed:
            event = {"id": event_id, "updates": _one_for_each_ref(allowed, rewritten)}
            after_sync.add(db, About(repo_id, batch.period), key, json.dumps(event).encode())


def _one_for_each_ref(updates: list[RefUpdate], rewritten: set[str]) -> list[dict[str, object]]:
    """Join the updates of each ref into one, from its first old tip to its last new one."""
    by_ref: dict[str, dict[str, object]] = {}
    for update in updates:
        joined = by_ref.setdefault(update.ref, {"ref": visible(update.ref), "old": update.old})
        joined["new"] = update.new
        joined["forced"] = update.ref in rewritten and joined["old"] is not None
    return list(by_ref.values())


def deliverable_event(db: Database, hook: AfterSync, event_id: int) -> after_sync.Waiting | None:
    """Return an event if the hook may have it now. One that it may never have is deleted."""
    waiting = after_sync.find(db, event_id)
    if not waiting:
        return None
    verdict = publication.verdict_for_hook(db, waiting.about, include_private=hook.include_private)
    # A corrected table may be for other repositories than it was.
    names = [waiting.repo, *repos.former_names_of(db, waiting.about.repo_id)]
    if verdict == "withhold" or not any(map(hook.covers_repo, names)):
        after_sync.remove(db, event_id)
        return None
    return waiting if verdict == "pass" else None


def deliver(config: Config, hook: AfterSync, waiting: after_sync.Waiting) -> str | None:
    """Hand an event to the hook's command or URL, and return what went wrong, if anything.

    This runs in a worker, which is killed at the deadline.
    """
    event = json.loads(waiting.event)
    message = {
        "id": event["id"],
        "repo": waiting.repo,
        "path": str(config.mirror_path(waiting.repo)),
        "updates": event["updates"],
    }
    body = json.dumps(message).encode() + b"\n"
    try:
        if hook.command:
            return _run(hook.command, body)
        return _post(config, hook, event["id"], body)
    except (OSError, ConfigError) as error:
        return str(error)


def _run(command: tuple[str, ...], body: bytes) -> str | None:
    """Run a command with the event as its input, and return what went wrong, if anything."""
    # With files and not pipes, it need not read its input, and its children cannot hold us up.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
        given.write(body)
        given.seek(0)
        status = subprocess.call(command, stdin=given, stdout=output, stderr=output)
        output.seek(max(output.tell() - _OUTPUT_SHOWN, 0))
        said = decode(output.read()).strip()
    if status == 0:
        return None
    return f"it exited with {status}: {said}" if said else f"it exited with {status}"


def _post(config: Config, hook: AfterSync, event_id: str, body: bytes) -> str | None:
    """Post the event to the hook's URL, and return what went wrong, if anything."""
    from mirrorbot.forges.base import signature  # both are slow to import
    from mirrorbot.remote.http import post

    assert hook.url
    headers = {"Content-Type": "application/json", "X-Mirrorbot-Delivery": event_id}
    secret = hook.secret()
    if secret:
        headers["X-Hub-Signature-256"] = f"sha256={signature(body, secret)}"
    credential = credential_for(config.credentials, parse_url(hook.url.partition("?")[0]))
    status = post(hook.url, body, headers, credential)
    return None if 200 <= status < 300 else f"it answered {status}"
