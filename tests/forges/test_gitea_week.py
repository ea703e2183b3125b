"""One project's week on a real Gitea gives the same mail, however the bot learns of it."""

import random
import re
import signal
import time
from collections import Counter
from functools import partial

import pytest

from tests.support import wait_for
from tests.support.bot import LIST, Bot
from tests.support.daemon import SECRET, Daemon
from tests.support.gitea import REVIEWER
from tests.support.gitea_api import mock_api

EVENTS = ["issues", "pull-requests", "comments", "releases"]
HEADERS = ("To", "From", "X-Git-NotificationType", "X-Git-Refname", "X-Mirrorbot-Pusher")


@pytest.fixture
def make_bot(gitea_project, tmp_path):
    """Makes a bot that has synced the project once, and mails to its Maildir."""
    bots = []

    def make(name, **settings):
        (tmp_path / name).mkdir()
        bot = Bot(tmp_path / name / "bot")
        bots.append(bot)
        bot.tables = {
            "mail": {"from": "Git <git@example.org>"},
            "maildir": {"path": bot.data / "maildir"},
            "repo": [{"upstream": gitea_project.url, "forge": "gitea", "to": LIST} | settings],
            "route": [{"to": "dev@example.org", "events": EVENTS}],
        }
        bot.sync()
        return bot

    yield make
    for bot in bots:
        bot.stop()


@pytest.fixture
def start_daemon(gitea_project):
    """Starts a bot's daemon, and points the project's webhooks at it."""
    daemons = []

    def start(bot):
        daemon = Daemon(bot)
        daemons.append(daemon)
        gitea_project.add_webhook(f"{daemon.url}/hooks/gitea", SECRET)
        return daemon.start()

    yield start
    for daemon in daemons:
        daemon.process.kill()
        daemon.process.wait()


def week(project, local):
    """Return, for each day, how many mails it gives and what people do."""

    def push_commit(branch="main", text=None, user="pat", **options):
        tip = local.commit(files=text and {"new": text}, branch=branch, **options)
        project.push(branch, user=user)
        return tip

    def push_tag():
        local.tag("v1", local.base)
        project.push("v1")

    monday = [
        push_commit,
        lambda: push_commit(user=REVIEWER),
        project.open_issue,
        lambda: project.comment(1, "Me too"),
        lambda: project.set_state(1, "closed"),
        lambda: project.set_state(1, "open"),
    ]
    tuesday = [
        lambda: push_commit("topic", "1\n2\n", parents=[local.base]),
        lambda: project.open_pull_request("topic", "WIP: Fix it"),
        lambda: project.review(2, "COMMENT", lines=[("new", 1, "Why 1?"), ("new", 2, "Why 2?")]),
        lambda: project.review(2, "REQUEST_CHANGES", "Not so"),
    ]
    wednesday = [
        lambda: project.await_head(2, push_commit("topic", "1\n3\n")),
        lambda: project.change("/issues/2", title="Fix it"),
        lambda: project.comment(2, "Better?"),
        lambda: project.review(2, "APPROVED", "Yes", [("new", 2, "Good")]),
        lambda: project.set_state(1, "closed"),
    ]
    thursday = [lambda: project.merge(2)]
    friday = [
        lambda: project.push(":topic", user=REVIEWER),
        push_tag,
        lambda: wait_for(lambda: project.api("/tags/v1", busy=404) != 404),
        lambda: project.release("v1", name="The first", body="Enjoy."),
    ]
    return [(6, monday), (5, tuesday), (6, wednesday), (3, thursday), (3, friday)]


def has_mailed(bot, number):
    if len(list(bot.data.glob("maildir/new/*"))) < number:  # far cheaper than reading them
        return False
    return len({mail["Message-ID"] for mail in bot.maildir()}) >= number


def mail_of(bot):
    """Count the bot's mails by what readers see of each, and of the mail that it replies to."""
    mails = {mail["Message-ID"]: mail for mail in bot.maildir()}  # a kill may repeat a delivery

    def seen(mail):
        # Gitea notes the time of a step twice, and the two can be a second apart.
        body = re.sub(r"(?m)^(Time: +)\S+", r"\1", mail.body)
        body = re.sub(r"/kept/[^/]+/", "/kept/", body)  # named after the time of the sync
        return "\n".join([mail.subject, *(str(mail[name]) for name in HEADERS), body])

    return Counter(
        (seen(mail), mail["In-Reply-To"] and seen(mails[mail["In-Reply-To"]]))
        for mail in mails.values()
    )


def test_same_mail_by_webhook_by_cron_and_by_both(gitea_project, upstream, make_bot, start_daemon):
    seed = random.randrange(10**6)
    print("seed:", seed)
    dice = random.Random(seed)
    gitea_project.push("main")
    by_webhook = make_bot("webhook", poll_forge=False, interval="1h")
    by_cron = make_bot("cron")
    by_both = make_bot("both", interval="3s")
    start_daemon(by_webhook)
    unlucky = start_daemon(by_both)

    total = 0
    for mails, deeds in week(gitea_project, upstream):
        killed_after = dice.randrange(len(deeds))
        started_after = dice.randrange(killed_after, len(deeds))
        for position, deed in enumerate(deeds):
            deed()
            if position == killed_after:
                time.sleep(dice.uniform(0, 1.5))
                unlucky.stop(signal.SIGKILL)
            if position == started_after:
                unlucky.start()
        total += mails
        for bot in (by_webhook, by_both):
            wait_for(partial(has_mailed, bot, total))
        by_cron.sync()
    assert unlucky.stop() == 0
    by_both.sync()  # whatever is left to be doubled

    expected = mail_of(by_cron)
    assert mail_of(by_both) == expected
    assert expected.total() == total
    assert not [text for text, _ in expected if "Someone" in text]
    # Gitea's webhook has no comments on lines, and with them the mail is otherwise the same.
    line_comment = re.compile(r"\nOn new:\d\n.*\n\n(?:  \| .*\n)+\n> .*\n")
    assert sum(len(line_comment.findall(text)) for text, _ in expected) == 3
    without_them = [(line_comment.sub("", text), root) for text, root in expected.elements()]
    assert mail_of(by_webhook) == Counter(without_them)


def test_review_is_mailed_though_the_api_is_out_of_reach(
    gitea_project, upstream, make_bot, start_daemon
):
    upstream.commit(files={"new": "1\n"}, branch="topic", parents=[upstream.base])
    gitea_project.push("main", "topic")
    number = gitea_project.open_pull_request("topic")
    with mock_api() as refusing:
        bot = make_bot("webhook", api_url=refusing.url)
        start_daemon(bot)
        gitea_project.review(number, "APPROVED", "Yes", [("new", 1, "Good")])
        (mail,) = wait_for(bot.maildir)
    assert "\nrev approved pull request #1\n" in mail.body
    assert "rev wrote:\n\n> Yes\n" in mail.body
