"""End to end with a real Gitea. It is slow to start, so each test takes it through many steps."""

import json
import subprocess

import pytest

from tests.support import program, wait_for
from tests.support.bot import LIST
from tests.support.daemon import SECRET
from tests.support.gitea import USER, running_gitea
from tests.support.postfix import LIST as POSTED

DEV, CORE, ADMIN = "dev@example.org", "core@example.org", "infra@example.org"

pytestmark = pytest.mark.long


def use_token(bot, gitea, name, scopes=("all",)):
    """Make an API token, give it to the bot as its login, and return it."""
    token = gitea.api(f"/users/{USER}/tokens", {"name": name, "scopes": scopes})["sha1"]
    (bot.folder / "token").write_text(token)
    bot.tables["credential"] = [{"url": gitea.url, "username": USER, "password_file": "token"}]
    return token


def add_hook(gitea, api_path, daemon, events):
    """Have an organisation or a repository report these events to the daemon."""
    target = {"url": f"{daemon.url}/hooks/gitea", "content_type": "json", "secret": SECRET}
    hook = {"type": "gitea", "active": True, "config": target, "events": events}
    gitea.api(f"{api_path}/hooks", hook)


def indents_in_threaded_view(mthread, mails, folder):
    """Return for each line that a mail reader shows whether it is a reply."""
    files = [folder / f"mail{number}" for number in range(len(mails))]
    for file, mail in zip(files, mails, strict=True):
        file.write_bytes(mail.raw.replace(b"\r\n", b"\n"))
    names = "".join(f"{file}\n" for file in files)
    lines = subprocess.check_output([mthread], input=names, text=True).splitlines()
    return [line.startswith(" ") for line in lines]


def test_discovery_webhooks_downstream_and_a_pull_request(daemon, upstream, smtp):
    bot = daemon.bot
    with running_gitea() as gitea:
        for owner, repos in (("acme", ["a", "b", "project"]), ("backup", ["project"])):
            gitea.api("/orgs", {"username": owner})
            for name in repos:
                gitea.api(f"/orgs/{owner}/repos", {"name": name, "private": name == "project"})
        upstream.git("push", "-q", gitea.push_url("acme/project"), "main")
        token = use_token(bot, gitea, "bot")
        del bot.tables["repo"]
        bot.tables["discover"] = [
            {
                "forge": "gitea",
                "api_url": gitea.url,
                "owner": "acme",
                "name": "{repo}",
                "include": "project",
                "include_private": True,
                "private_to": LIST,
                "private_push_to": f"{gitea.url}/backup/{{repo}}.git",
            }
        ]
        bot.tables["route"] = [{"to": DEV, "events": "pull-requests", "include_private": True}]
        daemon.start()
        daemon.wait_for_log("synced", 2)
        add_hook(gitea, "/orgs/acme", daemon, ["push", "create", "delete", "pull_request"])

        # A push is mailed with its pusher, and reaches the downstream.
        new = upstream.commit("Through Gitea")
        upstream.git("push", "-q", gitea.push_url("acme/project"), "main")
        (mail,) = smtp.wait(1)
        assert mail["X-Git-Rev"] == new
        assert mail["X-Mirrorbot-Pusher"] == "reported"
        assert f"\n{USER} pushed a commit to branch main\n" in mail.body
        assert f"\nCommit: {gitea.url}/acme/project/commit/{new}\n" in mail.body
        wait_for(lambda: new in upstream.git("ls-remote", gitea.push_url("backup/project")))

        # A tag has its pusher too, when it is made and when it is deleted.
        upstream.tag("v1", new)
        for refspec in ("v1", ":refs/tags/v1"):
            upstream.git("push", "-q", gitea.push_url("acme/project"), refspec)
            assert smtp.wait(1)[0]["X-Mirrorbot-Pusher"] == "reported"

        # A pull request is one thread, with its diffstat before and after the merge.
        bot.tables["discover"][0]["private_to"] = []
        daemon.reload()
        head = upstream.commit("Proposed", {"new": "n\n"}, branch="topic", parents=[new])
        upstream.git("push", "-q", gitea.push_url("acme/project"), "topic")
        pulls = "/repos/acme/project/pulls"
        gitea.api(pulls, {"head": "topic", "base": "main", "title": "Add it", "body": "Why."})
        (opened,) = smtp.wait(1)
        wait_for(lambda: gitea.api(f"{pulls}/1/merge", {"Do": "merge"}, busy=405) != 405)
        (merged,) = smtp.wait(1)
        assert opened.subject == merged.subject == "[project] [PR] Add it (#1)"
        assert f"{gitea.url}/acme/project/pulls/1\n\nDescription:\n\n    Why.\n" in opened.body
        assert f"\n{USER} merged pull request #1 (1 commit) into main\n" in merged.body
        assert merged["In-Reply-To"] == opened["Message-ID"]
        for mail in (opened, merged):
            assert f"changes:\n{upstream.stat(new, head)}\nA reply by mail" in mail.body
        assert daemon.stop() == 0
    assert token not in daemon.log + json.dumps(bot.status())


def test_issue_and_reviewed_pull_request_are_two_threads_on_a_list(
    daemon, upstream, smtp, postfix, tmp_path
):
    bot = daemon.bot
    mthread = program("mthread")
    api = f"/repos/{USER}/project"
    with running_gitea() as gitea:
        gitea.api("/user/repos", {"name": "project"})
        reviewer = {"username": "rev", "password": "rev-passw0rd", "email": "rev@example.org"}
        gitea.api("/admin/users", reviewer | {"must_change_password": False})
        upstream.commit(files={"new": "n\n"}, branch="topic", parents=[upstream.base])
        upstream.git("push", "-q", gitea.push_url(f"{USER}/project"), "main", "topic")
        bot.tables["smtp"] |= {"port": postfix, "helo_name": "git.example.org"}
        bot.tables["repo"] = [{"upstream": f"{gitea.url}/{USER}/project.git"}]
        bot.tables["route"] = [{"to": POSTED, "events": ["issues", "pull-requests", "comments"]}]
        daemon.start()
        add_hook(
            gitea, api, daemon, ["issues", "issue_comment", "pull_request", "pull_request_review"]
        )

        gitea.api(f"{api}/issues", {"title": "It fails", "body": "How."})
        gitea.api(f"{api}/issues/1/comments", {"body": "Me too"})
        request = {"head": "topic", "base": "main", "title": "Fix it"}
        wait_for(lambda: gitea.api(f"{api}/pulls", request, busy=404) != 404)
        gitea.api(f"{api}/pulls/2/reviews?sudo=rev", {"event": "APPROVED", "body": "Good"})
        gitea.api(f"{api}/pulls/2/reviews?sudo=rev", {"event": "PENDING", "body": "Not yet"})
        for number in (1, 2):
            gitea.api(f"{api}/issues/{number}", {"state": "closed"}, method="PATCH")
        mails = smtp.wait(6)
    assert indents_in_threaded_view(mthread, mails, tmp_path) == [False, True, True] * 2
    assert sorted(mail.body.split("\n")[2] for mail in mails) == [
        "pat closed issue #1",
        "pat closed pull request #2 for main",
        "pat commented on issue #1",
        "pat opened issue #1",
        "pat opened pull request #2 for main",
        "rev approved pull request #2",
    ]


def discover(bot, gitea, owner, scopes=("all",)):
    """Have the bot mirror an owner's repositories: public mail to LIST, and private to CORE."""
    use_token(bot, gitea, owner, scopes)
    source = {"forge": "gitea", "api_url": gitea.url, "owner": owner, "name": "{repo}", "to": LIST}
    bot.tables["repo"] = []
    bot.tables["discover"] = [source | {"include_private": True, "private_to": CORE}]
    bot.tables["mail"]["admin"] = ADMIN


def test_limited_organisation_and_a_name_that_passes_on(new_bot, upstream, smtp):
    def push_and_sync(path="acme/project"):
        upstream.commit("Secret plans")
        upstream.git("push", "-q", gitea.push_url(path), "main")
        new_bot.sync()
        return [mail["To"] for mail in smtp.take()]

    with running_gitea() as gitea:
        gitea.api("/orgs", {"username": "acme"})
        gitea.api("/orgs/acme/repos", {"name": "project"})
        discover(new_bot, gitea, "acme")
        assert push_and_sync() == []  # the first sync is silent
        assert push_and_sync() == [LIST]

        # An organisation that only those who are signed in can see counts as private.
        gitea.api("/orgs/acme", {"visibility": "limited"}, method="PATCH")
        assert push_and_sync() == [ADMIN, CORE]
        new_bot.tables["discover"][0]["signed_in_is_public"] = True
        assert push_and_sync() == [LIST]

        # A public repository that takes a private one's name gets none of its history.
        gitea.api("/repos/acme/project", {"private": True}, method="PATCH")
        assert push_and_sync() == [ADMIN, CORE]
        gitea.api("/repos/acme/project", method="DELETE")
        gitea.api("/orgs/acme/repos", {"name": "project"})
        upstream.git(
            "push", "-q", gitea.push_url("acme/project"), f"{upstream.base}:refs/heads/main"
        )
        new_bot.sync()
        assert [mail.subject[:29] for mail in smtp.take()] == [
            "[mirrorbot] acme: 1 vanished,",
            "[project] branch main created",
            "[project] 01/01: Start",
        ]
        assert "Secret" not in new_bot.mirror().git("cat-file", "--batch-all-objects", "--batch")

        # A token that may not read organisations still lists a user's repositories.
        gitea.api("/user/repos", {"name": "own"})
        discover(new_bot, gitea, USER, ["read:repository", "read:user"])
        assert push_and_sync(f"{USER}/own") == []
        assert push_and_sync(f"{USER}/own") == [LIST]


def test_repository_on_a_site_that_requires_signing_in_is_private(new_bot, upstream, smtp):
    with running_gitea("[service]\nREQUIRE_SIGNIN_VIEW = true\n") as gitea:
        gitea.api("/user/repos", {"name": "project"})
        upstream.git("push", "-q", gitea.push_url(f"{USER}/project"), "main")
        discover(new_bot, gitea, USER)
        new_bot.sync()
        upstream.commit()
        upstream.git("push", "-q", gitea.push_url(f"{USER}/project"), "main")
        new_bot.sync()
    alert, mail = smtp.take()
    assert "pat/project: a stranger cannot read its code" in alert.body
    assert mail["To"] == CORE
