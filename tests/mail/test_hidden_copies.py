"""The content of a `hide_diff` file stays out of mail when it turns up at another path."""

import textwrap

import pytest

from mirrorbot.diff import copies, renames
from tests.support.repos import numbered

SECRET = numbered(40, "hunter2")
EDITED = SECRET.replace("hunter2 20", "other")
MOSTLY_REWRITTEN = numbered(8, "hunter2") + numbered(60, "new")
LICENCE = numbered(30, "# Permission is hereby granted")
DETECT = {"renames": ["-M"], "copies": ["-C"], "copies-harder": ["-C", "-C"]}


@pytest.fixture
def last_mail(preview):
    """Returns the mail for the newest commit on main, with `keys/` hidden."""
    return lambda **settings: preview(hide_diff="keys/", **settings)[-1]


def assert_withheld(mail):
    assert "hunter2" not in mail.body
    assert "hidden-diff" in mail.notices


COPIES = {
    "exact": {"open": SECRET},
    "edited": {"open": EDITED},
    "source changed": {"keys/a": "rotated\n", "open": EDITED},
    "source deleted": {"keys/a": None, "open": SECRET, "second": EDITED},
    "source new": {"keys/b": numbered(9, "b hunter2"), "open": numbered(9, "b hunter2")},
    "over a file": {"existing": SECRET},
    "moved over a file": {"keys/a": None, "existing": EDITED},
    "moved and rewritten": {"keys/a": None, "open": MOSTLY_REWRITTEN},
    "pasted": {"existing": numbered(300) + textwrap.indent(SECRET, "    ")},
    "excerpt": {"open": numbered(10, "hunter2")},
    "other line ends": {"open": SECRET.replace("\n", "\r\n")},
}


@pytest.mark.parametrize("detect", DETECT)
@pytest.mark.parametrize("way", COPIES)
def test_copy_is_withheld(upstream, last_mail, way, detect):
    upstream.commit(files={"keys/a": SECRET, "existing": numbered(300)})
    upstream.commit(files=COPIES[way])
    assert_withheld(last_mail(detect=detect))


@pytest.mark.parametrize("detect", DETECT)
def test_diffstat_is_still_that_of_git(upstream, last_mail, detect):
    upstream.commit(files={"keys/a": SECRET})
    new = upstream.commit(files={"open": EDITED})
    stat = upstream.show(new, DETECT[detect]).split("\ndiff --git")[0]
    assert stat in last_mail(detect=detect).body


def test_copy_of_one_short_line_is_withheld(upstream, last_mail):
    upstream.commit(files={"keys/a": "hunter2\n"})
    upstream.commit(files={"open": "hunter2\n"})
    assert_withheld(last_mail())


def test_rename_past_the_limit_is_withheld(upstream, last_mail, monkeypatch):
    monkeypatch.setattr(renames, "RENAME_LIMIT", 1)
    upstream.commit(files={"keys/a": SECRET})
    upstream.commit(files={"keys/a": None, "open": EDITED, "other": "more\n"})
    mail = last_mail()
    assert "the full search for renames" in mail.notice_text
    assert_withheld(mail)


def test_exact_copy_of_a_file_too_large_to_compare_is_withheld(upstream, last_mail, monkeypatch):
    monkeypatch.setattr(copies, "_BYTES_COMPARED", 10)
    upstream.commit(files={"keys/a": SECRET})
    upstream.commit(files={"open": SECRET})
    assert_withheld(last_mail())


@pytest.mark.parametrize("later", [None, SECRET + "more\n"], ids=["deleted", "edited"])
@pytest.mark.parametrize("way", ["edited", "source changed", "moved and rewritten"])
def test_later_change_to_a_copy_is_withheld(upstream, last_mail, way, later):
    upstream.commit(files={"keys/a": SECRET})
    upstream.commit(files=COPIES[way])
    upstream.chain(3)
    upstream.commit(files={"open": later})
    assert_withheld(last_mail())


def test_copy_older_than_the_searched_history_is_not_found(upstream, last_mail, monkeypatch):
    monkeypatch.setattr(copies, "COMMITS_SEARCHED", 3)
    upstream.commit(files={"keys/a": SECRET})
    upstream.commit(files={"keys/a": None, "open": SECRET})
    upstream.chain(2)
    upstream.commit(files={"open": None})
    assert last_mail().notices == set()


def test_copy_made_in_a_merge_is_withheld(upstream, last_mail):
    side = upstream.commit(files={"keys/a": SECRET}, branch="side", parents=[upstream.base])
    ours = upstream.commit(files={"existing": "plain\n"})
    files = {"keys/a": SECRET, "existing": EDITED}
    upstream.commit("Merge", files, parents=[ours, side])
    assert_withheld(last_mail())


def test_conflict_in_a_copy_is_withheld(upstream, last_mail):
    base = upstream.commit(files={"keys/a": SECRET, "open": SECRET})
    ours = upstream.commit(files={"open": SECRET + "ours\n"})
    theirs = upstream.commit(files={"open": SECRET + "theirs\n"}, parents=[base])
    upstream.commit("Merge", {"open": "neither\n"}, parents=[ours, theirs])
    assert_withheld(last_mail())


def test_patch_style_withholds_a_copy(bot, upstream, mailed):
    bot.repo["hide_diff"] = "keys/"
    bot.tables["route"] = [{"to": bot.repo.pop("to"), "style": "patch"}]
    upstream.commit(files={"keys/a": SECRET})
    upstream.commit(files={"open": SECRET})
    assert_withheld(mailed()[-1])


def test_comparison_of_rebased_commits_withholds_a_copy(bot, upstream, mailed):
    bot.repo["hide_diff"] = "keys/"
    base = upstream.commit(files={"keys/a": SECRET})
    upstream.commit("Add it", {"open": SECRET, "code": numbered(60)})
    mailed()
    upstream.commit("Add it", {"open": "clean\n", "code": numbered(60)}, parents=[base])
    mail = mailed()[0]
    assert "(not shown)" in mail.notice_text
    assert "hunter2" not in mail.body


@pytest.mark.parametrize("detect", DETECT)
@pytest.mark.parametrize("content", ["", "\n", "{}\n"])
def test_trivial_file_is_no_copy(upstream, last_mail, content, detect):
    upstream.commit(files={"keys/a": content})
    upstream.commit(files={"open": content})
    assert last_mail(detect=detect).notices == set()


@pytest.mark.parametrize(
    ("hidden", "unrelated"),
    [
        (LICENCE, LICENCE + numbered(300)),
        (LICENCE + numbered(5, "one"), LICENCE + numbered(5, "other")),
        (numbered(500), numbered(20)),
        ("import os, sys, time\n", "import os, sys, time\n" + numbered(20)),
    ],
    ids=["licence header", "mostly licence", "source of a bundle", "common line"],
)
def test_file_with_something_in_common_is_no_copy(upstream, last_mail, hidden, unrelated):
    upstream.commit(files={"keys/a": hidden})
    upstream.commit(files={"open": unrelated})
    assert last_mail().notices == set()


def test_files_beside_a_copy_are_shown(upstream, last_mail):
    upstream.commit(files={"keys/a": SECRET})
    upstream.commit(files={"open": SECRET, "shown": "visible\n"})
    assert "\n+visible\n" in last_mail().body
