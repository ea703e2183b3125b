"""Clones from the daemon, by the git program and by requests that git would never make."""

import gzip
import random
import shutil
import socket
import subprocess

import pytest

from mirrorbot.web.clones.serving import MOST_CLIENTS
from tests.support import wait_for
from tests.support.daemon import request
from tests.support.repos import GitRepo


@pytest.fixture
def served(daemon):
    daemon.bot.tables["http"] |= {"clone": True, "pages": True}
    return daemon


def packet(*lines):
    return b"".join(
        b"%04x%s" % (len(n) + 4, n.encode()) if n[0] != "0" else n.encode() for n in lines
    )


def fetch(url, version, wanted, *more):
    headers = {"Content-Type": "application/x-git-upload-pack-request", "Content-Encoding": "gzip"}
    body = packet(f"want {wanted}\n", "0000", *more, "done\n")
    if version == 2:
        headers["Git-Protocol"] = "version=2"
        body = packet("command=fetch", "0001", f"want {wanted}\n", *more, "done\n", "0000")
    return request(f"{url}/git-upload-pack", gzip.compress(body), headers)[1]


def test_whole_shallow_and_partial_clones(served, upstream, tmp_path):
    upstream.commits([(f"Change {n}", {"dir/file": f"{n}\n"}) for n in range(4)])
    upstream.tag("v1", "main~")
    served.bot.repo["name"] = "a b/project"
    served.bot.sync()
    served.start()
    url = f"{served.url}/git/a%20b/project.git"
    assert f"git clone {url}<" in served.get("/repos/a%20b/project")
    for version in (0, 2):
        for number, option in enumerate(["--mirror", "--depth=1", "--filter=tree:0"]):
            clone = GitRepo(tmp_path / f"clone{version}{number}")
            setting = "-c", f"protocol.version={version}"
            upstream.git("clone", "-q", *setting, option, url, clone.path)
            if option == "--depth=1":
                assert clone.git("rev-list", "--count", "HEAD") == "1"
                clone.git("fetch", "-q", "--unshallow", "--tags")
            assert clone.git("show", "HEAD~3:dir/file") == "0"
            assert clone.refs() == upstream.refs()
    pushing = subprocess.run(
        ["git", "-C", upstream.path, "push", url, "main:x"], capture_output=True
    )
    assert b"only `git clone` and `git fetch`" in pushing.stderr
    assert served.stop() == 0
    assert list(served.bot.data.glob("tmp/*/request")) == []


def test_nothing_kept_held_or_private_can_be_fetched(served, upstream, make_repo):
    bot, private = served.bot, make_repo("private")
    hidden = [private.commit(), upstream.commit(files={"d/key": "hunter2"}, branch="topic")]
    bot.repo["protect"] = "refs/heads/main"
    bot.tables["repo"].append({"upstream": private.url, "private": True})
    bot.tables["defaults"] = {"share_objects": True}
    hidden.append(upstream.tag("gone", hidden[1]))
    upstream.commit()
    bot.sync()
    upstream.set_many({"refs/heads/topic": None, "refs/tags/gone": None})
    hidden.append(upstream.commit(files={"held": "hunter3"}, parents=[upstream.base]))
    bot.sync(status=1)
    names = f"{hidden[1]}:d", f"{hidden[1]}:d/key", f"{hidden[3]}:held", f"{hidden[3]}^{{tree}}"
    hidden += bot.mirror().git("rev-parse", *names).split()
    served.start()
    url = f"{served.url}/git/project.git"
    assert upstream.git("ls-remote", url).count("refs/") == 1
    for version in (0, 2):
        for each in (*hidden, hidden[-1].upper()):
            assert "not our ref" in fetch(url, version, each)
        for each in (upstream.base, upstream.git("rev-parse", f"{upstream.base}:README")):
            assert "PACK" in fetch(url, version, each)
    assert "ACK" not in fetch(url, 0, upstream.base, f"have {hidden[3]}\n").partition("PACK")[0]
    deepen = f"shallow {hidden[1]}\n", "deepen 2147483647\n"
    assert "unshallow" not in fetch(url, 2, upstream.base, *deepen)
    assert "PACK" not in fetch(url, 2, upstream.base, f"filter sparse:oid={hidden[5]}\n")
    sizes = packet("command=object-info", "0001", "size", f"oid {hidden[5]}", "0000")
    assert request(f"{url}/git-upload-pack", sizes, {"Git-Protocol": "version=2"})[0] == 400
    for name in ("private.git", "x/../private.git", "missing.git"):
        assert request(f"{served.url}/git/{name}/info/refs?service=git-upload-pack")[0] == 404
    assert request(f"{url}/objects/info/packs")[0] == 403


def test_clients_that_never_read_delay_no_mail(served, upstream, smtp):
    old = upstream.commit(files={"large": random.Random(0).randbytes(12_000_000)})
    served.bot.sync()
    served.start()
    body, clients = packet(f"want {old}\n", "0000", "done\n"), []
    head = (
        f"POST /git/project.git/git-upload-pack HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
    )
    for _ in range(MOST_CLIENTS + 2):
        clients.append(client := socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", int(served.url.rpartition(":")[2])))
        client.sendall(f"{head}\r\n\r\n".encode() + body)
    running = lambda: len(list(served.bot.data.glob("tmp/*/request")))  # noqa: E731
    wait_for(lambda: running() == MOST_CLIENTS)
    served.report(upstream, old, upstream.commit(), "pat")
    wait_for(smtp.take)
    for client in clients:
        client.close()
    wait_for(lambda: not running())


def test_a_disk_that_cannot_be_written_is_a_503(served):
    served.bot.repo["cron"] = "@yearly"  # so that no sync makes the folder anew
    served.bot.sync()
    served.start()
    scratch, listing = served.bot.data / "tmp", "/git/project.git/info/refs?service=git-upload-pack"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.touch()
    assert request(served.url + listing)[0] == 503
    assert "File exists" in served.events("page-failed")[-1]
    scratch.unlink()
    assert request(served.url + listing)[0] == 200
