"""Writes the text of a first config for `init`, from the URLs of repositories and of owners."""

import json
import logging
import os
from collections.abc import Sequence

from mirrorbot.config.consistency import folder_key
from mirrorbot.config.forge_addresses import FORGE_OF_HOST
from mirrorbot.config.owner_urls import Owner, may_name_an_owner, owner_at, parse_page_url
from mirrorbot.config.repos import ForgeName
from mirrorbot.config.values import Addresses
from mirrorbot.errors import UsageError
from mirrorbot.util.urls import GitUrl, parse_url

log = logging.getLogger(__name__)

_HEAD = """\
# Run `mirrorbot sync` from cron. Its first run mirrors silently; later runs mail each push.
# Every key is explained in mirrorbot's docs/configuration.md.

# data_dir = "mirrorbot-data"    # mirrors and state

[mail]
# from = "Git <git@example.org>"
"""
_TRANSPORT = """\
[smtp]
host = "localhost"
port = 25
security = "none"                # for another host: "starttls" or "tls"

[defaults]
to = {to}
"""
_FOR_PRIVATE = """\
# include_private = true         # with a token, mirror the private ones too
# private_to = ["core@example.org"]

# A token shows private repositories and raises the rate limit. docs/webhooks.md has its scopes.
# [[credential]]
# url = {url}
# password_file = "forge.token"
"""


def first_config(urls: Sequence[str], forge: ForgeName | None, to: Addresses) -> str:
    """Return a config that mirrors these repositories and owners. Raises UsageError."""
    taken: set[str] = set()
    repo_tables = []
    owners: dict[tuple[str, str], Owner] = {}
    for text in dict.fromkeys(urls):
        url, owner = _read_url(text, forge)
        if owner:
            owners.setdefault((owner.site, owner.name.lower()), owner)
        else:
            repo_tables.append(_repo_table(url, text, forge, taken))
    discover_tables = map(_discover_table, owners.values())
    return "\n".join([_HEAD, _transport_tables(to), *repo_tables, *discover_tables])


def _read_url(text: str, forge: ForgeName | None) -> tuple[GitUrl, Owner | None]:
    """Parse a URL, and return it with the owner that it names, if it names one."""
    try:
        url = parse_page_url(text)
        text.encode()  # raises for bytes that are no UTF-8, which TOML cannot hold
        owner = owner_at(url, forge)
    except ValueError as error:
        raise UsageError(f"URL {error}") from None
    if not owner:
        if not forge and may_name_an_owner(url):
            advice = "delete the config, and run init again with --forge github, gitlab or gitea"
            log.warning("%s is taken for one repository. If it is an owner's page, %s", url, advice)
        return url, None
    if owner.may_be_repo:
        if url.host not in FORGE_OF_HOST and _proves_to_be_repo(url, owner):
            return url, None
        reading = f"the owner {owner.name} on {owner.site}"
        log.warning("%s is taken for %s. The URL of a repository ends with .git", url, reading)
    if url.secret:
        raise UsageError(
            f"{url} is an owner's URL, which takes no token; leave it out, "
            "and then put it in the [[credential]] of the new config"
        )
    return url, owner


def _proves_to_be_repo(url: GitUrl, reading: Owner) -> bool:
    """Ask a self-hosted forge whether an ambiguous URL names a repository.

    `reading` is the owner that the URL would name otherwise. Raises RateLimitedError if the
    forge sets a limit, since that tells nothing about the URL.
    """
    from mirrorbot.remote.stranger import can_read  # slow to import
    from mirrorbot.remote.waits import NoWaits

    if can_read(url, (), NoWaits(), logging_in=True):
        return True
    # A private repository cannot be read. But if /A/B were the owner B, a Gitea would be at /A.
    return reading.forge == "gitea" and _has_no_gitea(reading.site)


def _has_no_gitea(site: str) -> bool:
    """Whether a site answers 404 where a Gitea tells its version. Raises RateLimitedError."""
    from mirrorbot.remote.stranger import is_not_found  # slow to import

    return is_not_found(f"{site}/api/v1/version")


def _transport_tables(to: Addresses) -> str:
    """Write the tables that send mail to these addresses, or with none, a commented example."""
    if to:
        return _TRANSPORT.format(to=_toml([address.email for address in to]))
    text = "# Until these are set, mail goes to mirrorbot-data/maildir.\n"
    for line in _TRANSPORT.format(to='["commits@example.org"]').splitlines():
        text += f"# {line}\n" if line else "\n"
    return text


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _discover_table(owner: Owner) -> str:
    """Write the `[[discover]]` table for an owner, and a commented `[[credential]]`."""
    table = f"[[discover]]\nforge = {_toml(owner.forge)}\nowner = {_toml(owner.name)}\n"
    if owner.site not in ("https://github.com", "https://gitlab.com"):
        table += f"api_url = {_toml(owner.site)}\n"
    if owner.by_ssh:
        table += 'clone_with = "ssh"\n'
    return table + _FOR_PRIVATE.format(url=_toml(f"{owner.site}/{owner.name}/"))


def _repo_table(url: GitUrl, upstream: str, forge: ForgeName | None, taken: set[str]) -> str:
    """Write the `[[repo]]` table for an upstream, with a name that is not yet taken."""
    if url.scheme == "file":
        upstream = os.path.abspath(os.path.expanduser(url.path))
        url = parse_url(upstream)
    elif url.scheme.startswith("http"):
        upstream = url.with_secrets  # not the text as given, which may have a browser's query
    name = _take_name(url.last_part, taken)
    table = f"[[repo]]\nname = {_toml(name)}\nupstream = {_toml(upstream)}\n"
    if forge and url.host and url.host not in FORGE_OF_HOST:
        table += f"forge = {_toml(forge)}\n"
    if url.secret:  # the recipients were named for this very repository
        table += "private = false    # true: no pages, no default recipients\n"
    return table


def _take_name(wanted: str, taken: set[str]) -> str:
    """Return the name, or else the first free one of NAME-2, NAME-3 and so on, and take it."""
    name = wanted
    number = 1
    while folder_key(name) in taken:
        number += 1
        name = f"{wanted}-{number}"
    taken.add(folder_key(name))
    return name
