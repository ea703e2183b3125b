"""Which discovered repositories a stranger asks about, when, and at which address."""

import json
from collections import Counter

import pytest
from msgspec.structs import replace

from mirrorbot import load_config
from mirrorbot.errors import ConfigError, NoLongerPublicError
from mirrorbot.fleet import strangers
from mirrorbot.fleet.addresses import with_clone_url
from mirrorbot.forges.client import Client
from mirrorbot.forges.identity import confirm_identity
from mirrorbot.forges.projects import Api, Project
from mirrorbot.model import ListedRepo
from mirrorbot.util.urls import parse_url
from tests.support.bot import LIST
from tests.support.http import Handler, serving

DAY = 86400
NOW = 20_000 * DAY + 0.5
LISTED = ListedRepo(
    id=1,
    path="org/app",
    clone_url="https://github.com/org/app.git",
    ssh_url=None,
    web_url=None,
    private=False,
    fork=False,
    archived=False,
    created=0,
)


@pytest.fixture
def configured(bare_bot):
    """Returns a function that loads a config with a token and one `[[discover]]`."""

    def configured(site="https://github.com", **keys):
        bare_bot.tables = {
            "mail": {"from": "git@example.org"},
            "smtp": {"host": "127.0.0.1"},
            "discover": [{"forge": "github", "owner": "org", "api_url": site, **keys}],
            "credential": [{"url": site, "password_env": "TOKEN"}],
        }
        bare_bot.write_config()
        config = load_config(bare_bot.file)
        return config, config.discover[0]

    return configured


def test_on_github_com_the_listing_outranks_a_refused_stranger(configured):
    config, source = configured()
    refused = replace(LISTED, readable=False, asked=NOW)
    assert not strangers.needs_asking(config, source, refused)
    assert not strangers.is_private(config, source, refused)
    assert strangers.is_told_by_api(config, source, refused)


@pytest.mark.parametrize("site", ["https://github.example.org", "https://github.com"])
def test_any_other_address_is_still_asked(configured, site):
    config, source = configured(site, clone_url="https://github.example.org/{path}.git")
    assert strangers.needs_asking(config, source, with_clone_url(source, LISTED))


class Answering(Handler):
    def do_GET(self):
        self.reply(*self.server.answer)


@pytest.mark.parametrize("answer", [(200, json.dumps({"id": 1, "private": True}).encode()), (404,)])
def test_api_that_speaks_for_strangers_tells_of_a_closing(waits, answer):
    with serving(Answering, answer=answer) as server:
        api = Api(parse_url(server.url))
        with Client(waits.db, api) as client, pytest.raises(NoLongerPublicError):
            confirm_identity(client, Project("github", api, "org/app", "", 1), must_be_public=True)


def public_repos(asked):
    return [replace(LISTED, id=number, readable=True, asked=asked) for number in range(3000)]


def test_daily_questions_are_spread_over_the_day():
    repos = public_repos(NOW)
    turns = Counter()
    sizes = []
    for listing in range(1, 97):  # one every quarter of an hour
        now = NOW + 900 * listing
        due = strangers.due_for_asking(repos, now)
        sizes.append(len(due))
        for listed in due:
            turns[listed.id] += 1
            repos[listed.id] = replace(listed, asked=now)
    assert max(sizes) < 60
    assert list(turns.values()) == [1] * 3000


@pytest.mark.parametrize(("days", "due"), [(1, 300), (2, 3000), (-1, 3000)])
def test_after_a_stop_only_answers_that_no_longer_count_are_renewed_at_once(days, due):
    assert len(strangers.due_for_asking(public_repos(NOW), NOW + days * DAY)) == due


@pytest.mark.parametrize(
    "clone_url",
    [
        "https://git.example.org/app.git",
        "https://git.example.org/{repo}/{path}.git",
        "/srv/{path}.git",
        "https://bot:secret@git.example.org/{path}.git",
        "git@git.example.org:{path}.git",
    ],
)
def test_unusable_clone_url_is_refused(configured, clone_url):
    with pytest.raises(ConfigError, match=r"\[\[discover\]\].* clone_url"):
        configured(clone_url=clone_url)


def test_with_an_ssh_clone_url_a_stranger_goes_to_the_site_of_the_api(configured):
    _, source = configured(
        "https://h.example", clone_with="ssh", clone_url="git@ssh.example:{path}"
    )
    listed = with_clone_url(source, LISTED)
    assert listed.ssh_url == "git@ssh.example:org/app"
    assert listed.clone_url == "https://h.example/org/app.git"


@pytest.fixture
def elsewhere(owner):
    """A server at which the forge lists `one`, and which has no repository."""
    with serving(Answering, answer=(502,)) as server:
        owner.listed["one"]["http_url_to_repo"] = f"{server.url}/org/one.git"
        yield server


def log_in(bot, owner, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken")
    bot.tables["credential"] = [{"url": owner.url, "password_env": "TOKEN"}]


def test_error_names_the_clone_url_that_mends_it(new_bot, owner, elsewhere):
    assert f'set clone_url = "{owner.url}/{{path}}.git"' in new_bot.sync(status=1).err


def test_with_a_clone_url_webhooks_may_still_name_the_listed_address(
    daemon, owner, elsewhere, smtp, monkeypatch
):
    bot = daemon.bot
    bot.sync(status=1)  # at the listed address
    owner.table["clone_url"] = f"{owner.url}/{{path}}.git"
    log_in(bot, owner, monkeypatch)
    bot.sync()
    bot.tables["route"] = [{"to": LIST, "events": "issues"}]
    daemon.start()
    assert daemon.post("gitlab", owner.issue_event("one")) == 202
    assert smtp.wait(1)[0]["To"] == LIST


def test_repository_that_no_stranger_reaches_names_clone_url(
    new_bot, owner, elsewhere, monkeypatch
):
    log_in(new_bot, owner, monkeypatch)
    new_bot.sync()
    assert "set clone_url" in new_bot.status()["discovery"][0]["skipped"]["org/one"]


def test_limit_leaves_a_new_repository_undecided(new_bot, owner, elsewhere, monkeypatch):
    log_in(new_bot, owner, monkeypatch)
    elsewhere.answer = (429, b"", {"Retry-After": "3600"})
    assert "whether 1 of its repositories are public" in new_bot.sync(status=1).err
    owner.rename("one", "one")  # which lists it at the right address
    new_bot.sync()
    assert [repo["private"] for repo in new_bot.status()["repos"]] == [False, False]
