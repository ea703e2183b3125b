"""The brake: `pause`, `resume`, `pause_above`, and the outbox by repository and commit."""

import json

import pytest

from tests.support import wait_for
from tests.support.bot import LIST, snapshot

ADMIN = "infra@example.org"


@pytest.fixture
def other(bot, make_repo):
    """A second mirrored repository."""
    repo = make_repo("other")
    repo.commit()
    bot.tables["repo"].append({"upstream": repo.url, "to": LIST})
    bot.sync()
    return repo


def repos_of(mails):
    return sorted(mail["X-Git-Repo"] for mail in mails)


def listed(bot, *options):
    return json.loads(bot.run("outbox", "list", "--json", *options).out)


@pytest.mark.parametrize(
    ("options", "scope", "keeps_syncing"), [([], "all", False), (["--mail"], "mail", True)]
)
def test_pause_holds_one_repository_and_loses_nothing(
    bot, upstream, other, make_repo, mailed, options, scope, keeps_syncing
):
    copy = make_repo("copy")
    bot.repo["push_to"] = copy.url
    bot.run("pause", "project", "--why", "Importing", *options)
    upstream.commit()
    other.commit()
    assert repos_of(mailed()) == ["other"]
    assert (bot.mirror().refs() == upstream.refs()) is keeps_syncing
    assert (copy.refs() == upstream.refs()) is keeps_syncing
    assert [repo["paused"] for repo in bot.status()["repos"]] == [scope, None]
    assert "project: paused: Importing" in bot.run("status").out

    bot.run("resume", "project")
    assert repos_of(mailed()) == ["project"]
    assert copy.refs() == upstream.refs()


def test_one_resumes_while_all_are_paused_and_alerts_go_out(bot, upstream, other, mailed):
    bot.tables["mail"]["admin"] = ADMIN
    bot.tables["route"] = [{"to": "digest@example.org", "style": "digest", "repos": "other"}]
    bot.repo["protect"] = "refs/heads/main"
    bot.run("pause", "--mail")
    upstream.commit(parents=[])
    other.commit()
    assert [mail["To"] for mail in mailed(status=1)] == [ADMIN]
    bot.backdate("digest_item", "due", days=2)
    bot.run("resume", "project")
    assert mailed(status=1) == []
    bot.run("resume")
    assert len(mailed(status=1)) == 2


def test_pause_refuses_an_unknown_name(new_bot):
    assert "no repository is named" in new_bot.run("pause", "projet", status=2).err


def test_running_daemon_stops_before_its_next_mail(bot, daemon, upstream, smtp):
    def pause_during_the_first_mail(_):
        if not smtp.mails:
            assert bot.run("pause", "--why", "Too much").err == ""

    bot.tables["http"]["pages"] = True
    smtp.on_data = pause_during_the_first_mail
    upstream.chain(5)
    daemon.start().wait_for_log("delivered")
    assert len(smtp.mails) == 1
    metrics = daemon.get("/metrics")
    assert 'mirrorbot_paused{cause="operator",repo="project",scope="all"} 1' in metrics
    assert "paused" in daemon.get("/")
    bot.run("resume")
    wait_for(lambda: len(smtp.mails) == 6)


@pytest.fixture
def mails_during_flood(bot, upstream, other, mailed):
    """Lets 3 mails of `project` go, and floods it with 3 more. Returns the mail of that sync."""
    bot.tables["mail"]["admin"] = ADMIN
    bot.repo["pause_above"] = 5
    upstream.chain(2)
    assert len(mailed()) == 3
    upstream.chain(2)
    other.commit()
    return mailed(status=1)


def test_flood_is_paused_before_any_of_it_leaves_and_sent_on_resume(
    bot, upstream, mailed, mails_during_flood
):
    assert sorted((mail["X-Git-Repo"], mail["To"]) for mail in mails_during_flood) == [
        ("other", LIST),
        ("project", ADMIN),
    ]
    assert len(listed(bot, "--repo", "project")) == 3
    assert listed(bot, "--repo", "other") == []
    bot.run("resume", "project")
    upstream.commit()
    assert len(mailed()) == 3 + 1


def test_flood_can_be_dropped_as_its_alert_says(bot, upstream, mailed, mails_during_flood):
    (alert,) = (mail for mail in mails_during_flood if mail["To"] == ADMIN)
    assert "outbox drop --repo project" in alert.body
    assert bot.run("outbox", "drop", "--repo", "project").out == "3 mails dropped\n"
    bot.run("resume", "project")
    upstream.commit()
    assert len(mailed()) == 1


def test_leaked_secret_from_start_to_finish(bot, upstream, make_repo, smtp, mailed):
    """The steps that docs/steering.md gives, in their order."""
    copy = make_repo("copy")
    bot.repo.update(to=[LIST, "slow@example.org"], push_to=copy.url)
    smtp.on_rcpt = lambda address: "452 4.2.2 Full" if address != LIST else None
    leak = upstream.commit(files={"key": "hunter2"})
    mailed(status=1)
    bot.run("pause", "project", "--mail")
    (mail,) = listed(bot, "--commit", leak[:8].upper())
    assert [(to["address"], to["state"]) for to in mail["recipients"]] == [
        (LIST, "sent"),
        ("slow@example.org", "waiting"),
    ]
    bot.run("outbox", "drop", mail["id"])
    upstream.set("main", upstream.base)
    bot.sync("project")
    bot.run("kept", "drop", "project", leak)
    assert leak not in upstream.git("ls-remote", copy.url)
    bot.run("resume", "project")
    smtp.on_rcpt = lambda _: None
    assert b"hunter2" not in b"".join(mail.raw for mail in mailed())
    assert b"hunter2" not in b"".join(snapshot(bot.data).values())


def test_repository_added_while_all_but_one_are_paused_is_paused(bot, make_repo):
    bot.run("pause")
    bot.run("resume", "project")
    bot.tables["repo"].append({"upstream": make_repo("later").url})
    bot.sync()
    assert [repo["paused"] for repo in bot.status()["repos"]] == [None, "all"]


def test_narrowing_a_pause_to_mail_says_that_syncing_goes_on(new_bot):
    new_bot.run("pause", "project")
    assert "go on again" in new_bot.run("pause", "project", "--mail").out


def test_narrowing_a_pause_promises_nothing_while_all_are_paused(new_bot):
    new_bot.run("pause")
    new_bot.run("pause", "project")
    assert "go on again" not in new_bot.run("pause", "project", "--mail").out


def test_name_given_twice_pauses_a_repository_that_has_never_synced(new_bot):
    new_bot.run("pause", "project", "project")
    assert "Resumed: project" in new_bot.run("resume", "project").out
