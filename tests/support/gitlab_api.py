"""A GitLab on loopback, with its API and git. Its projects are in gitlab_project.py."""

import hashlib
import itertools
import json
import re
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import parse_qs, unquote, urlencode

from tests.support.gitlab_project import Project, seconds
from tests.support.http import GitHandler, git_http

MEMBER, OUTSIDER, GIT_ONLY = "member-t0ken", "outsider-t0ken", "git-only-t0ken"
_LONG_AGO = "1970-01-01T00:00:00Z"


class _RefusalError(Exception):
    """Its argument is the status."""


class Site:
    """`requests` has the path and the token of each request to the API.

    `fault` is called with both, and may return a status, or a status, a body and headers.
    """

    def __init__(self, url):
        self.url = url
        self.projects = []
        self.requests = []
        self.fault = lambda path, token: None
        self.largest_page = 100
        self.stopped_at = None  # set it to stop the clock
        self.new_id = itertools.count(100).__next__
        self._ahead = 0
        self._last_stamp = 0

    def add(self, path, repo=None):
        """Create a project. Git is served from `<path>.git` below the site's folder."""
        self.projects.append(Project(self, path, repo))
        return self.projects[-1]

    def now(self):
        return (self.stopped_at or time.time()) + self._ahead

    def advance(self, seconds):
        self._ahead += seconds

    def stamp(self):
        """Return the time. While the clock runs, no two are the same."""
        moment = self.now() if self.stopped_at else max(self.now(), self._last_stamp + 0.002)
        self._last_stamp = moment
        text = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
        return text.replace("+00:00", "Z")


class _Visit:
    """Answers one request, as the holder of its token may see things."""

    def __init__(self, site, token, query):
        self.site, self.token, self.query = site, token, query
        self.has_more = False

    def option(self, name, default=None):
        return self.query.get(name, [default])[0]

    def sees(self, project):
        levels = ("public", "internal") if self.token else ("public",)
        return self.token == MEMBER or project.visibility in levels

    def may_use(self, project, unit):
        levels = ("enabled", "private") if self.token == MEMBER else ("enabled",)
        return self.sees(project) and project.levels[unit] in levels

    def require(self, project, unit):
        if not self.may_use(project, unit):
            raise _RefusalError(403)

    def may_read(self, project, topic):
        if "sha" in topic:
            return self.may_use(project, "merge_requests")
        is_open = self.token == MEMBER or not topic["confidential"]
        return is_open and topic["iid"] in project.issues and self.may_use(project, "issues")

    def page(self, items, order_by="created_at"):
        items = sorted(items, key=lambda item: item[self.option("order_by", order_by)])
        items = items if self.option("sort") == "asc" else items[::-1]
        size = min(int(self.option("per_page", 20)), self.site.largest_page)
        end = size * int(self.option("page", 1))
        self.has_more = len(items) > end
        return items[end - size : end]

    def answer(self, path):
        if self.token and self.token not in (MEMBER, OUTSIDER):
            raise _RefusalError(403 if self.token == GIT_ONLY else 401)
        _, _, _, family, name, *rest = map(unquote, path.split("/"))
        shown = [project for project in self.site.projects if self.sees(project)]
        owned = [project for project in shown if project.path.startswith(f"{name}/")]
        if family == "groups" and owned:
            if rest == ["projects"]:
                return self.page([self.settings(project) for project in owned], "id")
            return self.page([topic for each in owned for topic in self.topics(each, rest[0])])
        for project in shown:
            if family == "projects" and name in (project.path, str(project.id)):
                return self.below(project, rest)
        raise _RefusalError(404)

    def settings(self, project):
        shown = {"id": project.id, "path_with_namespace": project.path}
        shown |= {"http_url_to_repo": project.clone_url, "web_url": project.web_url}
        shown["last_activity_at"] = project.log[-1]["created_at"] if project.log else _LONG_AGO
        if self.token:
            shown |= {f"{unit}_access_level": level for unit, level in project.levels.items()}
            shown["visibility"] = project.visibility
        return shown

    def below(self, project, path):
        match path:
            case []:
                return self.settings(project)
            case ["events"]:
                return self.events(project)
            case ["issues"]:  # no refusal: those who may not read them get an empty list
                return self.page(self.topics(project, "issues"))
            case ["merge_requests"]:
                self.require(project, "merge_requests")
                return self.page(self.topics(project, "merge_requests"))
            case ["merge_requests", number, "notes"]:
                if not self.token:
                    raise _RefusalError(401)
                self.require(project, "merge_requests")
                its = ("MergeRequest", int(number))
                notes = project.notes
                return self.page(n for n in notes if (n["noteable_type"], n["noteable_iid"]) == its)
            case [folder, number, "resource_label_events"]:
                if not self.token:
                    raise _RefusalError(401)
                topic = getattr(project, folder)[int(number)]
                return self.page(project.label_events.get(topic["web_url"], []), "id")
            case ["releases"]:
                self.require(project, "releases")
                return self.page(project.releases)
            case ["pipelines", *chosen]:
                self.require(project, "builds")
                return self.pipelines(project, chosen)
            case ["repository", "commits", *chosen]:
                self.require(project, "repository")
                return self.commits(project, chosen)
        raise _RefusalError(404)

    def topics(self, project, folder):
        numbers, state = self.query.get("iids[]"), self.option("state", "all")
        after = seconds(self.option("updated_after", _LONG_AGO))
        return [
            topic
            for topic in getattr(project, folder).values()
            if self.may_read(project, topic)
            and (not numbers or str(topic["iid"]) in numbers)
            and state in ("all", topic["state"])
            and seconds(topic["updated_at"]) >= after
        ]

    def events(self, project):
        entries = [
            entry
            for entry in project.log
            if entry["created_at"][:10] > self.option("after", "")
            and self.option("action") in (None, entry["_action"])
        ]
        shown = []
        for entry in self.page(entries, "id"):  # what is hidden is taken out after paging
            is_internal = entry.get("note", {}).get("internal") and self.token != MEMBER
            if not is_internal and (not entry["_topic"] or self.may_read(project, entry["_topic"])):
                shown.append({key: entry[key] for key in entry if not key.startswith("_")})
        return shown

    def pipelines(self, project, chosen):
        runs = project.pipelines.values()
        if not chosen:
            runs = [run for run in runs if run["source"] != "parent_pipeline"]
            left_out = ("tag", "finished_at")
            return [{k: run[k] for k in run if k not in left_out} for run in self.page(runs, "id")]
        for run in runs:
            if chosen == [str(run["id"])]:
                return run
        raise _RefusalError(404)

    def commits(self, project, chosen):
        commits = {sha: {"id": sha, "message": text} for sha, text in project.commits.items()}
        if not chosen:
            return self.page(commits.values(), "id")
        if chosen[0] not in commits:
            raise _RefusalError(404)
        if len(chosen) == 1:
            return commits[chosen[0]]
        notes = [note for note in project.notes if note.get("commit") == chosen[0]]
        return [{"note": note["body"], "created_at": note["created_at"]} for note in notes]

    def graphql(self, question):
        assert re.search(r"enabled: issuesEnabled", question["query"])
        for project in self.site.projects:
            if project.path == question["variables"]["path"] and self.sees(project):
                return {"data": {"project": {"enabled": self.may_use(project, "issues")}}}
        return {"data": {"project": None}}


class GitLabHandler(GitHandler):
    """Serves the API of the server's `.site`, and git."""

    disable_nagle_algorithm = True

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.site.now())

    def answer(self, body):
        if not self.path.startswith("/api/"):
            return super().answer(body)
        site = self.server.site
        token = (self.headers["Authorization"] or "").removeprefix("Bearer ") or None
        site.requests.append((self.path, token))
        fault = site.fault(self.path, token)
        if fault:
            return self.reply(*fault) if isinstance(fault, tuple) else self.reply(fault)

        path, _, query = self.path.partition("?")
        visit = _Visit(site, token, parse_qs(query))
        try:
            found = visit.graphql(json.loads(body)) if body else visit.answer(path)
        except _RefusalError as refusal:
            return self.reply(refusal.args[0], b'{"message": "Refused"}')
        content = json.dumps(found).encode()
        headers = {"ETag": f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'}
        if visit.has_more:
            following = visit.query | {"page": int(visit.option("page", 1)) + 1}
            headers["Link"] = f'<{site.url}{path}?{urlencode(following, doseq=True)}>; rel="next"'
        if self.headers["If-None-Match"] == headers["ETag"]:
            return self.reply(304, headers=headers)
        return self.reply(200, content, headers)


@contextmanager
def running_gitlab(root):
    """Yield a Site, which serves the git repositories below `root`."""
    with git_http(root, handler=GitLabHandler) as server:
        server.site = Site(server.url)
        yield server.site
