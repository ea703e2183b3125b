"""Pull-request and CI mail. The payloads have the fields that each vendor documents."""

import pytest

from mirrorbot.forges import FORGES

DESCRIPTION = "Why.\r\n[mirrorbot] {{ 7*7 }}"


def pull_request(forge, step, head, merge=None):
    """Make the payload for a step: "open", "edit", "push", "close" or "merge"."""
    if forge == "gitlab":
        return gitlab_merge_request(step, head, merge)
    actions = {
        "open": "opened",
        "edit": "edited",
        "push": "synchronize" if forge == "github" else "synchronized",
        "close": "closed",
        "merge": "closed",
    }
    request = {
        "number": 7,
        "title": "Add it",
        "html_url": "https://f/7",
        "body": DESCRIPTION,
        "base": {"ref": "main"},
        "head": {"sha": head, "repo": None},
        "merged": step == "merge",
        "merge_commit_sha": merge,
    }
    return {"action": actions[step], "sender": {"login": "ann"}, "pull_request": request}


def gitlab_merge_request(step, head, merge):
    request = {
        "iid": 7,
        "title": "Add it",
        "url": "https://f/7",
        "target_branch": "main",
        "action": "update" if step in ("edit", "push") else step,
        "description": DESCRIPTION,
        "last_commit": {"id": head},
        "merge_commit_sha": merge,
        "oldrev": head if step == "push" else None,
    }
    return {
        "object_kind": "merge_request",
        "user": {"username": "ann"},
        "object_attributes": request,
    }


@pytest.mark.parametrize("forge", FORGES)
def test_steps_of_a_pull_request_are_one_thread(upstream, mailed, hear, forge):
    hear(forge, "pull_request", pull_request(forge, "open", "1" * 40))
    hear(forge, "pull_request", pull_request(forge, "edit", "1" * 40))
    (opened,) = mailed()
    assert "    https://f/7\n\nDescription:\n\n    Why.\n    [mirrorbot] {{ 7*7 }}\n" in opened.body
    assert "Summary of changes" not in opened.body  # the mirror lacks its head

    head = upstream.commit(files={"new": "n\n"}, branch="topic", parents=[upstream.base])
    for step in ("push", "push", "close"):
        hear(forge, "pull_request", pull_request(forge, step, head))
    replies = mailed()
    merge = upstream.commit(files={"new": "n\n"}, parents=[upstream.base, head])
    hear(forge, "pull_request", pull_request(forge, "merge", head, merge))
    replies += mailed()
    assert [mail.body.split("\n")[2] for mail in replies] == [
        f"ann updated pull request #7 for main (now {head[:7]})",
        "ann closed pull request #7 for main",
        "ann merged pull request #7 (1 commit) into main",
    ]
    for mail in replies:
        assert mail.subject == opened.subject == "[project] [PR] Add it (#7)"
        assert mail["In-Reply-To"] == opened["Message-ID"]
        assert f"{upstream.stat(upstream.base, head)}\nA reply by mail" in mail.body
    assert replies[0].rows == [("at", head[:7])]
    assert f"Merged as {merge[:7]}\n" in replies[2].body


def test_update_lists_the_commits_that_it_has_brought(upstream, mailed, hear):
    first = upstream.commit(branch="topic", parents=[upstream.base])
    second = upstream.commit(branch="topic")
    third = upstream.commit(branch="topic")
    other = upstream.commit("Anew", branch="other", parents=[upstream.base])
    for step, head in [("open", first), ("close", third), ("push", third), ("push", other)]:
        hear("github", "pull_request", pull_request("github", step, head))
    _, _, pushed, forced = mailed()
    assert pushed.rows == [("new", second[:7]), ("new", third[:7])]
    assert forced.rows == [("new", other[:7])]
    assert ["force push" in mail.body for mail in (pushed, forced)] == [False, True]


def run(forge, number, result, branch="main", fork=False):
    """Make the payload for a CI run. `result` is in GitHub's words, and None while it runs."""
    if forge == "gitlab":
        return gitlab_pipeline(number, result, branch, fork)
    return {
        "action": "completed" if result else "requested",
        "workflow": {"id": "t.yml", "name": "Tests"},
        "workflow_run": {
            "run_number": number,
            "html_url": f"https://f/{number}",
            "display_title": "Title",
            "conclusion": result,
            "head_branch": branch,
            "head_repository": {"html_url": "https://fork"} if fork else None,
        },
    }


def gitlab_pipeline(number, result, branch, fork):
    statuses = {"success": "success", "failure": "failed", "cancelled": "canceled", None: "running"}
    return {
        "object_kind": "pipeline",
        "object_attributes": {
            "id": 900 + number,
            "iid": number,
            "name": "Tests",
            "ref": branch,
            "status": statuses[result],
            "url": f"https://f/{number}",
        },
        "merge_request": {"source_project_id": 2 if fork else 1, "target_project_id": 1},
        "commit": {"message": "Title\n\nx"},
    }


@pytest.mark.parametrize("forge", FORGES)
def test_ci_mail_only_when_the_outcome_changes(mailed, hear, forge):
    for payload in [
        run(forge, 1, "success"),
        run(forge, 2, "cancelled"),
        run(forge, 4, None),
        run(forge, 3, "failure"),  # superseded
        run(forge, 4, "failure"),
        run(forge, 5, "failure"),
        run(forge, 1, "success"),  # out of order
        run(forge, 6, "success", fork=True),
        run(forge, 7, "failure", branch="wip"),
        run(forge, 8, "success", branch="other"),
        run(forge, 9, "success"),
        run(forge, 10, "success"),
    ]:
        hear(forge, "workflow_run", payload)
    failed, passed = mailed()
    assert failed.subject == "[project] [CI] Tests failed on main (run 4)"
    assert passed.subject == "[project] [CI] Tests passes again on main (run 9)"
    assert "    Run 4: Title\n    https://f/4\n" in failed.body
    assert passed["In-Reply-To"] == failed["Message-ID"]
