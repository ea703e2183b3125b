"""`explain --commit`: one test for each reason, and for what must not change an answer."""

import hashlib
import json
import shlex
import sqlite3
from contextlib import closing

import pytest

from mirrorbot.mail import decisions
from tests.support.bot import LIST, snapshot, with_bug_in

OTHER = "other@example.org"


def findings(bot, commit, name="project"):
    """Return what `explain --json` finds for a commit."""
    return json.loads(bot.run("explain", name, "--commit", commit, "--json").out)["findings"]


def reasons(bot, commit, address=LIST, name="project"):
    """Return the reason and key of each finding that is about this address, or about everybody."""
    return [
        (each["reason"], each["key"])
        for each in findings(bot, commit, name)
        if address in each["recipients"] or not each["recipients"]
    ]


def follow_remedy(bot, finding):
    """Run the command that a finding recommends, and sync."""
    bot.run(*shlex.split(finding["remedy"])[1:])
    bot.sync()


def query(bot, sql):
    with closing(sqlite3.connect(bot.data / "mirrorbot.db")) as db, db:
        return db.execute(sql).fetchall()


def clean_merge(upstream, first, second):
    """Point main at a merge of two commits that changes nothing of its own, and return it."""
    tree = upstream.git("merge-tree", "--write-tree", first, second)
    merge = upstream.git("commit-tree", "-p", first, "-p", second, "-mMerge", tree)
    upstream.set("main", merge)
    return merge


def test_sent_names_the_recipient_the_time_and_the_push(bot, upstream):
    commit = upstream.commit()
    bot.sync()
    (sent,) = findings(bot, commit)
    assert sent["reason"] == "sent"
    assert sent["recipients"] == [LIST]
    assert sent["mail"] == 1
    assert sent["push"]["ref"] == "refs/heads/main"
    assert sent["push"]["new"] == commit
    text = bot.run("explain", "project", "--commit", commit).out
    assert f"sent ({LIST}): Its mail (mail 1) was sent at {sent['time']}." in text


def test_a_commit_from_before_the_first_sync_is_sent_by_the_remedy(new_bot, upstream, smtp):
    commit, _ = upstream.chain(2)
    new_bot.sync()
    (finding,) = findings(new_bot, commit)
    follow_remedy(new_bot, finding)
    assert [mail["X-Git-Rev"] for mail in smtp.take()] == [commit]
    assert reasons(new_bot, commit) == [("first sync", None), ("sent", None)]


def test_capped_names_the_limit_of_that_time(bot, upstream):
    bot.repo["max_commit_mails"] = 1
    commit, _ = upstream.chain(2)
    bot.sync()
    bot.repo["max_commit_mails"] = 50
    capped, summary = findings(bot, commit)
    assert capped["reason"] == "capped"
    assert capped["key"] == "max_commit_mails"
    assert "max_commit_mails = 1" in capped["text"]
    assert summary["text"].startswith("The summary (mail 1) was sent")


def test_capped_by_max_ref_mails(bot, upstream):
    bot.repo["max_ref_mails"] = 0
    commit = upstream.commit()
    bot.sync()
    assert reasons(bot, commit) == [("capped", "max_ref_mails"), ("sent", None)]


def test_filtered_by_each_key_of_a_route(bot, upstream):
    keys = {"repos": ["else"], "branches": ["stable"], "events": ["tags"], "paths": ["docs/"]}
    bot.tables["route"] = [{"to": f"{key}@example.org", key: keys[key]} for key in keys]
    code, docs = upstream.commits([("Code", {"a.c": "a"}), ("Docs", {"docs/a": "a"})])
    bot.sync()
    del bot.tables["route"]
    key_by_recipient = {each["recipients"][0]: each["key"] for each in findings(bot, code)}
    assert key_by_recipient == {LIST: None} | {f"{key}@example.org": key for key in keys}
    assert reasons(bot, docs, "paths@example.org") == [("sent", None)]


@pytest.mark.parametrize(("key", "value"), [("notify", False), ("to", None)])
def test_filtered_since_nobody_is_mailed(bot, upstream, key, value):
    bot.repo[key] = value
    commit = upstream.commit()
    bot.sync()
    assert reasons(bot, commit) == [("filtered", key)]


def test_filtered_as_private(bot, upstream):
    bot.repo["private"] = True
    bot.tables["route"] = [{"to": OTHER}]
    commit = upstream.commit()
    bot.sync()
    assert reasons(bot, commit, OTHER) == [("filtered", "private"), ("filtered", "include_private")]
    assert not any(each["remedy"] for each in findings(bot, commit))


def test_filtered_as_a_clean_merge(bot, upstream):
    bot.repo["skip_clean_merges"] = True
    side = upstream.commit("Side", {"side": "1"}, branch="side", parents=[upstream.base])
    merge = clean_merge(upstream, upstream.commit("Main", {"main": "1"}), side)
    bot.sync()
    assert reasons(bot, merge) == [("filtered", "skip_clean_merges")]


def test_a_clean_merge_on_top_of_one_commit_shares_its_mail(bot, upstream):
    side = upstream.commit("Side", {"side": "1"}, branch="side", parents=[upstream.base])
    merge = clean_merge(upstream, upstream.base, side)
    upstream.set("side", None)
    bot.sync()
    (finding,) = findings(bot, merge)
    assert "their one mail (mail 1) was sent" in finding["text"]


def test_filtered_as_the_same_patch(bot, upstream):
    bot.repo["skip_same_patches"] = True
    upstream.commit("Work", {"work": "1\n"})
    bot.sync()
    changes = [("Below", {"below": "1\n"}), ("Work", {"work": "1\n"})]
    below, repeated = upstream.commits(changes, parents=[upstream.base])
    bot.sync()
    assert reasons(bot, repeated) == [("filtered", "skip_same_patches")]
    assert reasons(bot, below) == [("sent", None)]


def test_a_ref_that_is_not_followed_until_refs_changes(new_bot, upstream):
    new_bot.repo["refs"] = ["refs/heads/main"]
    commit = upstream.commit(branch="side", parents=[upstream.base])
    new_bot.sync()
    (finding,) = findings(new_bot, commit)
    assert 'refs = ["refs/heads/main"]' in finding["text"]
    del new_bot.repo["refs"]
    new_bot.sync()
    assert reasons(new_bot, commit) == [("filtered", "refs")]
    assert reasons(new_bot, upstream.base) == [("first sync", None)]


def test_a_ref_that_is_not_announced(new_bot, upstream):
    new_bot.repo["refs"] = ["refs/**"]
    commit = upstream.commit(branch="refs/pull/1/head", parents=[upstream.base])
    new_bot.sync()
    (finding,) = findings(new_bot, commit)
    assert finding["reason"] == "filtered"
    assert "refs/pull/1/head" in finding["text"]


def test_known_from_another_branch_only_to_those_who_follow_that(bot, upstream):
    bot.tables["route"] = [{"to": OTHER, "branches": ["main"]}]
    commit = upstream.commit(branch="side", parents=[upstream.base])
    bot.sync()
    upstream.set("main", commit)
    bot.sync()
    assert reasons(bot, commit) == [("sent", None), ("known", None)]
    assert reasons(bot, commit, OTHER) == [("filtered", "branches"), ("sent", None)]


def test_a_new_branch_brings_a_route_commits_that_the_push_log_does_not_list(bot, upstream):
    bot.tables["route"] = [{"to": OTHER, "branches": ["stable"], "style": "digest"}]
    commit, tip = upstream.chain(2, branch="side", parents=[upstream.base])
    bot.sync()
    upstream.set("stable", tip)
    bot.sync()
    assert reasons(bot, commit, OTHER) == [("filtered", "branches"), ("digest", "style")]


def list_one_commit_at_most():
    """Lower the limit in the command's process, so that two commits are too many."""
    decisions.MOST_ROWS = 1


def test_commits_that_are_too_many_to_list_are_unknown_to_the_route_that_got_them(bot, upstream):
    bot.tables["route"] = [{"to": OTHER, "branches": ["stable"], "style": "digest"}]
    commit, tip, later = upstream.chain(3, branch="side", parents=[upstream.base])
    bot.sync()
    upstream.set("stable", tip)
    bot.start("sync", prepare=list_one_commit_at_most).wait(0)
    assert reasons(bot, commit, OTHER) == [("filtered", "branches"), ("unknown", None)]
    assert reasons(bot, later, OTHER) == [("filtered", "branches")]


@pytest.fixture
def in_digest(bot, upstream):
    """A commit that waits for OTHER's digest."""
    bot.tables["route"] = [{"to": OTHER, "style": "digest"}]
    commit = upstream.commit()
    bot.sync()
    return commit


def test_a_digest_waits_and_is_then_sent(bot, in_digest):
    assert reasons(bot, in_digest, OTHER) == [("digest", "style")]
    bot.backdate("digest_item", "due", days=2)
    bot.sync()
    sent = findings(bot, in_digest)[-1]
    assert sent["text"] == f"The digest with this push was sent at {sent['time']}."


def test_a_digest_entry_is_withheld_before_and_after_it_is_due(bot, in_digest):
    bot.repo["private"] = True
    bot.sync()
    assert reasons(bot, in_digest, OTHER) == [("withheld", "private")]
    bot.backdate("digest_item", "due", days=2)
    bot.sync()
    assert reasons(bot, in_digest, OTHER) == [("withheld", "private")]


def test_a_digest_entry_is_dropped(bot, in_digest):
    bot.run("outbox", "drop", "--repo", "project")
    assert reasons(bot, in_digest, OTHER) == [("dropped", None)]


def test_a_held_commit_is_sent_after_the_remedy(bot, upstream):
    bot.repo["protect"] = ["refs/heads/main"]
    commit, _ = upstream.chain(2, parents=[])
    bot.sync(status=1)
    (finding,) = findings(bot, commit)
    assert finding["reason"] == "held"
    assert finding["key"] == "protect"
    follow_remedy(bot, finding)
    assert reasons(bot, commit) == [("sent", None)]


@pytest.fixture
def paused(bot, upstream):
    """A commit whose mail waits behind a pause."""
    bot.run("pause", "--mail", "--why", "Moving house")
    commit = upstream.commit()
    bot.sync()
    return commit


def test_a_paused_mail_names_the_pause_and_is_sent_after_the_remedy(bot, paused):
    (finding,) = findings(bot, paused)
    assert finding["reason"] == "paused"
    assert "Moving house" in finding["text"]
    follow_remedy(bot, finding)
    assert reasons(bot, paused) == [("sent", None)]


def test_withheld_after_turning_private(bot, paused):
    bot.repo.update(private=True, to=OTHER)
    bot.sync()
    assert reasons(bot, paused) == [("withheld", "private")]


def test_a_mail_that_the_operator_has_deleted_is_dropped(bot, paused):
    bot.run("outbox", "drop", "1")
    assert reasons(bot, paused) == [("dropped", None)]


def test_paused_by_a_flood(bot, upstream):
    bot.repo["pause_above"] = 0
    commit = upstream.commit()
    bot.sync(status=1)
    assert reasons(bot, commit) == [("paused", "pause_above")]


def test_waiting_says_why_until_it_is_given_up(bot, upstream, smtp):
    smtp.on_rcpt = lambda _: "450 4.2.0 Greylisted"
    commit = upstream.commit()
    bot.sync(status=1)
    (finding,) = findings(bot, commit)
    assert finding["reason"] == "waiting"
    assert "Greylisted" in finding["text"]
    bot.backdate("recipient", "first_failure", days=6)
    bot.sync(status=1)
    assert reasons(bot, commit) == [("refused", "give_up_after")]


def test_refused_and_then_dropped_for_one_recipient_of_two(bot, upstream, smtp):
    bot.repo["to"] = [LIST, OTHER]
    smtp.on_rcpt = lambda address: "550 5.1.1 No such user" if address == OTHER else None
    commit = upstream.commit()
    bot.sync(status=1)
    sent, refused = findings(bot, commit)
    assert refused["reason"] == "refused"
    assert refused["remedy"] == "mirrorbot outbox retry 1"
    assert "No such user" in refused["text"]
    bot.run("outbox", "drop", "--repo", "project")
    still_sent, dropped = findings(bot, commit)
    assert still_sent == sent
    assert dropped["reason"] == "dropped"


def test_not_fetched_yet(new_bot, upstream):
    assert reasons(new_bot, upstream.base) == [("not fetched", None)]
    new_bot.sync()
    commit = upstream.commit()
    assert reasons(new_bot, commit[:7]) == [("not fetched", None)]
    new_bot.run("pause")
    assert reasons(new_bot, commit) == [("paused", None)]


def test_a_push_that_could_not_be_described(bot, upstream):
    commit, _ = upstream.chain(2)
    bot.start("sync", prepare=with_bug_in("history.describe._Labeller")).wait(0)
    assert reasons(bot, commit) == [("capped", None), ("sent", None)]


def test_records_expire_after_the_mail_and_then_it_is_unknown(bot, upstream):
    commit = upstream.commit()
    bot.sync()
    bot.backdate("mail", "delivered", days=8)
    bot.sync()
    (finding,) = findings(bot, commit)
    assert finding["reason"] == "sent"
    assert finding["time"] is None
    bot.backdate("decision", "time", days=91)
    bot.backdate("arrival", "time", days=91)
    bot.sync()
    assert reasons(bot, commit) == [("unknown", None)]
    assert reasons(bot, upstream.base) == [("first sync", None)]


def test_a_first_sync_by_an_earlier_release_is_unknown(bot, upstream):
    query(bot, "DELETE FROM arrival")
    assert reasons(bot, upstream.base) == [("unknown", None)]


def test_the_private_time_is_unknown_after_opening(bot, upstream):
    bot.repo.update(private=True, notify=False)
    commit = upstream.commit()
    bot.sync()
    bot.repo["private"] = False
    bot.sync()
    assert reasons(bot, commit) == [("unknown", None)]
    assert reasons(bot, upstream.base) == [("first sync", None)]


def test_opening_keeps_a_decision_that_spans_several_public_pushes(bot, upstream):
    bot.repo.update(private=True, notify=False)
    upstream.commit()
    bot.sync()
    bot.repo["private"] = False
    commits = [upstream.commit(name, branch=name, parents=[upstream.base]) for name in "ab"]
    bot.sync()
    assert query(bot, "SELECT DISTINCT first_push, last_push FROM decision") == [(2, 3)]
    for commit in commits:
        assert reasons(bot, commit) == [("filtered", "notify")]


def test_a_rename_changes_no_answer(bot, upstream):
    bot.repo["name"] = "renamed"
    assert reasons(bot, upstream.base, name="renamed") == [("first sync", None)]
    bot.sync()
    assert reasons(bot, upstream.base, name="renamed") == [("first sync", None)]


def test_a_killed_sync_records_nothing_and_the_next_records_it_once(bot, upstream):
    commit = upstream.commit()
    bot.sync_and_die("store.decisions.add")
    assert reasons(bot, commit) == [("waiting", None)]
    bot.sync()
    assert reasons(bot, commit) == [("sent", None)]


def test_a_purged_commit_leaves_no_trace(new_bot, upstream):
    bot = new_bot
    old_leak = upstream.commit("Leak")
    bot.sync()
    bot.tables["route"] = [{"to": OTHER, "paths": ["key"]}]
    *_, leak = upstream.commits([("One", None), ("Two", None), ("Leak", {"key": "1"})])
    bot.sync()
    upstream.set("main", upstream.base)
    bot.sync()
    bot.run("kept", "drop", "project", old_leak)
    assert reasons(bot, leak) == reasons(bot, old_leak) == [("not fetched", None)]
    assert reasons(bot, upstream.base) == [("first sync", None)]
    records = str([query(bot, f"SELECT * FROM {table}") for table in ("decision", "receipt")])
    assert leak[:12] not in records
    assert bytes.fromhex(old_leak) not in snapshot(bot.data)[bot.data / "mirrorbot.db"]


@pytest.mark.long
def test_a_huge_push_of_many_refs_takes_few_rows_and_its_first_commit_is_found(bot, upstream):
    first, *_, last = upstream.commits([("Empty", {})] * 10_010)
    upstream.set_many({f"refs/tags/v{number}": last for number in range(100)})
    bot.repo["max_ref_mails"] = 1
    bot.sync()
    assert query(bot, "SELECT count(*), sum(length(commits)) FROM decision") == [(2, 0)]
    assert reasons(bot, first) == [("capped", "max_commit_mails"), ("sent", None)]
    assert reasons(bot, upstream.base) == [("first sync", None)]


def test_a_commit_can_be_named_by_a_short_or_upper_case_id_or_a_revision(bot, upstream):
    for given in (upstream.base[:7], upstream.base.upper(), "main", "main~0"):
        answer = json.loads(bot.run("explain", "project", "--commit", given, "--json").out)
        assert answer["commit"] == upstream.base


def test_a_tag_gets_the_answer_for_its_commit_and_for_itself(bot, upstream):
    tag = upstream.tag("v1", upstream.base)
    upstream.set("refs/tags/light", upstream.base)
    bot.sync()
    for given in ("v1", tag[:10], "light"):
        first_sync, sent = findings(bot, given)
        assert first_sync["reason"] == "first sync"
        assert sent["reason"] == "sent"
        assert sent["mail"]


def commits_that_start_alike(upstream):
    """Write two commits whose ids have the same first four digits."""
    person = "A <a@example.org> 1 +0000"
    head = f"tree {upstream.git('rev-parse', 'main^{tree}')}\nauthor {person}\ncommitter {person}\n"
    seen = {}
    for number in range(2**16 + 1):
        text = f"{head}\n{number}\n"
        start = hashlib.sha1(f"commit {len(text)}\0{text}".encode()).hexdigest()[:4]
        if start in seen:
            break
        seen[start] = text
    return upstream.write("commit", seen[start]), upstream.write("commit", text)


def test_an_ambiguous_id_is_an_error_that_names_the_candidates(new_bot, upstream):
    one, two = commits_that_start_alike(upstream)
    upstream.set_many({"refs/heads/one": one, "refs/heads/two": two})
    new_bot.sync()
    error = new_bot.run("explain", "project", "--commit", one[:4], status=2).err
    assert f"ambiguous; give one of these: {min(one, two)}, {max(one, two)}" in error


def test_what_names_no_commit_is_an_error(bot, upstream):
    blob = upstream.git("rev-parse", "main:README")
    for given, error in {blob: "is a blob", "abc": "4 to 40", "": "4 to 40"}.items():
        assert error in bot.run("explain", "project", "--commit", given, status=2).err
