"""`labels` on each forge, from its webhooks and polls to the mail."""

import json
import math
import time
import uuid

import pytest

from mirrorbot import load_config
from mirrorbot.activity import feeds
from mirrorbot.activity.intake import Intake
from mirrorbot.activity.mailing import mail_activity
from mirrorbot.activity.polling import poll_forge
from mirrorbot.fleet.reconcile import reconcile, record_ids
from mirrorbot.forge_events import Notification, TopicEvent
from mirrorbot.forges import FORGES
from mirrorbot.store import outbox
from mirrorbot.store.database import opened
from mirrorbot.store.ledger import Ledger
from tests.support import wait_for
from tests.support.gitea_api import webhook_events
from tests.support.github_watcher import parsed
from tests.support.gitlab_api import MEMBER, running_gitlab
from tests.support.mail import Received

DEV, SECURITY = "dev@example.org", "security@example.org"
TOPICS = ["issues", "pull-requests", "comments"]
WAYS = ["webhook", "poll", "webhook poll", "poll webhook"]


class Lists:
    """Runs mirrorbot's steps for activity in the test's own process, and returns the mail."""

    def __init__(self, bot, forge, url):
        self.bot, self.url = bot, url
        bot.tables["repo"] = [{"upstream": url, "forge": forge, "private": False}]
        self.route = {"to": SECURITY, "events": TOPICS, "labels": ["sec*", "!wontfix"]}
        bot.tables["route"] = [{"to": DEV, "events": TOPICS}, self.route]

    def take(self, ways, hooked=()):
        """Let each of these ways report in turn. `hooked` has the webhooks' events."""
        self.bot.write_config()
        with opened(self.bot.data) as db:
            fleet = reconcile(load_config(self.bot.file), db)
            config, ids = fleet.config, record_ids(fleet)
            feeds.follow_config(config, db, ids)
            (repo,) = config.repos
            newest = outbox.newest_id(db)
            for way in ways.split():
                if way == "poll":
                    polled = poll_forge(config, db, repo, [feeds.TOPICS])
                    assert not polled.new_errors
                    self.requests = polled.requests
                else:
                    for event in filter(None, hooked):
                        notification = Notification((self.url,), event)
                        Intake(config, ids).receive(db, str(uuid.uuid4()), notification, 0)
                ledger = Ledger(db, ids[repo.name])
                assert not mail_activity(config, repo, ledger, math.inf, lambda _: None).faults
            return [Received(mail.data) for mail in outbox.newer_mails(db, newest)]


def to(address, mails):
    return [mail for mail in mails if mail["To"] == address]


def headlines(address, mails):
    return [mail.body.split("\n")[2] for mail in to(address, mails)]


def said_to_be_closed(mails):
    """Return the ends of the subjects of those mails that call their topic closed."""
    return sorted(mail.subject[-4:] for mail in mails if "It is no longer open." in mail.body)


@pytest.fixture
def github(new_bot, repo):
    lists = Lists(new_bot, "github", repo.url)
    lists.take("poll")
    return lists


def github_events(repo):
    return [parsed(*hook) for hook in repo.take_hooks()]


@pytest.mark.parametrize("ways", WAYS)
def test_github_thread_follows_the_labels(github, repo, hub, ways):
    issue = repo.open_issue(body="It leaks.")
    for step, *arguments in [
        (repo.comment, "Before"),
        (repo.label, "Security"),
        (repo.comment, "After"),
        (repo.label, "wontfix"),
        (repo.comment, "Barred"),
        (repo.unlabel, "wontfix"),
        (repo.unlabel, "Security"),
        (repo.close,),
    ]:
        hub.advance(3)
        step(issue, *arguments)
    mails = github.take(ways, github_events(repo))
    assert headlines(SECURITY, mails) == [
        'bob added the label "Security" to issue #1',
        "bob commented on issue #1",
        'bob removed the label "wontfix" from issue #1',
        "bob closed issue #1",
    ]
    first, *replies = to(SECURITY, mails)
    assert "ann wrote:\n\n> It leaks." in first.body
    assert "> After" in replies[0].body
    assert {mail["In-Reply-To"] for mail in replies} == {first["Message-ID"]}
    assert len(to(DEV, mails)) == 5


@pytest.mark.parametrize("ways", WAYS)
def test_github_issue_that_is_opened_with_the_label_is_one_mail(github, repo, ways):
    repo.open_issue(labels=["bug", "security"])
    repo.open_issue(labels=["security", "wontfix"])
    assert headlines(SECURITY, github.take(ways, github_events(repo))) == ["ann opened issue #1"]


@pytest.mark.parametrize("way", ["webhook", "poll"])
def test_github_labelling_says_if_the_topic_is_closed(github, repo, hub, way):
    topics = [repo.open_issue(), repo.open_issue(), repo.open_pull()]
    for topic in topics[1:]:
        repo.close(topic)
    for topic in topics:
        hub.advance(3)
        repo.label(topic, "security")
    assert said_to_be_closed(github.take(way, github_events(repo))) == ["(#2)", "(#3)"]


def test_users_judges_a_labelling_by_who_opened_the_topic(github, repo, hub):
    github.route["users"] = "!*[bot]"
    repo.label(repo.open_pull(), "security", by="labeler[bot]")
    repo.label(repo.open_pull(by="dependabot[bot]"), "security")
    (mail,) = to(SECURITY, github.take("poll"))
    assert 'labeler[bot] added the label "security" to pull request #1' in mail.body
    assert "Description, by ann:\n\n    Text" in mail.body


def test_labelling_from_before_the_route_had_labels_is_not_mailed(new_bot, repo, hub):
    lists = Lists(new_bot, "github", repo.url)
    new_bot.tables["route"].remove(lists.route)
    lists.take("poll")
    issue = repo.open_issue()
    repo.label(issue, "security")
    lists.take("poll")
    hub.advance(10)
    new_bot.tables["route"].append(lists.route)
    repo.comment(issue)
    assert headlines(SECURITY, lists.take("poll")) == ["bob commented on issue #1"]


@pytest.fixture
def project(tmp_path):
    with running_gitlab(tmp_path / "served") as site:
        yield site.add("org/project")


@pytest.fixture
def gitlab(new_bot, project, monkeypatch):
    monkeypatch.setenv("TOKEN", MEMBER)
    new_bot.tables["credential"] = [{"url": project.site.url, "password_env": "TOKEN"}]
    return Lists(new_bot, "gitlab", project.clone_url)


def gitlab_events(payloads):
    return [FORGES["gitlab"].parse({}, json.dumps(each).encode()).event for each in payloads]


@pytest.mark.parametrize("ways", WAYS)
def test_gitlab_thread_follows_the_labels(gitlab, project, ways):
    gitlab.take("poll")
    payloads = [project.open_issue(text="![A](/uploads/1/a.png)")]
    payloads.append(project.open_merge_request("1" * 40))
    issue, request = project.issues[1], project.merge_requests[1]
    payloads.append(project.comment(issue, "Before"))
    payloads.append(project.set_labels(issue, "sec::low"))
    payloads.append(project.comment(issue, "After"))
    payloads.append(project.set_labels(issue, "sec::high"))
    payloads.append(project.set_labels(request, "security"))
    mails = gitlab.take(ways, gitlab_events(payloads))
    assert headlines(SECURITY, mails) == [
        'bob added the label "sec::low" to issue #1',
        "bob commented on issue #1",
        'bob added the label "security" to pull request #1',
    ]
    upload = f"{project.site.url}/-/project/{project.id}/uploads/1/a.png"
    assert f"> ![A]({upload})" in to(SECURITY, mails)[0].body
    assert len(to(DEV, mails)) == 4


@pytest.mark.parametrize("way", ["webhook", "poll"])
def test_gitlab_labelling_says_if_the_topic_is_closed(gitlab, project, way):
    for _ in range(3):
        project.open_issue()
    project.open_merge_request("1" * 40)
    project.close(project.issues[3])
    project.merge(project.merge_requests[1], "2" * 40)
    gitlab.take("poll")
    topics = [project.issues[2], project.issues[3], project.merge_requests[1]]
    hooked = gitlab_events([project.set_labels(topic, "security") for topic in topics])
    assert said_to_be_closed(gitlab.take(way, hooked)) == ["(#1)", "(#3)"]


def test_gitlab_without_a_token_compares_labels(new_bot, gitlab, project):
    del new_bot.tables["credential"]
    project.open_issue()
    project.open_issue()
    project.set_labels(project.issues[1], "security")
    gitlab.take("poll")
    project.comment(project.issues[1])
    project.set_labels(project.issues[2], "security")
    assert headlines(SECURITY, gitlab.take("poll poll")) == [
        "bob commented on issue #1",
        'Someone added the label "security" to issue #2',
    ]


def test_gitlab_label_is_found_while_its_list_shows_only_an_earlier_one(gitlab, project):
    project.open_issue()
    issue = project.issues[1]
    gitlab.take("poll")
    project.set_labels(issue, "bug")
    gitlab.take("poll")
    project.set_labels(issue, "bug", "security")
    project.label_events[issue["web_url"]].pop()
    assert headlines(SECURITY, gitlab.take("poll")) == [
        'Someone added the label "security" to issue #1'
    ]


def test_gitlab_is_asked_about_labels_only_if_a_route_has_some(gitlab, project):
    del gitlab.route["labels"]
    project.open_issue()
    gitlab.take("poll")
    project.set_labels(project.issues[1], "security")
    assert gitlab.take("poll") == []
    assert gitlab.requests == 2  # the log, and the merge requests


@pytest.mark.parametrize("way", ["webhook", "poll"])
def test_labelling_of_a_confidential_issue_is_private(new_bot, gitlab, project, way):
    new_bot.tables["route"].append(gitlab.route | {"to": "core@x.org", "include_private": True})
    project.open_issue(confidential=True)
    gitlab.take("poll")
    hooked = gitlab_events([project.set_labels(project.issues[1], "security")])
    assert [mail["To"] for mail in gitlab.take(way, hooked)] == ["core@x.org"]


def test_explain_names_the_labels(new_bot, github):
    said = new_bot.run("explain", "project", "--event", "issues").out
    assert f'{SECURITY}: style full, if it has the label "sec*" and has no label "wontfix"' in said


@pytest.mark.parametrize("ways", ["webhook poll", "poll webhook"])
def test_real_gitea(new_bot, gitea_project, upstream, ways):
    project = gitea_project
    ids = {
        name: project.api("/labels", {"name": name, "color": "#ff0000"})["id"]
        for name in ("Sec/High", "bug")
    }
    upstream.commit(branch="topic", parents=[upstream.base])
    project.push("main", "topic")
    lists = Lists(new_bot, "gitea", project.url)
    lists.take("poll")
    with webhook_events(project) as hooked:
        project.api("/issues", {"title": "Born with it", "labels": [ids["Sec/High"]]})
        pull = project.open_pull_request("topic", body="<!-- Why? -->\n![A](/attachments/1)")
        replaced = project.open_issue()
        project.comment(pull, "Before")
        project.api(f"/issues/{pull}/labels", {"labels": [ids["Sec/High"]]})
        project.review(pull, "APPROVED")
        time.sleep(1)  # so that the forge's times tell the order
        project.api(f"/issues/{pull}/labels", method="DELETE")
        project.comment(pull, "After")
        # Its webhook shows no labels, so only the poll can tell of this.
        project.api(f"/issues/{replaced}/labels", {"labels": list(ids.values())}, method="PUT")
        wait_for(lambda: sum(isinstance(event, TopicEvent) for event in hooked) >= 9)
    mails = to(
        SECURITY, lists.take(ways, [each for each in hooked if isinstance(each, TopicEvent)])
    )
    assert sorted((mail.subject[-4:], mail.kind) for mail in mails) == [
        ("(#1)", "issue"),
        ("(#2)", "pull_request"),
        ("(#2)", "review"),
        ("(#3)", "issue"),
    ]
    (labelling,) = [mail for mail in mails if mail.kind == "pull_request"]
    assert f"\n\n    ![A]({project.gitea.url}/{project.path}/attachments/1)\n" in labelling.body


@pytest.mark.parametrize("way", ["webhook", "poll"])
def test_real_gitea_tells_that_a_labelled_issue_is_closed(new_bot, gitea_project, way):
    project = gitea_project
    label = project.api("/labels", {"name": "security", "color": "#ff0000"})["id"]
    numbers = [project.open_issue(), project.open_issue()]
    project.api(f"/issues/{numbers[1]}", {"state": "closed"}, method="PATCH")
    lists = Lists(new_bot, "gitea", project.url)
    lists.take("poll")
    time.sleep(1)  # so that the forge's times tell the order
    with webhook_events(project) as hooked:
        for number in numbers:
            project.api(f"/issues/{number}/labels", {"labels": [label]})
        wait_for(lambda: sum(isinstance(event, TopicEvent) for event in hooked) >= 2)
    assert said_to_be_closed(lists.take(way, hooked)) == ["(#2)"]
