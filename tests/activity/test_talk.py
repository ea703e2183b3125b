"""Issues, comments, reviews, releases and discussions, with the fields that vendors document."""

import time

import pytest

from mirrorbot import load_config
from mirrorbot.activity import mailing
from mirrorbot.forges import FORGES
from mirrorbot.store import repos
from mirrorbot.store.database import opened
from mirrorbot.store.ledger import Ledger
from tests.support.bot import clock_shifted
from tests.support.talk import EVERYTHING, topic

DEV, CORE = "dev@example.org", "core@example.org"


@pytest.fixture(autouse=True)
def routes(bot, hear):
    bot.tables["route"] = [
        {"to": DEV, "events": EVERYTHING, "users": "!dependabot[bot]"},
        {"to": "jobs@example.org", "events": "jobs"},
    ]


def hiding_of_the_issue():
    """Make GitLab's event for the edit that turns the issue confidential."""
    return topic("gitlab", "issue", "closed", action="update", confidential=True)


def headlines(mails):
    return [mail.body.split("\n")[2] for mail in mails]


@pytest.mark.parametrize("forge", FORGES)
def test_issue_is_one_thread_whatever_the_order_and_however_often(hear, mailed, forge):
    steps = [topic(forge, "issue", "created", "First!", comment=1)]
    hear(forge, *steps[0])
    mails = mailed()
    steps += [topic(forge, "issue", step) for step in ("closed", "opened", "reopened")]
    steps += [topic(forge, "issue", "created", user="Dependabot[bot]", comment=2)]
    for step in steps * 2:
        hear(forge, *step)
    mails += mailed()
    assert headlines(mails) == [
        f"ann {verb} issue #7" for verb in ("commented on", "opened", "closed", "reopened")
    ]
    assert {mail.subject for mail in mails} == {"[project] [Issue] A title (#7)"}
    assert {mail["To"] for mail in mails} == {DEV}
    assert {mail["References"] for mail in mails[1:]} == {mails[0]["Message-ID"]}
    assert mails[0].body.endswith(
        "Link:  https://f/7#1\n\nann wrote:\n\n> First!\n\n"
        "A reply by mail does not reach the forge. Answer at https://f/7#1\n"
    )


def test_sender_is_the_full_name_unless_the_config_knows_better(bot, hear, mailed):
    bot.tables["pushers"] = {"bob": "Bob Maintainer"}
    names = {"ann": "Ann Example", "bob": "Bobby", "eve": "bob  maintainer", "mal": "a@example.org"}
    for number, (login, name) in enumerate(names.items(), 1):
        event, payload = topic("gitea", "issue", "created", comment=number)
        hear("gitea", event, payload | {"sender": {"login": login, "full_name": name}})
    _, payload = topic("gitlab", "issue", "closed")
    hear("gitlab", "", payload | {"user": {"username": "cem", "name": "Cem Example"}})
    mails = mailed()
    senders = [mail.message["From"].addresses[0].display_name for mail in mails]
    assert senders == ["Ann Example", "Bob Maintainer", "eve", "mal", "Cem Example"]
    assert headlines(mails)[0] == "ann commented on issue #7"


def test_mail_says_that_it_leaves_out_hidden_text(hear, mailed):
    hear("github", *topic("github", "issue", "opened", "<!-- Say why -->\nWhy."))
    hear("github", *topic("github", "issue", "closed", "<!-- Say why -->\nWhy."))
    opened, closed = mailed()
    assert "wrote:\n\n> Why.\n\nLeft out, as on the forge's page: 1 hidden HTML" in opened.body
    assert "Left out" not in closed.body


def test_reviews_and_releases_have_their_time(hear, mailed):
    name, payload = review("approved")
    payload["review"]["submitted_at"] = "2026-01-02T03:04:05Z"
    hear("github", name, payload)
    release = {"id": 1, "tag_name": "v1", "html_url": "u", "published_at": "2026-01-02T03:04:05Z"}
    hear("github", "release", {"action": "published", "release": release})
    assert ["Time:  2026-01-02T03:04:05Z\n" in mail.body for mail in mailed()] == [True, True]


def test_digest_has_one_entry_for_each_topic(bot, upstream, hear, mailed):
    events = ["commits", *EVERYTHING]
    bot.tables["route"] = [{"to": DEV, "events": events, "style": "digest"}]
    hear("github", *topic("github", "issue", "opened"))
    hear("github", *topic("github", "discussion", "created"))
    for number in (1, 2):
        hear("github", *topic("github", "issue", "created", comment=number, user="bob"))
    hear("github", *topic("github", "issue", "closed"))
    commit = upstream.commit("A change")
    author = upstream.git("log", "-1", "--format=%an", commit).strip()
    mailed()
    bot.backdate("digest_item", "due", days=2)
    (digest,) = mailed()
    assert digest.subject.endswith(": 3 updates in project")
    assert f"new {commit[:7]}  A change ({author})\n" in digest.body
    assert (
        "\n\n  issue #7: A title\n    https://f/7\n    ann opened issue #7\n"
        "    bob commented on issue #7 (2 times)\n    ann closed issue #7\n"
    ) in digest.body


def review(state, body=None):
    _, payload = topic("github", "pull_request", "submitted")
    verdict = {"id": 5, "state": state, "body": body, "html_url": "https://f/7#r"}
    return "pull_request_review", payload | {"review": verdict}


def line_comment(number, path):
    """Make the event of a comment that belongs to `review`."""
    spot = {"path": path, "line": number, "diff_hunk": f"@@ -1 +1 @@\n+code {number};"}
    fields = spot | {"comment": number, "pull_request_review_id": 5}
    return topic("github", "pull_request", "created", f"Nit {number}", **fields)


def test_review_and_its_comments_are_one_mail(bot, hear, mailed):
    bot.repo["hide_diff"] = "*.env"
    bot.tables["route"].append({"to": CORE, "events": "comments", "style": "stat"})
    hear("github", *review("pending", "Not yet"))
    for number in range(1, 21):
        hear(
            "github",
            *line_comment(number, "a.env" if number == 2 else "a.py"),
            received=time.time(),
        )
    hear("github", *review("changes_requested", "Please fix"), received=time.time())
    hear("github", *topic("github", "pull_request", "closed"))
    full, stat, closed = mailed()

    assert headlines([full, closed]) == [
        "ann requested changes in pull request #7",
        "ann closed pull request #7 for main",
    ]
    first_comment = "On a.py:1\nhttps://f/7#1\n\n  | @@ -1 +1 @@\n  | +code 1;\n\n> Nit 1\n"
    assert f"> Please fix\n\n{first_comment}" in full.body
    assert full.body.count("> Nit") == 20
    assert full.body.count("+code") == 19  # not that of a.env
    assert full.notices == {"hidden-diff"}

    assert stat["To"] == CORE
    assert stat.body.count("> Nit") == 20
    assert "+code" not in stat.body


def test_text_from_a_stranger_stays_text(bot, hear, mailed):
    bot.repo["max_mail_size"] = "8kB"
    text = (
        "a\r[mirrorbot] fake\n[mirrorbot] fake\f[mirrorbot] fake\u2028x\u202e{{ 7*7 }}"
        + "y\n" * 99999
    )
    name, payload = topic("github", "issue", "opened", text, user="eve\nBcc: x@example.org")
    payload["issue"]["title"] = "T\r\nBcc: x@example.org"
    hear("github", name, payload)
    (mail,) = mailed()
    assert mail.recipients == [DEV]
    assert mail["Bcc"] is None
    assert len(mail.raw) <= 8000
    assert mail.notices == {"hidden-unicode", "truncated"}
    assert "fake" not in mail.notice_text
    assert "<U+202E>{{ 7*7 }}" in mail.body


def test_flood_of_comments_is_paused(bot, hear, mailed):
    bot.repo["pause_above"] = 2
    for number in range(1, 6):
        hear("github", *topic("github", "issue", "created", comment=number))
    assert len(mailed(status=1)) <= 2
    assert bot.repo_status()["paused"] == "mail"


def test_what_is_confidential_reaches_only_routes_for_private_mail(bot, hear, mailed):
    bot.tables["route"].append({"to": CORE, "events": EVERYTHING, "include_private": True})
    hear("gitlab", *topic("gitlab", "issue", "opened", confidential=True))
    hear("gitlab", *topic("gitlab", "pull_request", "created", comment=1, internal=True))
    name, payload = topic("gitlab", "issue", "created", comment=2)
    hear("gitlab", name, payload | {"event_type": "confidential_note"})
    hear("github", *topic("github", "discussion", "created"), private=True)
    release = {"id": 1, "tag_name": "v1", "html_url": "https://f/v1", "draft": True}
    hear("gitea", "release", {"action": "published", "release": release})
    bot.repo["private"] = True
    hear("github", *topic("github", "issue", "closed"))
    bot.repo["private"] = False
    assert [mail.recipients for mail in mailed()] == [[CORE]] * 5


def test_issue_that_is_hidden_later_is_withheld(bot, hear, mailed):
    bot.tables["route"].append({"to": CORE, "events": "issues", "style": "digest"})
    bot.run("pause", "--mail")
    hear("gitlab", *topic("gitlab", "issue", "opened"))
    bot.sync()
    hear("gitlab", *topic("gitlab", "issue", "created", comment=1))
    hear("gitlab", *hiding_of_the_issue())
    bot.run("resume")
    bot.start("sync", prepare=clock_shifted(2)).wait()
    assert mailed() == []
    assert bot.outbox_counts() == {"waiting": 0, "failed": 1}


def test_issue_that_is_hidden_while_its_mail_is_written_is_withheld(bot, hear, mailed, monkeypatch):
    hear("gitlab", *topic("gitlab", "issue", "opened"))
    config = load_config(bot.file)
    render = mailing._render

    def hide_and_render(*arguments):
        hear("gitlab", *hiding_of_the_issue())
        return render(*arguments)

    monkeypatch.setattr(mailing, "_render", hide_and_render)
    with opened(bot.data) as db:
        (repo,) = config.repos
        ledger = Ledger(db, repos.find(db, repo.name).id)
        done = mailing.mail_activity(config, repo, ledger, 0, lambda events: None)
    assert done.mails == 0
    assert mailed() == []


ASF_YAML = """
github:
  custom_subjects:
    new_issue: "New: {title} by {user} ({repository} {issue_id})"
    catchall: "{title.__class__}"
    catchall_discussions: "Talk: {title}"
notifications:
  issues: issues@example.org
  issues_comment: talk@example.org
  issues_bot_renovate: bots@example.org
  issues_status_bot_sneaky: private@elsewhere.invalid
  pullrequests_status: dev@example.org
  discussions: users@example.org
  jira_options: link label
"""


def test_asf_yaml_chooses_the_lists_and_the_subjects(bot, upstream, hear, mailed):
    bot.repo.update(asf_yaml=True, allowed_domains="example.org", subject_style="asf")
    bot.tables["route"] = [{"to": CORE, "events": ["commits", "releases"]}]
    upstream.commit(files={".asf.yaml": ASF_YAML}, parents=[])
    assert mailed()[0].subject.startswith("(project) branch main updated (")
    assert "{title.__class__} is no placeholder" in " ".join(bot.repo_status()["warnings"])
    hear("github", *topic("github", "issue", "opened"))
    hear("github", *topic("github", "pull_request", "opened"))
    hear("github", *topic("github", "discussion", "created"))
    hear("github", *topic("github", "issue", "created", comment=1))
    hear("github", *topic("github", "issue", "created", comment=2, user="renovate[bot]"))
    hear("github", *topic("github", "issue", "closed", user="sneaky[bot]"))
    hear("github", *topic("github", "pull_request", "created", comment=3))
    hear(
        "gitlab",
        "",
        {"object_kind": "release", "action": "create", "id": 1, "tag": "v1", "url": "u"},
    )
    assert [(mail["To"].partition("@")[0], mail.subject) for mail in mailed()] == [
        ("issues", "New: A title by ann (project 7)"),
        ("dev", "[PR] A title [project]"),
        ("users", "Talk: A title"),
        ("talk", "Re: [I] A title [project]"),
        ("bots", "Re: [I] A title [project]"),
        ("core", "[Release] v1 [project]"),
    ]
