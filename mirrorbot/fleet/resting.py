"""Spares `sync` the survey of a replica's many mirrors that need nothing.

A mirror *rests* once a sync has surveyed it, and has found that a manifest vouches for it and that
it has no other work. Later syncs take over that finding for as long as nothing that led to it has
changed. They survey only the others, which are *awake*. If it is unclear whether a finding still
holds, the whole fleet is surveyed.
"""

import hashlib
import time
from collections.abc import Mapping

from msgspec import Struct

from mirrorbot.config import Config
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.fleet import following
from mirrorbot.fleet.reconcile import reconcile_awake, reconcile_or_fail
from mirrorbot.fleet.survey import Fleet, survey
from mirrorbot.store import discovered, resting, unmatched
from mirrorbot.store.database import Database, changes_by_others, transaction
from mirrorbot.version import __version__


class Roll(Struct, frozen=True):
    """The names of all repositories, and the survey of those that are awake."""

    awake: Fleet
    names: list[str]  # of awake and resting ones, in the order of the whole fleet
    # These two are from before the survey. If either has changed since, the survey is outdated.
    digest: str  # from `_digest`
    store_version: int  # from `changes_by_others`

    @property
    def has_resting(self) -> bool:
        return len(self.names) > len(self.awake.config.repos)


def is_settled(written: Config, db: Database) -> bool:
    """Whether the config, listings and stored fleet are as they were when mirrors came to rest."""
    return _digest(written, db) == resting.basis(db).digest


def _digest(written: Config, db: Database) -> str:
    """Hash the release, the config, and the versions of the listings and of the stored fleet."""
    if not any(source.manifest for source in written.discover):
        return "no manifest"  # nothing can rest then, so no stored digest equals this
    listings = []
    for source in written.discover:
        record = discovered.source(db, source.key)
        listings.append((record.version, following.can_vouch(source, record)))
    facts = (__version__, written, listings, resting.count_fleet_changes(db))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def reconcile_unless_resting(written: Config, db: Database) -> Roll:
    """Reconcile as `reconcile_or_fail` does, but leave out the resting mirrors if that is safe."""
    store_version = changes_by_others(db)
    digest = _digest(written, db)
    if digest == resting.basis(db).digest:
        roll = _survey_awake(written, db, digest, store_version)
        if roll:
            reconcile_awake(roll.awake, db)
            return roll
        resting.wake_all(db)
    fleet = reconcile_or_fail(written, db)
    return Roll(fleet, [repo.name for repo in fleet.config.repos], digest, store_version)


def _survey_awake(written: Config, db: Database, digest: str, store_version: int) -> Roll | None:
    """Survey the repositories that are awake. Returns None if the others are needed too."""
    resting.wake_due(db, time.time())
    with transaction(db, writes=False):
        basis = resting.basis(db)
        if basis.digest != digest or _digest(written, db) != digest:
            return None  # another process has just changed the fleet
        if any(unmatched.waiting(db)):  # such a webhook may be about any repository
            return None
        resting_names = resting.names(db)
        fleet = survey(written, db, awake_only=True)

    if fleet.changes or fleet.moving:
        return None
    # A full survey skips a repository whose name or upstream another has. This one does not see
    # the resting mirrors, so a clash with one of them shows only as a count that is too high.
    if len(resting_names) + len(fleet.config.repos) != basis.size:
        return None
    if following.missing_mirrors(written, resting_names.values()):
        return None

    # The awake ones fill, in their order, the positions that the resting ones leave free.
    awake_names = (repo.name for repo in fleet.config.repos)
    names = [resting_names.get(position) or next(awake_names) for position in range(basis.size)]
    return Roll(fleet, names, digest, store_version)


def let_rest(written: Config, db: Database, roll: Roll, until: Mapping[str, float]) -> None:
    """Let the mirrors named in `until` rest until their times, unless the survey is outdated."""
    if not until:
        return
    fleet = roll.awake
    positions = {name: position for position, name in enumerate(roll.names)}
    now = time.time()
    rests = []
    for repo in fleet.config.repos:
        # A mirror with a remark stays awake, since a remark can depend on other repositories:
        # two of them may have the same downstream, for example.
        if repo.name in until and repo.name not in fleet.remarks:
            assert isinstance(repo, DiscoveredRepo)
            rest = resting.Rest(
                repo_id=fleet.records[repo.name].id,
                name=repo.name,
                position=positions[repo.name],
                source=repo.source,
                forge_id=repo.forge_id,
                since=now,
                until=until[repo.name],
            )
            rests.append(rest)
    with transaction(db):
        if changes_by_others(db) == roll.store_version and _digest(written, db) == roll.digest:
            resting.add(db, resting.Basis(roll.digest, len(roll.names)), rests)
