"""The real daemon process."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from mirrorbot.store.database import opened
from tests.support import wait_for
from tests.support.bot import LIST
from tests.support.daemon import SECRET, push_body, request, signed
from tests.support.http import GitHandler, git_http, silent_server


def pushers(mails):
    return [mail.message["From"].addresses[0].display_name for mail in mails]


def test_systemd_is_told_that_it_is_ready_and_alive(daemon, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("n") / "s")  # a socket's path must be short
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.settimeout(40)
        daemon.start(NOTIFY_SOCKET=address, WATCHDOG_USEC="300000")
        assert {systemd.recv(99) for _ in range(3)} == {b"READY=1", b"WATCHDOG=1"}
    daemon.wait_for_log("synced")


def test_sync_may_run_beside_it_and_a_second_daemon_may_not(daemon, upstream, smtp):
    bot = daemon.bot
    bot.repo["interval"] = "0.2s"
    daemon.start().wait_for_log("synced")
    assert "another daemon" in bot.run("daemon", status=2).err
    commits = upstream.chain(3)
    bot.sync()
    assert [mail["X-Git-Rev"] for mail in smtp.wait(4)] == [None, *commits]
    assert daemon.stop() == 0
    assert smtp.take() == []


def test_refused_reload_says_why_and_a_later_one_works(daemon):
    bot = daemon.bot
    daemon.start()
    bot.repo["intervall"] = "1s"
    assert "did you mean 'interval'" in daemon.reload("reload-failed")
    del bot.repo["intervall"]
    bot.top["workers"] = 3
    assert "need a restart" in daemon.reload("reload-failed")
    bot.top["workers"] = 4
    daemon.reload()
    assert daemon.get("/healthz") == "ok\n"


def test_reload_puts_new_names_and_settings_in_force(daemon, upstream, make_repo, smtp):
    bot = daemon.bot
    bot.repo["interval"] = "0.2s"
    upstream.commit()
    daemon.start().wait_for_log("synced")

    copy = make_repo("copy")
    bot.repo.update(name="renamed", protect="refs/heads/main", push_to=copy.url)
    bot.tables["repo"].append({"upstream": make_repo("nightly").url, "cron": "0 3 * * *"})
    bot.tables["mail"]["admin"] = "infra@example.org"
    daemon.reload()

    upstream.set("main", upstream.base)
    assert smtp.wait(1)[0].subject == "[mirrorbot] renamed is held"
    bot.run("accept", "renamed")
    assert smtp.wait(1)[0].notices == {"forced"}
    upstream.commit()
    wait_for(lambda: copy.refs() == upstream.refs())
    wait_for(bot.mirror("nightly").path.exists)
    assert daemon.get("/healthz") == "ok\n"
    assert daemon.stop() == 0
    assert len(smtp.take()) == 1


def test_failed_task_does_not_show_a_private_name_at_healthz(daemon):
    daemon.bot.repo["interval"] = "0.2s"
    daemon.start().wait_for_log("synced")
    with opened(daemon.bot.data) as db:
        db.execute("DROP TABLE config")  # so that the next reconcile fails
        db.execute("UPDATE visibility SET state = 'private'")  # as by a `sync` beside the daemon
    daemon.wait_for_log("task-failed")
    assert daemon.get("/healthz") == "dead: reconcile\n"


def test_webhook_of_each_forge_is_mailed_once_with_its_pusher(bot, daemon, upstream, smtp):
    bot.tables["pushers"] = {"gitlab-user": "Git Lab"}
    old = upstream.commit()
    daemon.start()
    smtp.wait(1)  # else the poll at the start could see the next push before its webhook
    path = upstream.url.split("/", 3)[3].removesuffix(".git")
    other_spelling = f"git@127.0.0.1:{path.upper()}"
    for forge, name in (("github", "github-user"), ("gitlab", "Git Lab"), ("gitea", "gitea-user")):
        new = upstream.commit()
        body = push_body(forge, other_spelling, old, new, f"{forge}-user")
        headers = signed(forge, body)
        if forge == "github":
            body = urlencode({"payload": body}).encode()
            headers = signed(forge, body) | {"Content-Type": "application/x-www-form-urlencoded"}
        assert daemon.post(forge, body, headers=headers) == 202

        if forge == "gitea":  # it gives a redelivery a new id
            headers = signed(forge, body)
        assert request(f"{daemon.url}/hooks/{forge}", body, headers)[:2] == (
            202,
            "recorded before\n",
        )

        (mail,) = smtp.wait(1)
        assert pushers([mail]) == [name]
        assert mail["X-Mirrorbot-Pusher"] == "reported"
        assert f"\n{name} pushed a commit" in mail.body
        old = new

    metrics = daemon.get("/metrics")
    assert 'mirrorbot_last_success_timestamp_seconds{repo="project"} 1.' in metrics
    assert 'mirrorbot_outbox_mails{state="failed"} 0.0' in metrics
    assert 'mirrorbot_sync_duration_seconds_count{result="ok"}' in metrics
    assert daemon.stop() == 0
    assert SECRET not in daemon.log
    assert smtp.take() == []


def test_requests_that_are_no_push_get_their_status_and_no_mail(daemon, upstream, smtp):
    daemon.start()
    new = "1" * 40
    for forge in ("github", "gitlab", "gitea"):
        body = push_body(forge, upstream.url, upstream.base, new, "ann")
        assert daemon.post(forge, body, headers=signed(forge, body, secret="wrong")) == 401
        assert daemon.post(forge, b"{ not even JSON", headers={"X-Other": "é"}) == 401
        for bad in (b"{", b"[]", b"\xff", b"[" * 99_999, body.replace(new.encode(), b"--all")):
            assert daemon.post(forge, bad) == 400
    assert daemon.post("github", {"zen": "?"}, event="ping") == 200
    assert daemon.post("nobody", b"{}", headers={"A": "b"}) == 404

    port = int(daemon.url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(
            b"POST /hooks/github HTTP/1.1\r\nHost: x\r\nContent-Length: 25000001\r\n\r\n"
        )
        assert b" 413 " in client.recv(99)
    assert daemon.stop() == 0
    assert SECRET not in daemon.log
    assert smtp.take() == []


def test_address_in_a_webhook_is_never_contacted(daemon, upstream):
    daemon.start()
    with silent_server() as bait:
        body = push_body("github", f"{bait.url}/x.git", upstream.base, None, "x")
        assert daemon.post("github", body) == 202
        assert daemon.stop() == 0
        assert bait.events == []


class Delayed(GitHandler):
    """Answers as of now, but only once the test has released it."""

    def reply(self, *answer, **options):
        self.server.reached.set()
        self.server.released.wait(60)
        super().reply(*answer, **options)


def delayed(upstream):
    return git_http(
        upstream.path.parent, handler=Delayed, released=threading.Event(), reached=threading.Event()
    )


@pytest.mark.long
def test_burst_of_1000_events_during_a_run_is_one_more_run(bot, daemon, upstream, smtp):
    bot.repo["max_ref_mails"] = 2
    with delayed(upstream) as server, ThreadPoolExecutor(8) as pool:
        bot.repo["upstream"] = upstream.url = f"{server.url}/project.git"
        daemon.start()
        server.reached.wait(40)
        tips = [upstream.base, *upstream.chain(1000)]
        reports = [
            pool.submit(daemon.report, upstream, tips[n], tips[n + 1], f"user{n}")
            for n in range(1000)
        ]
        for report in reports:
            report.result()
        server.released.set()
        *own, overview = smtp.wait(3)
        assert daemon.stop() == 0
    assert pushers(own) == ["user0", "user1"]
    assert [short for _, short in overview.rows[:2]] == [tip[:7] for tip in tips[3:5]]
    # Each of the two runs lists the refs, and then asks whether upstream has been renamed.
    # The large fetch is left to git, which lists them once more.
    assert sum("info/refs" in path for path, _ in server.requests) == 5


def test_sigkill_loses_no_event_and_sigterm_drains(bot, daemon, upstream, smtp):
    with delayed(upstream) as server:
        bot.repo["upstream"] = upstream.url = f"{server.url}/project.git"
        daemon.start()
        first, second = upstream.chain(2)
        daemon.report(upstream, upstream.base, first, "ann")
        daemon.report(upstream, first, second, "bob")
        server.reached.wait(40)
        assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL
        server.reached.clear()
        daemon.start()
        server.reached.wait(40)
        daemon.process.terminate()
        daemon.wait_for_log("stopping")
        server.released.set()
        assert daemon.stop() == 0
    assert pushers(smtp.take()) == ["ann", "bob"]


@pytest.mark.long
def test_hanging_upstreams_starve_nobody_and_staleness_is_mailed_once(
    bot, daemon, upstream, make_repo, smtp
):
    late = make_repo("late")
    away = late.path.rename(late.path.with_name("away"))
    bot.tables["mail"]["admin"] = "infra@example.org"
    bot.tables["daemon"]["connections_per_host"] = 3
    bot.tables["defaults"] = {"interval": "0.1s"}
    with silent_server() as server:
        bot.tables["repo"] += [
            {"upstream": f"{server.url}/hangs{n}", "private": True} for n in range(6)
        ]
        bot.tables["repo"].append({"upstream": late.url, "stale_after": "0.01s", "to": LIST})
        daemon.start()
        assert smtp.wait(1)[0].subject == "[mirrorbot] late is stale"
        daemon.wait_for_log("failed", 3)
        away.rename(late.path)
        assert smtp.wait(1)[0].subject == "[mirrorbot] late has recovered"
        smtp.stop()
        new = upstream.commit()
        daemon.wait_for_log("transport-down")
        smtp.start()
        assert [mail["X-Git-Rev"] for mail in smtp.wait(1)] == [new]
        assert server.events == ["connected"] * 2
        assert "hangs" not in daemon.get("/metrics")
    assert json.loads(daemon.log.split("\n")[0])["level"] == "info"
