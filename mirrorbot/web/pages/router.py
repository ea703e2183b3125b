"""Finds and makes the page for a path. This is the entry point of a page worker."""

import gc
import os
import signal
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.config import Config
from mirrorbot.config.outlets import Outlet
from mirrorbot.errors import MirrorbotError
from mirrorbot.fleet.aliases import Names
from mirrorbot.store.database import Database, opened, transaction
from mirrorbot.util.text import encode
from mirrorbot.web.messages import PageError, PageRequest, Reply, not_found
from mirrorbot.web.pages import changes, comparisons, files, history
from mirrorbot.web.pages.front import front_page
from mirrorbot.web.pages.mirror import feed, mirror_page
from mirrorbot.web.pages.rendering import page, render
from mirrorbot.web.reading.changes import cached_change
from mirrorbot.web.reading.files import hidden_files
from mirrorbot.web.reading.published import READ_ERRORS, PublicMirror, open_graph
from mirrorbot.web.reading.stories import pair_rows

# For `/repos/<name>/-/<kind>/<argument>`: what makes each kind from the mirror and the argument.
PAGES = {
    "push": history.push_page,
    "pushes": history.pushes_page,
    "log": history.log_page,
    "tag": history.tag_page,
    "compare": comparisons.compare_page,
    "commit": changes.commit_page,
    "tree": files.path_page,
    "blob": files.path_page,
    "raw": files.raw_file,
}
_IDLE_SECONDS = 2  # after so long without a request, a worker closes its repositories
# These are set once, when the worker starts.
_config: Config
_names: Names


def config_for_workers(config: Config) -> Config:
    """Return all that page workers need of the config."""
    by_name = sorted(config.repos, key=lambda repo: repo.name.lower())
    return Config(
        data_dir=config.data_dir,
        http=config.http,
        repos=tuple(by_name),
        discover=config.discover,
        webhooks=config.webhooks,
        after_sync=config.after_sync,
    )


def start_worker(config: Config) -> None:
    """Prepare this process to answer requests."""
    global _config, _names
    _config = config
    _names = Names(config)
    os.nice(10)  # syncs come first
    signal.signal(signal.SIGALRM, _release_packs)


def _release_packs(*_: object) -> None:
    """Close all packs. An upkeep may delete them, and the disk is freed only once they close."""
    for cache in (open_graph, cached_change, hidden_files, pair_rows):
        cache.cache_clear()
    gc.collect()


def answer(request: PageRequest) -> Reply:
    """Make the reply to a request, from one consistent state of the database."""
    signal.alarm(0)
    try:
        with opened(_config.data_dir, read_only=True) as db, transaction(db, writes=False):
            return _route(_config, db, request)
    except PageError as error:
        return replace(error_page(request, error.status, str(error)), location=error.location)
    except (MirrorbotError, OSError):  # its text would name paths on this machine
        return error_page(request, 503, "The mirror cannot be read at the moment.")
    finally:
        gc.collect()  # repositories that left the cache hold their packs open until then
        signal.alarm(_IDLE_SECONDS)


def error_page(request: PageRequest, status: int, message: str) -> Reply:
    return Reply(render(request, "error.html", status=status, message=message), status=status)


def _route(config: Config, db: Database, request: PageRequest) -> Reply:
    if request.path == "/":
        return front_page(config, db, request)
    if not request.path.startswith("/repos/"):
        raise not_found("page")
    name, separator, rest = request.path.removeprefix("/repos/").partition("/-/")
    name = name.removesuffix("/")
    if name not in _names.real:
        raise _follow_alias(db, request, name, separator + rest)
    mirror = PublicMirror(config, db, _names.real[name], request)
    try:
        return _mirror_reply(mirror, rest)
    except PageError as error:
        if error.location:
            raise
        return _mirror_error_page(mirror, error.status, str(error))
    except READ_ERRORS:  # its text would name paths on this machine
        return _mirror_error_page(mirror, 503, "This cannot be read from the mirror.")


def _follow_alias(db: Database, request: PageRequest, name: str, rest: str) -> PageError:
    """Return the redirect from an alias to the same page of a public mirror, or else a 404."""
    repo = _names.aliases(db).get(name)
    if not repo or not publication.public_record(db, repo, Outlet.PAGES):
        return not_found("page")
    location = f"{request.root}repos/{quote(encode(repo.name + rest))}"
    if request.query:
        location += "?" + urlencode(request.query, errors="surrogateescape")
    # It is not permanent, since another repository may get the name.
    return PageError(302, "This mirror has another name.", location)


def _mirror_reply(mirror: PublicMirror, rest: str) -> Reply:
    """Make the reply for what follows `/-/` in the path."""
    if not rest:
        return mirror_page(mirror)
    if rest == "feed.atom":
        return feed(mirror)
    kind, _, argument = rest.partition("/")
    if kind not in PAGES:
        raise not_found("page")
    return PAGES[kind](mirror, argument)


def _mirror_error_page(mirror: PublicMirror, status: int, message: str) -> Reply:
    return replace(page(mirror, "error.html", status=status, message=message), status=status)
