"""Finds the repositories that a manifest vouches for, so that they need no poll."""

import json
import os
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import Discover
from mirrorbot.store import discovered, manifests
from mirrorbot.store.database import Database
from mirrorbot.util.timing import is_recent

# Thousands of repositories have the same `refs`, so each setting is encoded once.
_as_stored = lru_cache(maxsize=64)(json.dumps)


class Comparison(Struct, frozen=True):
    """How the mirrors compare with the manifests that list them."""

    in_step: set[str]  # the names of those that need no poll
    behind: dict[str, str]  # the manifest's fingerprint for each of the others


def compare(config: Config, db: Database, *, awake_only: bool = False) -> Comparison:
    """Compare the mirrors with their manifests, and count those that agree as synced.

    One whose server does not show the manifest's fingerprint, yet or ever, goes on being polled.
    So do all once the manifest has been out of reach for `stale_after`.
    """
    followed = _read_followed(config, db, awake_only=awake_only)
    if not followed:
        return Comparison(set(), {})
    in_step = set()
    for repo in config.repos:
        found = followed.get(repo.name)
        if found and _agrees(repo, found):
            in_step.add(repo.name)
    in_step -= missing_mirrors(config, in_step)
    behind = {name: each.fingerprint for name, each in followed.items() if name not in in_step}
    return Comparison(in_step, behind)


def missing_mirrors(config: Config, names: Iterable[str]) -> set[str]:
    """Return those of the names whose mirror is not on the disk."""
    mirrors = str(config.data_dir / "mirrors")  # a Path for each of thousands would be slow
    return {name for name in names if not os.access(f"{mirrors}/{name}.git/HEAD", os.F_OK)}


def can_vouch(source: Discover, record: discovered.SourceRecord) -> bool:
    """Whether a source is a manifest that was read lately."""
    lately = max(source.stale_after, 2 * source.refresh_seconds)
    return bool(source.manifest) and is_recent(record.last_success, lately)


def _read_followed(
    config: Config, db: Database, *, awake_only: bool
) -> dict[str, manifests.Followed]:
    """Return what the manifests that were read lately say of each mirror, by its name."""
    followed: dict[str, manifests.Followed] = {}
    for source in config.discover:
        record = discovered.source(db, source.key)
        if record.last_success and can_vouch(source, record):
            manifests.note_in_step(db, source.key, source.api.clean, record.last_success)
            followed |= manifests.followed(db, source.key, source.api.clean, awake_only=awake_only)
    return followed


def _agrees(repo: Repo, found: manifests.Followed) -> bool:
    """Whether a mirror was synced to what the manifest says, with the settings of now."""
    return (
        found.in_step
        and found.patterns == _as_stored(repo.refs)
        and found.has_lfs_objects == repo.lfs
    )
