"""A pushed secret stays out of the mail."""

import base64

import pytest

from tests.support.leaks import key_lines, private_key, token
from tests.support.repos import numbered

SETTINGS = f"{numbered(5)}TOKEN = '{token()}'\n{numbered(30, 'later')}"


def assert_withheld(mail, secret):
    assert "hidden-diff" in mail.notices
    assert secret[:20] not in mail.body
    assert "secret" not in mail.notice_text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, SETTINGS),
        (SETTINGS, None),
        (SETTINGS, SETTINGS.replace(token(), "")),
        (SETTINGS, SETTINGS.replace("'\n", "'\n# Next to it\n")),
        (f"TOKEN='{token()}'\n" + "\n" * 9, f"TOKEN='{token()}'\n" + "\n" * 9 + "#\n"),
        (f"{'T' * 39}@b={token()}\n" + "\n" * 9, f"{'T' * 39}@b={token()}\n" + "\n" * 9 + "#\n"),
        (f"{'T' * 41}='{token()}'\n" + "\n" * 9, f"{'T' * 41}='{token()}'\n" + "\n" * 9 + "#\n"),
    ],
    ids=["added", "deleted", "removed", "context", "heading", "cut after an @", "cut in a heading"],
)
def test_patch_that_would_show_a_token_is_withheld(upstream, preview, before, after):
    upstream.commit(files={"settings.py": before})
    upstream.commit(files={"settings.py": after, "other": "visible\n"})
    (mail,) = preview()
    assert_withheld(mail, token())
    assert "\n+visible\n" in mail.body


def test_change_far_from_a_token_is_shown(upstream, preview):
    upstream.commit(files={"settings.py": SETTINGS})
    new = upstream.commit(files={"settings.py": SETTINGS + "more\n"})
    (mail,) = preview()
    assert mail.shown_commit == upstream.show(new)


@pytest.mark.parametrize("line", [12, -1])
def test_lines_of_a_key_are_withheld_without_its_first(upstream, preview, line):
    upstream.commit(files={"id": private_key()})
    upstream.commit(files={"id": private_key().replace(key_lines()[line], key_lines(seed=1)[0])})
    (mail,) = preview()
    assert_withheld(mail, key_lines()[line - 1])


def test_middle_lines_of_an_encoded_key_are_withheld(upstream, preview):
    lines = base64.encodebytes(private_key().encode()).decode().splitlines(keepends=True)
    upstream.commit(files={"id.b64": "".join(lines)})
    upstream.commit(files={"id.b64": "".join(lines[:12] + lines[13:])})
    assert_withheld(preview()[0], lines[11])


def test_end_of_a_key_is_withheld_as_a_heading(upstream, preview):
    before = private_key(size=1217) + "    indented\n" * 9
    upstream.commit(files={"keys.py": before})
    upstream.commit(files={"keys.py": f"{before}    more\n"})
    assert_withheld(preview()[0], key_lines(1217)[-1])


def test_secret_that_a_merge_adds_is_withheld(upstream, preview):
    base = upstream.commit(files={"a": "base\n"})
    theirs = upstream.commit(files={"a": "theirs\n"})
    ours = upstream.commit(files={"a": "ours\n"}, parents=[base])
    upstream.commit("Merge", {"a": f"{token()}\n"}, parents=[ours, theirs])
    assert_withheld(preview()[-1], token())


def test_token_in_a_message_is_masked_even_where_the_subject_is_cut(upstream, preview):
    old = upstream.commit()
    upstream.commit(f"{'Long ' * 34}{token()}\n\nAnd {token(1)} too.")
    upstream.commit()
    mails = preview(old)
    assert "    And *** too.\n" in mails[1].body
    for mail in mails:
        assert "ghp_" not in mail.subject + mail.body


def test_secrets_are_mailed_if_the_operator_says_so(upstream, preview):
    upstream.commit()
    new = upstream.commit(f"Add {token(1)}", {"settings.py": SETTINGS})
    (mail,) = preview(withhold_secrets=False)
    assert mail.shown_commit == upstream.show(new)


def test_differences_of_a_rebase_show_no_secret(bot, upstream, mailed):
    base = upstream.commit()
    upstream.commit(f"Set up\n\n{token(1)}", {"settings.py": SETTINGS, "id": private_key()})
    mailed()
    cleaned = {"settings.py": SETTINGS.replace(token(), ""), "id": private_key(seed=1)}
    upstream.commit("Set up", cleaned, parents=[base])
    summary, _ = mailed()
    assert "Changed:" in summary.notice_text
    assert "ghp_" not in summary.body
    assert key_lines()[3] not in summary.body


def test_token_in_a_tag_is_masked(upstream, mailed):
    upstream.tag("v1", upstream.commit(), message=f"Signed with {token()}")
    assert "    Signed with ***\n" in mailed()[-1].body


@pytest.mark.parametrize("content", [f"\0{token()}", SETTINGS.replace("\n", "\r\n")])
def test_binary_patch_for_git_am_holds_no_secret(bot, upstream, mailed, content):
    upstream.commit(files={"file": content})
    mailed()
    bot.tables["route"] = [{"to": bot.repo.pop("to"), "style": "patch"}]
    upstream.commit(files={"file": f"{content}more\r\n"})
    (mail,) = mailed()
    assert "GIT binary patch" not in mail.body
    assert "the content of a file is withheld" in mail.notice_text


def alerts_among(mails):
    return [mail for mail in mails if mail["X-Mirrorbot-Alert"]]


def test_admin_is_told_where_each_secret_is_and_never_what(bot, upstream, mailed):
    bot.tables["mail"]["admin"] = "admin@example.org"
    with_key = upstream.commit(files={"deploy/id": private_key()})
    upstream.chain(30)  # so that several processes write the mail
    with_token = upstream.commit(f"Use {token()}")
    (alert,) = alerts_among(mailed())
    assert alert["X-Mirrorbot-Alert"] == "secret"
    assert alert.recipients == ["admin@example.org"]
    assert alert.subject == "[mirrorbot] project: 2 commits seem to hold a secret"
    assert f"  {with_key}: private key in deploy/id\n" in alert.body
    assert f"  {with_token}: GitHub token in the message\n" in alert.body
    assert "mirrorbot kept drop project COMMIT" in alert.body
    assert token() not in alert.body


def test_alert_about_a_tag_calls_it_a_tag(bot, upstream, mailed):
    bot.tables["mail"]["admin"] = "admin@example.org"
    upstream.tag("v1", upstream.base, message=f"Signed with {token()}")
    (alert,) = alerts_among(mailed())
    assert alert.subject == "[mirrorbot] project: a tag seems to hold a secret"
    assert f"{upstream.git('rev-parse', 'v1')}: GitHub token in the tag's message" in alert.body


def test_later_push_does_not_repeat_the_alert(bot, upstream, mailed):
    upstream.commit(f"Use {token()}", {"id": private_key()})
    mailed()
    bot.tables["mail"]["admin"] = "admin@example.org"
    upstream.chain(2)
    assert alerts_among(mailed()) == []
