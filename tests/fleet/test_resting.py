"""A sync leaves a replica's resting mirrors out of its survey, and misses nothing by that."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from mirrorbot.fleet import resting
from mirrorbot.model import fingerprint
from mirrorbot.syncing import sharing
from tests.support.bot import LIST, clock_shifted, with_bug_in
from tests.support.repos import GitRepo

BOTH = {"project", "fork"}


class Replica:
    """A bot that follows a manifest of `project` and its `fork`."""

    def __init__(self, bot, upstream):
        self.bot = bot
        self.served = upstream.path.parent
        self.fork = GitRepo(shutil.copytree(upstream.path, self.served / "fork.git"))
        self.table = {
            "forge": "grokmirror",
            "manifest": self.served / "manifest.js",
            "site": upstream.url.removesuffix("/project.git"),
            "to": LIST,
        }
        bot.tables |= {"repo": [], "discover": [self.table]}
        self.publish()

    def publish(self):
        entries = {
            f"/{path.name}": {"fingerprint": fingerprint(GitRepo(path).refs())}
            for path in self.served.glob("*.git")
        }
        self.table["manifest"].write_text(json.dumps(entries))

    def settle(self):
        self.bot.sync()
        return self.sync()

    def sync(self, status=0, prepare=None):
        return json.loads(self.bot.start("sync", "--json", prepare=prepare).wait(status).out)

    def sync_without_whole_survey(self):
        return self.sync(prepare=with_bug_in("fleet.reconcile.store_changes"))

    def names(self, query):
        with closing(sqlite3.connect(self.bot.data / "mirrorbot.db")) as db, db:
            return {name for (name,) in db.execute(query)}

    def resting(self):
        return self.names("SELECT name FROM resting")


@pytest.fixture
def new_replica(new_bot, upstream):
    return Replica(new_bot, upstream)


@pytest.fixture
def replica(new_replica):
    new_replica.settle()
    assert new_replica.resting() == BOTH
    return new_replica


def test_report_is_the_same_without_the_whole_survey(new_replica, tmp_path):
    own = GitRepo(tmp_path / "own.git").create()
    own.commit()
    new_replica.bot.tables["repo"] = [{"upstream": own.path}]
    surveyed = new_replica.settle()
    assert {repo["name"] for repo in surveyed["repos"]} == {"own", *BOTH}
    assert new_replica.sync_without_whole_survey() == surveyed


def test_push_wakes_its_mirror_alone_which_then_rests_again(replica, smtp):
    pushed = replica.fork.commit()
    replica.publish()
    report = replica.sync_without_whole_survey()
    assert {repo["name"]: repo["updates"] for repo in report["repos"]} == {"project": 0, "fork": 1}
    assert [mail["X-Git-Rev"] for mail in smtp.take()] == [pushed]
    assert replica.resting() == {"project"}
    replica.sync_without_whole_survey()
    assert replica.resting() == BOTH


def test_new_config_closes_a_resting_mirror_and_others_stay_exported(new_replica):
    bot = new_replica.bot
    new_replica.table["export"] = True
    new_replica.settle()
    new_replica.sync_without_whole_survey()
    bot.tables["override"] = [{"repos": "fork", "private": True}]
    bot.sync()
    assert {name for name in BOTH if is_exported(bot, name)} == {"project"}


def is_exported(bot, name):
    return (bot.mirror(name).path / "git-daemon-export-ok").exists()


def test_lost_mirror_is_made_anew(replica):
    shutil.rmtree(replica.bot.mirror("fork").path)
    replica.sync()
    assert replica.bot.mirror("fork").refs() == replica.fork.refs()


@pytest.mark.long
def test_new_entry_is_mirrored(replica):
    shutil.copytree(replica.fork.path, replica.served / "third.git")
    replica.publish()
    assert {repo["name"] for repo in replica.sync()["repos"]} == {"third", *BOTH}


@pytest.mark.long
def test_paused_mirror_wakes(replica):
    replica.bot.run("pause", "fork")
    replica.sync_without_whole_survey()
    assert replica.resting() == {"project"}


@pytest.mark.long
@pytest.mark.parametrize("days", [8, -30])
def test_check_is_made_when_it_is_due_or_the_clock_is_set_back(replica, days):
    before = replica.names("SELECT next_check FROM repo")
    replica.sync(prepare=clock_shifted(days))
    assert before.isdisjoint(replica.names("SELECT next_check FROM repo"))


@pytest.mark.long
def test_visibility_that_another_process_has_stored_is_reconciled(replica):
    replica.names("UPDATE visibility SET state = 'undecided' RETURNING state")
    replica.sync()
    assert replica.names("SELECT state FROM visibility") == {"public"}


def pretend_new_release():
    resting.__version__ = "999"


@pytest.mark.long
def test_new_release_surveys_all_again(replica):
    before = replica.names("SELECT digest FROM rest_basis")
    replica.sync(prepare=pretend_new_release)
    assert replica.names("SELECT digest FROM rest_basis") != before


@pytest.mark.long
def test_mirror_with_a_downstream_does_not_rest(new_replica, tmp_path):
    downstream = GitRepo(tmp_path / "downstream.git").create()
    new_replica.bot.tables["override"] = [{"repos": "fork", "push_to": downstream.path}]
    new_replica.settle()
    assert new_replica.resting() == {"project"}


@pytest.mark.long
def test_second_source_does_not_get_the_upstream_of_a_resting_mirror(new_replica):
    second = shutil.copy(new_replica.table["manifest"], new_replica.served / "second.js")
    table = new_replica.table | {"manifest": second, "name": "second/{path}"}
    new_replica.bot.tables["discover"].append(table)
    surveyed = new_replica.settle()
    assert new_replica.sync() == surveyed


def have_pools_rebuilt_once():
    def is_due(pool):
        marker = pool._data_dir / "rebuilt"
        was_rebuilt = marker.exists()
        marker.touch()
        return not was_rebuilt

    sharing._is_due_for_rebuild = is_due


@pytest.mark.long
def test_resting_fork_is_repacked_in_the_run_that_rebuilds_its_pool(new_replica):
    new_replica.table["share_objects"] = True
    new_replica.settle()
    assert new_replica.resting() == BOTH
    new_replica.names("UPDATE repo SET next_check = 1 WHERE name = 'project' RETURNING name")
    new_replica.sync(prepare=have_pools_rebuilt_once)
    assert new_replica.resting() == set()
    assert new_replica.names("SELECT name FROM repo WHERE repack_due") == set()
