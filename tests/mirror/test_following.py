"""The mirror follows its upstream, and recovers from accidents on its own side."""

import re
import shutil
import socketserver
import subprocess
import time

import pytest

from mirrorbot.remote.libgit2 import MANY_OBJECTS
from tests.support import free_port
from tests.support.bot import LIST, snapshot
from tests.support.http import GitHandler, git_http, serving, silent_server


@pytest.mark.usefixtures("each_transport")
def test_mirror_follows_changes_that_a_plain_fetch_would_miss(bot, upstream):
    def assert_follows():
        bot.sync()
        assert bot.mirror().refs() == upstream.refs()
        assert bot.mirror().git("symbolic-ref", "HEAD") == upstream.git("symbolic-ref", "HEAD")

    upstream.tag("v1", upstream.base)
    upstream.set("a", upstream.base)
    assert_follows()
    # A tag moves, and a branch makes way for a folder of its name, and the reverse.
    upstream.tag("v1", upstream.commit())
    for gone, come in (("a", "a/b"), ("a/b", "a")):
        upstream.set(gone, None)
        upstream.set(come, upstream.base)
        assert_follows()
    # The default branch is renamed, and then another becomes the default.
    upstream.git("branch", "-m", "main", "trunk")
    assert_follows()
    upstream.git("symbolic-ref", "HEAD", "refs/heads/a")
    assert_follows()


def test_old_tip_survives_gc_and_is_not_advertised(bot, upstream, git_daemon):
    lost = upstream.commit()
    bot.sync()
    upstream.commit(parents=[upstream.base])
    bot.sync()
    bot.mirror().git("gc", "--prune=now")
    assert bot.mirror().git("cat-file", "-t", lost) == "commit"
    assert lost not in upstream.git("ls-remote", git_daemon(bot.mirror().path))


@pytest.mark.parametrize("scheme", ["path", "file", "http"])
@pytest.mark.usefixtures("each_transport")
def test_upstream_is_followed_by_path_file_url_and_http(new_bot, upstream, smtp, scheme):
    with git_http(upstream.path.parent) as server:
        urls = {
            "path": "../served/project.git",
            "file": upstream.path.as_uri(),
            "http": f"{server.url}/project.git",
        }
        new_bot.repo["upstream"] = urls[scheme]
        new_bot.sync()
        new = upstream.commit()
        upstream.tag("v1", new)
        new_bot.sync()
    assert [mail["X-Git-Rev"] for mail in smtp.take()] == [new, None]
    assert new_bot.mirror().refs() == upstream.refs()


def test_idle_poll_is_one_request(new_bot, upstream):
    with git_http(upstream.path.parent) as server:
        new_bot.repo["upstream"] = f"{server.url}/project.git"
        new_bot.sync()
        before = snapshot(new_bot.mirror().path)
        server.requests.clear()
        new_bot.sync()
    assert len(server.requests) == 1
    assert snapshot(new_bot.mirror().path) == before


@pytest.mark.usefixtures("each_transport")
def test_token_in_the_url_works_and_is_written_nowhere(new_bot, upstream, smtp):
    with git_http(upstream.path.parent, login="me:t0ken/value") as server:
        new_bot.repo["upstream"] = server.url.replace("//", "//me:t0ken%2Fvalue@") + "/project.git"
        new_bot.sync()
        upstream.commit()
        accepted = new_bot.sync()
        server.login = "me:changed"
        server.requests.clear()
        refused = new_bot.sync(status=1)
    assert "refused the password" in refused.err
    assert len(server.requests) == 2
    (mail,) = smtp.take()
    assert b"t0ken" not in mail.raw
    assert b"t0ken" not in b"".join(snapshot(new_bot.data).values())
    for run in (accepted, refused, new_bot.run("status", "--json")):
        assert "t0ken" not in run.out + run.err


def test_leftovers_of_a_killed_run_are_swept(bot, upstream, mailed):
    names = [
        "refs/heads/main.lock",
        "packed-refs.lock",
        "objects/pack/pack_git2_x",
        "objects/pack/pack-1.pack",
    ]
    leftovers = [bot.mirror().path / name for name in names]
    for leftover in leftovers:
        leftover.touch()
    new = upstream.commit()
    assert [mail["X-Git-Rev"] for mail in mailed()] == [new]
    assert not any(leftover.exists() for leftover in leftovers)


@pytest.mark.parametrize("part", ["", "objects/pack", "refs/heads"])
def test_deleted_mirror_comes_back_without_repeating_mail(bot, upstream, mailed, part):
    upstream.chain(2)
    mailed()
    shutil.rmtree(bot.mirror().path / part)
    assert mailed() == []
    assert bot.mirror().refs() == upstream.refs()
    assert bot.mirror().git("fsck") == ""


def test_commit_made_in_the_mirror_is_kept_and_not_mailed(bot, upstream, mailed):
    stray = bot.mirror().commit()
    assert mailed() == []
    assert bot.mirror().refs() == upstream.refs()
    assert list(bot.mirror().refs("refs/mirrorbot").values()) == [stray]


def test_bare_clone_is_adopted(new_bot, upstream, smtp):
    upstream.set("gone", upstream.base)
    subprocess.run(
        ["git", "clone", "-q", "--mirror", upstream.url, new_bot.mirror().path], check=True
    )
    upstream.set("gone", None)
    upstream.commit()
    new_bot.sync()
    assert smtp.take() == []
    assert new_bot.mirror().refs() == upstream.refs()
    assert list(new_bot.mirror().refs("refs/mirrorbot").values()) == [upstream.base]


def test_new_mirror_is_not_synced_through_a_link_to_another(bot, upstream, make_repo):
    other = make_repo("other")
    other.commit("Another start")
    bot.mirror("other").path.symlink_to(bot.mirror().path)
    bot.tables["repo"].append({"upstream": other.url})
    assert "a link to another mirror" in bot.sync("other").err
    assert bot.mirror().refs() == upstream.refs()
    assert bot.mirror("other").refs() == other.refs()


def test_link_to_a_clone_elsewhere_is_adopted(new_bot, upstream, tmp_path):
    upstream.git("clone", "-q", "--mirror", ".", tmp_path / "elsewhere.git")
    link = new_bot.mirror().path
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "elsewhere.git")
    new_bot.sync()
    assert link.is_symlink()


@pytest.mark.parametrize(
    ("extension", "has_stub", "remedy"),
    [
        ("refStorage = reftable", True, "refs migrate --ref-format=files"),
        ("refStorage = reftable", False, "move it away"),
        ("objectFormat = sha256", True, "move it away"),
    ],
)
def test_clone_in_another_format_is_left_untouched(new_bot, extension, has_stub, remedy):
    # Laid out by hand, since a git before 2.45 cannot make a reftable.
    path = new_bot.mirror().path
    for folder in ("objects", "refs", "reftable"):
        (path / folder).mkdir(parents=True)
    (path / "config").write_text(
        f"[core]\nrepositoryformatversion = 1\n[extensions]\n{extension}\n"
    )
    (path / "HEAD").write_text("ref: refs/heads/.invalid\n")
    if has_stub:
        (path / "refs/heads").write_text("a stub\n")
    before = snapshot(path)
    assert remedy in new_bot.sync(status=1).err
    assert snapshot(path) == before


def test_ref_that_git_cannot_store_holds_up_no_other(bot, upstream, mailed):
    (upstream.path / "packed-refs").write_text(f"{upstream.base} refs/tags/{'x' * 252}\n")
    new = upstream.commit()
    assert [mail["X-Git-Rev"] for mail in mailed()] == [new]
    assert "not mirrored" in bot.repo_status()["warnings"][0]


class Dripping(socketserver.BaseRequestHandler):
    """Sends a packet so slowly that it never ends, and yet is never silent."""

    def handle(self):
        for byte in b"fff0" + b"a" * 500:
            self.request.sendall(bytes([byte]))
            time.sleep(0.1)


@pytest.mark.usefixtures("each_transport")
def test_bad_upstreams_fail_with_the_cause_and_the_others_sync(bot, upstream, mailed):
    with silent_server() as silent, serving(Dripping) as dripping:
        causes = {
            f"git://127.0.0.1:{silent.server_port}/silent": "deadline",
            f"git://127.0.0.1:{dripping.server_port}/dripping": "deadline",
            f"git://127.0.0.1:{free_port()}/gone": "refused",
            upstream.url.replace("project.git", "missing"): "no such repository",
            "nowhere": "no such folder",
        }
        bot.tables["repo"] += [
            {"upstream": url, "to": LIST, "timeout": "1s" if cause == "deadline" else None}
            for url, cause in causes.items()
        ]
        upstream.commit()
        assert len(mailed(status=1)) == 1
    good, *bad = bot.status()["repos"]
    assert good["state"] == "ok"
    for repo, cause in zip(bad, causes.values(), strict=True):
        assert repo["state"] == "failing"
        assert cause in repo["error"]


def listings_by_transports(server):
    """Count a sync's listings, without the one that asks whether upstream has been renamed."""
    return sum("info/refs" in path for path, _ in server.requests) - 1


def test_git_fetches_a_large_pack(bot, upstream, mailed):
    files = {f"{number}": f"{number}\n" for number in range(MANY_OBJECTS + 50)}
    upstream.commit(files=files)
    with git_http(upstream.path.parent) as server:
        bot.repo["upstream"] = f"{server.url}/project.git"
        (mail,) = mailed()
    assert listings_by_transports(server) == 2
    assert f" {len(files)} files changed" in mail.body
    assert bot.repo_status()["transport"] == "libgit2"
    assert bot.mirror().git("fsck", "--strict") == ""


@pytest.mark.parametrize(
    ("progress", "listings"),
    [(b"Enumerating objects: 5001, done.", 2), (b"Enumerating objects: 3", 1), (b"Z\xe4hle", 2)],
)
def test_git_takes_over_if_progress_tells_of_a_large_pack_or_is_not_utf_8(
    bot, upstream, mailed, progress, listings
):
    class Talkative(GitHandler):
        """Puts the line of progress before the pack."""

        def reply(self, status, body=b"", headers=None):
            line = b"%04x\2%s\n" % (len(progress) + 6, progress)
            first_packet = rb"(?=[0-9a-f]{4}[\1\2])"
            said = re.sub(first_packet, lambda _: line, body, count=1)
            super().reply(status, said if self.command == "POST" else body, headers)

    upstream.commit()
    with git_http(upstream.path.parent, handler=Talkative) as server:
        bot.repo["upstream"] = f"{server.url}/project.git"
        assert len(mailed()) == 1
    assert listings_by_transports(server) == listings
    assert bot.repo_status()["transport"] == "libgit2"


def test_first_refs_are_packed_and_then_followed(new_bot, upstream):
    upstream.set_many({f"refs/tags/v{number}": upstream.base for number in range(12)})
    new_bot.sync()
    assert not list(new_bot.mirror().path.glob("refs/tags/*"))
    upstream.set_many({f"refs/tags/w{number}": upstream.base for number in range(12)})
    upstream.set("refs/tags/v0", None)
    new_bot.sync()
    assert new_bot.mirror().refs() == upstream.refs()


def test_mirror_whose_refs_are_all_broken_is_repaired(bot, upstream):
    upstream.set_many({f"refs/tags/v{number}": upstream.base for number in range(12)})
    bot.sync()
    for ref in upstream.refs():
        (bot.mirror().path / ref).write_text("")
    assert "broken" in bot.sync().err
    assert bot.mirror().refs() == upstream.refs()
