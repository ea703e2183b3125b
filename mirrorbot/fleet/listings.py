"""Asks a `[[discover]]` table's source for its repositories, and stores the answer."""

import logging
import time

from msgspec.structs import replace

from mirrorbot.config import Config
from mirrorbot.config.consistency import folder_key
from mirrorbot.config.discover import Discover
from mirrorbot.fleet import changes, strangers
from mirrorbot.fleet.addresses import with_clone_url
from mirrorbot.fleet.discovery import is_wanted, log_skipped, passes_patterns
from mirrorbot.model import ListedRepo, OwnerListing
from mirrorbot.store import discovered, outbox
from mirrorbot.store.database import Database, opened, transaction
from mirrorbot.store.hosts import HostWaits
from mirrorbot.util.locks import lock

log = logging.getLogger(__name__)

_ById = dict[int, ListedRepo]  # by the ids that their forge has given them


def ask_forge(
    config: Config, db: Database, source: Discover, validator: str | None = None
) -> OwnerListing:
    """List a source's repositories, each with the address at which it is to be cloned."""
    if source.manifest:
        from mirrorbot.remote import manifest  # slow to import

        return manifest.list_repos(
            source.manifest, source.home, config.credentials, HostWaits(db), validator
        )
    from mirrorbot.forges.listing import list_repos  # slow to import

    listing = list_repos(config, db, source)
    listing.repos = [with_clone_url(source, each) for each in listing.repos]
    return listing


def refresh(config: Config, source: Discover) -> bool:
    """List one source, store the result, and return whether the listing is complete."""
    with opened(config.data_dir) as db, lock(config.data_dir, f"discovery {source.key}"):
        record = discovered.source(db, source.key)
        doubts = discovered.doubts(db, source.key)  # only a listing from now on can answer them
        listing = ask_forge(config, db, source, record.validator)
        if listing.unchanged and not doubts and not strangers.may_see_more(config, source):
            discovered.save(db, source.key, [], [], listing)
        else:
            _take_in(config, db, source, listing, doubts, is_first=not record.began)
    if listing.error:
        details = {"event": "discovery-failed"}
        log.error("discovery of %s: %s", source.label, listing.error, extra=details)
    return not listing.error


def try_listing(config: Config, db: Database, source: Discover) -> str | None:
    """List one source into a throwaway database, as a sync would. Returns the listing's error."""
    listing = ask_forge(config, db, source)
    _take_in(config, db, source, listing, discovered.doubts(db, source.key), is_first=True)
    return listing.error


def _take_in(
    config: Config,
    db: Database,
    source: Discover,
    listing: OwnerListing,
    doubts: dict[int, int],
    *,
    is_first: bool,
) -> None:
    """Complete a listing with what strangers can read, and store it with alerts of its changes.

    `doubts` counts, by repository, the signs that it has turned private. A repository that stays
    undecided gives the listing an error.
    """
    before = {each.listed.id: each.listed for each in discovered.all_of(db, source.key)}
    after = _merged(before, listing)
    for forge_id in doubts.keys() & after.keys():
        if after[forge_id].asked:
            after[forge_id] = replace(after[forge_id], asked=0)  # a stranger is asked again
    if source.manifest:
        after |= _clashing(before, after)
    if strangers.may_see_more(config, source) or not source.manifest:
        checked = _check_wanted(config, db, source, before, after)
        after |= {each.id: each for each in checked}
        listing.error = listing.error or _explain_undecided(config, source, checked)

    gone = before.keys() - after.keys()
    changed = {forge_id: each for forge_id, each in after.items() if before.get(forge_id) != each}
    differing = gone | changed.keys()
    old = _named_among(source, before, differing)
    new = _named_among(source, after, differing)
    mails = changes.alerts(config, source, old, new, is_first=is_first)
    with transaction(db, durable=bool(mails)):
        discovered.save(db, source.key, list(changed.values()), gone, listing)
        answered = _answered_doubts(config, source, doubts, listing, after)
        discovered.settle_doubts(db, source.key, answered)
        outbox.add_alerts(db, mails, time.time())
    _log_newly_unusable(source, before, new)


def _merged(before: _ById, listing: OwnerListing) -> _ById:
    """Return the repositories as they are after a listing. Only a complete one removes any."""
    after = dict(before) if listing.error or listing.unchanged else {}
    for listed in listing.repos:
        after[listed.id] = _with_last_answer(listed, before.get(listed.id))
    return after


def _check_wanted(
    config: Config, db: Database, source: Discover, before: _ById, after: _ById
) -> list[ListedRepo]:
    """Return the wanted repositories, with whether our login and a stranger can read them."""
    wanted = [
        strangers.with_access(config, db, source, listed, before.get(listed.id))
        for listed in after.values()
        if is_wanted(source, listed)
    ]
    return strangers.with_answers(config, db, source, wanted, before.keys())


def _explain_undecided(config: Config, source: Discover, repos: list[ListedRepo]) -> str | None:
    """Return an error if any of the repositories still waits for a stranger's first answer."""
    usable = [listed for listed in repos if not listed.unusable]
    waiting = sum(strangers.is_unasked(config, source, listed) for listed in usable)
    if not waiting:
        return None
    return f"it does not tell whether {waiting:,} of its repositories are public; they wait"


def _named_among(source: Discover, repos: _ById, ids: set[int]) -> _ById:
    """Return the repositories that have one of these ids, and that the source's patterns name."""
    return {
        forge_id: repos[forge_id]
        for forge_id in ids
        if forge_id in repos and passes_patterns(source, repos[forge_id])
    }


def _log_newly_unusable(source: Discover, before: _ById, changed: _ById) -> None:
    """Warn of each wanted repository that cannot be cloned, once for each reason."""
    for listed in changed.values():
        if not listed.unusable or not is_wanted(source, listed):
            continue
        if listed.id not in before or before[listed.id].unusable != listed.unusable:
            log_skipped(listed.path, listed.unusable)


def _answered_doubts(
    config: Config, source: Discover, doubts: dict[int, int], listing: OwnerListing, after: _ById
) -> dict[int, int]:
    """Return the doubts on which the forge has spoken, and a stranger too if one was asked."""
    listed_ids = after.keys() if listing.unchanged else {each.id for each in listing.repos}
    answered = {}
    for forge_id, number in doubts.items():
        if forge_id not in listed_ids:
            continue
        listed = after[forge_id]
        awaits_stranger = listed.asked == 0 and strangers.needs_asking(config, source, listed)
        if not awaits_stranger:
            answered[forge_id] = number
    return answered


def _clashing(before: _ById, after: _ById) -> _ById:
    """Return, marked as unusable, the repositories whose folder is another's.

    One that is mirrored already keeps its folder.
    """

    def is_newcomer(listed: ListedRepo) -> bool:
        return listed.id not in before or bool(before[listed.id].unusable)

    why = "its name differs from another's only by case, or by .git"
    taken = set()
    clashing = {}
    for listed in sorted(after.values(), key=is_newcomer):
        folder = folder_key(listed.path)
        if folder in taken:
            clashing[listed.id] = replace(listed, unusable=why)
        taken.add(folder)
    return clashing


def _with_last_answer(listed: ListedRepo, old: ListedRepo | None) -> ListedRepo:
    """Return a newly listed repository with the last answer that a stranger got for it."""
    if not old or old.private or old.only_for or old.asked is None:
        return listed
    asked = old.asked if old.clone_url == listed.clone_url else 0
    return replace(listed, readable=old.readable, asked=asked)
