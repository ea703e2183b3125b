"""The search for the origins of backports, which all branches share."""

import pytest

from mirrorbot.history import backports
from mirrorbot.history.backports import Backports
from mirrorbot.history.comparing import Comparer
from mirrorbot.history.file_index import FileIndex
from mirrorbot.history.graph import Graph
from mirrorbot.objects import Objects
from tests.support.repos import EXECUTABLE, GitRepo


@pytest.fixture
def repo(tmp_path):
    return GitRepo(tmp_path / "project.git").create()


def search_of(repo, mainline):
    objects = Objects(repo.path)
    return Backports(Graph(objects), Comparer(objects), mainline)


@pytest.mark.parametrize("path", ["notes", "notes/today"])
def test_origin_is_found_beside_a_name_that_ends_alike(repo, path):
    base, fix = repo.commits([("Start", {"my notes": "mine\n"}), ("Fix", {path: "fixed\n"})])
    backport = repo.commit("Other words", {path: "fixed\n"}, branch="release", parents=[base])
    assert search_of(repo, fix).origin(backport, backport) == fix


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_each_branch_gets_only_origins_that_it_lacks(repo, order):
    change = {"a": "fixed\n"}
    base, fix, revert, latest = repo.commits(
        [("Start", {"b": "1\n"}), ("Fix", change), ("Undo", {"a": None}), ("More", {"b": "2\n"})]
    )
    tips = {
        "old": repo.commit("Fix", change, branch="old", parents=[base]),
        "new": repo.commit("Fix", change, branch="new", parents=[revert]),
    }
    search = search_of(repo, latest)
    origins = {name: search.origin(tips[name], tips[name]) for name in order}
    assert origins == {"old": fix, "new": None}


def test_only_the_newest_commits_are_searched(repo, monkeypatch):
    monkeypatch.setattr(backports, "MOST_CANDIDATES", 2)
    changes = [(name, {name: f"{name}\n"}) for name in ("start", "one", "two", "three")]
    base, _, two, three = repo.commits(changes)
    copies = repo.commits(changes[1:], branch="release", parents=[base])
    search = search_of(repo, three)
    assert [search.origin(copy, copies[-1]) for copy in copies] == [None, two, three]


def test_file_index_agrees_with_git_as_commits_are_added(repo):
    changes = [
        {"a": "1\n", "d/e/f": "1\n"},
        {"a": (EXECUTABLE, "1\n"), "d/g": "1\n"},
        {"a": None, "a/b": "1\n"},
        {"d/e/f": None, "d/e": "1\n"},
        {"d/e": None, "d/g": None},
    ]
    parent, *commits = repo.commits([("Change", files) for files in [{"a": "0\n"}, *changes]])
    objects = Objects(repo.path)
    index = FileIndex(objects)
    by_git = {}
    for commit in commits:
        index.add(commit, objects.commit(parent).tree, objects.commit(commit).tree)
        for path in repo.git("diff-tree", "-r", "--name-only", parent, commit).split():
            by_git.setdefault(path, []).append(commit)
        assert {path: index.commits_changing(path.encode()) for path in by_git} == by_git
        parent = commit


def test_subject_of_a_million_brackets_is_searched_like_any_other(repo):
    subject = "[" * 1_000_000 + "Fix"
    base, fix = repo.commits([("Start", {"b": "1\n"}), (subject, {"a": "fixed\n"})])
    backport = repo.commit("[1.x] Fix", {"a": "fixed\n"}, branch="release", parents=[base])
    assert search_of(repo, fix).origin(backport, backport) == fix
