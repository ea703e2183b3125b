"""Which changes of a repository's address make it another project."""

import pytest
from msgspec import json

from mirrorbot.activity.succession import note_project
from mirrorbot.config import Repo
from mirrorbot.forges.polling import Cursor
from mirrorbot.forges.projects import Api, Project
from mirrorbot.store import feeds, repos
from mirrorbot.store.database import throwaway_copy
from mirrorbot.util.urls import parse_url

CURSOR = json.encode(Cursor(since=100, notes={"ids": "1 2"}))
CARRIED_OVER = json.encode(Cursor(since=101, not_before=101))


def at(path, configured=None, *, host="forge.test", forge="gitea", forge_id=None):
    project = Project(forge, Api(parse_url(f"https://{host}/api")), path, "", forge_id)
    return project, configured or path


@pytest.mark.parametrize(
    ("steps", "cursor"),
    [
        ([at("o/a"), at("O/A")], CURSOR),
        ([at("o/a"), at("o/b", "o/a"), at("o/c", "o/a"), at("o/c")], CURSOR),
        ([at("o/a"), at("o/b", "o/a"), at("o/a")], CURSOR),
        ([at("o/a", forge_id=1), at("o/b", forge_id=1), at("o/b")], CURSOR),
        ([at("o/a"), at("fork/a")], CARRIED_OVER),
        ([at("o/a"), at("o/a", host="other.test")], CARRIED_OVER),
        ([at("o/a"), at("o/a", forge="gitlab")], CARRIED_OVER),
    ],
)
def test_only_a_rename_keeps_the_whole_cursor(tmp_path, steps, cursor):
    with throwaway_copy(tmp_path) as db:
        repo_id = repos.add(db, Repo(name="a", upstream=parse_url("https://forge.test/o/a"))).id
        feeds.set_wanted(db, {repo_id}, {(repo_id, "releases")}, 0)
        feeds.move_cursor(db, repo_id, "releases", CURSOR)
        for step in steps:
            note_project(db, repo_id, *step)
        assert json.decode(feeds.cursor(db, repo_id, "releases")) == json.decode(cursor)
