"""No page shows what is private, dropped or withheld, or lets a repository's text run."""

import os
import re
from xml.etree import ElementTree

import pytest

from mirrorbot.web.pages.router import PAGES
from tests.support.bot import LIST
from tests.support.daemon import request
from tests.support.repos import SUBMODULE, SYMLINK
from tests.web.scenes import PNG

SCRIPT = "<script>alert(1)</script>"
AWKWARD_FILES = {
    "keys/a": "hunter2\n",
    "x.html": SCRIPT,
    "bin": b"\0",
    "keys/a.png": PNG,
    "x.svg": f'<svg xmlns="http://www.w3.org/2000/svg">{SCRIPT}</svg>',
    "not-an-image.png": f"{SCRIPT}\0",
    ".gitmodules": '[submodule "<script>"]\npath = sub\nurl = https://t0ken@example.org/x\n',
    '"<script>alert(1)<script>': "",
    os.fsdecode(b"\xe9\n"): "odd\n",
    "link": (SYMLINK, "keys/a"),
    "sub": (SUBMODULE, "1" * 40),
}


@pytest.fixture(scope="class")
def scene(new_scene):
    """Serve `project`, in which push 1 leaks a key and push 2 replaces that commit.

    Push 3 is a branch with HTML in its name, and push 4 is a tag whose mail has to wait.
    `classified` is private. `spare` has the same leak, and is there for tests that change it.
    """
    scene = new_scene
    bot, upstream = scene.bot, scene.upstream
    spare = scene.make_repo("spare")
    bot.repo["hide_diff"] = "/keys/a*"
    bot.tables["repo"] += [
        {"upstream": scene.make_repo("classified").url, "private": True},
        {"upstream": spare.url, "to": LIST},
    ]
    bot.sync()

    scene.leak = upstream.commit("Leaky", {"key.txt": "hunter2\n"})
    scene.spare_leak = spare.commit("Leaky", {"key.txt": "hunter2\n"})
    scene.mailed()

    committer = "&lt;scriptalert(1)&lt;/script <a@b>"
    scene.clean = upstream.commit(files=AWKWARD_FILES, parents=[upstream.base], committer=committer)
    tree = upstream.git("rev-parse", "main^{tree}")
    upstream.set_many({"refs/heads/<b>/x": scene.clean, "refs/tags/tree": tree})
    spare.commit(parents=[spare.base])
    scene.smtp.on_data = lambda mail: "451 Later" if mail["X-Git-Reftype"] == "tag" else None
    bot.sync(status=1)
    scene.smtp.take()
    scene.daemon.start()
    return scene


class TestWhatMustNotBeSeen:
    @pytest.mark.parametrize(
        "path",
        [
            "/",
            "/git/",
            "/git/repos/project",
            "/metrics",
            "feed.atom",
            "commit/{clean}",
            "commit/{clean}?file=keys",
            "commit/{clean}?file=x.svg",
            "compare?from=<script>&to=<b>/x",
            "blob/main/sub",
            "blob/main/x.svg",
            "tree/<b>/x/",
            "blob/HEAD/keys/a",
            "blob/main/x.html",
            "blob/main/link",
            *(f"push/{number}" for number in range(1, 5)),
        ],
    )
    def test_page_has_no_secret_private_name_address_or_markup(self, scene, path):
        text = scene.get(path.format(clean=scene.clean[:8]), 404 if "from=" in path else 200)
        for unwanted in ("hunter2", "classified", LIST, "<script", "<b>/"):
            assert unwanted not in text

    def test_pages_forbid_scripts(self, scene):
        scene.get("blob/main/link")
        policy = scene.get.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy

    def test_raw_html_is_plain_text_in_a_sandbox(self, scene):
        assert scene.get("raw/main/x.html") == SCRIPT
        headers = scene.get.headers
        assert headers["Content-Type"] == "text/plain; charset=utf-8"
        assert "sandbox" in headers["Content-Security-Policy"]
        assert headers["X-Content-Type-Options"] == "nosniff"

    @pytest.mark.parametrize("name", ["not-an-image.png", "x.svg"])
    def test_only_a_raster_image_is_served_as_an_image(self, scene, name):
        assert "<img src" not in scene.get(f"blob/main/{name}").partition("<main>")[2]
        scene.get(f"raw/main/{name}")
        assert not scene.get.headers["Content-Type"].startswith("image/")

    def test_submodule_is_named_without_its_login(self, scene):
        assert "t0ken" not in scene.get("blob/main/sub") + scene.get("tree/main")

    def test_withheld_image_is_not_shown(self, scene):
        assert "raw/" not in scene.get("blob/main/keys/a.png")
        scene.get("raw/main/keys/a.png", 403)

    def test_file_whose_name_is_not_text_is_served(self, scene):
        assert scene.get("raw/main/%E9%0A") == "odd\n"

    def test_push_tells_what_became_of_its_mail(self, scene):
        assert "Its mail went out" in scene.get("push/2")
        assert "Its mail is waiting" in scene.get("push/4")

    def test_feed_names_and_links_the_forced_push(self, scene):
        _, _, forced, _ = ElementTree.fromstring(scene.get("feed.atom")).findall("{*}entry")
        assert forced.find("{*}title").text == "branch main updated [forced]"
        link = forced.find("{*}link").get("href")
        assert link == "https://git.example.org/git/repos/project/-/push/2"

    @pytest.mark.parametrize("kind", PAGES)  # so that a new route is tried too
    def test_no_route_shows_dropped_or_withheld_content(self, scene, kind):
        leak, clean = scene.leak, scene.clean
        for argument in [
            leak,
            f"{leak}.patch",
            f"{leak[:9]}/key.txt",
            f"main...{leak}",
            f"{leak}...main",
            f"main..{leak.upper()}",
            f"?from=main&to={leak}",
            f"{clean}.patch",
            f"{clean}?file=keys/a",
            f"{scene.upstream.base}...main",
            "1-2",
            "2",
        ]:
            status, text, _ = request(f"{scene.daemon.url}/repos/project/-/{kind}/{argument}")
            assert status in (200, 404), argument
            assert "hunter2" not in text, argument

    def test_dropped_commit_leads_to_the_push_that_dropped_it(self, scene):
        text = scene.get(f"commit/{scene.leak}")
        assert re.search("This push dropped the commit.*Leaky", text, re.DOTALL)

    def test_kept_drop_takes_the_subject_and_file_names_away_too(self, scene):
        commit, push = f"/repos/spare/-/commit/{scene.spare_leak}", "/repos/spare/-/push/1"
        assert "Leaky" in scene.get(commit)
        scene.bot.run("kept", "drop", "spare", scene.spare_leak)
        assert not re.search("Leaky|key.txt", scene.get(commit, 404))
        assert not re.search("Leaky|key.txt", scene.get(push))

    @pytest.mark.parametrize("path", ["keys/a", "/keys//a/", "keys%2Fa"])
    def test_withheld_file_is_refused_in_any_spelling(self, scene, path):
        scene.get(f"raw/main/{path}", 403)

    def test_withheld_file_cannot_be_reached_by_its_id(self, scene):
        blob = scene.upstream.git("rev-parse", "main:keys/a")
        scene.get(f"raw/{blob}", 404)
        scene.get(f"commit/{blob}", 404)

    def test_kept_ref_cannot_be_browsed(self, scene):
        (kept,) = scene.bot.mirror().refs("refs/mirrorbot")
        scene.get(f"tree/{kept}", 404)

    @pytest.mark.parametrize(
        "path",
        [
            "raw/main/keys/../keys/a",
            "tree/main~1",
            "push/99",
            "push/x",
            "x",
            "/static/../x",
            "/%ff",
        ],
    )
    def test_odd_path_is_not_found(self, scene, path):
        scene.get(path, 404)

    def test_private_repository_looks_like_an_unknown_one(self, scene):
        assert scene.get("/repos/classified", 404) == scene.get("/repos/not-there", 404)


def test_reload_takes_pages_away(bot, daemon):
    def status_of(path):
        status, _, _ = request(daemon.url + path)
        return status

    bot.tables["http"]["pages"] = True
    daemon.start()
    assert status_of("/repos/project") == 200
    bot.repo["private"] = True
    daemon.reload()
    assert status_of("/repos/project") == 404
    bot.tables["http"]["pages"] = False
    daemon.reload()
    assert status_of("/") == 404
    assert daemon.stop() == 0
