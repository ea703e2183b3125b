"""Webhooks against renames, closings and restarts: whatever got 2xx is mailed or withheld."""

import signal

import pytest

from mirrorbot.forge_events import Notification
from mirrorbot.model import RefUpdate
from mirrorbot.store import unmatched
from mirrorbot.store.database import opened
from tests.support import wait_for
from tests.support.bot import LIST
from tests.support.daemon import push_body

DEV, CORE = "dev@example.org", "core@example.org"
LATER = "2026-01-02 12:00:00 UTC"
LATEST = "2026-01-03T12:00:00Z"


@pytest.fixture
def running(daemon, owner):
    daemon.bot.tables["route"] = [
        {"to": DEV, "events": "issues"},
        {"to": CORE, "events": "issues", "include_private": True},
    ]
    daemon.start().wait_for_log("synced", 2)
    return daemon


def recipients(mails):
    return sorted(address for mail in mails for address in mail.recipients)


def finish(daemon, smtp):
    """Stop the daemon, let a sync deliver all that is left, and return who got mail."""
    assert daemon.stop() == 0
    daemon.bot.run("resume")
    daemon.bot.sync()
    return recipients(smtp.take())


def test_each_route_sees_only_its_own_address(running, owner, smtp):
    running.post("gitlab", owner.issue_event("one"))
    assert sorted(mail["To"] for mail in smtp.wait(2)) == [CORE, DEV]


def test_each_reader_has_a_thread_of_its_own(running, owner, smtp):
    running.post("gitlab", owner.issue_event("one"))
    roots = {mail["To"]: mail["Message-ID"] for mail in smtp.wait(2)}
    running.post("gitlab", owner.issue_event("one", "close", updated_at=LATER))
    assert {mail["To"]: mail["In-Reply-To"] for mail in smtp.wait(2)} == roots


def test_issue_hidden_under_a_name_not_yet_listed_is_withheld(running, owner, smtp):
    running.bot.run("pause", "--mail")
    running.post("gitlab", owner.issue_event("one"))
    wait_for(lambda: running.bot.status()["outbox"]["waiting"] == 2)
    owner.api_status = 500
    owner.rename("one", "uno")
    running.post("gitlab", owner.issue_event("one", "update", confidential=True, updated_at=LATER))
    running.bot.run("resume")
    assert recipients(smtp.wait(1)) == [CORE]
    owner.api_status = 200
    assert finish(running, smtp) == []


def test_opening_event_that_comes_after_the_hiding_is_private(running, owner, smtp):
    running.post("gitlab", owner.issue_event("one", "update", confidential=True, updated_at=LATER))
    running.post("gitlab", owner.issue_event("one"))
    assert finish(running, smtp) == [CORE]


def test_issue_that_is_public_again_is_mailed_again(running, owner, smtp):
    running.post("gitlab", owner.issue_event("one", "update", confidential=True, updated_at=LATER))
    running.post("gitlab", owner.issue_event("one", "close", updated_at=LATEST))
    assert finish(running, smtp) == [CORE, DEV]


def test_talk_that_the_listing_keeps_for_members_is_private(running, owner, smtp):
    running.bot.run("pause", "--mail")
    running.post("gitlab", owner.issue_event("one"))
    owner.listed["one"]["issues_access_level"] = "private"
    assert finish(running, smtp) == [CORE]


def test_talk_for_members_is_private_from_the_start(daemon, owner, smtp, request):
    owner.listed["one"]["issues_access_level"] = "private"
    running = request.getfixturevalue("running")
    running.post("gitlab", owner.issue_event("one"))
    assert recipients(smtp.wait(1)) == [CORE]
    assert finish(running, smtp) == []


def test_webhook_from_a_private_time_costs_no_public_mail(running, owner, smtp):
    running.bot.run("pause", "--mail")
    owner.repos["one"].commit()
    running.bot.sync()
    running.post("gitlab", owner.issue_event("one", private=True))
    assert finish(running, smtp) == [LIST]


def test_private_webhook_stops_mail_until_a_listing_answers(running, owner, smtp):
    running.bot.run("pause", "--mail")
    owner.repos["one"].commit()
    running.bot.sync()
    owner.api_status = 500
    running.post("gitlab", owner.issue_event("one", private=True))
    running.bot.run("resume")
    running.bot.sync(status=1)
    assert smtp.take() == []
    assert running.bot.repo_status()["private"]


def test_repository_that_stays_undecided_needs_a_person(running, owner):
    owner.api_status = 500
    running.post("gitlab", owner.issue_event("one", private=True))
    running.bot.backdate("repo", "last_attempt", 1)
    assert "one: it is not synced, since" in running.bot.run("status", "--check", status=1).out


def test_resume_says_that_an_undecided_repository_still_waits(running, owner):
    owner.api_status = 500
    running.post("gitlab", owner.issue_event("one", private=True))
    assert running.bot.run("resume").out.startswith("one still waits")


def test_webhook_of_an_unlisted_repository_outlasts_a_kill(running, owner, smtp):
    owner.api_status = 500
    owner.add("three")
    assert running.post("gitlab", owner.issue_event("three")) == 202
    running.stop(signal.SIGKILL)
    owner.api_status = 200
    running.start()
    assert recipients(smtp.wait(2)) == [CORE, DEV]


def test_oldest_unmatched_webhooks_make_way(tmp_path, monkeypatch):
    monkeypatch.setattr(unmatched, "MOST_WEBHOOKS", 2)
    with opened(tmp_path) as db:
        for name in "abc":
            unmatched.add(db, Notification((name,), RefUpdate("refs/heads/main", None, None)), 0)
        assert [header.urls for _, header, _ in unmatched.waiting(db)] == [("b",), ("c",)]


def test_sync_beside_the_daemon_follows_a_rename_with_one_mirror(running, owner, smtp):
    bot = running.bot
    owner.table["interval"] = "0.1s"
    running.reload()
    owner.rename("one", "uno")
    bot.sync(status=None)
    commit = owner.repos["one"].commit()
    (mail,) = smtp.wait(1)
    assert (mail["X-Git-Repo"], mail["X-Git-Rev"]) == ("uno", commit)
    assert sorted(path.name for path in (bot.data / "mirrors").iterdir()) == ["two.git", "uno.git"]


@pytest.fixture
def name_passed_on(daemon, owner, request):
    """A daemon that has not heard that the private `two` has taken the name of the public `one`."""
    daemon.bot.tables["override"] = [{"repos": "two", "private": True}]
    running = request.getfixturevalue("running")
    owner.rename("one", "old")
    owner.rename("two", "one")
    return running


def test_webhook_is_filed_by_its_id_when_the_name_has_passed_on(name_passed_on, owner, smtp):
    name_passed_on.post("gitlab", owner.issue_event("two"))
    assert finish(name_passed_on, smtp) == [CORE]


def test_code_is_not_taken_from_the_repository_that_has_taken_the_name(name_passed_on, owner, smtp):
    url = owner.listed["two"]["http_url_to_repo"]
    name_passed_on.post("gitlab", push_body("gitlab", url, None, "1" * 40, "ann"))
    assert "has given its name to another" in name_passed_on.wait_for_log("failed")
    assert finish(name_passed_on, smtp) == []
