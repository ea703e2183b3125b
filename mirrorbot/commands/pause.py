"""`pause` and `resume`: stop a repository's work or its mail, and let it go on."""

import time
from collections.abc import Sequence

from mirrorbot.fleet.survey import Fleet
from mirrorbot.store import pauses, repos
from mirrorbot.store.database import Database, opened, transaction
from mirrorbot.store.pauses import ALL, Pause, Scope

_LONGEST_REASON = 500


def _ids(fleet: Fleet, db: Database, names: Sequence[str]) -> list[int]:
    """Return the ids for these names. One that has left the config may still have mail."""
    ids = {}
    never_synced = []
    for name in names:
        record = fleet.records.get(name) or repos.find(db, name)
        if record:
            ids[name] = record.id
        else:
            never_synced.append(name)
    if never_synced:  # for no names, `select` would give all repositories
        for repo in fleet.config.select(never_synced):
            ids[repo.name] = repos.add(db, repo).id
    return [ids[name] for name in names]


def pause(fleet: Fleet, names: Sequence[str], scope: Scope, why: str | None) -> bool:
    """Pause the named repositories, or all, in place of the operator's earlier pause.

    Without `why`, the earlier reason stays. Returns whether this has lifted a pause of syncing.
    """
    with opened(fleet.config.data_dir) as db, transaction(db, durable=True):
        before = pauses.read(db).by_repo
        lifted = False
        for repo_id in _ids(fleet, db, names) or [ALL]:
            earlier = _by_operator(before.get(repo_id, []))
            reason = earlier.why if earlier else None
            if why:
                reason = why[:_LONGEST_REASON]
            was_stopped = pauses.stops_syncing(db, repo_id)
            pauses.add(db, repo_id, Pause("operator", scope, reason, time.time()))
            # Another pause, such as that of all repositories, may still stop it.
            if was_stopped and not pauses.stops_syncing(db, repo_id):
                lifted = True
        return lifted


def _by_operator(found: list[Pause]) -> Pause | None:
    return next((each for each in found if each.cause == "operator"), None)


def resume(fleet: Fleet, names: Sequence[str]) -> list[Pause]:
    """Resume the named repositories, or all, and return the pauses that have ended."""
    with opened(fleet.config.data_dir) as db, transaction(db, durable=True):
        before = pauses.read(db)
        chosen = _ids(fleet, db, names) or list(before.by_repo)
        pauses.remove(db, chosen, "operator")
        pauses.remove(db, chosen, "flood")
        if names:
            pauses.except_from_all(db, chosen)
        ended = []
        for repo_id in chosen:
            # An undecided repository waits for its visibility, which `resume` does not settle.
            ending = [each for each in before.of(repo_id) if each.cause != "undecided"]
            if ending:
                pauses.start_afresh(db, repo_id)
                ended += ending
        return ended
