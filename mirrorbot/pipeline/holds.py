"""Holds as the operator meets them: explained, and accepted."""

import shlex
from collections.abc import Sequence

from mirrorbot.config import Config
from mirrorbot.errors import UsageError
from mirrorbot.locks import lock, repo_lock
from mirrorbot.logs import printable
from mirrorbot.model import Hold, short_name
from mirrorbot.store import holds, repos
from mirrorbot.store.database import opened
from mirrorbot.text import count

_NAMED = 3


def held_change(hold: Hold) -> str:
    change = (
        f"rewritten ({hold.old[:12]} -> {hold.new[:12]})"
        if hold.new
        else f"deleted (was {hold.old[:12]})"
    )
    return printable(f"{hold.ref} {change}")


def hold_cause(held: Sequence[Hold]) -> str:
    if held[0].reason == "emptied":
        return f"upstream lists no refs, which would delete all {len(held):,}"
    if held[0].reason == "mass-deletion":
        return f"upstream deleted {count(len(held), 'ref')}, over half of them"
    more = f" and {len(held) - _NAMED:,} more" if len(held) > _NAMED else ""
    return f"protected {', '.join(map(held_change, held[:_NAMED]))}{more}"


def accept_command(name: str) -> str:
    return f"mirrorbot accept {shlex.quote(name)}"


def explain_holds(name: str, held: Sequence[Hold]) -> str | None:
    return (
        f"held: {hold_cause(held)}; if that is meant, run `{accept_command(name)}`"
        if held
        else None
    )


def accept(config: Config, name: str, ref: str | None) -> list[Hold]:
    """Mark holds as accepted, for the next sync to apply."""
    config.select([name])
    with lock(config.data_dir, repo_lock(name)), opened(config.data_dir) as db:
        record = repos.find(db, name)
        held = list(holds.of_repo(db, record.id).values()) if record else []
        if not record or not held:
            raise UsageError(f"nothing is held in {name}")
        if ref and held[0].reason != "protected":
            raise UsageError(f"{name} is held as a whole, so accept it without --ref")
        chosen = [hold for hold in held if ref in (None, hold.ref, short_name(hold.ref))]
        if not chosen:
            raise UsageError(f"{ref} is not held in {name}; see `mirrorbot status`")
        holds.accept(db, record.id, [hold.ref for hold in chosen])
        return chosen
