"""Who is said to have pushed, when webhooks agree or disagree with what was fetched."""

import time

import pytest

from mirrorbot.model import RefUpdate
from mirrorbot.store import events
from mirrorbot.store.database import opened
from tests.support import wait_for


@pytest.fixture
def report(bot):
    """Stores a push as a webhook would. With `hooked`, later syncs expect more webhooks."""

    def store(old, new, pusher, ref="refs/heads/main", hooked=False):
        with opened(bot.data) as db:
            events.add(db, 1, RefUpdate(ref, old, new, pusher=pusher), time.time())
            if not hooked:  # so that no sync waits for an event
                db.execute("UPDATE repo SET last_event = NULL")

    return store


def pusher_in(mail):
    return mail.body.split("\n")[2].split(" pushed ")[0]


def told(mails):
    """Return the pusher, the old tip and the new tip of each push that the mails tell of."""
    summaries = [mail for mail in mails if mail.kind != "diff"]
    return [(pusher_in(mail), mail["X-Git-Oldrev"], mail["X-Git-Newrev"]) for mail in summaries]


def push_log(bot):
    with opened(bot.data) as db:
        return [row["pusher"] for row in db.execute("SELECT pusher FROM push ORDER BY number")]


def test_two_pushes_between_syncs_are_mailed_as_two(upstream, mailed, report):
    a = upstream.base
    _, b, _, c = upstream.chain(4)
    report(b, c, "bob")
    report(a, b, "ann")
    mails = mailed()
    assert told(mails) == [("ann", a, b), ("bob", b, c)]
    assert upstream.stat(a, b) in mails[0].body
    assert upstream.stat(b, c) in mails[3].body


@pytest.mark.parametrize("flaw", ["gap", "unknown commit", "commit of another branch"])
def test_reports_that_do_not_fit_the_fetched_refs_are_ignored(upstream, mailed, report, flaw):
    other = upstream.commit(branch="other", parents=[upstream.base])
    mailed()
    a = upstream.base
    b, c = upstream.chain(2)
    middle = {"gap": b, "unknown commit": "1" * 40, "commit of another branch": other}[flaw]
    if flaw != "gap":
        report(a, middle, "ann")
    report(middle, c, "bob")
    assert told(mailed()) == [("Someone", a, c)]


def test_branch_deleted_and_made_again_is_mailed_as_two_pushes(bot, upstream, mailed, report):
    old = upstream.commit(branch="t", parents=[upstream.base])
    mailed()
    new = upstream.commit(branch="t", parents=[upstream.base])
    report(old, None, "ann", "refs/heads/t")
    report(None, new, "bob", "refs/heads/t")
    assert told(mailed()) == [("ann", old, "0" * 40), ("bob", "0" * 40, new)]
    assert mailed() == []
    assert bot.mirror().refs() == upstream.refs()


def test_event_is_used_once_and_a_late_one_corrects_only_the_log(bot, upstream, mailed, report):
    def pushers_mailed_at(tip):
        upstream.set("main", tip)
        return [pusher for pusher, _, _ in told(mailed())]

    a = upstream.base
    b = upstream.commit()
    report(a, b, "ann")
    assert pushers_mailed_at(b) == ["ann"]
    assert pushers_mailed_at(a) == ["Someone"]
    assert pushers_mailed_at(b) == ["Someone"]
    assert pushers_mailed_at(a) == ["Someone"]
    report(a, b, "late")
    assert pushers_mailed_at(a) == []
    assert pushers_mailed_at(b) == ["Someone"]
    assert push_log(bot) == ["ann", "Someone", "late", "Someone", "Someone"]


def test_events_that_lead_nowhere_expire(bot, upstream, mailed, report):
    a = upstream.base
    b = upstream.commit(branch="refs/unseen/b", parents=[upstream.base])
    report(a, b, "there")
    report(b, a, "and back")
    report(a, b, "long ago")
    bot.backdate("event", "received", days=0.1)
    assert mailed() == []
    upstream.set("main", b)
    assert told(mailed()) == [("Someone", a, b)]


def test_event_that_is_ahead_of_upstream_is_kept(upstream, mailed, report):
    b = upstream.commit(branch="refs/unseen/b", parents=[upstream.base])
    report(upstream.base, b, "ann")
    assert mailed() == []
    upstream.set("main", b)
    assert told(mailed()) == [("ann", upstream.base, b)]


def test_poll_that_comes_first_waits_for_the_event(bot, upstream, smtp, report):
    report("1" * 40, "2" * 40, "earlier", hooked=True)
    new = upstream.commit()
    run = bot.start("sync")
    wait_for(lambda: list(bot.data.glob("tmp/*/objects/pack/*.idx")))
    report(upstream.base, new, "ann", hooked=True)
    run.wait(0)
    assert told(smtp.take()) == [("ann", upstream.base, new)]
