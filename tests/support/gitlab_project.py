"""A project of the mock GitLab. Whatever a test does to it returns the payload of its webhook."""

from datetime import datetime
from urllib.parse import quote

from tests.support.daemon import ZERO

UNITS = ("issues", "merge_requests", "builds", "releases", "repository")


def _user(login):
    return {"username": login} if login else None


def _hooked_labels(names):
    return [{"title": name} for name in names]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Project:
    """Issues and merge requests are numbered from 1, each by themselves.

    A `topic` is one of the dicts in `issues` or `merge_requests`. `levels` has each unit's access
    level: "enabled", "private" or "disabled".
    """

    def __init__(self, site, path, repo):
        self.site, self.path, self.repo, self.id = site, path, repo, site.new_id()
        self.web_url = f"{site.url}/{path}"
        self.clone_url = f"{self.web_url}.git"
        self.visibility = "public"
        self.levels = dict.fromkeys(UNITS, "enabled")
        self.issues, self.merge_requests, self.pipelines = {}, {}, {}
        self.log, self.releases, self.notes, self.commits = [], [], [], {}
        self.label_events = {}  # by the topic's page

    def open_issue(self, title="An issue", text="Text", user="ann", *, confidential=False):
        issue = self._new_topic(self.issues, "issues", title, text)
        issue["confidential"] = confidential
        return self._step(issue, "open", "created", user)

    def open_merge_request(
        self, head, title="A request", text="Text", user="ann", *, draft=False, fork=False
    ):
        request = self._new_topic(self.merge_requests, "merge_requests", title, text)
        request |= {"target_branch": "main", "source_branch": "topic", "sha": head}
        request |= {"source_project_id": self.id + fork, "target_project_id": self.id}
        request |= {"draft": draft, "merge_commit_sha": None}
        return self._step(request, "open", "created", user)

    def close(self, topic, user="ann"):
        return self._step(topic, "close", "closed", user, state="closed")

    def reopen(self, topic, user="ann"):
        return self._step(topic, "reopen", "reopened", user, state="opened")

    def merge(self, topic, commit, user="ann"):
        return self._step(topic, "merge", "merged", user, state="merged", merge_commit_sha=commit)

    def approve(self, topic, user="bob"):
        return self._step(topic, "approved", "approved", user)

    def edit(self, topic, user="ann", **fields):
        changes = {key: {"previous": topic[key], "current": new} for key, new in fields.items()}
        topic |= fields | {"updated_at": self.site.stamp()}
        return self._topic_hook(topic, "update", user) | {"changes": changes}

    def set_labels(self, topic, *names, user="bob"):
        before = topic["labels"]
        payload = self.edit(topic, user, labels=list(names))
        for name in sorted(set(before) ^ set(names)):
            event = {"id": self.site.new_id(), "user": _user(user), "label": {"name": name}}
            event["action"] = "add" if name in names else "remove"
            event["created_at"] = topic["updated_at"]
            self.label_events.setdefault(topic["web_url"], []).append(event)
        change = {"previous": _hooked_labels(before), "current": _hooked_labels(names)}
        return payload | {"changes": {"labels": change}}

    def mark_ready(self, topic, user="ann"):
        payload = self.edit(topic, user, draft=False)
        text = "marked this merge request as **ready**"
        self._note(topic, text, user, system=True, created_at=topic["updated_at"])
        return payload

    def push_to_request(self, topic, head, user="ann"):
        old, topic["sha"] = topic["sha"], head
        text = f"added 1 commit\n\n<ul><li>{head[:8]} - A change</li></ul>\n\n"
        text += f"[Compare with previous version](/diffs?diff_id=1&start_sha={old})"
        self._note(topic, text, user, system=True)
        return self._topic_hook(topic, "update", user, oldrev=old)

    def comment(self, topic, text="A comment", user="bob", *, internal=False, line=None):
        """`line` is a path and a line's number."""
        position = line and {"new_path": line[0], "old_path": line[0], "new_line": line[1]}
        note = self._note(topic, text, user, internal=internal, position=position)
        name = "merge_request" if "sha" in topic else "issue"
        payload = self._note_hook(note, topic["web_url"], user, topic)
        return payload | {name: self._attributes(topic)}

    def comment_on_commit(self, commit, message, text="A comment", user="bob"):
        self.commits[commit] = message
        note = self._note(None, text, user, noteable_type="Commit", commit=commit)
        payload = self._note_hook(note, f"{self.web_url}/-/commit/{commit}", user, None)
        self.log[-1]["target_title"] = message.partition("\n")[0]
        return payload | {"commit": {"id": commit, "message": message}}

    def comment_elsewhere(self, noteable_type, text="A comment", user="bob"):
        note = self._note(None, text, user, noteable_type=noteable_type)
        return self._note_hook(note, self.web_url, user, None)

    def release(self, tag, name="A release", text="Notes", user="ann"):
        url = f"{self.web_url}/-/releases/{quote(tag, safe='')}"
        shared = {"name": name, "description": text, "created_at": self.site.stamp()}
        listed = {"tag_name": tag, "author": _user(user), "_links": {"self": url}}
        self.releases.append(shared | listed)
        hooked = {"id": self.site.new_id(), "action": "create", "tag": tag, "url": url}
        return self._hook("release") | shared | hooked

    def run(self, status, ref="main", *, number=None, source="push", tag=False, request=None):
        """Start a pipeline, or change the one with that number. `request` is a merge request."""
        number, now = number or len(self.pipelines) + 1, self.site.stamp()
        if number not in self.pipelines:
            run_id, sha = self.site.new_id(), f"{number:040x}"
            self.commits[sha] = "The subject\n\nThe rest"
            ref = f"refs/merge-requests/{request['iid']}/head" if request else ref
            run = {"id": run_id, "iid": number, "ref": ref, "sha": sha, "tag": tag, "name": None}
            run |= {"source": source, "web_url": f"{self.web_url}/-/pipelines/{run_id}"}
            self.pipelines[number] = run | {"created_at": now}
        run = self.pipelines[number]
        finished = now if status in ("success", "failed", "canceled") else None
        run |= {"status": status, "updated_at": now, "finished_at": finished}
        branch = request["source_branch"] if request else run["ref"]
        return self._hook("pipeline") | {
            "object_attributes": run | {"url": run["web_url"], "ref": branch},
            "commit": {"id": run["sha"], "message": self.commits[run["sha"]]},
            "merge_request": request,
            "user": None,
        }

    def push(self, ref, old, new, user="ann", *, in_bulk=False):
        """Log a push. The test moves the ref itself."""
        _, folder, name = ref.split("/", 2)
        action = "pushed" if old and new else "created" if new else "removed"
        data = {"action": action, "ref_type": "tag" if folder == "tags" else "branch"}
        named = {"ref": name, "commit_from": old, "commit_to": new}
        self._log(
            "pushed", user, None, push_data=data | (dict.fromkeys(named) if in_bulk else named)
        )
        pushed = {"ref": ref, "before": old or ZERO, "after": new or ZERO, "user_username": user}
        return self._hook("tag_push" if folder == "tags" else "push") | pushed

    def _new_topic(self, topics, folder, title, text):
        number = max(topics, default=0) + 1
        topic = topics[number] = {"iid": number, "project_id": self.id, "state": "opened"}
        topic |= {"title": title, "description": text, "created_at": self.site.stamp()}
        topic |= {"labels": [], "author": _user("ann")}
        topic["web_url"] = f"{self.web_url}/-/{folder}/{number}"
        return topic

    def _step(self, topic, hook_action, log_action, user, **fields):
        now = self.site.stamp()
        topic |= fields | {"updated_at": now}
        kind = "MergeRequest" if "sha" in topic else "Issue"
        self._log(
            log_action, user, topic, target_type=kind, target_iid=topic["iid"], created_at=now
        )
        return self._topic_hook(topic, hook_action, user)

    def _log(self, action, user, topic, **fields):
        names = {"created": "opened", "reopened": "opened", "merged": "accepted"}
        names |= {"commented": "commented on", "pushed": "pushed to"}
        entry = {"id": self.site.new_id(), "action_name": names.get(action, action)}
        entry |= {"author_username": user, "created_at": self.site.stamp()}
        self.log.append(entry | fields | {"_action": action, "_topic": topic})

    def _note(self, topic, text, user, **fields):
        now = self.site.stamp()
        note = {"id": self.site.new_id(), "body": text, "author": _user(user), "created_at": now}
        note |= {"system": False, "internal": False, "noteable_iid": topic and topic["iid"]}
        if topic:
            note["noteable_type"] = "MergeRequest" if "sha" in topic else "Issue"
            if seconds(now) - seconds(topic["updated_at"]) > 60:
                topic["updated_at"] = now
        self.notes.append(note | fields)
        return self.notes[-1]

    def _note_hook(self, note, page, user, topic):
        self._log("commented", user, topic, target_type="Note", target_iid=note["id"], note=note)
        self.log[-1]["created_at"] = note["created_at"]
        is_hidden = note["internal"] or (topic and topic.get("confidential"))
        attributes = note | {"note": note["body"], "url": f"{page}#note_{note['id']}"}
        return self._hook("note") | {
            "event_type": "confidential_note" if is_hidden else "note",
            "user": _user(user),
            "object_attributes": attributes | {"action": "create"},
        }

    def _attributes(self, topic):
        last_commit = {"last_commit": {"id": topic["sha"]}} if "sha" in topic else {}
        return (
            topic
            | {"url": topic["web_url"], "labels": _hooked_labels(topic["labels"])}
            | last_commit
        )

    def _topic_hook(self, topic, action, user, **more):
        kind = "merge_request" if "sha" in topic else "issue"
        return self._hook(kind) | {
            "event_type": "confidential_issue" if topic.get("confidential") else kind,
            "user": _user(user),
            "object_attributes": self._attributes(topic) | {"action": action} | more,
        }

    def _hook(self, kind):
        level = {"public": 20, "internal": 10, "private": 0}[self.visibility]
        project = {"id": self.id, "git_http_url": self.clone_url, "web_url": self.web_url}
        project["path_with_namespace"] = self.path
        return {"object_kind": kind, "project": project | {"visibility_level": level}}
