"""Tells the operator what to do about a downstream that is missing, or whose HEAD leads nowhere."""

import re
import shlex
from contextlib import suppress

from mirrorbot.config import Repo
from mirrorbot.errors import RemoteError
from mirrorbot.mirror.local import Mirror
from mirrorbot.model import BRANCHES, PushNotes, short_name
from mirrorbot.remote import Server
from mirrorbot.remote.head import find_dangling_head
from mirrorbot.util.logs import printable
from mirrorbot.util.urls import GitUrl

# How git's own servers and the forges say that they have no such repository.
_IS_MISSING = re.compile(
    r"(?i)(code|error): 404|repository (\S+ )?not found|no such (folder|repository)|not exported"
    r"|does not appear to be a git repository|could not be found|push to create is not enabled"
)


def with_advice(repo: Repo, url: GitUrl, error: str) -> str:
    """Return a downstream's error, with the likely remedies if it says that nothing is there."""
    if not _IS_MISSING.search(error):
        return error
    error += "; mirrorbot creates no repository, so create an empty one there"
    for pattern in repo.downstream_patterns:
        if "/" in repo.name and "{repo}" in pattern.clean and pattern.for_repo(repo.name) == url:
            last_part = repo.name.rpartition("/")[2]
            error += (
                f", or write {{short_name}} for {last_part}: in push_to, {{repo}} is {repo.name}"
            )
            break
    return error


def check_head(server: Server, notes: PushNotes, mirror: Mirror) -> None:
    """Put a warning in `notes` if the downstream's HEAD names a branch that is missing there.

    No push can change HEAD, so the operator has to. A HEAD that is sound, or that the server does
    not show, is not asked for again.
    """
    if notes.head_is_checked:
        return
    dangling = None
    with suppress(RemoteError):  # the server may allow pushing but not reading
        dangling = find_dangling_head(server)
    notes.head_is_checked = dangling is None
    notes.head_warning = None
    if dangling:
        missing = f"{short_name(dangling.target)}, which" if dangling.target else "a branch that"
        default_branch = mirror.open().head()
        wanted = short_name(default_branch) if default_branch else "BRANCH"
        notes.head_warning = printable(
            f"{server.url}: its HEAD names {missing} does not exist there, so its clones "
            f"check out nothing; make {wanted} its default branch, "
            f"or run `git symbolic-ref HEAD {shlex.quote(BRANCHES + wanted)}` there"
        )
