"""`html = true`: a second part, which says what the text says and nothing else."""

import re

import pytest

from mirrorbot.mail import wire
from mirrorbot.mail.html_filters import link, linked, patch_files
from tests.support.html import GREEN, MARKUP, RED, Page
from tests.support.mail import Received
from tests.support.repos import EXECUTABLE, numbered


@pytest.fixture
def change(upstream):
    upstream.commit(files={"a": "same\nold\n"})
    return upstream.commit("Grüße\n\nSee https://example.org/a?b=1.", {"a": "same\nnew é\n"})


def test_default_is_plain_text(preview, change):
    assert preview()[0].message.get_content_type() == "text/plain"


def test_text_part_is_the_mail_without_the_key(preview, change):
    (mail,) = preview(html=True)
    assert mail.message.get_content_type() == "multipart/alternative"
    assert mail.body == preview()[0].body


def test_changed_lines_are_coloured(preview, change):
    page = Page(preview(html=True)[0])
    assert page.styled(GREEN) == "+new é\n"
    assert page.styled(RED) == "-old\n"


def test_first_words_tell_what_the_subject_does_not(preview, change):
    first_words = Page(preview(html=True)[0]).text.split()[:7]
    assert " ".join(first_words).endswith(" changed 1 file: +1 −1")


def test_commit_and_addresses_in_its_message_are_links(preview, change):
    page = Page(preview(html=True, commit_url="https://forge.example/c/{id}")[0])
    assert page.links == ["https://example.org/a?b=1", f"https://forge.example/c/{change}"]


def test_text_from_a_repository_stays_text(upstream, preview):
    old = upstream.commit()
    upstream.commit(f"{MARKUP}\n\n{MARKUP}", {MARKUP: f"{MARKUP}\n\u202e"}, author="&lt; <a@b>")
    upstream.commit()
    summary, commit, _ = map(Page, preview(old, html=True))
    assert MARKUP in summary.text
    assert commit.styled(GREEN) == f"+{MARKUP}\n+<U+202E>\n"
    assert commit.text.split()[0] == "&lt;"


@pytest.mark.parametrize("url", ["javascript:alert(1)", "data:text/html,x", "/relative", None])
def test_only_a_web_address_becomes_a_link(url):
    assert link("<here>", url) == "&lt;here&gt;"


def test_address_in_a_text_cannot_end_its_attribute():
    assert linked('https://a.example/"><b>') == (
        '<a href="https://a.example/">https://a.example/</a>&#34;&gt;&lt;b&gt;'
    )


def test_each_file_of_a_patch_has_its_name(upstream):
    upstream.commit(files={"old name": numbered(20), "b/ b/x": "1\n", "mode": "x\n"})
    files = {
        "old name": None,
        "new name": numbered(20),
        "b/ b/x": None,
        "mode": (EXECUTABLE, "x\n"),
    }
    shown = upstream.show(upstream.commit(files=files))
    views = list(patch_files(shown[shown.index("diff --git") :]))
    assert [view.name for view in views] == ["b/ b/x", "mode", "old name → new name"]
    assert views[1].details == ["old mode 100644", "new mode 100755"]


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_change_of_line_ends_shows(upstream, preview, line_end):
    upstream.commit(files={"a": "line\n"})
    upstream.commit(files={"a": f"line{line_end}"})
    assert Page(preview(html=True)[0]).styled(GREEN) == "+line␍\n"


@pytest.mark.parametrize("files", [1, 12, 30, 44, 200])
def test_both_parts_together_obey_the_size(upstream, preview, files):
    upstream.commit()
    upstream.commit(files={f"file {n}": numbered(50, f"<{n}>") for n in range(files)})
    (mail,) = preview(html=True, max_mail_size="30kB")
    page = Page(mail)
    assert wire.size_as_sent(mail.raw) <= 30_000
    assert page.styled(GREEN).count("\n") == 50 * files or "Left out for size" in page.text


def test_html_is_cut_before_the_text(upstream, preview):
    upstream.commit()
    upstream.commit(files={f"file {n}": numbered(50, f"<{n}>") for n in range(25)})
    (mail,) = preview(html=True, max_mail_size="30kB")
    assert mail.body == preview(max_mail_size="30kB")[0].body
    assert "This mail's text part has more." in Page(mail).text


def test_seven_bit_form_has_the_same_parts(preview, change):
    (mail,) = preview(html=True)
    converted = Received(wire.to_seven_bit(mail.raw))
    converted.assert_legal()
    assert converted.raw.isascii()
    assert b"8bit" not in converted.raw
    assert converted.body == mail.body
    assert converted.html == mail.html


def test_routes_choose_for_themselves(bot, upstream, mailed):
    bot.repo["html"] = True
    bot.tables["route"] = [
        {"to": "plain@example.org", "html": False},
        {"to": "am@example.org", "style": "patch"},
    ]
    upstream.commit()
    assert [mail["To"] for mail in mailed() if mail.html] == [bot.repo["to"]]


def test_every_kind_of_push_mail_has_the_notices_of_its_text(bot, upstream, mailed):
    base = upstream.commit(files={"f": numbered(30)})
    ours = upstream.commit(files={"f": numbered(31), ".github/workflows/ci.yml": "", "png": "\0"})
    theirs = upstream.commit(files={"g": "g\n"}, parents=[base])
    merge = upstream.commit("Merge", {"f": "by hand\n"}, parents=[ours, theirs])
    upstream.commit("Amended", {"h": numbered(9)})
    bot.repo.update(html=True, max_ref_mails=2)
    mails = mailed()
    upstream.commit("Amended", {"h": numbered(10)}, parents=[merge])
    for name in ("v1", "v2"):
        upstream.tag(name, merge)
    mails += mailed()
    assert {mail.kind for mail in mails} == {"ref_changed", "diff", "overview"}
    for mail in mails:
        text = Page(mail).text
        for line in mail.notice_text.splitlines():
            has_own_layout = re.match(r"\|| +(old size|0 )", line)  # patches, and binary sizes
            assert line in text or has_own_layout


def test_purged_commit_leaves_no_html(bot, upstream, mailed):
    base = upstream.commit()
    bot.repo.update(html=True, commit_url="https://forge.example/c/{id}")
    leaked = upstream.commit("Leaked words")
    upstream.commit("After it")
    bot.run("pause", "project", "--mail")
    bot.sync()
    upstream.commit("Other", parents=[base])
    bot.sync()
    bot.run("kept", "drop", "project", leaked)
    bot.run("resume", "project")
    mails = mailed()
    assert [mail for mail in mails if mail.html]
    for mail in mails:
        mail.assert_legal()
        assert not re.search(f"Leaked|{leaked[:7]}", mail.body + (mail.html or ""))


def test_operator_replaces_an_html_template(bot, upstream, mailed, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/combined.html").write_text("<p>{{ commit.subject }}</p>\n")
    bot.top["templates"] = str(tmp_path / "own")
    bot.repo["html"] = True
    upstream.commit("A < B")
    assert mailed()[0].html == "<p>A &lt; B</p>\n"


def test_html_template_that_is_too_large_is_replaced_and_named(bot, upstream, smtp, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/combined.html").write_text(f"<p>{'logo ' * 8000}</p>\n")
    bot.top["templates"] = str(tmp_path / "own")
    bot.repo.update(html=True, max_mail_size="30kB")
    upstream.commit("Its subject")
    said = bot.sync()
    assert "combined.html, with all that it includes, exceeds max_mail_size" in said.err
    (mail,) = smtp.take()
    assert "Its subject" in Page(mail).text


def test_binary_sizes_are_a_line_for_each_file(upstream, preview):
    upstream.commit()
    upstream.commit(files={f"a {n:02}.png": "\0" * (1000 + n) for n in range(12)})
    text = Page(preview(html=True)[0]).text
    assert "a 01.png: 0 → 1,001 (+1,001)" in text
    assert "and 2 more" in text


@pytest.mark.parametrize("lines", [40, 90])
def test_seven_bit_form_obeys_the_size_too(upstream, preview, lines):
    upstream.commit()
    upstream.commit(files={f"file {n}": "日本語の文章です。" * 5 + f"{n}\n" for n in range(lines)})
    (mail,) = preview(html=True, max_mail_size="60kB")
    assert Page(mail).styled(GREEN)
    assert wire.size_as_sent(wire.to_seven_bit(mail.raw)) <= 60_000


def test_small_mail_stays_plain_rather_than_cut(upstream, preview):
    upstream.commit()
    upstream.commit(files={"a": numbered(150)})
    (mail,) = preview(html=True, max_mail_size="4kB")
    assert mail.html is None
    assert mail.notices == set()


def test_brackets_belong_to_an_address_only_in_pairs():
    address = "https://example.org/a_(b)"
    assert linked(f"[it]({address}).") == f'[it](<a href="{address}">{address}</a>).'
