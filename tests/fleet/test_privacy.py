"""Each way by which content leaves, against a change of visibility and of identity."""

import json
import shutil
import time
from datetime import UTC, datetime

import pytest

from mirrorbot.store.database import opened
from tests.support import wait_for
from tests.support.bot import LIST
from tests.support.daemon import request
from tests.support.http import GitHandler, git_http

CORE = "core@example.org"
ADMIN = "infra@example.org"
DIGEST = "digest@example.org"


class Site(GitHandler):
    """A GitLab that lists one project. `.stranger` is what git without a login gets.

    `.asked` counts the requests that mirrorbot makes as a stranger.
    """

    def answer(self, body):
        server = self.server
        if self.path.startswith("/api/"):
            return self.reply(server.api_status, json.dumps([server.project]).encode())
        if self.headers["Authorization"]:
            return super().answer(body)
        is_stranger = "mirrorbot" in self.headers["User-Agent"]  # else a fetch, yet to log in
        if is_stranger:
            server.asked += 1
        if server.stranger == "at the POST" and self.command == "POST":
            return self.reply(401)
        if server.stranger == "a login page" and is_stranger:
            if "login" in self.path:
                return self.reply(200, b"<html>")
            return self.reply(302, headers={"Location": "/login"})
        if isinstance(server.stranger, int) and server.stranger != 200:
            status = server.stranger if is_stranger else 401
            return self.reply(status, headers={"WWW-Authenticate": "Basic"})
        return super().answer(body)

    def reply(self, status, body=b"", headers=None):
        challenge = {"WWW-Authenticate": 'Basic realm="git"'} if status == 401 else {}
        super().reply(status, body, (headers or {}) | challenge)


@pytest.fixture
def site(new_bot, upstream, make_repo, monkeypatch):
    """The bot discovers `upstream` here. `.public` is its downstream, and `.vault` a spare one."""
    monkeypatch.setenv("TOKEN", "api-t0ken")
    with git_http(
        upstream.path.parent, handler=Site, stranger=200, asked=0, api_status=200
    ) as site:
        site.project = {"id": 1, "path_with_namespace": "org/project", "visibility": "public"}
        site.project["http_url_to_repo"] = f"{site.url}/project.git"
        site.public = make_repo("public/project")
        site.vault = make_repo("vault/project")
        site.table = {"forge": "gitlab", "owner": "org", "api_url": site.url, "name": "{repo}"}
        site.table |= {"to": LIST, "private_to": CORE, "include_private": True}
        site.table["push_to"] = site.public.url.replace("project.git", "{repo}.git")
        new_bot.tables |= {"repo": [], "discover": [site.table]}
        new_bot.tables["credential"] = [{"url": site.url, "password_env": "TOKEN"}]
        new_bot.tables["route"] = [{"to": DIGEST, "style": "digest"}]
        new_bot.tables["mail"]["admin"] = ADMIN
        yield site


def readers(smtp):
    return [mail["To"] for mail in smtp.take()]


@pytest.mark.parametrize("stranger", [401, 403, 404, 503, "at the POST", "a login page", "level"])
def test_what_a_stranger_cannot_read_is_private(new_bot, site, upstream, smtp, stranger):
    site.stranger = stranger
    if stranger == "level":
        site.project["repository_access_level"] = "private"
    new_bot.sync()
    upstream.commit()
    new_bot.sync()
    new_bot.backdate("digest_item", "due", days=2)
    new_bot.sync()
    assert readers(smtp) == [ADMIN, CORE]
    assert site.public.refs() == {}


def test_private_repository_is_pushed_only_to_its_private_push_to(new_bot, site, upstream):
    site.stranger = 401
    new_bot.sync()
    assert "set private_push_to" in new_bot.repo_status()["warnings"][0]
    assert "set private_push_to" in new_bot.run("check").err
    site.table["private_push_to"] = site.vault.url.replace("project.git", "{repo}.git")
    new_bot.sync()
    assert site.public.refs() == {}
    assert site.vault.refs() == upstream.refs()


def test_answer_is_remembered(new_bot, site):
    new_bot.sync()
    site.asked = 0
    new_bot.sync()
    assert site.asked == 0


def test_outage_leaves_an_old_answer_standing(new_bot, site, upstream, smtp):
    new_bot.sync()
    site.asked = 0
    with opened(new_bot.data) as db:
        db.execute(
            "UPDATE discovered SET repo = CAST(json_set(CAST(repo AS TEXT), '$.asked', ?) AS BLOB)",
            [time.time() - 90_000],
        )
    site.stranger = 503
    upstream.commit()
    new_bot.sync()
    assert readers(smtp) == [LIST]
    assert site.asked == 2


@pytest.mark.parametrize(
    ("include_private", "mailed"), [(True, [CORE, ADMIN, ADMIN]), (False, [ADMIN, ADMIN])]
)
def test_closing_stops_new_and_waiting_mail(new_bot, site, upstream, smtp, include_private, mailed):
    site.table["include_private"] = include_private
    new_bot.sync()
    smtp.stop()
    for backdated in (2, 0):  # one digest is in the outbox, and one is not yet
        upstream.commit()
        new_bot.sync(status=1)
        new_bot.backdate("digest_item", "due", days=backdated)
    pushed = site.public.refs()
    site.stranger = 401
    upstream.commit()
    assert "no longer read it" in new_bot.sync(status=1).err
    new_bot.backdate("digest_item", "due", days=2)
    smtp.start()
    new_bot.sync()
    new_bot.run("outbox", "retry")
    new_bot.sync()
    assert sorted(readers(smtp)) == mailed
    assert new_bot.outbox_counts() == {"waiting": 0, "failed": 3}
    assert site.public.refs() == pushed
    new_bot.run("outbox", "retry", "1")
    new_bot.sync()
    assert readers(smtp) == [LIST]


@pytest.mark.parametrize(("answer", "mailed"), [(200, [LIST, LIST]), (401, [ADMIN, ADMIN, CORE])])
@pytest.mark.long
def test_listing_that_the_release_stored_waits_for_an_answer(
    daemon, site, upstream, smtp, answer, mailed
):
    bot = daemon.bot
    bot.sync()
    smtp.stop()
    upstream.commit()
    bot.sync(status=1)
    with opened(bot.data) as db:
        older = "json_remove(CAST(repo AS TEXT), '$.asked', '$.readable')"
        db.execute(f"UPDATE discovered SET repo = CAST({older} AS BLOB)")
    site.stranger = 503
    site.api_status = 500
    upstream.commit()
    smtp.start()
    daemon.start().wait_for_log("discovery-failed")
    assert daemon.stop() == 0
    assert readers(smtp) == []
    site.stranger = answer
    bot.sync(status=1)
    assert sorted(readers(smtp)) == sorted(mailed)


@pytest.mark.parametrize("change", ["a new one takes its name", "it is cleaned and opened"])
@pytest.mark.long
def test_private_past_is_nowhere_once_the_name_is_public(daemon, site, upstream, smtp, change):
    bot = daemon.bot
    bot.tables["http"]["pages"] = True
    site.project["visibility"] = "private"
    bot.sync()
    secret = upstream.commit("Secret plans", {"secret.txt": "x"})
    upstream.set("secret-branch", secret)
    daemon.start()
    smtp.wait(2)
    assert request(f"{daemon.url}/repos/project")[0] == 404
    assert "project" not in daemon.get("/") + daemon.get("/metrics")
    if change == "a new one takes its name":
        shutil.rmtree(upstream.path)
        upstream.create()
        site.project |= {"id": 2, "created_at": datetime.now(UTC).isoformat()}
    assert daemon.stop() == 0
    upstream.set("secret-branch", None)
    upstream.git("update-ref", "-d", "refs/heads/main")
    fresh = upstream.commit("Fresh", parents=[])
    site.project["visibility"] = "public"
    bot.sync()
    daemon.start()
    bot.backdate("digest_item", "due", days=2)
    wait_for(lambda: DIGEST in [mail["To"] for mail in smtp.mails])
    pages = ["", "/-/feed.atom", "/-/push/1", "/-/push/2", f"/-/commit/{secret}"]
    published = [daemon.get(f"/repos/project{page}") for page in pages]
    published += [mail.raw.decode() for mail in smtp.take() if mail["To"] != CORE]
    published.append(site.public.git("cat-file", "--batch-all-objects", "--batch"))
    assert fresh[:7] in published[0]
    assert not [text for text in published if "secret" in text.lower() or secret[:7] in text]


def test_pull_request_event_tells_that_it_turned_private(daemon, site, smtp):
    daemon.bot.tables["route"] = [{"to": LIST, "events": "pull-requests"}]
    daemon.start().wait_for_log("synced")
    project = {"git_http_url": site.project["http_url_to_repo"], "visibility_level": 0}
    attributes = {"iid": 1, "title": "Secret", "target_branch": "main", "action": "open"}
    event = {"object_kind": "merge_request", "project": project, "object_attributes": attributes}
    assert daemon.post("gitlab", event) == 202
    assert daemon.stop() == 0
    assert LIST not in readers(smtp)


@pytest.fixture
def copy(make_repo):
    """An empty downstream. `.push_to` is the setting that leads there."""
    repo = make_repo("copy/project")
    repo.push_to = repo.url.replace("project.git", "{repo}.git")
    return repo


def test_private_repository_goes_to_a_push_to_of_its_own(new_bot, upstream, copy):
    new_bot.repo.update(private=True, push_to=copy.push_to)
    new_bot.sync()
    assert copy.refs() == upstream.refs()


@pytest.mark.parametrize("other_defaults", [{}, {"private": True}])
def test_private_repository_does_not_go_to_an_inherited_push_to(new_bot, copy, other_defaults):
    new_bot.tables["defaults"] = {"push_to": copy.push_to, **other_defaults}
    new_bot.repo["private"] = True
    new_bot.sync()
    assert copy.refs() == {}
