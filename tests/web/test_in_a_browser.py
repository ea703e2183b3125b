"""The pages of a real daemon, behind a proxy and in Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import program
from tests.support.proxy import reverse_proxy
from tests.support.repos import numbered
from tests.web.scenes import PNG

SCRIPT = "<script>alert(1)</script>"
MAIN = "refs/heads/main"
LONG_NAME = "a-name-that-fills-the-row-of-a-phone.txt"
TRANSPARENT = "rgba(0, 0, 0, 0)"


@pytest.fixture(scope="class")
def browser():
    offline = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        expect.set_options(timeout=30_000)
        yield browser
        browser.close()


@pytest.fixture(scope="class")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab):
    """The browser's tab, in which no script may run and nothing may fail to load."""
    complaints = []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("dialog", lambda dialog: complaints.append(dialog.message))
    tab.set_viewport_size({"width": 1280, "height": 720})
    yield tab
    assert complaints == []


@pytest.fixture(scope="class")
def scene(new_scene):
    """Serve two pushes, with the links from their mail: a large commit, and too many commits."""
    scene = new_scene
    bot, upstream = scene.bot, scene.upstream
    with reverse_proxy(scene.daemon.url) as proxy:
        scene.base_url = bot.tables["http"]["base_url"] = f"{proxy}/git"
        bot.repo.update(name="team/project", max_mail_size="5kB", max_commit_mails=2, forge="gitea")
        extras = {"dot.png": PNG, "long": "x\n" * 10_500, LONG_NAME: "x" * 12_345}
        scene.extras = upstream.commit(files=extras)
        bot.sync()
        code = f'def f():\n    return "a\u202eb"  # {SCRIPT}\n' + numbered(900, "# line")
        message = f"{SCRIPT} (#4)\n\nWhy.\n\nReviewed-by: Al"
        scene.commit = upstream.commit(message, {"src/a b.py": code})
        scene.daemon.start()
        (cut,) = scene.smtp.wait(1)
        scene.commit_link = re.search(r"To see it all: (\S+)", cut.notice_text)[1]

        scene.daemon.report(upstream, scene.commit, upstream.chain(3)[-1], "ann")
        (capped,) = scene.smtp.wait(1)
        scene.push_link = re.search(r"To see them: (\S+)", capped.notice_text)[1]
        yield scene


def open_the_file(page, scene):
    page.goto(scene.commit_link)
    page.get_by_role("link", name="View file").click()


@pytest.mark.long
class TestInABrowser:
    def test_cut_mail_leads_to_the_whole_commit(self, scene, page):
        page.goto(scene.commit_link)
        expect(page.locator("h1")).to_have_text(f"{SCRIPT} (#4)")
        expect(page.locator("dl")).to_have_text("Reviewed-byAl")
        pull_request = page.get_by_role("link", name="Pull request #4")
        expect(pull_request).to_have_attribute("href", re.compile("/pulls/4$"))
        expect(page.locator(".notice")).to_contain_text("src/a b.py:2: <U+202E>")
        last_line = page.locator(".add").last
        expect(last_line).to_have_text("902+# line 899")
        expect(last_line).not_to_have_css("background-color", TRANSPARENT)

    def test_file_is_highlighted_and_its_hidden_characters_are_marked(self, scene, page):
        open_the_file(page, scene)
        expect(page.locator("h2")).to_contain_text(re.compile(r"902 lines · [\d.]+ kB · Python"))
        expect(page.locator(".notice")).to_contain_text("bidirectional or invisible")
        expect(page.locator("#L2 mark")).to_have_text("<U+202E>")
        expect(page.locator("#L1 .t-k")).to_have_text("def")

    def test_file_links_to_its_lines_and_its_folder(self, scene, page):
        open_the_file(page, scene)
        page.locator("#L2 a").click()
        file = f"{scene.base_url}/repos/team/project/-/blob/{scene.commit}/src/a%20b.py"
        expect(page).to_have_url(f"{file}#L2")
        page.get_by_role("link", name="src", exact=True).click()
        expect(page.locator(".facts")).to_contain_text(f"Last commit {SCRIPT}")

    def test_capped_mail_leads_to_its_push(self, scene, page):
        page.goto(scene.push_link)
        expect(page.locator(".facts")).to_contain_text("Push 2 by ann")
        expect(page.locator(".badge.new")).to_have_count(3)
        expect(page.locator(".bar")).to_have_count(3)

    def test_line_link_on_a_branch_leads_to_the_commit(self, scene, page):
        home = f"{scene.base_url}/repos/team/project"
        page.goto(f"{home}/-/blob/main/README")
        page.locator("#L1 a").click()
        expect(page).to_have_url(f"{home}/-/blob/{scene.upstream.refs()[MAIN]}/README#L1")

    def test_image_loads_under_the_content_security_policy(self, scene, page):
        page.goto(f"{scene.base_url}/repos/team/project/-/blob/main/dot.png")
        assert page.locator("main img").evaluate("image => image.naturalWidth") == 1

    def test_long_numbers_and_names_stay_whole_on_a_phone(self, scene, page):
        page.set_viewport_size({"width": 360, "height": 700})
        home = f"{scene.base_url}/repos/team/project"
        page.goto(f"{home}/-/blob/main/long")
        number = page.locator("#L10500 a")
        assert number.evaluate("a => a.scrollWidth <= a.clientWidth")
        assert number.bounding_box()["height"] == page.locator("#L1 a").bounding_box()["height"]
        page.goto(f"{home}/-/tree/main")
        assert (
            page.get_by_role("link", name=LONG_NAME).evaluate("a => a.getClientRects().length") == 1
        )

    def test_ids_and_binary_sizes_are_readable_on_a_phone(self, scene, page):
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(scene.push_link)
        expect(page.locator(".list code").first).to_be_visible()
        page.goto(f"{scene.base_url}/repos/team/project/-/commit/{scene.extras}")
        expect(page.locator(".sizes td")).to_have_text(
            ["0", str(len(PNG)), f"+{len(PNG)}", "dot.png"]
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    def test_search_leads_to_a_mirror_that_fits_on_a_phone(self, scene, page):
        page.goto(scene.push_link)
        page.get_by_role("link", name="Mirrors").click()
        page.get_by_role("searchbox").fill("TEAM")
        page.keyboard.press("Enter")
        page.wait_for_url("**/?q=TEAM")
        page.set_viewport_size({"width": 360, "height": 700})
        page.get_by_role("link", name="team/project").click()
        expect(page.locator("header")).to_contain_text(f"mirror of {scene.upstream.url}")
        expect(page.locator(".chart .some")).not_to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
