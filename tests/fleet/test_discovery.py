"""Listings, from a mock that pages and throttles as the vendors document."""

import json
import re
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.bot import LIST
from tests.support.daemon import push_body
from tests.support.http import Handler, serving

PATHS = {"github": "/api/v3/orgs/org/repos", "gitlab": "/api/v4/groups/org/projects"}


class Api(Handler):
    """Lists `.repos` two to a page. A fault comes once, and a broken page stays broken."""

    def do_GET(self):
        server = self.server
        url = urlsplit(self.path)
        server.requests.append(self.headers["Authorization"])
        page = int(parse_qs(url.query).get("page", [1])[0])
        if page in server.broken_pages:
            return self.reply(500, b"{}")
        if page in server.faults:
            status, headers = server.faults.pop(page)
            return self.reply(status, b"{}", headers)
        if url.path in server.answers:
            status, answer = server.answers[url.path]
            return self.reply(status, json.dumps(answer).encode())
        if url.path != server.path:
            return self.reply(404)
        end = page * 2
        headers = {}
        if end < len(server.repos):
            headers["Link"] = f'<http://elsewhere.invalid{url.path}?page={page + 1}>; rel="next"'
        return self.reply(200, json.dumps(server.repos[end - 2 : end]).encode(), headers)


@pytest.fixture(params=["github"])
def forge(request, new_bot, make_repo, monkeypatch):
    """The API of the owner `org`, which the bot discovers. `.add` makes and lists a repository."""

    def add(name, created="2020-01-01T00:00:00Z", private=False, fork=False, **more):
        repo = make_repo(name)
        repo.commit()
        particular = {
            "github": {
                "full_name": f"org/{name}",
                "clone_url": repo.url,
                "private": private,
                "fork": fork,
            },
            "gitlab": {
                "path_with_namespace": f"org/{name}",
                "http_url_to_repo": repo.url,
                "visibility": "internal" if private else "public",
                "forked_from_project": {"id": 1} if fork else None,
            },
        }
        api.repos.append(
            {"id": len(api.repos), "created_at": created, **particular[request.param], **more}
        )
        return repo

    monkeypatch.setenv("TOKEN", "api-t0ken")
    with serving(
        Api,
        repos=[],
        faults={},
        broken_pages=(),
        answers={},
        requests=[],
        path=PATHS[request.param],
        add=add,
    ) as api:
        del new_bot.tables["repo"]
        api.table = {"forge": request.param, "owner": "org", "api_url": api.url, "to": LIST}
        new_bot.tables["discover"] = [api.table]
        new_bot.tables["credential"] = [{"url": f"{api.url}/org", "password_env": "TOKEN"}]
        yield api


def names(bot):
    return [repo["name"] for repo in bot.status()["repos"]]


@pytest.fixture
def apps(forge):
    """Three pages of repositories, by name, of which the patterns take four."""
    forge.table |= {"include": "app*", "exclude": "*-old"}
    repos = {name: forge.add(name) for name in ("app", "app-old", "other")}
    repos["app-fork"] = forge.add("app-fork", fork=True)
    repos["app-archived"] = forge.add("app-archived", archived=True)
    repos["app-private"] = forge.add("app-private", private=True)
    return repos


@pytest.mark.parametrize("forge", PATHS, indirect=True)
@pytest.mark.long
def test_every_page_is_asked_for_with_the_token_and_filtered(new_bot, forge, apps):
    new_bot.sync()
    assert names(new_bot) == ["org/app"]
    assert forge.requests == ["Bearer api-t0ken"] * 3


@pytest.mark.parametrize("forge", PATHS, indirect=True)
@pytest.mark.long
def test_wider_filters_add_repositories_silently_and_each_gets_its_readers(
    new_bot, smtp, forge, apps
):
    new_bot.sync()
    forge.table |= {"include_forks": True, "include_archived": True, "include_private": True}
    forge.table |= {"name": "{repo}", "private_to": "core@example.org"}
    new_bot.sync()
    assert names(new_bot) == ["app", "app-fork", "app-archived", "app-private"]
    assert smtp.take() == []
    apps["app"].commit()
    apps["app-private"].commit()
    new_bot.sync()
    readers = {mail["X-Git-Repo"]: mail["To"] for mail in smtp.take()}
    assert readers == {"app": LIST, "app-private": "core@example.org"}


def test_owner_may_be_a_user(new_bot, forge):
    forge.add("own")
    forge.path = "/api/v3/users/org/repos"
    assert "discovery of org: reachable" in new_bot.run("check", "--connect").out


def test_unknown_owner_is_an_error(new_bot, forge):
    forge.table["owner"] = "nobody"
    assert "no owner 'nobody'" in new_bot.sync(status=1).err


def test_check_warns_once_however_many_owners_it_lists(new_bot, forge):
    forge.answers["/api/v3/orgs/other/repos"] = 200, []
    new_bot.tables["discover"].append(forge.table | {"owner": "other"})
    new_bot.tables["route"] = [{"to": LIST, "repos": "none"}]
    warnings = new_bot.run("check", "--connect").err
    assert warnings.count("[[route]] #1 matches no repository") == 1


@pytest.mark.long
def test_failed_or_partial_listing_removes_nothing(new_bot, smtp, forge):
    forge.add("a")
    forge.add("b")
    last = forge.add("c")
    new_bot.sync()
    for page in (1, 2):
        forge.broken_pages = [page]
        last.commit()
        assert "answered 500" in new_bot.sync(status=1).err
        assert len(smtp.take()) == 1
    assert "500" in new_bot.status()["discovery"][0]["error"]
    forge.broken_pages = []
    forge.repos.pop()
    new_bot.sync()
    assert [orphan["name"] for orphan in new_bot.status()["orphans"]] == ["org/c"]


def test_passing_error_in_a_listing_is_tried_again(new_bot, forge):
    forge.add("a")
    forge.faults[1] = 502, {}
    new_bot.sync()
    assert names(new_bot) == ["org/a"]


def test_short_rate_limit_is_waited_out(new_bot, forge):
    forge.faults[1] = 429, {"Retry-After": "0"}
    new_bot.sync()
    assert len(forge.requests) == 2


def test_long_rate_limit_keeps_the_next_run_from_asking(new_bot, forge):
    used_up = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 900}
    forge.faults[1] = 403, used_up
    for _ in range(2):
        assert "rate limit" in new_bot.sync(status=1).err
    assert len(forge.requests) == 1


def test_renamed_keeps_its_mirror_and_new_gets_a_summary(new_bot, smtp, forge, git_daemon):
    old = forge.add("old")
    new_bot.sync()
    commit = old.commit()
    moved = old.path.rename(old.path.with_name("new.git"))
    forge.repos[0] |= {"full_name": "org/new", "clone_url": git_daemon(moved)}
    forge.add("transferred")
    fresh = forge.add("old", created=datetime.now(UTC).isoformat())
    fresh.set("second", "main")
    new_bot.sync()
    mails = sorted(smtp.take(), key=lambda mail: mail["X-Git-Repo"])
    assert [(mail["X-Git-Repo"], mail.kind) for mail in mails] == [
        ("org/new", "ref_changed_plus_diff"),
        ("org/old", "ref_changed"),
        ("org/old", "diff"),
    ]
    assert mails[0]["X-Git-Rev"] == commit
    assert "branch main created" in mails[1].subject


def test_listing_cannot_name_a_local_path_or_leave_the_data_folder(new_bot, upstream, forge):
    forge.add("local", clone_url=str(upstream.path))
    forge.add("escape", full_name="org/../../escape")
    assert new_bot.sync().err.count("is not mirrored") == 2
    assert names(new_bot) == []


def test_daemon_hears_of_a_new_repository(daemon, smtp, forge):
    forge.add("known")
    daemon.start()
    daemon.wait_for_log("synced")
    fresh = forge.add("fresh", created=datetime.now(UTC).isoformat())
    daemon.report(fresh, None, fresh.refs()["refs/heads/main"], "ann")
    assert "\nann pushed a change to branch main" in smtp.wait(2)[0].body
    assert daemon.stop() == 0
    assert names(daemon.bot) == ["org/known", "org/fresh"]


def test_daemon_hears_that_a_repository_has_turned_private(daemon, smtp, forge):
    known = forge.add("known")
    daemon.start()
    daemon.wait_for_log("synced")
    old = known.git("rev-parse", "main")
    push = json.loads(push_body("github", known.url, old, known.commit(), "ann"))
    push["repository"]["private"] = True
    forge.repos[0]["private"] = True
    assert daemon.post("github", push) == 202
    daemon.wait_for_log("turned-private")
    assert daemon.stop() == 0
    assert smtp.take() == []
    assert names(daemon.bot) == []


def test_netrc_is_not_read(new_bot, forge, monkeypatch):
    netrc = new_bot.folder / "netrc"
    netrc.write_text("default login other password other-word")
    monkeypatch.setenv("NETRC", str(netrc))
    forge.add("a")
    new_bot.sync()
    assert forge.requests == ["Bearer api-t0ken"]


def test_token_of_a_github_app_lists_a_users_repositories(new_bot, forge):
    forge.add("own", private=True)
    forge.table["include_private"] = True
    forge.path = "/api/v3/users/org/repos"
    forge.answers["/api/v3/user/repos"] = 403, {}
    forge.answers["/api/v3/installation/repositories"] = 200, {"repositories": [forge.repos.pop()]}
    new_bot.sync()
    assert names(new_bot) == ["org/own"]


@pytest.mark.parametrize(
    ("forge", "fields", "reason"),
    [
        ("github", {"disabled": True}, "it is disabled"),
        ("github", {"clone_url": None}, "it has no URL"),
        ("gitlab", {"repository_access_level": "disabled"}, "turned off"),
        ("gitlab", {"marked_for_deletion_on": "2026-01-01"}, "marked for deletion"),
        ("gitlab", {"import_status": "started"}, "import is not done"),
    ],
    indirect=["forge"],
)
def test_what_cannot_be_cloned_is_skipped_with_a_reason(new_bot, forge, fields, reason):
    forge.add("odd", **fields)
    forge.add("plain", archived=None, visibility=None)
    assert reason in new_bot.sync().err
    assert new_bot.sync().err == ""
    assert names(new_bot) == ["org/plain"]
    assert reason in new_bot.run("status").out


@pytest.fixture
def overridden(new_bot, forge):
    """A public and a private repository, by name, with overrides and after their first sync."""
    repos = {"app": forge.add("app"), "secret": forge.add("secret", private=True)}
    forge.table |= {"to": "{repo}-commits@{repo}.example.org", "include_private": True, "abbrev": 8}
    new_bot.tables["override"] = [
        {"repos": "org/*", "subject_prefix": "a "},
        {"repos": "org/app", "subject_prefix": "b "},
        {"repos": "org/secret", "to": LIST, "private": False},
    ]
    new_bot.sync()
    return repos


def test_override_changes_one_key_and_explain_says_where(new_bot, smtp, overridden):
    for repo in overridden.values():
        repo.commit("Change")
    new_bot.sync()
    (mail,) = smtp.take()
    assert mail["To"] == "app-commits@app.example.org"
    assert mail.subject.startswith("b ")
    origins = '  subject_prefix = "b ", by [[override]] #2\n  abbrev = 8, by [[discover]] #1\n'
    assert origins in new_bot.run("explain", "org/app").out


def test_check_warns_of_settings_that_no_longer_reach_a_repository(new_bot, overridden):
    new_bot.tables["repo"] = [{"upstream": overridden["app"].url, "abbrev": 9}]
    warnings = new_bot.run("check").err
    lost = "app shadows a repository of [[discover]] #1, and loses its api_url, forge, name, to"
    assert f"{lost}; use" in warnings
    assert "#2 matches only a former name of app" in warnings
    assert "org/secret stays private" in warnings


def test_one_mail_tells_how_the_fleet_has_changed(new_bot, smtp, forge):
    new_bot.tables["mail"]["admin"] = "infra@example.org"
    for name in ("renamed", "archived", "closed", "opened", "gone"):
        forge.add(name, private=name == "opened")
    new_bot.sync()
    assert smtp.take() == []
    renamed, archived, closed, opened, gone = forge.repos
    renamed["full_name"] = "org/new-name"
    archived["archived"] = True
    closed["private"] = True
    opened["private"] = False
    forge.add("added")
    forge.repos.remove(gone)
    for _ in range(2):
        new_bot.sync()
    (mail,) = smtp.take()
    assert re.findall(r"(?m)^(.*):\n  ([^:\n]*)", mail.body) == [
        ("Renamed", "org/renamed -> org/new-name"),
        ("Archived", "org/archived"),
        ("Turned private", "org/closed"),
        ("Turned public", "org/opened"),
        ("Vanished", "org/gone"),
        ("Appeared", "org/added"),
    ]


def test_wiki_without_a_page_is_no_failure(new_bot, smtp, forge, make_repo):
    forge.add("app", has_wiki=True)
    forge.add("plain", has_wiki=False)
    forge.table["include_wikis"] = True
    assert new_bot.sync().err == ""
    assert names(new_bot) == ["org/app", "org/app.wiki", "org/plain"]
    page = make_repo("app.wiki").commit("First page")
    new_bot.sync()
    _summary, mail = smtp.take()
    assert mail["X-Git-Repo"] == "org/app.wiki"
    assert mail["X-Git-Rev"] == page


def test_private_by_override_covers_the_wiki_and_outlives_a_rename(new_bot, forge):
    forge.add("app", has_wiki=True)
    forge.table["include_wikis"] = True
    new_bot.tables["override"] = [{"repos": "org/app", "private": True}]
    for name in ("org/app", "org/other"):
        forge.repos[0]["full_name"] = name
        new_bot.sync()
        privacy = {repo["name"]: repo["private"] for repo in new_bot.status()["repos"]}
        assert privacy == {name: True, f"{name}.wiki": True}
