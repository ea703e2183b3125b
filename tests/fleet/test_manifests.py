"""Manifests in both directions, with the real grok-pull and grok-manifest."""

import gzip
import json
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from mirrorbot.remote import manifest
from mirrorbot.util.urls import parse_url
from tests.support import wait_for
from tests.support.bot import LIST, Bot
from tests.support.daemon import Daemon
from tests.support.http import git_http
from tests.support.repos import GitRepo


def grok(command, *arguments):
    program = Path(sys.executable).with_name(f"grok-{command}")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(autouse=True)
def old_library(monkeypatch):
    monkeypatch.delenv("PYTHONWARNINGS", raising=False)  # grokmirror has some


@pytest.mark.long
def test_grok_pull_replicates_from_us(daemon, upstream, make_repo, tmp_path):
    bot = daemon.bot
    private = make_repo("private")
    private.commit()
    upstream.tag("v1", upstream.commit(branch="a-b"))
    upstream.commit(branch="a/b")
    bot.repo["description"] = "The project"
    bot.tables["repo"].append({"upstream": private.url, "private": True})
    bot.tables["http"]["clone"] = True
    bot.sync()
    daemon.start()

    replica = tmp_path / "replica"
    replica.mkdir()
    settings = tmp_path / "grok.conf"
    settings.write_text(
        f"[core]\ntoplevel = {replica}\nlog = {tmp_path}/log\n[pull]\npull_threads = 1\n"
        f"[remote]\nsite = {daemon.url}/git\nmanifest = {daemon.url}/manifest.js.gz\n"
    )
    grok("pull", "-c", settings)
    upstream.commit(parents=[], branch="a-b")  # leaves a kept tip
    bot.sync()
    grok("pull", "-c", settings)
    assert "unchanged" in grok("pull", "-v", "-c", settings)
    assert [path.name for path in replica.glob("*.git")] == ["project.git"]
    assert GitRepo(replica / "project.git").refs("refs") == upstream.refs()
    assert (replica / "project.git/description").read_text() == "The project"
    with urllib.request.urlopen(f"{daemon.url}/manifest.js.gz") as reply:
        (entry,) = json.loads(gzip.decompress(reply.read())).values()
    assert entry["fingerprint"] == (replica / "project.git/grokmirror.fingerprint").read_text()


@pytest.mark.long
def test_we_follow_grok_manifest(new_bot, upstream, make_repo, smtp, tmp_path):
    make_repo("pub/b c").commit()
    file = tmp_path / "manifest.js.gz"
    top = tmp_path / "served"

    def publish():
        grok("manifest", "-m", file, "-t", top, "-n")

    def asked(status=0):
        """Sync, and return the repositories that the server was asked for."""
        server.requests.clear()
        new_bot.sync(status=status)
        return {path.partition(".git")[0] for path, _ in server.requests}

    with git_http(top) as server:
        del new_bot.tables["repo"]
        table = {"forge": "grokmirror", "manifest": file, "site": server.url, "to": LIST}
        new_bot.tables["discover"] = [table]
        publish()
        assert asked() == {"/project", "/pub/b%20c"}
        assert asked() == set()
        new = upstream.commit()
        publish()
        upstream.set("main", upstream.base)  # the manifest runs ahead of its server
        assert asked() == {"/project"}
        assert smtp.take() == []
        upstream.set("main", new)
        assert asked() == {"/project"}
        assert [mail["X-Git-Rev"] for mail in smtp.take()] == [new]
        for broken in (gzip.compress(b""), file.read_bytes()[:-9], b"<html>", b"[]"):
            file.write_bytes(broken)
            assert asked(status=1) == set()
        assert {repo["name"] for repo in new_bot.status()["repos"]} == {"project", "pub/b c"}


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (["/old.git", "pub/older"], ("old", "pub/older")),
        (["/../x.git", "/b.git", 7], ()),
        ("/old.git", ()),
        (None, ()),
    ],
)
def test_symlinks_are_plain_paths_of_no_other_entry(given, kept):
    data = json.dumps({"/a.git": {"symlinks": given}, "/b.git": {}}).encode()
    assert manifest.parse(data, parse_url("https://example.org/git")).repos[0].symlinks == kept


def test_paths_in_a_manifest_stay_under_the_site():
    odd = [
        "/../x.git",
        "/a/../../x.git",
        "//host/x.git",
        "/a\\b",
        "/a\n.git",
        "/",
        "/a/...git",
        "/.git",
    ]
    document = json.dumps({path: {} for path in [*odd, "/a%2f..?#.git"]}).encode()
    site = parse_url("https://example.org/pub")
    urls = [each.clone_url for each in manifest.parse(document, site).repos if not each.unusable]
    assert urls == ["https://example.org/pub/a%252f..%3F%23.git"]


def test_manifest_that_unpacks_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(manifest, "LARGEST", 10_000)
    with pytest.raises(ValueError, match="over"):
        manifest.parse(gzip.compress(b" " * 20_000 + b"{}"), parse_url("https://example.org/pub"))


@pytest.mark.long
def test_standby_follows_a_primary_and_takes_over(daemon, upstream, smtp, tmp_path):
    primary = daemon.bot
    primary.tables["http"]["clone"] = True
    primary.sync()
    daemon.start()
    (tmp_path / "second").mkdir()
    standby = Daemon(Bot(tmp_path / "second/bot"))
    standby.bot.tables["discover"] = [
        {
            "forge": "grokmirror",
            "manifest": f"{daemon.url}/manifest.js.gz",
            "site": f"{daemon.url}/git",
            "refresh": 0.2,
            "notify": False,
        }
    ]
    try:
        standby.start().wait_for_log("synced")
        mailed = [upstream.commit()]
        primary.sync()
        standby.wait_for_log("synced", 2)
        assert standby.stop() == 0
    finally:
        standby.process.kill()
        standby.process.wait()
    wait_for(lambda: primary.status()["outbox"]["waiting"] == 0)
    daemon.stop()
    mailed.append(upstream.commit())
    standby.bot.tables = primary.tables
    standby.bot.sync()
    assert [mail["X-Git-Rev"] for mail in smtp.take()] == mailed


@pytest.fixture
def marker(new_bot):
    """The file by which the mirror is exported, after a first sync with `export`."""
    new_bot.repo["export"] = True
    new_bot.sync()
    marker = new_bot.mirror().path / "git-daemon-export-ok"
    assert marker.exists()
    return marker


def test_export_can_be_turned_on_later_and_tells_of_the_last_change(bot, upstream):
    path = bot.mirror().path
    bot.repo.update(export=True, description="Two\nlines")
    bot.sync()
    assert (path / "git-daemon-export-ok").exists()
    assert (path / "description").read_text() == "Two<U+000A>lines\n"

    last_modified = path / "info/web/last-modified"
    last_modified.write_text("long ago")
    upstream.commit()
    bot.sync()
    assert last_modified.read_text().endswith(" +0000\n")


def test_export_ends_while_it_is_private_even_if_it_is_paused(new_bot, marker):
    new_bot.run("pause")
    new_bot.repo["private"] = True
    new_bot.sync()
    assert not marker.exists()
    new_bot.repo["private"] = False
    new_bot.sync()
    assert not marker.exists()  # until a sync has seen what of it is public
    new_bot.run("resume")
    new_bot.sync()
    assert marker.exists()


def test_export_ends_when_it_leaves_the_config(new_bot, marker):
    new_bot.tables["repo"] = [{"name": "other", "upstream": "missing"}]
    new_bot.sync(status=1)
    assert not marker.exists()
