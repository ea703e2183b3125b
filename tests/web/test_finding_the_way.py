"""Each page leads on to what a reader wants next, and none is empty."""

import re

import pytest

from tests.support.repos import SUBMODULE, numbered
from tests.web.scenes import PNG, crawl, links_of, text_of

CODE = numbered(20, "code")
GITMODULES = '[submodule "lib"]\n\tpath = vendor/lib\n\turl = https://example.org/lib.git\n'
ODDITIES = {
    "dot.png": PNG,
    "empty": "",
    "vendor/lib": (SUBMODULE, "1" * 40),
    ".gitmodules": GITMODULES,
    "README": "Read about project\r\n",
}


@pytest.fixture(scope="class")
def scene(new_scene):
    """Serve `project`, with a renamed folder, a clean merge, odd files and an empty commit.

    `large` has a commit of two pages, and push 2 there rebases three commits over 260.
    """
    scene = new_scene
    upstream = scene.upstream
    large = scene.make_repo("large")
    scene.bot.tables["repo"].append({"upstream": large.url})
    topic = [(name, {name: f"{name}\n{CODE}"}) for name in ("one", "two", "three")]
    large.commits(topic, branch="topic", parents=[large.base])
    scene.added = upstream.commit("Add", {"old/a.py": CODE, "other": "x\n"})
    upstream.tag("v1", "main")
    scene.bot.sync()

    side = upstream.commit(
        "On the side", {"side": "brought\n"}, branch="side", parents=[scene.added]
    )
    moved = upstream.commit("Move", {"old/a.py": None, "new/a.py": CODE, "other": "y\n"})
    scene.merge = upstream.commit("Merge", {"side": "brought\n"}, parents=[moved, side])
    scene.odd, scene.empty = upstream.commits([("Oddities", ODDITIES), ("Nothing", {})])
    upstream.tag("v2", "main")
    many = {f"many/{number}": f"{number}\n" for number in range(310)}
    scene.two_pages = large.commit(files=many | {"z.py": "a\u202eb\n", "z/Jenkinsfile": "x\n"})
    topic[1] = "two", {"two": f"changed\n{CODE}"}
    _, scene.changed, _ = large.commits(topic, branch="topic", parents=large.chain(260)[-1:])
    scene.large = large
    scene.bot.sync()
    scene.daemon.start()
    return scene


def shows_something(page):
    """Whether a page has rows, lines, an image or a form, or else a sentence on why not."""
    main = page.partition("<main>")[2]
    content = r'<td|<div id="L|<div class="(add|del|meta)"|<img|<form|<dl'
    reason = r'class="notice|<p class="dim">'
    return bool(re.search(f"{content}|{reason}", main))


class TestFindingTheWay:
    @pytest.mark.long
    def test_crawl_finds_no_dead_link_and_no_empty_or_nameless_page(self, scene):
        home = f"{scene.daemon.url}/repos/project"
        pages = crawl(home, lambda url: url.startswith(home))
        kinds = {url.partition("/-/")[2].partition("/")[0] for url in pages}
        assert kinds >= {"push", "log", "tag", "compare", "commit", "tree", "blob", "raw"}
        for url, page in pages.items():
            if page.startswith("<!doctype"):
                assert shows_something(page), url
                assert f"mirror of {scene.upstream.url} last synced " in text_of(page), url

    def test_missing_file_is_still_a_page_of_the_mirror(self, scene):
        assert "mirror of" in scene.get("blob/main/nothing", 404)

    def test_clean_merge_says_so_and_lists_what_it_brought(self, scene):
        page = scene.get(f"commit/{scene.merge}")
        assert "This is a clean merge" in page
        assert "On the side" in links_of(page)

    @pytest.mark.parametrize("link", ["See all that it brought", "side"])
    def test_clean_merge_leads_to_the_diff_that_it_brought(self, scene, link):
        assert "+brought" in scene.get.follow(f"commit/{scene.merge}", link)

    def test_file_that_a_merge_only_brought_has_its_diff(self, scene):
        assert "+brought" in scene.get(f"commit/{scene.merge}?file=side")

    def test_empty_commit_says_so(self, scene):
        assert "changes no file" in scene.get(f"commit/{scene.empty}")

    def test_changed_commit_of_a_rebase_comes_first(self, scene):
        page = scene.get("/repos/large/-/push/2")
        assert re.search(r"/commit/(\w{40})", page)[1] == scene.changed

    @pytest.mark.parametrize("path", ["new", "new/a.py"])
    def test_history_leads_past_a_rename(self, scene, path):
        older = scene.get.follow(f"log/main/{path}", "Its history goes on there")
        assert scene.added in links_of(older)["Add"]

    def test_row_of_a_history_opens_the_change_of_that_file(self, scene):
        page = scene.get.follow("log/main/other", "Move")
        assert "+y" in page
        assert "a.py" not in page

    def test_history_of_a_path_that_was_moved_away_opens_that_move(self, scene):
        assert "rename to new/a.py" in scene.get.follow("log/main/old", "Move")

    def test_history_shows_dates(self, scene):
        assert scene.upstream.git("log", "-1", "--format=%as") in text_of(scene.get("log/main"))

    @pytest.mark.parametrize("path", ["tree/main/new", "log/main/new", "blob/main/other"])
    def test_permalink_names_the_commit(self, scene, path):
        assert links_of(scene.get(path))["Permalink"].endswith(path.replace("main", scene.empty))

    def test_form_compares_two_tags(self, scene):
        assert 'name="from"' in scene.get("/repos/project?all=tags")
        assert "From v1 to v2" in text_of(scene.get("compare?from=v1&to=v2"))

    def test_form_names_a_revision_that_it_does_not_know(self, scene):
        assert "no branch, tag or commit v9" in text_of(scene.get("compare?from=v1&to=v9", 404))

    @pytest.mark.parametrize("dots", ["...", ".."])
    def test_dots_mean_what_they_do_to_git_diff(self, scene, dots):
        page = scene.get(f"/repos/large/-/compare/main{dots}{scene.large.base}")
        changed = scene.large.git("diff", "--name-only", f"main{dots}{scene.large.base}").split()
        assert (f"{len(changed)} files changed" if changed else "there is no diff") in page

    def test_id_may_be_in_upper_case(self, scene):
        assert "Oddities" in scene.get(f"commit/{scene.odd.upper()}")

    def test_image_is_served_as_one_in_a_sandbox(self, scene):
        assert f'/-/raw/{scene.empty}/dot.png" alt' in scene.get("blob/main/dot.png")
        scene.get("raw/main/dot.png")
        assert scene.get.headers["Content-Type"] == "image/png"
        assert "sandbox" in scene.get.headers["Content-Security-Policy"]

    def test_submodule_leads_to_its_repository(self, scene):
        assert "https://example.org/lib.git" in links_of(
            scene.get.follow("tree/main/vendor", "lib")
        )

    def test_change_of_line_ends_is_marked(self, scene):
        assert "+Read about projectCRLF" in text_of(scene.get(f"commit/{scene.odd}"))

    @pytest.mark.parametrize("link", ["z/Jenkinsfile", "z.py:1: <U+202E>"])
    def test_notice_leads_to_a_file_on_another_page(self, scene, link):
        page = scene.get.follow(f"/repos/large/-/commit/{scene.two_pages}", link)
        assert page.count('class="add"') == 1

    def test_diffstat_of_a_push_leads_to_each_diff(self, scene):
        assert "+brought" in scene.get.follow("push/1", "side")

    @pytest.mark.parametrize("path", ["/git/robots.txt", "/robots.txt"])
    def test_robots_are_kept_off_costly_pages(self, scene, path):
        assert "Disallow: /git/repos/*/-/\n" in scene.get(path)

    def test_costly_pages_are_marked_for_robots(self, scene):
        marks = []
        for path in ("/", "/repos/project", "log/main", "raw/main/other"):
            scene.get(path)
            marks.append(scene.get.headers["X-Robots-Tag"])
        assert marks == ["all", "nofollow", "noindex, nofollow", "noindex, nofollow"]
