"""Finds out who pushed what: by the pushes that webhooks reported, or else by asking the forge."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from mirrorbot.activity.intake import display_name
from mirrorbot.config import Config
from mirrorbot.errors import MirrorbotError
from mirrorbot.forges.projects import project_of
from mirrorbot.history import chains
from mirrorbot.history.describe import in_mail_order
from mirrorbot.history.graph import Graph
from mirrorbot.model import Batch, RefUpdate, is_announced
from mirrorbot.routing.rules import has_readers
from mirrorbot.store import events, pushes
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.events import StoredEvent
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing.values import Workplace
from mirrorbot.util.timing import is_recent

EVENT_WAIT = 5.0  # seconds for which a sync waits for a webhook that it expects
_FORGE_WAIT = 3.0  # and for the forge's answer
_HOOKED_FOR = 7 * 86400  # since its last push event, a repository is expected to get more
_HOOKS_COME_WITHIN = 60  # of each other, if one push sets off several
_UPSTREAM_LAG = 600  # a forge may report a push before all its servers show it


def attribute(
    work: Workplace, record: RepoRecord, graph: Graph, batch: Batch, first_number: int
) -> tuple[Batch, list[int]]:
    """Split a batch's updates into numbered pushes, each with its pusher if that can be learnt.

    Returns the new batch, and the ids of the webhooks' events that it has used.
    """
    mailed = in_mail_order(batch.announced, batch.head)
    by_webhook = _await_events(work.ledger.db, record, graph, mailed)
    by_forge = _ask_forge(work, [update for update in mailed if not by_webhook.get(update.ref)])

    steps = []
    for update in mailed:
        reported = [event.update for event in by_webhook.get(update.ref, [])]
        if not reported:
            reported = chains.latest_chain(graph, update, by_forge)
        steps += chains.as_steps(update, reported)
    numbered = [replace(step, number=number) for number, step in enumerate(steps, first_number)]
    others = [update for update in batch.announced if not is_announced(update.ref)]
    used = [event.id for chain in by_webhook.values() for event in chain]
    return replace(batch, announced=(*numbered, *others)), used


def _await_events(
    db: Database, record: RepoRecord, graph: Graph, updates: Sequence[RefUpdate]
) -> dict[str, list[StoredEvent]]:
    """Return, by ref, the events that make up each update. Those that are expected are awaited."""
    deadline = time.monotonic() + (EVENT_WAIT if _expects_events(record) else 0)
    found: dict[str, list[StoredEvent]] = {}
    seen = None
    while True:
        stored = events.by_ref(db, record.id)
        if stored != seen:
            seen = stored
            for update in updates:
                if update.ref in found:
                    continue
                chain = _events_for(graph, update, stored.get(update.ref, []))
                if chain is not None:
                    found[update.ref] = chain
        if len(found) == len(updates) or time.monotonic() >= deadline:
            return found
        time.sleep(0.05)


def _expects_events(record: RepoRecord) -> bool:
    """Tell whether a webhook is likely to report this repository's pushes."""
    if is_recent(record.last_event, _HOOKED_FOR):
        return True
    return is_recent(record.last_webhook, _HOOKS_COME_WITHIN)


def _events_for(
    graph: Graph, update: RefUpdate, stored: list[StoredEvent]
) -> list[StoredEvent] | None:
    """Return the events that make up an update, or None if better ones may still come."""
    told = [replace(event, update=chains.with_old_tip(event.update, update)) for event in stored]
    # A deletion that tells no tips is no part of any other update.
    told = [event for event in told if event.update.old or event.update.new]
    chain = chains.chain_for(graph, update, [event.update for event in told])
    if chain:
        return [told[position] for position in chain]
    if any(event.update.new == update.new and _is_past_overtaking(event) for event in told):
        return []  # the last push is reported, and the reports before it will not come any more
    return None


def _is_past_overtaking(event: StoredEvent) -> bool:
    """Tell whether an event came so long ago that any event which it overtook is here too."""
    return event.received < time.time() - EVENT_WAIT


def _ask_forge(work: Workplace, updates: list[RefUpdate]) -> list[RefUpdate]:
    """Return the forge's recent pushes to the refs of these updates, as far as it tells."""
    if not updates:
        return []
    config = work.config
    repo = work.repo
    project = project_of(config, repo)
    if not project or not (has_readers(config, repo) or config.page_of(repo)):
        return []
    from mirrorbot.forges.client import Client  # both are slow to import
    from mirrorbot.forges.pollers import POLLERS

    find = POLLERS[project.forge].find_pushes
    try:
        with Client(work.ledger.db, project.api, seconds=_FORGE_WAIT) as client:
            found = client.with_any_login(lambda: find(client, project, updates))
    except MirrorbotError:  # the mail then says that the pusher is not known
        return []
    return [_with_display_name(config, push) for push in found]


def _with_display_name(config: Config, push: RefUpdate) -> RefUpdate:
    return replace(push, pusher=display_name(config, push.pusher)) if push.pusher else push


def settle_unused_events(ledger: Ledger, listed_at: float) -> None:
    """Deal with the events that a sync, which listed upstream at that time, had no use for.

    One that came late corrects the push log. One that upstream may yet show is kept. All others
    are deleted.
    """
    db = ledger.db
    for ref, stored in events.by_ref(db, ledger.repo_id).items():
        with transaction(db):
            seen = [event for event in stored if event.received < listed_at]
            unexplained = []
            for event in seen:
                if not pushes.correct_pusher(db, ledger.repo_id, event.update, event.received):
                    unexplained.append(event)
            ahead = _ahead_of(ledger.tip(ref), unexplained)
            awaited = {event.id for event in ahead if event.received > listed_at - _UPSTREAM_LAG}
            events.remove(db, [event.id for event in seen if event.id not in awaited])


def _ahead_of(tip: str | None, stored: list[StoredEvent]) -> list[StoredEvent]:
    """Return the events that lead on from a tip, without those that only lead back to it."""
    updates = [event.update for event in stored]
    chain = chains.follow(tip, updates)
    round_trip = chains.up_to(tip, chain, updates)
    return [stored[position] for position in chain[len(round_trip) :]]
