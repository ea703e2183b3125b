"""One repository of the mock GitHub, and what people do there.

Each action changes what the API shows, and adds its webhooks to `hooks` as (event, payload).
"""

import copy
import shutil
from datetime import UTC, datetime

from tests.support.repos import GitRepo

ZERO = "0" * 40


def iso(seconds):
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def user(login):
    """A login of None stands for a deleted account."""
    return login and {"login": login}


class Repo:
    def __init__(self, hub, path, private):
        self.hub, self.path, self.private = hub, path, private
        self.id = hub.next_id()
        self.html_url = f"{hub.url}/{path}"
        self.url = f"{self.html_url}.git"
        self.created_at = self.pushed_at = iso(hub.now() - 30 * 86400)
        self.own_git = None  # until it is needed, the hub's shared one is served
        self.hooks = []
        self.topics, self.discussions = {}, {}  # by number
        self.timelines, self.reviews, self.line_comments = {}, {}, {}  # by the topic's number
        self.commit_comments, self.releases, self.runs, self.pushes = [], [], [], []
        self._numbers = 0

    @property
    def git(self):
        if not self.own_git:
            folder = self.hub.root / f"{self.id}.git"
            shutil.copytree(self.hub.shared_git.path, folder)
            self.own_git = GitRepo(folder, self.url)
        return self.own_git

    def as_json(self):
        return {
            "id": self.id,
            "full_name": self.path,
            "private": self.private,
            "visibility": "private" if self.private else "public",
            "html_url": self.html_url,
            "clone_url": self.url,
            "created_at": self.created_at,
            "pushed_at": self.pushed_at,
        }

    def as_issue(self, number):
        """Return a topic as the lists of issues show it, where a pull request has another id."""
        topic = self.topics[number]
        if "head" not in topic:
            return topic
        own = ("head", "base", "merged", "merged_at", "merged_by", "merge_commit_sha", "commits")
        issue = {key: value for key, value in topic.items() if key not in own}
        link = {"html_url": topic["html_url"], "merged_at": topic["merged_at"]}
        return issue | {"id": topic["id"] + 10**6, "pull_request": link}

    def as_listed_pull(self, number):
        details = ("merged", "merged_by", "commits")
        return {key: value for key, value in self.topics[number].items() if key not in details}

    def take_hooks(self):
        hooks, self.hooks = self.hooks, []
        return hooks

    def push(self, by="ann", branch="main", files=None):
        """Push one commit to a branch, and return its id."""
        ref = f"refs/heads/{branch}"
        tips = self.git.refs()
        new = self.git.commit(
            files=files, branch=branch, parents=[tips.get(ref) or tips["refs/heads/main"]]
        )
        self.note_push(ref, tips.get(ref), new, by)
        return new

    def move(self, ref, new, by="ann"):
        """Point a whole ref at a commit, or delete it."""
        old = self.git.refs().get(ref)
        self.git.set(ref, new)
        self.note_push(ref, old, new, by)

    def note_push(self, ref, old, new, by="ann"):
        """Record a push without touching git."""
        self.pushed_at = self._now()
        tips = {"ref": ref, "before": old or ZERO, "after": new or ZERO}
        kind = "push" if old and new else "branch_creation" if new else "branch_deletion"
        if ref.startswith("refs/heads/"):
            details = {"id": self.hub.next_id(), "timestamp": self._now(), "activity_type": kind}
            self.pushes.append(tips | details | {"actor": user(by)})
        self._hook("push", None, by, pusher={"name": by}, **tips)

    def open_issue(self, title="An issue", body="Text", by="ann", labels=()):
        number = self._new_topic(self.topics, "issues", title, body, by)["number"]
        self.topics[number]["labels"] = [{"name": name} for name in labels]
        self._step(number, "opened", by)
        for name in labels:
            self._labelling(number, "labeled", name, by)
        return number

    def open_pull(self, title="A change", body="Text", by="ann", head="1" * 40, draft=False):
        pull = self._new_topic(self.topics, "pull", title, body, by)
        number = pull["number"]
        pull |= {
            "base": {"ref": "main", "sha": self.hub.first_commit},
            "head": {"ref": f"topic-{number}", "sha": head, "repo": {"full_name": self.path}},
            "draft": draft,
            "commits": 1,
            "merged": False,
            **dict.fromkeys(("merged_at", "merged_by", "merge_commit_sha")),
        }
        self._step(number, "opened", by)
        return number

    def push_to_pull(self, number, head, by="ann", force=False):
        """Give a pull request a new last commit. Git is not touched."""
        pull = self.topics[number]
        self.note_push(f"refs/heads/{pull['head']['ref']}", pull["head"]["sha"], head, by)
        pull["head"]["sha"] = head
        pull["commits"] += 1
        if force:
            self._entry(number, "head_ref_force_pushed", by, commit_id=head)
        self._step(number, "synchronize", by)

    def close(self, number, by="bob"):
        self._topic(number).update(state="closed", closed_at=self._now())
        self._entry(number, "closed", by)
        self._step(number, "closed", by)

    def reopen(self, number, by="ann"):
        self._topic(number).update(state="open", closed_at=None)
        self._entry(number, "reopened", by)
        self._step(number, "reopened", by)

    def merge(self, number, by="bob", commit="2" * 40):
        """Mark a pull request as merged by that commit, which the caller may have pushed."""
        self.topics[number].update(
            merged=True, merged_at=self._now(), merged_by=user(by), merge_commit_sha=commit
        )
        self._entry(number, "merged", by, commit_id=commit)
        self.close(number, by)

    def mark_ready(self, number, by="ann"):
        self.topics[number]["draft"] = False
        self._entry(number, "ready_for_review", by)
        self._step(number, "ready_for_review", by)

    def label(self, number, name="bug", by="bob"):
        self.topics[number]["labels"].append({"name": name})
        self._labelling(number, "labeled", name, by)

    def unlabel(self, number, name="bug", by="bob"):
        self.topics[number]["labels"].remove({"name": name})
        self._labelling(number, "unlabeled", name, by)

    def comment(self, number, body="A comment", by="bob"):
        comment = self._remark(f"{self.topics[number]['html_url']}#issuecomment-", body, by)
        self._entry(number, "commented", by, **comment)
        self.topics[number]["updated_at"] = self._now()
        self._hook("issue_comment", "created", by, issue=self.as_issue(number), comment=comment)
        return comment["id"]

    def edit_comment(self, number, comment_id, body):
        (comment,) = [each for each in self.timelines[number] if each["id"] == comment_id]
        comment.update(body=body, updated_at=self._now())
        self.topics[number]["updated_at"] = self._now()

    def review(self, number, state="APPROVED", body="", lines=(), by="bob"):
        """Review a pull request, with a comment on a line for each text in `lines`."""
        url = self.topics[number]["html_url"]
        review = self._remark(f"{url}#pullrequestreview-", body, by) | {"state": "PENDING"}
        del review["created_at"], review["updated_at"]
        self.reviews[number].append(review)
        for line, text in enumerate(lines, 1):
            spot = {"path": "README", "line": line, "diff_hunk": "@@ -1 +1 @@\n+code"}
            spot["pull_request_review_id"] = review["id"]
            self.line_comments[number].append(self._remark(f"{url}#discussion_r", text, by) | spot)
        if state != "PENDING":
            self.submit(number, review, state)
        return review

    def submit(self, number, review, state):
        review.update(state=state, submitted_at=self._now())
        self.topics[number]["updated_at"] = self._now()
        by, pull = (review["user"] or {}).get("login"), self.as_listed_pull(number)
        told = review | {"state": state.lower()}
        self.timelines[number].append(told | {"event": "reviewed"})
        self._hook("pull_request_review", "submitted", by, pull_request=pull, review=told)
        for comment in self.line_comments[number]:
            if comment["pull_request_review_id"] == review["id"]:
                name = "pull_request_review_comment"
                self._hook(name, "created", by, pull_request=pull, comment=comment)

    def dismiss(self, number, review, by="ann"):
        dismissed = {"review_id": review["id"], "state": review["state"].lower()}
        review["state"] = "DISMISSED"
        self._entry(number, "review_dismissed", by, dismissed_review=dismissed)
        self.topics[number]["updated_at"] = self._now()

    def comment_on_commit(self, commit, body="A comment", by="bob"):
        comment = self._remark(f"{self.html_url}/commit/{commit}#commitcomment-", body, by)
        comment |= {"commit_id": commit, "path": None, "line": None}
        self.commit_comments.append(comment)
        self._hook("commit_comment", "created", by, comment=comment)

    def release(self, tag="v1", body="Notes", by="ann", draft=False):
        release = {"id": self.hub.next_id(), "tag_name": tag, "name": None, "body": body}
        release |= {"html_url": f"{self.html_url}/releases/tag/{tag}", "author": user(by)}
        release |= {"draft": True, "created_at": self.created_at, "published_at": None}
        self.releases.append(release)
        if not draft:
            self.publish(release)
        return release

    def publish(self, release):
        release.update(draft=False, published_at=self._now())
        self._hook("release", "published", release["author"]["login"], release=release)

    def run(self, conclusion=None, branch="main", from_fork=False):
        """Start a CI run, and end it if a conclusion is given."""
        run_id, own = self.hub.next_id(), {"html_url": self.html_url}
        run = {
            "id": run_id,
            "name": "Tests",
            "display_title": "A change",
            "workflow_id": 7,
            "run_number": len(self.runs) + 1,
            "run_attempt": 1,
            "html_url": f"{self.html_url}/actions/runs/{run_id}",
            "event": "pull_request" if from_fork else "push",
            "head_branch": branch,
            "head_sha": self.hub.first_commit,
            "repository": own,
            "head_repository": {"html_url": f"{self.hub.url}/eve/fork"} if from_fork else own,
            "status": "in_progress",
            "conclusion": None,
            **dict.fromkeys(("created_at", "run_started_at", "updated_at"), self._now()),
        }
        self.runs.append(run)
        self._run_hook("requested", run)
        if conclusion:
            self.finish(run, conclusion)
        return run

    def finish(self, run, conclusion):
        run.update(status="completed", conclusion=conclusion, updated_at=self._now())
        self._run_hook("completed", run)

    def run_again(self, run, conclusion):
        run.update(run_attempt=run["run_attempt"] + 1, run_started_at=self._now())
        self.finish(run, conclusion)

    def open_discussion(self, title="A question", body="Text", by="ann"):
        number = self._new_topic(self.discussions, "discussions", title, body, by)["number"]
        self._step(number, "created", by)
        return number

    def discuss(self, number, body="An answer", by="bob", reply_to=None):
        """Comment on a discussion. A reply does not move its time, in case GitHub's does not."""
        discussion = self.discussions[number]
        comment = self._remark(f"{discussion['html_url']}#discussioncomment-", body, by)
        comment["parent_id"] = reply_to
        self._entry(number, "commented", by, **comment)
        if not reply_to:
            discussion["updated_at"] = self._now()
        self._hook("discussion_comment", "created", by, discussion=discussion, comment=comment)
        return comment["id"]

    def _now(self):
        return iso(self.hub.now())

    def _topic(self, number):
        return self.topics.get(number) or self.discussions[number]

    def _new_topic(self, table, folder, title, body, by):
        self._numbers += 1
        number = self._numbers
        table[number] = self._remark("", body, by) | {"number": number, "title": title}
        table[number] |= {"html_url": f"{self.html_url}/{folder}/{number}", "labels": []}
        table[number] |= {"state": "open", "closed_at": None}
        self.timelines[number], self.reviews[number], self.line_comments[number] = [], [], []
        return table[number]

    def _remark(self, url, body, by):
        remark_id = self.hub.next_id()
        remark = {"id": remark_id, "html_url": f"{url}{remark_id}", "body": body, "user": user(by)}
        return remark | {"created_at": self._now(), "updated_at": self._now()}

    def _entry(self, number, event, by, **more):
        entry = {"id": self.hub.next_id(), "event": event, "actor": user(by)}
        self.timelines[number].append(entry | {"created_at": self._now()} | more)

    def _step(self, number, action, by):
        topic = self._topic(number)
        topic["updated_at"] = self._now()
        if number in self.discussions:
            self._hook("discussion", action, by, discussion=topic)
        elif "head" in topic:
            self._hook("pull_request", action, by, pull_request=topic)
        else:
            self._hook("issues", action, by, issue=topic)

    def _labelling(self, number, action, name, by):
        self._entry(number, action, by, label={"name": name})
        self._step(number, action, by)
        _, payload = self.hooks[-1]
        payload["label"] = {"name": name}

    def _run_hook(self, action, run):
        workflow = {"id": run["workflow_id"], "name": run["name"]}
        self._hook("workflow_run", action, "ann", workflow_run=run, workflow=workflow)

    def _hook(self, event, action, by, **parts):
        payload = {"repository": self.as_json(), "sender": user(by)} | copy.deepcopy(parts)
        self.hooks.append((event, payload | ({"action": action} if action else {})))
