"""Runs that are killed, and runs that overlap."""

import shutil

import pytest

from mirrorbot.store.database import opened
from tests.support.mail import read_mbox

MOVED = "mirror.local.Mirror.apply"
STAGES = [
    "remote.choice.Connection.list_refs",
    "remote.choice.Connection.fetch",
    "mirror.local.Mirror.add_packs",
    "store.ledger.Ledger.write_journal",
    "mirror.local.Mirror.update_refs",
    MOVED,
    "mail.renderer.Renderer.render",
    "store.outbox.add",
    "store.ledger.Ledger.record",
    "store.repos.note_success",
    "delivery.smtp.SmtpTransport.send",
    "store.deliveries.mark_sent",
]
STAGES_OF_A_FIRST_SYNC = STAGES[1 : STAGES.index(MOVED) + 1]  # from the fetch to the move


@pytest.mark.parametrize("stage", STAGES)
def test_killed_at_any_stage_loses_nothing(bot, upstream, mailed, stage):
    rewritten = upstream.commit(branch="topic", parents=[upstream.base])
    mailed()
    commits = [*upstream.chain(2), upstream.commit(branch="topic", parents=[upstream.base])]
    upstream.tag("v1", commits[1])
    bot.sync_and_die(after=stage)
    mails = mailed()
    distinct = list({mail.raw: mail for mail in mails}.values())
    assert [mail["X-Git-Rev"] for mail in distinct] == [None, *commits[:2], None, commits[2], None]
    assert len(mails) - len(distinct) <= 1  # one may have been sent, and not marked so
    assert bot.mirror().refs() == upstream.refs()
    assert list(bot.mirror().refs("refs/mirrorbot").values()) == [rewritten]
    assert bot.mirror().git("fsck", "--strict", "--no-dangling") == ""
    assert not list(bot.data.glob("tmp/*/*"))


@pytest.mark.parametrize("stage", STAGES_OF_A_FIRST_SYNC)
@pytest.mark.usefixtures("each_transport")
def test_killed_first_sync_stays_silent(new_bot, upstream, smtp, stage):
    new_bot.sync_and_die(after=stage)
    new_bot.sync()
    assert smtp.take() == []
    assert new_bot.mirror().refs() == upstream.refs()


@pytest.mark.usefixtures("each_transport")
def test_killed_after_the_move_and_upstream_goes_back(bot, upstream, mailed):
    a = upstream.base
    b = upstream.commit()
    bot.sync_and_die(after=MOVED)
    assert bot.mirror().refs() == {"refs/heads/main": b}
    upstream.set("main", a)
    for mails in (read_mbox(bot.sync("--dry-run").stdout), mailed()):
        assert [(mail["X-Git-Oldrev"], mail["X-Git-Newrev"]) for mail in mails] == [(a, b), (b, a)]
    assert bot.mirror().refs() == {"refs/heads/main": a}


def test_killed_after_the_move_and_the_mirror_is_deleted(bot, upstream, mailed):
    new = upstream.commit()
    bot.sync_and_die(after=MOVED)
    shutil.rmtree(bot.mirror().path)
    assert [mail["X-Git-Rev"] for mail in mailed()] == [new]


def test_runs_at_once_send_each_mail_once(bot, upstream, smtp):
    commits = upstream.chain(5)
    runs = [bot.start("sync") for _ in range(4)]
    for run in runs:
        run.wait(0)
    assert [mail["X-Git-Rev"] for mail in smtp.take()] == [None, *commits]


def test_journal_that_cannot_be_finished_is_set_aside(bot, upstream, smtp):
    new = upstream.commit()
    bot.sync_and_die("store.ledger.Ledger.write_journal")
    with opened(bot.data) as db:
        db.execute("UPDATE journal SET batch = replace(batch, 'heads/main', 'heads/ma..in')")
    assert "set aside" in bot.sync().err
    assert [mail["X-Git-Rev"] for mail in smtp.take()] == [new]
    assert bot.sync().err == ""
