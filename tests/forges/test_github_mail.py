"""`mirrorbot sync` with the mock GitHub, from its API to the mail."""

import pytest

from tests.support.bot import snapshot
from tests.support.github_api import TOKEN, running_github
from tests.support.github_watcher import EVERYTHING, deliver
from tests.support.mail import read_mbox

DEV, CORE = "dev@example.org", "core@example.org"


@pytest.fixture
def repo(new_bot, tmp_path):
    """A repository that the bot is set up to mirror, and to poll with a token."""
    with running_github(tmp_path / "hub") as hub:
        hub.stop_clock()
        repo = hub.add("apache/tvm")
        (new_bot.folder / "token").write_text(TOKEN)
        new_bot.tables |= {
            "repo": [{"name": "apache/tvm", "upstream": repo.url, "forge": "github"}],
            "credential": [{"url": hub.url, "password_file": "token"}],
            "route": [{"to": DEV, "events": ["commits", *EVERYTHING]}],
        }
        new_bot.repo["private"] = False
        yield repo


@pytest.fixture
def mailed(new_bot, smtp):
    def sync():
        new_bot.sync()
        return smtp.take()

    return sync


def headlines(mails):
    return [mail.body.split("\n")[2] for mail in mails]


def test_each_event_is_one_mail_whichever_way_comes_first(new_bot, repo, mailed):
    issue = repo.open_issue()
    repo.take_hooks()
    assert mailed() == []

    repo.comment(issue)
    repo.close(issue)
    deliver(new_bot, repo.take_hooks())
    repo.reopen(issue)
    repo.review(repo.open_pull(draft=True), lines=["A nit"])
    repo.release()
    repo.run("failure")
    repo.open_discussion()
    assert sorted(headlines(mailed())) == [
        "Tests has started failing on branch main",
        "ann opened discussion #3",
        "ann opened draft pull request #2 for main",
        "ann published release v1",
        "ann reopened issue #1",
        "bob approved pull request #2",
        "bob closed issue #1",
        "bob commented on issue #1",
    ]

    deliver(new_bot, repo.take_hooks())
    assert mailed() == []


def test_each_push_has_its_own_mail_and_pusher(repo, mailed):
    mailed()
    tips = [repo.push(by="ann"), repo.push(by="bob")]
    mails = mailed()
    assert [mail["X-Git-Newrev"] for mail in mails] == tips
    assert [headline.split()[0] for headline in headlines(mails)] == ["ann", "bob"]


def test_what_only_the_token_may_read_is_private(new_bot, repo, mailed):
    new_bot.tables["route"].append({"to": CORE, "events": "issues", "include_private": True})
    repo.private = True
    mailed()
    repo.open_issue()
    assert [mail.recipients for mail in mailed()] == [[CORE]]


def test_talk_does_not_wait_for_the_small_allowance_of_a_stranger(repo, mailed):
    mailed()
    repo.hub.limits[None] = 0
    repo.open_issue()
    assert [mail.recipients for mail in mailed()] == [[DEV]]


def test_dry_run_shows_polled_mail_and_changes_nothing(new_bot, repo, smtp, mailed):
    mailed()
    repo.open_issue()
    before = snapshot(new_bot.data)
    shown = read_mbox(new_bot.sync("--dry-run").stdout)
    assert snapshot(new_bot.data) == before
    assert smtp.take() == []
    assert headlines(shown) == headlines(mailed()) == ["ann opened issue #1"]


ASF_YAML = """
github: {custom_subjects: {new_pr: "[PR] {title} ({repository})"}}
notifications: {pullrequests_status: dev@example.org}
"""


def test_asf_list_hears_of_a_pull_request_but_not_of_its_pushes(new_bot, repo, mailed):
    del new_bot.tables["route"]
    new_bot.repo.update(asf_yaml=True, allowed_domains="example.org")
    repo.git.commit(files={".asf.yaml": ASF_YAML})
    mailed()
    mailed()  # the first poll, since only now the file is known
    pull = repo.open_pull()
    repo.push_to_pull(pull, "a" * 40)
    deliver(new_bot, repo.take_hooks())
    mails = mailed()
    repo.push_to_pull(pull, "b" * 40)
    mails += mailed()
    assert [(mail["To"], mail.subject) for mail in mails] == [(DEV, "[PR] A change (tvm)")]
