"""Makes the store agree with the config and the listings. `sync` and the daemon both do that."""

from collections.abc import Callable

from mirrorbot import publication
from mirrorbot.activity.intake import retry_unmatched
from mirrorbot.config import Config
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.errors import ConfigError
from mirrorbot.fleet import exports, renames
from mirrorbot.fleet.survey import Change, Fleet, survey
from mirrorbot.store import configs, repos
from mirrorbot.store.database import Database, changes_by_others, transaction


def _any_change(change: Change) -> bool:
    return True


def _is_closing(change: Change) -> bool:
    """Whether a change is of a repository that has a record, and leaves it private."""
    return change.record is not None and change.after.state == "private"


def reconcile(written: Config, db: Database, *, wait: bool = True) -> Fleet:
    """Store every repository's identity and visibility, and give each mirror its name.

    `written` is the config as its files have it. Closing comes first, since a rename can wait or
    fail. Without `wait`, a mirror that is in use keeps its old name, and shows in `moving`. A name
    that is taken on the disk raises no error, but shows in `rename_error`.
    """
    configs.note_reconciled(db, written.layers.digest)
    fleet = _apply(written, db, _any_change)
    _close_members_only_talk(db, fleet)
    if fleet.moving:
        fleet = _rename(written, db, fleet, wait=wait)
    retry_unmatched(db, fleet.config, record_ids(fleet))
    return fleet


def _rename(written: Config, db: Database, before: Fleet, *, wait: bool) -> Fleet:
    """Make the renames that are due, and return the fleet after them, with all changes so far."""
    error = None
    try:
        renames.follow(before.config, db, wait=wait)
    except ConfigError as clash:
        error = str(clash)
    fleet = _apply(written, db, _any_change)  # a new repository may have waited for its name
    fleet.rename_error = error
    fleet.changes = before.changes + fleet.changes
    return fleet


def _close_members_only_talk(db: Database, fleet: Fleet) -> None:
    """Withhold the waiting talk that a listing says only members can read."""
    for repo in fleet.config.repos:
        if isinstance(repo, DiscoveredRepo) and repo.name in fleet.records:
            for kind in repo.members_only_talk:
                publication.close_talk(db, fleet.records[repo.name].id, kind)


def reconcile_or_fail(written: Config, db: Database) -> Fleet:
    """Reconcile for a command, which waits for renames. Raises ConfigError if one fails."""
    fleet = reconcile(written, db)
    if fleet.rename_error:
        raise ConfigError(fleet.rename_error)
    return fleet


def reconcile_awake(fleet: Fleet, db: Database) -> None:
    """Do what is left of `reconcile` after a survey of the awake ones that has found no change."""
    configs.note_reconciled(db, fleet.config.layers.digest)
    for repo in fleet.config.repos:
        exports.follow_one(fleet.config, db, fleet.records[repo.name], repo)
    for orphan in fleet.orphans:
        exports.follow_one(fleet.config, db, orphan, None)
    _close_members_only_talk(db, fleet)


def close_first(written: Config, db: Database) -> None:
    """Store only what is private, before a step that can wait or fail, such as a listing."""
    _apply(written, db, _is_closing)


def record_ids(fleet: Fleet) -> dict[str, int]:
    """Return the id of each repository's record, by its name in the config."""
    return {name: record.id for name, record in fleet.records.items()}


def _apply(written: Config, db: Database, is_wanted: Callable[[Change], bool]) -> Fleet:
    """Store the wanted changes, and bring the files of `export` into line."""
    fleet = store_changes(written, db, is_wanted)
    exports.follow(fleet.config, db, record_ids(fleet))
    return fleet


def store_changes(
    written: Config, db: Database, is_wanted: Callable[[Change], bool] = _any_change
) -> Fleet:
    """Survey the fleet, and store the wanted changes in one transaction. No file is touched."""
    # Mostly nothing has changed, so the first survey is made without holding up other writers.
    version = changes_by_others(db)
    fleet = survey(written, db)
    if any(map(is_wanted, fleet.changes)):
        with transaction(db, durable=True):
            if changes_by_others(db) != version:  # perhaps a closing, which must not be undone
                fleet = survey(written, db)
            for change in filter(is_wanted, fleet.changes):
                _store(db, fleet, change)
    return fleet


def _store(db: Database, fleet: Fleet, change: Change) -> None:
    """Store one repository's record, address and visibility, as far as they have changed."""
    record, repo = change.record, change.repo
    if repo and not record:
        if repo.name in fleet.moving:  # another record has the name still
            return
        record = repos.add(db, repo)
        fleet.records[repo.name] = record
    assert record
    if repo and not repos.has_address_of(record, repo):
        fleet.records[repo.name] = repos.note_address(db, record.id, repo)
    if change.after != change.before:
        publication.set_visibility(db, record.id, change.after)
