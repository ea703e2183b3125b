"""Handles the ways in which a forge's wiki is not like other repositories."""

from msgspec.structs import replace

from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.errors import RateLimitedError, RemoteError
from mirrorbot.model import Listing, TransportNotes
from mirrorbot.remote import Connection
from mirrorbot.store.repos import RepoRecord
from mirrorbot.syncing.values import Workplace


def list_refs(work: Workplace, record: RepoRecord, upstream: Connection) -> Listing:
    """List upstream's refs. A wiki without a page does not exist yet, and counts as empty."""
    try:
        return upstream.list_refs()
    except RateLimitedError:
        raise
    except RemoteError:
        parent = work.repo.wiki_of if isinstance(work.repo, DiscoveredRepo) else None
        if not parent or work.ledger.refs():
            raise
        # If an outage passed for an empty wiki, all its history would later be mailed as new.
        # So its repository must answer.
        if record.never_synced:
            server = replace(work.upstream, url=parent)
            Connection(server, work.repo.transport, TransportNotes(), work.repo.refs).list_refs()
        return Listing({})


def confirm_not_redirected(work: Workplace) -> None:
    """Raise RemoteError if a wiki's address leads to the code, as on Gitea after a rename."""
    repo = work.repo
    server = work.upstream
    is_wiki = isinstance(repo, DiscoveredRepo) and repo.wiki_of
    if is_wiki and server.is_http and server.prober().is_redirected_from_wiki():
        raise RemoteError(f"{repo.upstream}: it has moved; the next listing will tell where")
