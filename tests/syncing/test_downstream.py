"""How `push_to` keeps a downstream up to date, and what it leaves alone there."""

import os

import pytest

from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.scratch import scratch_in
from mirrorbot.model import RefUpdate
from mirrorbot.remote import Server
from mirrorbot.remote.pushing import MOVED, RefPusher
from mirrorbot.util.urls import parse_url
from tests.support import wait_for
from tests.support.http import silent_server


@pytest.fixture
def copy(bot, make_repo):
    """An empty downstream, to which the next sync pushes."""
    repo = make_repo("copies/project")
    bot.tables["defaults"] = {"push_to": repo.url.replace("project.git", "{repo}.git")}
    return repo


def results_by_branch(status):
    (downstream,) = status["downstreams"]
    return {each["ref"].removeprefix("refs/heads/"): each["result"] for each in downstream["refs"]}


def test_first_push_starts_with_the_default_branch_and_takes_any_bytes(bot, upstream, copy):
    copy.hook("update", r"echo $1 >> order; printf 'caf\351\n'")
    upstream.set_many(
        {"refs/heads/a": upstream.base, os.fsdecode(b"refs/heads/\xe9"): upstream.base}
    )
    upstream.tag("v1", upstream.commit())
    assert "4 refs pushed" in bot.sync().out
    assert (copy.path / "order").read_bytes().startswith(b"refs/heads/main\n")
    assert copy.refs("refs") == upstream.refs()
    assert bot.sync().out == ""


def test_downstream_follows_rewrites_and_deletions_but_gets_no_kept_tips(bot, upstream, copy):
    upstream.set("a", upstream.base)
    upstream.tag("v1", upstream.commit())
    bot.sync()
    upstream.tag("v1", upstream.commit(parents=[upstream.base]))
    upstream.set("a", None)
    upstream.set("a/b", upstream.base)
    bot.sync()
    assert copy.refs("refs") == upstream.refs()


def test_work_that_exists_only_downstream_is_safe_and_reported(bot, upstream, copy):
    upstream.set_many(
        {f"refs/heads/{name}": upstream.base for name in ("shared", "gone", "locked")}
    )
    bot.sync()
    theirs = {f"refs/heads/{name}": copy.commit(branch=name) for name in ("shared", "gone")}
    copy.set("own", upstream.base)
    copy.hook("update", '[ "$1" != refs/heads/locked ]')
    new = upstream.commit()
    upstream.set_many({"refs/heads/shared": new, "refs/heads/locked": new, "refs/heads/gone": None})
    error = bot.sync(status=1).err
    assert "refs/heads/locked rejected: hook declined" in error
    untouched = {"refs/heads/own": upstream.base, "refs/heads/locked": upstream.base}
    assert copy.refs() == theirs | untouched | {"refs/heads/main": new}
    status = bot.repo_status()
    assert results_by_branch(status) == {
        "main": "pushed",
        "locked": "rejected",
        "shared": "diverged",
        "gone": "foreign",
        "own": "foreign",
    }
    assert "refs of its own" in status["warnings"][0]


def test_downstream_that_was_down_catches_up_past_a_force_push(bot, upstream, mailed, copy):
    upstream.commit()
    mailed()
    away = copy.path.rename(copy.path.with_name("away"))
    for _ in range(2):
        upstream.commit(parents=[upstream.base])
        assert len(mailed(status=1)) == 2
    assert bot.repo_status()["state"] == "failing"
    away.rename(copy.path)
    bot.sync()
    assert copy.refs() == upstream.refs()
    assert bot.repo_status()["state"] == "ok"


def test_silent_downstream_delays_neither_mail_nor_the_next_sync(bot, upstream, smtp, make_repo):
    other = make_repo("other")
    with silent_server() as server:
        bot.repo["push_to"] = [f"git://127.0.0.1:{server.server_port}/x", other.url]
        for number in (1, 2):
            upstream.commit()
            run = bot.start("sync")
            wait_for(lambda number=number: len(smtp.mails) == number)
            wait_for(lambda: other.refs() == upstream.refs())
            assert run.process.is_alive()


@pytest.mark.parametrize(
    "stage", ["syncing.downstream.compare", "remote.pushing.RefPusher.push_once"]
)
def test_next_sync_finishes_a_push_that_was_killed(bot, upstream, copy, stage):
    upstream.commit()
    bot.sync_and_die(after=stage)
    bot.sync()
    assert copy.refs() == upstream.refs()


def test_ref_that_moves_after_the_listing_is_not_overwritten(upstream, make_repo, tmp_path, waits):
    copy = make_repo("copy")
    upstream.git("push", "-q", copy.url, "main")
    update = RefUpdate("refs/heads/main", upstream.base, upstream.commit())
    theirs = copy.commit()
    with scratch_in(tmp_path / "tmp") as scratch:
        scratch.borrow(Mirror(upstream.path))
        server = Server(parse_url(copy.url), (), scratch, waits)
        (result,) = RefPusher(server, {}, None).push([update])
    assert result.detail == MOVED
    assert copy.refs() == {"refs/heads/main": theirs}


def test_head_that_names_no_branch_is_a_warning_until_it_is_mended(bot, copy):
    copy.git("symbolic-ref", "HEAD", "refs/heads/master")
    assert "its HEAD names master" in bot.sync().err
    assert bot.sync().err == ""
    (warning,) = bot.repo_status()["warnings"]
    assert "git symbolic-ref HEAD refs/heads/main" in warning
    copy.git("symbolic-ref", "HEAD", "refs/heads/main")
    bot.sync()
    assert bot.repo_status()["warnings"] == []


def test_head_whose_branch_is_deleted_later_is_a_warning(bot, upstream, copy):
    upstream.set("old", upstream.base)
    copy.git("symbolic-ref", "HEAD", "refs/heads/old")
    copy.git("config", "receive.denyDeleteCurrent", "ignore")
    assert bot.sync().err == ""
    upstream.set("old", None)
    assert "its HEAD names old" in bot.sync().err


def test_missing_downstream_says_what_repo_stands_for(bot, copy):
    bot.repo["name"] = "acme/project"
    assert "write {short_name} for project" in bot.sync(status=1).err
