"""Runs that find little or nothing to do."""

import shutil
import subprocess
import sys
import threading

import pytest

from mirrorbot.workers import bulk_poll
from mirrorbot.workers.bulk_poll import WORTH_A_BULK_POLL
from tests.support.bot import with_bug_in
from tests.support.http import GitHandler, git_http
from tests.support.repos import GitRepo


class Stalling(GitHandler):
    """Gives no answer for the paths that start with `stalled`."""

    def answer(self, body):
        if self.path.startswith(self.server.stalled):
            self.server.released.wait(60)
        else:
            super().answer(body)


@pytest.fixture
def fleet(new_bot, upstream):
    """Enough repositories for a poll in bulk, and their server."""
    root = upstream.path.parent
    with git_http(root, handler=Stalling, stalled=(), released=threading.Event()) as server:
        new_bot.top["workers"] = 2
        new_bot.tables["defaults"] = {"to": new_bot.repo["to"], "protect": "refs/heads/main"}
        new_bot.tables["repo"] = [
            {"upstream": f"{server.url}/r{number}.git"} for number in range(WORTH_A_BULK_POLL)
        ]
        repos = [
            GitRepo(shutil.copytree(upstream.path, root / f"r{number}.git"))
            for number in range(WORTH_A_BULK_POLL)
        ]
        new_bot.sync()
        yield repos, server
        server.released.set()


@pytest.mark.long
def test_poll_in_bulk_misses_nothing(new_bot, fleet, smtp):
    """The checks share one test, since a first sync of so many repositories is slow."""
    repos, server = fleet
    check_that_each_idle_repository_is_asked_and_counts_as_synced(new_bot, repos, server)
    check_that_a_share_is_finished_in_several_turns(new_bot)
    check_that_each_kind_of_change_is_noticed(new_bot, repos, smtp)
    check_that_an_upstream_that_hangs_holds_up_no_other(new_bot, repos, server, smtp)
    check_that_nothing_counts_as_idle_if_the_poll_itself_fails(new_bot)


def check_that_each_idle_repository_is_asked_and_counts_as_synced(bot, repos, server):
    bot.backdate("repo", "last_success", days=400)
    long_ago = bot.repo_status()["last_success"]
    server.requests.clear()
    assert bot.sync().out == ""
    assert len({path for path, _ in server.requests}) == len(repos)
    for repo in bot.status()["repos"]:
        assert month_of(repo["last_success"]) > month_of(long_ago)


def allow_short_turns_and_no_jobs():
    bulk_poll._TURN_TIME = 0
    bulk_poll._FEWEST_IN_A_TURN = 1
    bulk_poll._TURN_DEADLINE = 60
    with_bug_in("workers.jobs.sync")()


def check_that_a_share_is_finished_in_several_turns(bot):
    assert bot.start("sync", prepare=allow_short_turns_and_no_jobs).wait(0).err == ""


def month_of(timestamp):
    return timestamp[: len("2000-01")]


def check_that_each_kind_of_change_is_noticed(bot, repos, smtp):
    pushed = repos[1].commit()
    repos[2].commit(parents=[], branch="other")
    repos[2].git("branch", "-M", "other", "main")  # a rewrite
    shutil.rmtree(repos[3].path)  # a lost upstream
    shutil.rmtree(bot.mirror("r4").path)  # a lost mirror
    bot.mirror("r5").set("main", None)  # a lost ref
    for expected in ([pushed], []):  # the hold and the failure outlast the run that found them
        bot.sync(status=1)
        assert [mail["X-Git-Rev"] for mail in smtp.take()] == expected
        states = {repo["name"]: repo["state"] for repo in bot.status()["repos"]}
        troubled = {name: state for name, state in states.items() if state != "ok"}
        assert troubled == {"r2": "held", "r3": "failing"}
    assert bot.mirror("r4").refs() == repos[4].refs()
    assert bot.mirror("r5").refs() == repos[5].refs()


def check_that_an_upstream_that_hangs_holds_up_no_other(bot, repos, server, smtp):
    server.stalled = "/r0.git"
    bot.tables["repo"][0]["timeout"] = "1s"
    pushed = repos[-1].commit()
    assert "r0: timed out" in bot.sync(status=1).err
    assert [mail["X-Git-Rev"] for mail in smtp.take()] == [pushed]


def check_that_nothing_counts_as_idle_if_the_poll_itself_fails(bot):
    scratch = bot.data / "tmp"
    shutil.rmtree(scratch)
    scratch.write_text("in the way of the poll itself")
    bot.sync(status=1)
    assert {repo["state"] for repo in bot.status()["repos"]} == {"failing"}


def test_idle_run_imports_nothing_for_mail(bot):
    command = [sys.executable, "-X", "importtime", "-m", "mirrorbot", "sync", "-c", bot.file]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "pygit2" in imports
    slow = {"mirrorbot.mail.renderer", "jinja2", "aiosmtplib", "apscheduler", "aiohttp", "rich"}
    assert not slow.intersection(imports)


class Counting(Stalling):
    """Notes how many requests are being answered as each one comes."""

    def answer(self, body):
        self.server.answering.add(self)
        self.server.at_once.append(len(self.server.answering))
        super().answer(body)

    def reply(self, *arguments):
        self.server.answering.discard(self)  # before the client can go on to its next
        super().reply(*arguments)


def with_tiny_shares():
    bulk_poll._SHARE = 2


@pytest.mark.long
def test_bulk_poll_obeys_connections_per_host(new_bot, fleet):
    _, server = fleet
    vars(server).update(RequestHandlerClass=Counting, answering=set(), at_once=[])
    new_bot.top["workers"] = 4
    new_bot.tables["daemon"] = {"connections_per_host": 1}
    new_bot.start("sync", prepare=with_tiny_shares).wait(0)
    assert max(server.at_once) == 1
