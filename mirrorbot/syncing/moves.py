"""Notices when a `[[repo]]`'s upstream has been renamed, by the redirect that its server sends.

The mirror goes on fetching from the configured URL. The new one serves to recognise webhooks, and
`status` names it.
"""

import time
from typing import TYPE_CHECKING

from mirrorbot.config.discover import can_move_unseen
from mirrorbot.errors import OutdatedError, RemoteError
from mirrorbot.fleet.addresses import move_advice
from mirrorbot.store import moves
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing.values import Workplace
from mirrorbot.util.urls import GitUrl, parse_url

if TYPE_CHECKING:
    from mirrorbot.remote.probes import Destination


def look_for_move(work: Workplace, record: RepoRecord) -> None:
    """Note where the upstream leads now. Without an answer, the last one stands.

    Raises RemoteError if its old name has passed to another repository, and OutdatedError if
    waiting webhooks may be this repository's, so that they are taken in before its sync.
    """
    if not can_move_unseen(work.repo):
        return
    db = work.ledger.db
    upstream = work.repo.upstream
    clues = record.move_doubts
    began = time.time()
    found = work.upstream.prober().destination()
    # Its refs have just been listed, so a refusal is no answer, and leaves the clues open.
    if not found or found.status != 200:
        return
    moved_to = found.url.clean if _is_new_address(upstream, found) else None
    if record.moved_to and not moved_to and _is_still_at(work, parse_url(record.moved_to)):
        raise RemoteError(
            f"{upstream}: it was renamed, and its old name now seems to be another repository's; "
            f"{move_advice(work.repo, record.moved_to)}"
        )
    has_or_had_moved = bool(moved_to or record.moved_to)
    if db.is_read_only or not (has_or_had_moved or clues):
        return
    moves.note(db, record.id, moved_to, began, answered_clues=clues)
    if clues and has_or_had_moved:
        raise OutdatedError("its address has changed")


def _is_new_address(upstream: GitUrl, found: "Destination") -> bool:
    """Whether a redirect leads to a new name, and not to another spelling or a nearby copy."""
    is_route_of_gitlab = "-" in found.url.parts
    if found.url.identity == upstream.identity or is_route_of_gitlab:
        return False
    return found.is_for_good or found.url.host == upstream.host


def _is_still_at(work: Workplace, address: GitUrl) -> bool:
    """Check that a repository is still at `address`, and has not moved back to its old name.

    Raises RemoteError if the server does not tell.
    """
    upstream = work.repo.upstream
    if address.host != upstream.host:  # no forge has handed the name out again
        return False
    found = work.upstream.prober(address).destination()
    if not found or found.status >= 500:
        raise RemoteError(f"{upstream}: it no longer redirects to {address}, which does not answer")
    return found.status != 404 and found.url.identity != upstream.identity
