"""Lets polls go on when a repository is now another project, such as a fork or one that has moved.

A cursor's form differs from forge to forge, and its ids and page numbers mean nothing in another
project. So only its time carries over.
"""

import math

from msgspec import json

from mirrorbot import publication
from mirrorbot.forges.polling import Cursor
from mirrorbot.forges.projects import Project
from mirrorbot.store import activity, feeds, followings
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.feeds import PolledProject
from mirrorbot.store.hosts import host_key


def note_project(db: Database, repo_id: int, project: Project, configured_path: str) -> None:
    """Store which project is about to be polled. If it is another one, carry the cursors over."""
    host = host_key(project.api.url)
    new = PolledProject(project.forge, host, project.path, configured_path, project.forge_id)
    old = feeds.polled_project(db, repo_id)
    if old == new:
        return
    with transaction(db):
        if old and not _is_same(old, new):
            _carry_cursors_over(db, repo_id)
            # The new project may start again at #1, and its events would pass for repeats.
            activity.forget_reports_and_run_numbers(db, repo_id)
            activity.mark_threads_as_old(db, repo_id)
            followings.forget_introductions(db, repo_id)
        if old and old.forge != new.forge:
            publication.forget_confidential_topics(db, repo_id)
        feeds.note_polled_project(db, repo_id, new)


def _is_same(old: PolledProject, new: PolledProject) -> bool:
    """Whether the two are one project, which may have been renamed."""
    if (old.forge, old.host) != (new.forge, new.host):
        return False
    if old.forge_id is not None and new.forge_id is not None:
        return old.forge_id == new.forge_id
    # After a rename, first the redirect changes `path`, and then the operator changes the config.
    is_config_same = old.configured_path.lower() == new.configured_path.lower()
    return is_config_same or old.path.lower() == new.path.lower()


def _carry_cursors_over(db: Database, repo_id: int) -> None:
    """Have each feed go on after the time up to which it has been read."""
    for name in feeds.of_repo(db, repo_id):
        stored = feeds.cursor(db, repo_id, name)
        if stored:
            read_until = json.decode(stored, type=Cursor).since
            # The next whole second, or a migration's copy of the last event would be mailed again.
            start = math.floor(read_until) + 1
            feeds.move_cursor(db, repo_id, name, json.encode(Cursor(since=start, not_before=start)))
