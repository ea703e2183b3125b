"""Whatever a mail leaves out can be reached from its link."""

import re

import pytest

from tests.support.daemon import request
from tests.support.proxy import reverse_proxy
from tests.support.repos import numbered
from tests.web.scenes import crawl

MANY_FILES = {f"many/{number}": f"text {number}\n" for number in range(1100)}


@pytest.fixture(scope="class")
def scene(new_scene):
    """Serve pages behind a proxy, with small limits for mail. Each test has its own branch."""
    scene = new_scene
    bot, upstream = scene.bot, scene.upstream
    branches = "diff", "message", "commits", "tagged", "rewound", "binary"
    upstream.set_many({f"refs/heads/{name}": upstream.base for name in branches})
    upstream.tag("v0", "main")
    with reverse_proxy(scene.daemon.url) as proxy:
        scene.base_url = bot.tables["http"]["base_url"] = f"{proxy}/git"
        bot.repo.update(max_mail_size="8kB", max_commit_mails=3, max_ref_mails=2)
        bot.tables["defaults"] = {"cron": "0 0 29 2 *"}  # a poll could see half of a test's push
        bot.sync()
        scene.daemon.start()
        yield scene


def behind(mail):
    """Return the text of the page that a mail links to, with that page's further pages."""
    link = re.search(r"To see (?:it all|them): (\S+)", mail.notice_text)[1]
    pages = crawl(link, lambda url: url.partition("?")[0] == link)
    return "".join(pages.values())


def count_distinct(pattern, text):
    return len(set(re.findall(pattern, text)))


@pytest.mark.long
class TestCutMail:
    def test_large_diff_is_whole_in_its_pages_and_its_patch(self, scene):
        upstream = scene.upstream
        rows = [f"{number},a\n" for number in range(24_000)]
        upstream.commit(files={"data.csv": "".join(rows)}, branch="diff")
        scene.mailed()
        rows[::2] = [row.replace("a", "b") for row in rows[::2]]
        commit = upstream.commit(files={"data.csv": "".join(rows)} | MANY_FILES, branch="diff")
        (mail,) = scene.mailed()
        text = behind(mail)
        assert count_distinct(r"\+(\d+),b<", text) == 12_000
        assert count_distinct(r"\+text (\d+)<", text) == 1100
        assert count_distinct(r'#file-\d+">many/(\d+)<', text) == 1100
        _, patch, _ = request(f"{scene.base_url}/repos/project/-/commit/{commit}.patch")
        assert patch.partition("\n---\n\n")[2] == upstream.git("diff", f"{commit}~", commit) + "\n"

    def test_long_message_is_whole_and_followed_by_its_diff(self, scene):
        message = "No blank line\n" + numbered(200_000, "word")
        scene.upstream.commit(message, {"one": "the change\n"}, branch="message")
        (mail,) = scene.mailed()
        assert re.search("word 199999.*the change", behind(mail), re.DOTALL)

    def test_commits_that_get_no_mail_are_listed(self, scene):
        scene.upstream.chain(120, branch="commits")
        (mail,) = scene.mailed()
        assert ">Change 1<" in behind(mail)

    def test_tag_has_its_whole_message_and_all_its_commits(self, scene):
        scene.upstream.chain(120, branch="tagged")
        scene.upstream.tag("v1", "tagged", numbered(19_000, "note"))
        _, tag_mail = scene.mailed()
        assert re.search("Tia Tagger.*note 18999.*>Change 1<", behind(tag_mail), re.DOTALL)

    def test_refs_of_an_overview_are_all_listed(self, scene):
        upstream = scene.upstream
        upstream.set_many({f"refs/heads/{'b' * 150}{n}": upstream.base for n in range(60)})
        _, _, overview = scene.mailed()
        assert count_distinct(r">b+(\d+)<", behind(overview)) == 58

    def test_dropped_commits_have_their_subjects_and_file_names_but_no_content(self, scene):
        upstream = scene.upstream
        upstream.commit(files=MANY_FILES | {"one": "the change\n"}, branch="rewound")
        upstream.chain(120, branch="rewound")
        scene.mailed()
        upstream.set("rewound", upstream.base)
        (mail,) = scene.mailed()
        text = behind(mail)
        assert ">Change 1<" in text
        assert "many/999" in text
        assert "the change" not in text

    def test_patch_with_binary_files_applies(self, scene):
        upstream = scene.upstream
        before = {"changed": "\0old", "gone": "\0gone, and unlike the others"}
        after = {"changed": "\0new", "gone": None, "new": "\0", "text": "a\n"}
        parent, commit = upstream.commits([("Before", before), ("After", after)], branch="binary")
        scene.mailed()
        upstream.git("read-tree", parent)
        upstream.git("apply", "--cached", stdin=scene.get(f"commit/{commit}.patch").encode())
        assert upstream.git("write-tree") == upstream.git("rev-parse", f"{commit}^{{tree}}")
