"""Lets polls go on when a repository is now another project, such as a fork or one that has moved.

A cursor holds ids and page numbers that mean nothing in another project, and whose form differs
from forge to forge. Only its time carries over.
"""

import math

from msgspec import json

from mirrorbot.forges.polling import Cursor
from mirrorbot.forges.projects import Project
from mirrorbot.store import activity, feeds
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.feeds import PolledProject
from mirrorbot.store.hosts import host_key


def follow_project(db: Database, repo_id: int, project: Project, configured_path: str) -> None:
    """Note which project is about to be polled, and carry the cursors over if it is another.

    `configured_path` differs from the project's path while the upstream redirects to a new name.
    """
    site = f"{project.forge} {host_key(project.api.url)}"
    present = PolledProject(site, project.path, project.forge_id)
    last = feeds.polled_project(db, repo_id)
    if last == present:
        return
    with transaction(db):
        if last and not _is_same(last, present, configured_path):
            _carry_cursors_over(db, repo_id)
            activity.forget_numbers(db, repo_id)
        feeds.note_polled_project(db, repo_id, present)


def _is_same(last: PolledProject, present: PolledProject, configured_path: str) -> bool:
    """Whether the two are one project, which may have been renamed."""
    if last.site != present.site:
        return False
    if last.forge_id is not None and present.forge_id is not None:
        return last.forge_id == present.forge_id
    return last.path.lower() in (present.path.lower(), configured_path.lower())


def _carry_cursors_over(db: Database, repo_id: int) -> None:
    """Have each feed go on after the last time that it has read."""
    for name in feeds.of_repo(db, repo_id):
        stored = feeds.cursor(db, repo_id, name)
        if stored:
            # A migration copies what was mailed already, with new ids but with the same times.
            start = math.floor(json.decode(stored, type=Cursor).since) + 1
            feeds.move_cursor(db, repo_id, name, json.encode(Cursor(since=start, not_before=start)))
