"""Histories, rebases, and branches and tags whose names clash. No link is dead."""

import re

import pytest

from tests.support.repos import SUBMODULE, numbered
from tests.web.scenes import crawl

CLASHING = ["heads/rel/1", "tags/rel", "heads/docs/2", "tags/docs", "heads/same", "tags/same"]
LIKE_TRAILERS = "It began with a\nProblem: it broke, and so we had a\nSolution: to mend it."


@pytest.fixture(scope="class")
def scene(new_scene):
    """Serve main, a backport from it on `1.x`, a `topic` that was rebased on it, and CLASHING."""
    scene = new_scene
    upstream = scene.upstream
    start = [upstream.base]
    scene.bot.sync()

    files = {"sub": (SUBMODULE, "1" * 40), "old": b"\xe9"}
    scene.on_main = upstream.commit(f"Subject\n\n{LIKE_TRAILERS}", files)
    scene.backport = upstream.commit("Pick", files, branch="1.x", parents=start)
    same = "Same", {"a/x": "1\n"}
    edited = "Edited", {"b": "hunter2\n" + numbered(9)}
    upstream.commits([same, edited], branch="topic", parents=start)
    for name in CLASHING:
        files = {"who": name, "2/who": "in a folder"}
        upstream.commit(files=files, branch=f"refs/{name}", parents=start)
    scene.bot.sync()

    edited = "Edited", {"b": "other\n" + numbered(9)}
    scene.same, _ = upstream.commits([same, edited], branch="topic", parents=[scene.on_main])
    scene.bot.sync()
    scene.daemon.start()
    return scene


def listed_commits(page):
    return re.findall(r'first"><a href="[^"]*/(\w{40})["?]', page)


class TestBrowsing:
    @pytest.mark.long
    def test_links_reach_every_ref_and_nothing_that_was_dropped(self, scene):
        home = scene.daemon.url
        pages = crawl(f"{home}/", lambda url: url.startswith(home) and "/compare" not in url)
        for name in CLASHING:
            assert pages[f"{home}/repos/project/-/raw/refs/{name}/who"] == name
        everything = "".join(pages.values())
        assert "hunter2" not in everything
        assert 'tag <span class="strong">same<' in everything
        verdicts = r"Same</a><span[^>]*>the same as.*differs from \w+ in b<"
        assert re.search(verdicts, everything, re.DOTALL)

    @pytest.mark.parametrize("name", CLASHING)
    def test_full_name_means_its_own_ref(self, scene, name):
        assert scene.get(f"raw/refs/{name}/who") == name

    @pytest.mark.parametrize("name", ["rel/1", "docs/2"])
    def test_longest_short_name_wins(self, scene, name):
        assert scene.get(f"raw/{name}/who") == f"heads/{name}"

    def test_rebased_commit_says_what_it_repeats(self, scene):
        assert "The same as the dropped commit" in scene.get(f"commit/{scene.same}")

    def test_backport_says_what_it_repeats(self, scene):
        assert "This repeats a commit of main" in scene.get(f"commit/{scene.backport}")

    def test_prose_that_looks_like_trailers_stays_in_the_message(self, scene):
        assert LIKE_TRAILERS in scene.get(f"commit/{scene.on_main}")

    def test_submodule_is_no_file_to_view(self, scene):
        assert scene.get(f"commit/{scene.on_main}").count("View file") == 1
        assert "This is a submodule" in scene.get("blob/main/sub")

    def test_raw_text_that_is_not_utf8_names_no_charset(self, scene):
        assert len(scene.get("raw/main/old")) == 1
        assert scene.get.headers["Content-Type"] == "text/plain"

    def test_history_is_that_of_git(self, scene):
        expected = scene.upstream.git("rev-list", "topic").split()
        assert listed_commits(scene.get("log/topic")) == expected

    def test_history_of_a_folder_has_only_its_commits(self, scene):
        assert listed_commits(scene.get("log/topic/a")) == [scene.same]

    def test_comparison_lists_the_commits_that_git_does(self, scene):
        expected = scene.upstream.git("rev-list", "1.x..topic").split()
        assert listed_commits(scene.get("compare/1.x...topic")) == expected
