"""Random histories and pushes to several refs at once, against `git rev-list`."""

import random
import re

import pytest

from tests.support.mail import read_mbox


def random_push(upstream, dice, commits):
    """Change up to four refs at random, and add the new commits to `commits`."""
    names = ["heads/main", "heads/a", "heads/b", "heads/c", "tags/x", "tags/y"]
    for name in dice.sample(names, dice.randint(1, 4)):
        ref = f"refs/{name}"
        action = dice.choice(["grow", "grow", "merge", "rewrite", "jump", "delete"])
        tip = upstream.refs(ref).get(ref)
        start = tip if tip and action != "rewrite" else dice.choice(commits)
        if action == "delete" and tip and ref != "refs/heads/main":
            upstream.set(ref, None)
        elif action == "jump":
            upstream.set(ref, dice.choice(commits))
        else:
            other = dice.choice(commits) if action == "merge" else start
            parents = [start] if other == start else [start, other]
            commits += upstream.chain(dice.randint(1, 3), branch=ref, parents=parents)


@pytest.mark.parametrize("seed", range(4))
def test_labels_match_git_and_each_commit_is_mailed_once(bot, upstream, mailed, seed):
    def reach(*tips):
        """Return the commits that git reaches from these tips. None stands for no tip."""
        return set(upstream.git("rev-list", *tips).split()) if any(tips) else set()

    dice = random.Random(seed)
    commits = [upstream.base]
    for _ in range(8):
        before = upstream.refs()
        random_push(upstream, dice, commits)
        after = upstream.refs()
        mails = mailed()
        known = reach(*before.values())
        surviving = reach(*after.values())
        full = {commit[:7]: commit for commit in commits}

        # Each changed ref has one summary.
        summaries = [mail for mail in mails if mail.kind != "diff"]
        changed = {ref for ref, _ in before.items() ^ after.items()}
        assert sorted(mail["X-Git-Refname"] for mail in summaries) == sorted(changed)

        # Each new commit is shown once.
        shown = [mail["X-Git-Rev"] for mail in mails if mail["X-Git-Rev"]]
        for mail in summaries:
            if mail.kind == "ref_changed_plus_diff":  # a clean merge on top is only listed
                shown += [full[short] for _, short in mail.rows[1:]]
        assert sorted(shown) == sorted(surviving - known)

        # Each summary labels its commits as git would, and lists parents before their children.
        for mail in summaries:
            old = before.get(mail["X-Git-Refname"])
            new = after.get(mail["X-Git-Refname"])
            added = reach(new) - reach(old)
            dropped = reach(old) - reach(new)
            expected = {
                "new": added - known,
                "add": added & known if old else set(),
                "discard": dropped - surviving,
                "omit": dropped & surviving if new else set(),
            }
            for label, wanted in expected.items():
                assert sorted(full[c] for name, c in mail.rows if name == label) == sorted(wanted)
            listed = [full[short] for label, short in mail.rows if label in ("new", "add")]
            for position, commit in enumerate(listed[:-1]):
                assert not reach(commit) & set(listed[position + 1 :])
            known |= added
        assert bot.mirror().refs() == after


def without_chance(mail):
    """Return a mail's text without the times and ids that differ from run to run."""
    text = mail.raw.replace(b"\r\n", b"\n").decode()
    return re.sub(r"(?m)^Date: .*|<[0-9a-f]{24}@.*>|kept/[\w-]+", "", text)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_dry_run_prints_the_mail_that_the_sync_then_sends(bot, upstream, mailed, seed):
    dice = random.Random(seed)
    commits = [upstream.base]
    bot.repo["protect"] = "refs/heads/c"
    bot.tables["route"] = [{"to": "main@example.org", "branches": "main", "style": "stat"}]
    total = 0
    for _ in range(4):
        random_push(upstream, dice, commits)
        if dice.random() < 0.4:
            bot.start("sync", kill_after="mirrorbot.store.ledger.Ledger.write_journal").wait()
            random_push(upstream, dice, commits)
        rehearsal = bot.sync("--dry-run", status=None)
        sent = mailed(rehearsal.process.exitcode)
        printed = read_mbox(rehearsal.stdout)
        assert list(map(without_chance, printed)) == list(map(without_chance, sent))
        total += len(sent)
    assert total
