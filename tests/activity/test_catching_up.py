"""Polls go on where they stopped when a repository has been away, has moved, or was refused."""

import shutil
import time
from contextlib import contextmanager

import pytest

from tests.support.bot import LIST
from tests.support.github_api import TOKEN, running_github
from tests.support.github_repo import iso
from tests.support.github_watcher import deliver
from tests.support.gitlab_api import MEMBER, running_gitlab

DEV, CORE = "dev@example.org", "core@example.org"
EVENTS = ["issues", "comments", "releases", "jobs"]
PATH = "org/project"


@pytest.fixture
def hub(new_bot, tmp_path):
    """A mock GitHub, for which the bot has a token and a public route."""
    with running_github(tmp_path / "hub") as hub:
        hub.advance(-3600)  # so that its clock never gets ahead of a real forge's
        (new_bot.folder / "token").write_text(TOKEN)
        new_bot.tables |= {
            "repo": [],
            "credential": [{"url": hub.url, "password_file": "token"}],
            "route": [{"to": DEV, "events": EVENTS}],
        }
        yield hub


@pytest.fixture
def mailed(new_bot, smtp, hub):
    """Syncs a minute later, and returns the address and the headline of each mail."""

    def sync():
        hub.advance(60)
        new_bot.sync()
        hub.advance(60)
        return [(mail["To"], headline(mail)) for mail in smtp.take()]

    return sync


@pytest.fixture
def source(new_bot, hub):
    """The `[[discover]]` of the organisation, which has one repository that stays."""
    hub.add("org/other")
    table = {"forge": "github", "api_url": hub.url, "owner": "org", "to": LIST}
    new_bot.tables["discover"] = [table]
    return table


@pytest.fixture
def found(hub, source, mailed):
    """A discovered repository that has been polled once."""
    repo = hub.add(PATH)
    mailed()
    return repo


@pytest.fixture
def listed(new_bot, hub, mailed):
    """A `[[repo]]` that has been polled once. Another one keeps the config from being empty."""
    repo = hub.add(PATH)
    new_bot.tables["repo"] = [
        {"name": "project", "upstream": repo.url, "forge": "github", "private": False},
        {"name": "other", "upstream": hub.add("org/other").url, "private": False},
    ]
    mailed()
    return repo


@pytest.fixture
def refused(new_bot, hub, mailed):
    """A `[[repo]]` whose first poll for releases has failed."""
    repo = hub.add(PATH)
    new_bot.tables["repo"] = [{"upstream": repo.url, "forge": "github", "private": False}]
    hub.fail("/releases", 422)
    mailed()
    return repo


def headline(mail):
    return mail.body.split("\n")[2]


def by_headline(mails):
    return {headline(mail): mail for mail in mails}


@contextmanager
def days_ago(hub, days):
    hub.advance(-days * 86400)
    yield
    hub.advance(days * 86400)


def create(hub):
    """Add a repository that the forge lists as created just now."""
    repo = hub.add(PATH)
    repo.created_at = iso(hub.now())
    return repo


def test_repository_that_returns_to_its_listing_catches_up(hub, found, mailed):
    issue = found.open_issue()
    del hub.repos[PATH]
    assert mailed() == []
    found.comment(issue)
    hub.repos[PATH] = found
    assert mailed() == [(DEV, "ann opened issue #1"), (DEV, "bob commented on issue #1")]


def test_repository_that_was_private_and_not_mirrored_catches_up(found, mailed):
    found.private = True
    found.release()
    assert mailed() == []
    found.private = False
    assert mailed() == [(DEV, "ann published release v1")]


@pytest.mark.parametrize("hiding", ["private", "vanished"])
def test_webhooks_from_a_private_time_give_way_to_polls(new_bot, hub, found, mailed, hiding):
    new_bot.tables["route"].append({"to": CORE, "events": EVENTS, "include_private": True})
    found.private = hiding == "private"
    issue = found.open_issue()
    if hiding == "private":  # the first one comes before a listing has shown the change
        deliver(new_bot, found.take_hooks(), time.time())
    else:
        del hub.repos[PATH]
    assert mailed() == []
    found.comment(issue, "Deleted before the opening")
    found.timelines[issue].pop()
    deliver(new_bot, found.take_hooks(), time.time())
    found.private = False
    hub.repos[PATH] = found
    assert sorted(mailed()) == [(CORE, "ann opened issue #1"), (DEV, "ann opened issue #1")]


def test_run_from_a_private_time_does_not_tell_of_its_branch(new_bot, hub, found, mailed):
    new_bot.tables["route"].append({"to": CORE, "events": "jobs", "include_private": True})
    found.private = True
    found.run("failure", branch="embargoed")
    mailed()
    found.private = False
    assert mailed() == [(CORE, "Tests has started failing on branch embargoed")]
    hub.advance(3600)  # to after the opening by our clock
    found.run("failure")
    assert (DEV, "Tests has started failing on branch main") in mailed()


def test_run_that_outlasts_the_private_time_is_private(hub, found, mailed):
    found.private = True
    run = found.run(branch="embargoed")
    mailed()
    found.private = False
    mailed()
    hub.advance(3600)  # to after the opening by our clock
    found.finish(run, "failure")
    assert mailed() == []


def test_repository_that_was_created_private_opens_with_its_issues_only(
    new_bot, hub, source, mailed
):
    mailed()
    new_bot.backdate("source", "began", days=1)
    repo = create(hub)
    repo.private = True
    repo.open_issue()
    repo.run("failure", branch="embargoed")
    deliver(new_bot, repo.take_hooks(), time.time())
    assert mailed() == []
    repo.private = False
    assert [line for address, line in mailed() if address == DEV] == ["ann opened issue #1"]


def test_repository_whose_folder_was_deleted_starts_silently(new_bot, listed, mailed):
    table = new_bot.tables["repo"].pop(0)
    shutil.rmtree(new_bot.mirror().path)
    listed.open_issue()
    mailed()
    new_bot.tables["repo"].append(table)
    assert mailed() == []


def test_repository_that_is_excluded_for_a_while_catches_up(source, found, mailed):
    found.open_issue()
    assert mailed() == [(DEV, "ann opened issue #1")]
    source["exclude"] = "project"
    found.open_issue()
    assert mailed() == []
    del source["exclude"]
    assert mailed() == [(DEV, "ann opened issue #2")]


def test_repository_that_returns_to_the_config_catches_up(new_bot, listed, mailed):
    table = new_bot.tables["repo"].pop(0)
    listed.open_issue()
    assert mailed() == []
    new_bot.tables["repo"].append(table | {"name": "renamed"})
    assert mailed() == [(DEV, "ann opened issue #1")]


def test_repository_that_returns_as_private_tells_only_private_routes(
    new_bot, hub, source, found, mailed
):
    source["include_private"] = True
    new_bot.tables["route"].append({"to": CORE, "events": EVENTS, "include_private": True})
    del hub.repos[PATH]
    found.private = True
    found.open_issue()
    assert mailed() == []
    hub.repos[PATH] = found
    assert mailed() == [(CORE, "ann opened issue #1")]
    found.private = False
    assert mailed() == []


def test_talk_from_a_private_time_in_which_it_was_mirrored_is_not_mailed(source, found, mailed):
    source["include_private"] = True
    found.private = True
    found.open_issue()
    assert mailed() == []
    found.private = False
    assert mailed() == []


def test_route_that_is_removed_and_put_back_starts_silently(new_bot, listed, mailed):
    routes = new_bot.tables.pop("route")
    listed.open_issue()
    mailed()
    new_bot.tables["route"] = routes
    assert mailed() == []


def test_failed_poll_of_a_repository_that_has_left_is_no_problem(new_bot, hub, listed, mailed):
    hub.fail("/releases", 422)
    mailed()
    assert "releases" in new_bot.run("status", "--check", status=1).out
    del new_bot.tables["repo"][0]
    mailed()
    assert "releases" not in new_bot.run("status", "--check").out


def test_fork_that_takes_over_may_use_the_same_numbers(new_bot, hub, listed, mailed):
    fork = hub.add("heir/project")
    fork.release("v0")
    listed.release("v0")
    listed.open_issue()
    listed.run("success")
    listed.run("success")
    mailed()
    fork.open_issue(by="eve")
    fork.run("failure")
    new_bot.repo["upstream"] = fork.url
    assert sorted(mailed()) == [
        (DEV, "Tests has started failing on branch main"),
        (DEV, "eve opened issue #1"),
    ]


def test_only_a_new_issue_leaves_the_thread_of_its_number(new_bot, hub, listed, smtp):
    heir = hub.add("heir/project")
    heir.open_issue("Copied")
    listed.open_issue("Copied")
    listed.open_issue("Left behind")
    new_bot.sync()
    before = by_headline(smtp.take())
    hub.advance(60)
    heir.comment(1)
    heir.comment(heir.open_issue("Another"))
    new_bot.repo["upstream"] = heir.url
    new_bot.sync()
    after = by_headline(smtp.take())
    old_root, new_root = before["ann opened issue #1"], after["ann opened issue #2"]
    assert after["bob commented on issue #1"]["In-Reply-To"] == old_root["Message-ID"]
    assert new_root["In-Reply-To"] is None
    assert after["bob commented on issue #2"]["In-Reply-To"] == new_root["Message-ID"]


def test_fork_that_takes_over_has_its_labelled_issue_mailed(new_bot, hub, listed, mailed):
    new_bot.tables["route"] = [{"to": DEV, "events": "issues", "labels": "bug"}]
    mailed()
    listed.open_issue(labels=["bug"])
    mailed()
    fork = hub.add("heir/project")
    fork.open_issue(by="eve", labels=["bug"])
    new_bot.repo["upstream"] = fork.url
    assert mailed() == [(DEV, "eve opened issue #1")]


def test_confidential_issue_does_not_hide_its_namesake_on_another_forge(
    new_bot, hub, mailed, make_repo, tmp_path
):
    with running_gitlab(tmp_path / "served") as site:
        site.advance(-7200)
        old = site.add(PATH, make_repo(PATH))
        old.repo.commit()
        (new_bot.folder / "member").write_text(MEMBER)
        new_bot.tables["credential"].append({"url": site.url, "password_file": "member"})
        new_bot.tables["repo"] = [{"upstream": old.clone_url, "forge": "gitlab", "private": False}]
        mailed()
        old.open_issue(confidential=True)
        assert mailed() == []
    new = hub.add(PATH)
    old.repo.git("push", "-qf", str(new.git.path), "main")
    new.open_issue(by="eve")
    new_bot.repo.update(upstream=new.url, forge="github")
    assert mailed() == [(DEV, "eve opened issue #1")]


def test_rename_on_the_forge_keeps_what_is_known_of_pull_requests(new_bot, hub, found, mailed):
    new_bot.tables["route"][0]["events"] = "pull-requests"
    mailed()
    pull = found.open_pull()
    mailed()
    found.path = "org/renamed"
    hub.repos[found.path] = hub.repos.pop(PATH)
    found.url = f"{hub.url}/{found.path}.git"
    found.push_to_pull(pull, "3" * 40)
    assert mailed() == [(DEV, "Someone updated pull request #1 for main (now 3333333)")]


def test_move_from_github_to_gitea(new_bot, hub, listed, mailed, gitea_project):
    listed.release("v0")
    mailed()
    listed.git.git("push", "-q", gitea_project.gitea.push_url(gitea_project.path), "main")
    gitea_project.open_issue()
    new_bot.repo.update(upstream=gitea_project.url, forge="gitea")
    new_bot.tables["route"][0]["events"] = ["issues", "releases"]  # its CI runs need a token
    assert mailed() == [(DEV, "pat opened issue #1")]


def test_new_repository_loses_nothing_to_a_first_poll_that_fails(new_bot, hub, source, mailed):
    mailed()
    new_bot.backdate("source", "began", days=100)
    with days_ago(hub, 5):
        repo = create(hub)
        repo.release()
    hub.fail(f"{PATH}/releases", 422)
    assert DEV not in dict(mailed())
    assert mailed() == [(DEV, "ann published release v1")]


def test_failed_first_poll_that_is_tried_again_at_once_loses_nothing(hub, refused, mailed):
    hub.advance(3600)  # to after the failure by our clock
    refused.release()
    assert mailed() == [(DEV, "ann published release v1")]


def test_first_poll_that_was_refused_for_months_looks_back_a_day(new_bot, hub, refused, mailed):
    new_bot.backdate("feed", "wanted_since", days=90)
    with days_ago(hub, 2):
        refused.release("v1")
    refused.release("v2")
    assert mailed() == [(DEV, "ann published release v2")]


@pytest.mark.parametrize(("days", "mails"), [(90, 0), (5, 1)])
def test_repository_that_was_created_while_the_bot_was_down(
    new_bot, hub, source, mailed, days, mails
):
    mailed()
    new_bot.backdate("source", "began", days=100)
    with days_ago(hub, days):
        create(hub).open_issue()
    assert mailed().count((DEV, "ann opened issue #1")) == mails


def test_route_that_is_added_later_gets_no_past_of_a_new_repository(new_bot, hub, source, mailed):
    routes = new_bot.tables.pop("route")
    mailed()
    new_bot.backdate("source", "began", days=1)
    create(hub).open_issue()
    mailed()
    new_bot.backdate("repo", "added", days=0.5)
    new_bot.tables["route"] = routes
    assert mailed() == []
