"""The loop that `sync` and the daemon share."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import mirrorbot
from tests.support import wait_for
from tests.support.daemon import request
from tests.support.http import silent_server


@pytest.mark.parametrize("silent_part", ["upstream", "push_to"])
def test_mail_leaves_while_another_server_says_nothing(bot, upstream, smtp, silent_part):
    with silent_server() as silent:
        other = {"name": "other", "upstream": upstream.url, silent_part: f"{silent.url}/x.git"}
        bot.tables["repo"].insert(0, other)
        new = upstream.commit()
        run = bot.start("sync")
        assert smtp.wait(1)[0]["X-Git-Rev"] == new
        wait_for(lambda: silent.events)
        assert run.process.is_alive()
        run.process.kill()
        wait_for(lambda: silent.events == ["connected", "closed"])


def test_sender_that_meets_a_bug_is_reported_and_starts_again(bot, daemon, upstream, smtp):
    def sql(statement):
        with closing(sqlite3.connect(bot.data / "mirrorbot.db", timeout=30)) as db, db:
            db.execute(statement)

    def health():
        status, text, *_ = request(f"{daemon.url}/healthz")
        return status, text

    bot.repo["interval"] = "0.2s"
    sql("INSERT INTO digest_item (repo_id, address, due, lines) VALUES (1, 'a@b.c', 0, 'no JSON')")
    daemon.start()
    assert "JSONDecodeError" in daemon.wait_for_log("outbox-failed")
    status, text = health()
    assert status == 503
    assert text == "dead: outbox\n"
    new = upstream.commit()
    assert smtp.wait(1)[0]["X-Git-Rev"] == new
    sql("DELETE FROM digest_item")
    daemon.reload()
    wait_for(lambda: health()[0] == 200)


# A program with a second thread that calls mirrorbot. It prints "forked" at any fork.
_HOST = """
import gc, os, signal, sys, threading, pygit2

def state():
    settings = pygit2.settings
    return (
        settings.owner_validation, settings.mwindow_size, settings.server_timeout,
        settings.homedir, gc.get_threshold(), signal.getsignal(signal.SIGHUP), dict(os.environ),
    )

threading.Thread(target=threading.Event().wait, daemon=True).start()
os.register_at_fork(before=lambda: print("forked"))
before = state()
import mirrorbot
print(mirrorbot.sync(mirrorbot.load_config(sys.argv[1])).repos[0].mails)
mirrorbot.preview(sys.argv[2], "main~30", "main")
print(state() == before)
"""


def test_program_with_threads_is_neither_forked_nor_changed(bot, upstream):
    upstream.chain(30)
    command = [sys.executable, "-c", _HOST, bot.file, upstream.path]
    output = subprocess.check_output(command, text=True, timeout=90)
    assert "forked" not in output
    mails, is_unchanged = output.split()
    assert mails == "31"  # a summary, and one for each commit
    assert is_unchanged == "True"


def test_sync_works_inside_an_event_loop(bot, upstream):
    async def call():
        return mirrorbot.sync(mirrorbot.load_config(bot.file))

    upstream.commit()
    assert asyncio.run(call()).repos[0].mails == 1
