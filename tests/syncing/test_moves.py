"""A `[[repo]]` whose upstream is renamed, and redirects from its old address."""

import pytest

from mirrorbot import load_config
from mirrorbot.forges.projects import after_move, project_of
from mirrorbot.store import moves
from mirrorbot.store.database import opened
from tests.support.bot import LIST
from tests.support.daemon import push_body
from tests.support.http import GitHandler, git_http


class Forge(GitHandler):
    """Serves git, but gives `.refusal`, if that is set, to a request that looks for a redirect."""

    def do_GET(self):
        if self.server.refusal and "mirrorbot" in self.headers["User-Agent"]:
            return self.reply(*self.server.refusal)
        return super().do_GET()


@pytest.fixture
def forge(new_bot, upstream):
    """Serves `upstream`, which is renamed to `new` after its first sync."""
    with git_http(upstream.path.parent, handler=Forge, refusal=None) as forge:
        forge.old = f"{forge.url}/project.git"
        forge.new = f"{forge.url}/new.git"
        new_bot.repo["upstream"] = forge.old
        new_bot.sync()
        upstream.path = upstream.path.rename(upstream.path.with_name("new.git"))
        forge.redirects["/project.git"] = "/new.git"
        yield forge


def issue_at(url, number):
    issue = {"iid": number, "title": f"Issue {number}", "action": "open", "url": "https://f/7"}
    project = {"git_http_url": url, "visibility_level": 20}
    return {"object_kind": "issue", "project": project, "object_attributes": issue}


def test_status_says_what_to_write(new_bot, forge, upstream, smtp):
    upstream.commit()
    new_bot.sync()
    (warning,) = new_bot.repo_status()["warnings"]
    assert f'write upstream = "{forge.new}" and name = "project"' in warning
    new_bot.repo.update(upstream=forge.new, name="project")
    upstream.commit()
    new_bot.sync()
    assert len(smtp.take()) == 2
    assert new_bot.repo_status()["warnings"] == []


def test_webhooks_go_by_the_redirect(daemon, forge, upstream, smtp):
    daemon.bot.tables["route"] = [{"to": LIST, "events": "issues"}]
    daemon.start()
    for number, url in enumerate([forge.new, forge.old], 1):
        assert daemon.post("gitlab", issue_at(url, number)) == 202
        assert f"Issue {number}" in smtp.wait(1)[0].subject
    push = push_body("github", forge.new, upstream.base, upstream.commit(), "ann")
    assert daemon.post("github", push) == 202
    assert "ann pushed" in smtp.wait(1)[0].body
    assert daemon.stop() == 0


def test_old_name_that_has_passed_to_another_is_neither_mailed_nor_mirrored(
    daemon, forge, upstream, smtp, make_repo
):
    daemon.bot.tables["route"] = [{"to": LIST, "events": "issues"}]
    upstream.commit()
    daemon.start()
    smtp.wait(1)  # the sync of that commit has seen the redirect
    forge.redirects.clear()
    make_repo("project").commit("Of another repository")
    assert daemon.post("gitlab", issue_at(forge.old, 3)) == 202
    assert "another repository's; write upstream" in daemon.wait_for_log("failed")
    assert daemon.stop() == 0
    assert smtp.take() == []
    assert daemon.bot.mirror().refs() == upstream.refs()


@pytest.mark.parametrize("refusal", [(429, b"", {"Retry-After": "0"}), (408,), (403,)])
def test_clue_of_a_move_outlasts_a_refused_look(new_bot, forge, refusal):
    with opened(new_bot.data) as db:
        moves.add_clue(db, [1])
    forge.refusal = refusal
    new_bot.start("sync").wait()  # a limit fails the sync, and other refusals do not
    forge.refusal = None
    new_bot.sync()
    with opened(new_bot.data) as db:
        assert [move.address for move in moves.by_name(db).values()] == [forge.new]


def test_renaming_it_back_ends_the_warning(new_bot, forge, upstream):
    upstream.commit()
    new_bot.sync()
    upstream.path = upstream.path.rename(upstream.path.with_name("project.git"))
    forge.redirects = {"/new.git": "/project.git"}
    upstream.commit()
    new_bot.sync()
    assert new_bot.repo_status()["warnings"] == []


def test_new_address_on_another_server_gets_no_token(new_bot, forge, upstream, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken")
    new_bot.tables["credential"] = [{"url": forge.url, "password_env": "TOKEN"}]
    with git_http(upstream.path.parent) as other:
        forge.redirects["/project.git"] = f"{other.url}/new.git"
        upstream.commit()
        new_bot.sync()
    assert other.url in new_bot.repo_status()["warnings"][0]
    assert {login for _, login in other.requests} == {""}


def test_forge_is_polled_under_the_new_name(new_bot):
    new_bot.repo.update(upstream="https://git.example.org/org/old.git", forge="gitlab")
    new_bot.write_config()
    config = load_config(new_bot.file)
    (repo,) = config.repos
    project = after_move(
        config, repo, project_of(config, repo), "https://git.example.org/a/b/new.git"
    )
    assert project.path == "a/b/new"
