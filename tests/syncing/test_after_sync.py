"""The events that `[[after_sync]]` gives to the operator's programs."""

import hmac
import json

import pytest

from tests.support import wait_for
from tests.support.http import Handler, serving


def events(bot):
    """Return the events that a hook has added to the file `events`."""
    file = bot.folder / "events"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def test_events_outlast_failures_and_kills_and_stay_in_order(bot, upstream, mailed):
    hook = {"command": "./misspelt"}
    bot.tables["after_sync"] = [hook]
    first = upstream.commit()
    assert len(mailed(status=1)) == 1
    assert "misspelt" in bot.repo_status()["warnings"][0]
    second = upstream.commit(parents=[upstream.base])
    upstream.set("new", second)
    bot.sync_and_die("store.ledger.Ledger.record")
    hook["command"] = ["sh", "-c", "cat >> events"]
    bot.sync()
    bot.sync()
    main = {"ref": "refs/heads/main"}
    assert [event["updates"] for event in events(bot)] == [
        [main | {"old": upstream.base, "new": first, "forced": False}],
        [
            main | {"old": first, "new": second, "forced": True},
            {"ref": "refs/heads/new", "old": None, "new": second, "forced": False},
        ],
    ]
    for event in events(bot):
        assert event["repo"] == "project"
        assert event["path"] == str(bot.mirror().path)


def test_command_that_hangs_delays_nothing_and_is_killed(bot, daemon, upstream, smtp):
    log = bot.folder / "events"
    bot.repo["interval"] = "0.2s"
    bot.tables["after_sync"] = [
        {"command": "sleep 600"},
        {"command": "sleep 600", "timeout": "0.2s", "repos": "p*"},
        {"command": ["sh", "-c", f"cat >> {log}"]},
    ]
    daemon.start()
    for number in (1, 2):
        upstream.commit()
        wait_for(lambda number=number: len(smtp.mails) == len(events(bot)) == number)
    assert "deadline" in daemon.wait_for_log("after-sync-failed")
    assert daemon.stop() == 0


class Receiver(Handler):
    def do_POST(self):
        self.server.posts.append((self.headers["X-Hub-Signature-256"], self.read_body()))
        self.reply(self.server.status)


@pytest.fixture
def receiver(bot, monkeypatch):
    """A server to which the bot posts its events, signed with the secret `s1gning`."""
    monkeypatch.setenv("SECRET", "s1gning")
    with serving(Receiver, posts=[], status=204) as server:
        bot.tables["after_sync"] = [{"url": f"{server.url}/t0ken?a=b", "secret_env": "SECRET"}]
        yield server


def test_failed_post_is_repeated_with_its_signature_and_shows_no_token(bot, upstream, receiver):
    receiver.status = 503
    upstream.commit()
    assert "t0ken" not in bot.sync(status=1).err
    receiver.status = 204
    bot.sync()
    first, retry = receiver.posts
    assert retry == first
    signature, body = first
    assert signature == "sha256=" + hmac.new(b"s1gning", body, "sha256").hexdigest()


def test_url_hears_of_nothing_private(bot, upstream, receiver):
    bot.repo["private"] = True
    upstream.commit()
    bot.sync()
    assert receiver.posts == []


def test_corrected_table_keeps_its_events_when_another_is_added(bot, upstream):
    bot.tables["after_sync"] = [{"command": ["sh", "-c", "cta >> events"]}]
    commit = upstream.commit()
    bot.sync(status=1)
    bot.tables["after_sync"] = [
        {"command": ["tee", "other"]},
        {"command": ["sh", "-c", "cat >> events"]},
    ]
    bot.sync()
    assert [event["updates"][0]["new"] for event in events(bot)] == [commit]
    assert not (bot.folder / "other").exists()


def test_failures_of_the_last_table_are_no_problem_once_it_is_removed(bot, upstream):
    bot.tables["after_sync"] = [{"command": "false"}]
    upstream.commit()
    bot.sync(status=1)
    assert "after_sync" in bot.run("status", "--check", status=1).out
    del bot.tables["after_sync"]
    assert bot.run("status", "--check").out == ""


def test_events_of_the_last_table_expire_five_days_after_it_is_removed(bot, upstream):
    bot.tables["after_sync"] = [{"command": "false"}]
    upstream.commit()
    bot.sync(status=1)
    del bot.tables["after_sync"]
    bot.sync()
    assert "after_sync" in bot.repo_status()["warnings"][0]
    bot.backdate("after_sync", "first_failure", days=6)
    bot.sync()
    assert bot.repo_status()["warnings"] == []


def test_event_from_before_a_closing_is_not_delivered_after_an_opening(bot, upstream):
    bot.tables["after_sync"] = [{"command": ["sh", "-c", "test -e up && cat >> events"]}]
    upstream.commit()
    bot.sync(status=1)
    bot.run("pause")
    bot.repo["private"] = True
    bot.sync()
    bot.repo["private"] = False
    bot.run("resume")
    (bot.folder / "up").touch()
    bot.sync()
    assert events(bot) == []
