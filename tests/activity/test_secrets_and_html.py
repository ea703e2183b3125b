"""A forge's texts in mail: secrets are masked, and in HTML they stay text."""

import pytest

from mirrorbot.activity.masking import with_secrets_masked
from mirrorbot.forge_events import Spot, TopicEvent
from tests.support.html import GREEN, MARKUP, Page
from tests.support.leaks import key_lines, private_key, token
from tests.support.talk import EVERYTHING, topic

ADMIN = "admin@example.org"


@pytest.fixture(autouse=True)
def route(bot, hear):
    bot.tables["route"] = [{"to": "dev@example.org", "events": EVERYTHING, "html": True}]
    return bot.tables["route"][0]


def test_secret_in_an_issue_is_masked_and_reported_once(bot, hear, mailed):
    bot.tables["mail"]["admin"] = ADMIN
    for step in ("opened", "closed"):
        name, payload = topic("github", "issue", step, f"My key:\n{private_key()}")
        payload["issue"]["title"] = f"{token()} fails"
        hear("github", name, payload)
    mails = mailed()
    (alert,) = [mail for mail in mails if mail.recipients == [ADMIN]]
    assert "  https://f/7: private key, GitHub token\n" in alert.body
    assert mails[0].subject == "[project] [Issue] *** fails (#7)"
    for mail in mails:
        assert key_lines()[0] not in mail.body + (mail.html or "")
        assert token() not in mail.body + (mail.html or "")


def test_token_with_an_html_comment_in_it_is_masked(hear, mailed):
    text = f"Try {token()[:4]}<!-- the rest of your token -->{token()[4:]} there"
    hear("github", *topic("github", "issue", "opened", text))
    (mail,) = mailed()
    assert "Try *** there" in mail.body


def test_code_under_a_comment_is_coloured_and_masked(hear, mailed):
    hunk = f"@@ -1 +1,2 @@\n same\n+token = {token()}"
    hear(
        "github",
        *topic("github", "pull_request", "created", "Oh", comment=1, path="a", diff_hunk=hunk),
    )
    (mail,) = mailed()
    assert Page(mail).styled(GREEN) == "+token = ***\n"


def test_markup_in_an_issue_stays_text(hear, mailed):
    name, payload = topic("github", "issue", "opened", MARKUP)
    payload["issue"].update(title=MARKUP, html_url="javascript:alert(1)")
    hear("github", name, payload)
    page = Page(mailed()[0])
    assert page.text.count("onerror=") == 2
    assert page.links == []


def test_digest_has_an_html_part_with_links(bot, route, hear, mailed):
    route["style"] = "digest"
    hear("github", *topic("github", "issue", "opened"))
    assert mailed() == []
    bot.backdate("digest_item", "due", days=2)
    page = Page(mailed()[0])
    assert "ann opened issue #7" in page.text
    assert page.links == ["https://f/7"]


def test_lines_of_a_key_under_a_comment_are_masked(hear, mailed):
    hunk = "@@ -0,0 +9,4 @@" + "".join(f"\n+{line}" for line in key_lines()[8:12])
    comment = {"comment": 1, "path": "id.pem", "diff_hunk": hunk}
    hear("github", *topic("github", "pull_request", "created", "Not this!", **comment))
    (mail,) = mailed()
    assert "On id.pem\n\n  | ***\n" in mail.body


@pytest.mark.parametrize(
    ("hunk", "secret"),
    [
        ("@@ -5,1 +5,2 @@ GITHUB_TOKEN={}\n same\n+new", token()[:30]),
        ("@@ -5,1 +5,2 @@ {}\n -----END RSA PRIVATE KEY-----\n+new", key_lines()[3]),
        ('@@ -0,0 +9,1 @@\n+    b"{}"', key_lines()[3]),
        ('@@ -0,0 +9,1 @@\n+echo "{}" >> id', key_lines()[3]),
    ],
    ids=["cut token", "key in the heading", "in Python", "in a script"],
)
def test_part_of_a_secret_under_a_comment_is_left_out(hunk, secret):
    spot = Spot("a", hunk=hunk.format(secret))
    event = TopicEvent(action="commented", actor="", title="", description="", url="", spot=spot)
    assert secret not in with_secrets_masked(event).spot.hunk
