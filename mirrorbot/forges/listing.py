"""Asks a forge's API for an owner's repositories."""

import msgspec

from mirrorbot.config import Config
from mirrorbot.config.discover import Discover
from mirrorbot.errors import MirrorbotError, RefusedError, RemoteError
from mirrorbot.forges import FORGES
from mirrorbot.forges.client import Client
from mirrorbot.forges.projects import api_of
from mirrorbot.model import OwnerListing
from mirrorbot.store.database import Database


def list_repos(config: Config, db: Database, source: Discover) -> OwnerListing:
    """List the owner's repositories. A failure is not raised, but put in the listing's `error`."""
    listing = OwnerListing()
    try:
        with Client(db, api_of(config, source)) as client:
            _try_each_way(client, source, listing)
    except (MirrorbotError, msgspec.DecodeError) as error:
        listing.error = f"{source.api}: {error}"
    return listing


def _try_each_way(client: Client, source: Discover, listing: OwnerListing) -> None:
    """Fill the listing by the first of the forge's ways that knows the owner.

    A way is one or more paths, such as those for an organization or those for a user.
    """
    for paths in FORGES[source.forge].listing_paths(source, with_token=client.has_token):
        if all(_read_pages(client, source, path, listing) for path in paths):
            return
    raise RemoteError(f"it has no owner {source.owner!r}, or the token may not see it")


def _read_pages(client: Client, source: Discover, path: str, listing: OwnerListing) -> bool:
    """Add a path's repositories to the listing. Returns False if it does not know the owner."""
    forge = FORGES[source.forge]
    # These paths list all that the token may see, of which only the owner's part is wanted.
    lists_tokens_repos = path.startswith(("/user/", "/installation/"))
    prefix = f"{source.owner.lower()}/" if lists_tokens_repos else ""
    pages_read = 0
    try:
        for page in client.pages(path):
            pages_read += 1
            found = forge.parse_listing(page.body)
            listing.repos += [repo for repo in found if repo.path.lower().startswith(prefix)]
    except RefusedError as refusal:
        is_forbidden = refusal.status == 403 and forge.may_be_forbidden(path)
        is_owner_unknown = refusal.status == 404 or is_forbidden
        if is_owner_unknown and not pages_read:
            return False
        raise
    return True
