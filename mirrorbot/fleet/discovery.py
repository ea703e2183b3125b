"""Adds the repositories that forges list to those that the config names."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from mirrorbot.config import Config
from mirrorbot.config.consistency import folder_key
from mirrorbot.config.discover import Discover, DiscoveredRepo
from mirrorbot.fleet import strangers
from mirrorbot.fleet.addresses import clone_url_advice
from mirrorbot.model import ListedRepo
from mirrorbot.store import discovered
from mirrorbot.store.database import Database
from mirrorbot.util.globs import matcher
from mirrorbot.util.urls import GitUrl, parse_url

log = logging.getLogger(__name__)

MEMBERS_ONLY_WIKI = "only its members can read its wiki"


def with_discovered(config: Config, db: Database, *, awake_only: bool = False) -> Config:
    """Return the config with the repositories of the stored listings added.

    A `[[repo]]` wins over a discovered one with its upstream.
    """
    if not config.discover:
        return config
    repos = [repo for repo in config.repos if not isinstance(repo, DiscoveredRepo)]
    names = {folder_key(repo.name) for repo in repos}
    upstreams = {repo.upstream.identity for repo in repos}
    for source in config.discover:
        listing = discovered.all_of(db, source.key, awake_only=awake_only)
        for repo in _repos_of(config, source, listing):
            upstream = repo.upstream.identity
            if upstream in upstreams:
                continue
            name = folder_key(repo.name)
            if name in names:
                log_skipped(repo.name, "another repository has that name")
                continue
            names.add(name)
            upstreams.add(upstream)
            repos.append(repo)
    return replace(config, repos=tuple(repos))


def log_skipped(name: str, reason: object) -> None:
    """Warn that a listed repository is not mirrored."""
    log.warning("%s is not mirrored: %s", name, reason, extra={"event": "discovery-skipped"})


def passes_patterns(source: Discover, listed: ListedRepo) -> bool:
    """Whether a repository passes the source's `include`, `exclude` and `include_forks`."""
    if listed.fork and not source.include_forks:
        return False
    if not source.include and not source.exclude:
        return True
    spellings = _spellings(source, listed.path)
    if source.include and not any(map(matcher(source.include), spellings)):
        return False
    return not any(map(matcher(source.exclude), spellings))


def _spellings(source: Discover, path: str) -> list[str]:
    """Return the forms of a repository's path that a pattern may match."""
    spellings = [path, _below_owner(source, path)]
    if source.manifest:
        spellings += [f"{path}.git", f"/{path}", f"/{path}.git"]
    return spellings


def is_wanted(source: Discover, listed: ListedRepo) -> bool:
    """Whether the source's filters take a repository. Its privacy is not looked at."""
    return passes_patterns(source, listed) and (source.include_archived or not listed.archived)


def left_out(config: Config, source: Discover, db: Database) -> dict[str, str]:
    """Return, by their paths, why repositories that the operator would expect are not mirrored."""
    reasons = {}
    for found in discovered.all_of(db, source.key):
        listed = found.listed
        if not is_wanted(source, listed):
            continue
        if listed.unusable:
            reasons[listed.path] = listed.unusable
        elif not source.include_private and _is_unexpectedly_private(config, source, listed):
            reasons[listed.path] = _why_left_out_as_private(source, listed)
    return reasons


def _is_unexpectedly_private(config: Config, source: Discover, listed: ListedRepo) -> bool:
    """Whether a repository counts as private although the forge does not call it so."""
    return not listed.private and strangers.is_private(config, source, listed)


def _why_left_out_as_private(source: Discover, listed: ListedRepo) -> str:
    reason = strangers.why_private(listed)
    address = _parsed(listed.clone_url)
    advice = clone_url_advice(source, address) if address and not listed.only_for else None
    return f"{reason}; {advice}" if advice else reason


def _parsed(address: str | None) -> GitUrl | None:
    """Return an address as a URL, or None if it is missing or is no URL."""
    with suppress(ValueError):
        return parse_url(address or "")
    return None


def _repos_of(
    config: Config, source: Discover, listing: list[discovered.Found]
) -> Iterator[DiscoveredRepo]:
    """Yield the wanted repositories and wikis of a source's stored listing."""
    private_upstreams: set[object] = {
        repo.upstream.identity
        for repo in config.repos
        if repo.private and not isinstance(repo, DiscoveredRepo)
    }
    for found in listing:
        if is_wanted(source, found.listed) and not found.listed.unusable:
            try:
                yield from _as_repos(config, source, found, private_upstreams)
            except ValueError as error:
                log_skipped(found.listed.path, error)


def _below_owner(source: Discover, path: str) -> str:
    """Return a repository's path without its owner, which may be a subgroup such as `a/b`."""
    if not source.owner:
        return path
    owner_parts = source.owner.count("/") + 1
    return path.split("/", owner_parts)[-1]


def _name_of(source: Discover, path: str) -> str:
    return source.name.replace("{path}", path).replace("{repo}", _below_owner(source, path))


def _as_repos(
    config: Config, source: Discover, found: discovered.Found, private_upstreams: set[object]
) -> Iterator[DiscoveredRepo]:
    """Yield a listed repository with its settings, and then its wiki, as far as they are wanted.

    `private_upstreams` are those of the private `[[repo]]` tables. Raises ValueError for an
    address or a name that cannot be used.
    """
    listed = found.listed
    upstream = _upstream_of(source, listed)
    why_closed = strangers.why_closed(config, source, listed)
    if why_closed and not source.include_private:
        return
    facts = _facts(config, source, found, upstream, is_closed=bool(why_closed))
    repo = _with_settings(config, source, facts, why_closed, _settings_from_listing(source, listed))
    yield repo

    if not source.include_wikis or not listed.wiki:
        return
    if listed.wiki == "members":
        if not source.include_private:
            return
        why_closed = MEMBERS_ONLY_WIKI
    elif repo.private or upstream.identity in private_upstreams:
        why_closed = "its repository is private"
    no_links = {"commit_url": "", "compare_url": "", "pull_request_url": ""}
    yield _with_settings(config, source, _facts_of_wiki(facts), why_closed, no_links)


def _upstream_of(source: Discover, listed: ListedRepo) -> GitUrl:
    """Return the URL at which a listed repository is cloned. Raises ValueError."""
    address = listed.ssh_url if source.clone_with == "ssh" else listed.clone_url
    upstream = parse_url(address or "")
    if upstream.scheme == "file" and not source.manifest:
        raise ValueError("a forge may not name a path on this machine")
    return upstream


def _facts(
    config: Config, source: Discover, found: discovered.Found, upstream: GitUrl, *, is_closed: bool
) -> dict[str, Any]:
    """Return the fields of a discovered repository that no override can change."""
    listed = found.listed
    needs_asking = strangers.needs_asking(config, source, listed)
    return {
        "name": _name_of(source, listed.path),
        "upstream": upstream,
        "origin": f"{source.api}#{listed.id}",
        "source": source.key,
        "forge_path": listed.path,
        "created": listed.created,
        "is_new": found.is_new,
        "public_at": parse_url(listed.clone_url) if needs_asking else None,
        "public_by_api": strangers.is_told_by_api(config, source, listed),
        "confirmed": listed.asked or 0,
        "signed_in_will_do": bool(listed.private or listed.only_for) and not is_closed,
        "undecided": found.is_doubted or strangers.is_unasked(config, source, listed),
        "signed_in_is_public": source.signed_in_is_public,
        "include_private": source.include_private,
        "by_manifest": bool(source.manifest),
        "family": listed.family,
        "symlinks": tuple(_name_of(source, path) for path in listed.symlinks),
        "private_to": source.private_to,
        "members_only_talk": listed.members_only_talk,
        "listed_at": _parsed(listed.own_url),
        "address_advice": clone_url_advice(source, upstream),
    }


def _settings_from_listing(source: Discover, listed: ListedRepo) -> dict[str, Any]:
    """Return the settings that follow from the listing, and that an override can change."""
    settings: dict[str, Any] = {
        "web_url": source.web_url or listed.web_url,
        "description": source.description or listed.description,
    }
    if source.manifest:
        settings["forge"] = None
    else:
        settings["api_url"] = source.api
    return settings


def _facts_of_wiki(of_repo: dict[str, Any]) -> dict[str, Any]:
    """Return the facts of a wiki, given those of its repository."""
    facts = dict(of_repo)
    facts["name"] += ".wiki"
    facts["origin"] += ".wiki"
    facts["wiki_of"] = of_repo["upstream"]
    for key in ("upstream", "public_at", "listed_at"):
        if facts[key]:
            facts[key] = _wiki_at(facts[key])
    return facts


def _wiki_at(url: GitUrl) -> GitUrl:
    return parse_url(url.clean.rstrip("/").removesuffix(".git") + ".wiki.git")


def _with_settings(
    config: Config,
    source: Discover,
    facts: dict[str, Any],
    why_closed: str | None,
    own_settings: dict[str, Any],
) -> DiscoveredRepo:
    """Make a repository of its facts, its source's settings, its own, and then the overrides."""
    name = facts["name"]
    settings = source.shared_settings | own_settings
    settings["private"] = bool(why_closed or source.private)
    changes = config.layers.changes(
        name, settings["private"], stays_private=bool(why_closed), listed=False
    )
    overridden = {key: value for key, (value, _) in changes.items()}
    # The source's `to` is for all its repositories, and so may be a public list.
    if overridden.get("private", settings["private"]):
        settings["to"] = source.private_to
    settings |= overridden
    by_config = config.layers.makes_private(name, source.private)
    return DiscoveredRepo(
        **settings, **facts, closed_on_forge=why_closed, private_by_config=by_config
    )
