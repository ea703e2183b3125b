"""The servers that a walk plays: a GitLab, a downstream, and the receiver of `after_sync`."""

import gzip
import json
import re
import threading
from collections import Counter, deque
from dataclasses import dataclass

from tests.support.daemon import ZERO
from tests.support.gitlab_api import GitLabHandler
from tests.support.repos import GitRepo

# A [[repo]] and a discovered repository, which close and open, and a fork that stays public.
LISTED, FOUND, FORK = "listed", "found", "fork"
KEYS = (LISTED, FOUND, FORK)
FLAG, STRANGER, VANISHED = "flag", "stranger", "vanished"  # how the forge hides a project
# The requests whose answer can be slow.
LIST_DOWNSTREAM, LIST_REFS, FETCH = "list downstream", "list refs", "fetch"
SLOW_REQUESTS = (LIST_DOWNSTREAM, LIST_REFS, FETCH)
PUSH = "push"  # the first request of `git push`, which comes after the gate has been asked

_PUBLIC_LEVEL, _PRIVATE_LEVEL = 20, 0


def name_of(key, version):
    """Return a repository's name. No name is used twice, and each can be found in any text."""
    return f"repo{key}{version}"


def keys_named_in(text):
    """Return the keys of the repositories whose present or former name is in the text."""
    return set(re.findall(r"repo(listed|found|fork)\d", text))


@dataclass
class Listing:
    """The forge has answered a request for its listing."""

    name: str  # of the discovered project
    hidden_by: str | None


class Refusal:
    """The forge has refused mirrorbot's question whether a stranger can read the project."""


class Forge:
    """Holds the projects, and remembers what it has told mirrorbot."""

    def __init__(self, folder):
        self.url = self.site = None
        self.trackers = {}  # by key: the mock GitLab's projects, which hold the issues
        self.polls = Counter()  # by key: how often it has shown a project's log of events
        self.upstreams = {key: GitRepo(folder / "up" / f"{key}.git") for key in KEYS}
        self.downstreams = {key: GitRepo(folder / "down" / f"{key}.git") for key in KEYS}
        self.found_name = name_of(FOUND, 1)
        self.hidden_by = None
        self.outages = set()
        self.told = deque()
        self.hook_events = deque()
        self.connections = set()
        self.slow = None  # the key and the kind of the next request to hold back
        self.held = {}  # from a connection to the event that lets it go on
        self._advertisements = {}

    def open_at(self, site):
        """Take the address of a mock GitLab, and give each repository an issue tracker there."""
        self.url, self.site = site.url, site
        for key in KEYS:
            self.trackers[key] = site.add(key)
            self.trackers[key].id = KEYS.index(key)
        self.update_trackers()

    def update_trackers(self):
        """Have the API follow a rename, or a change of visibility."""
        for key, tracker in self.trackers.items():
            tracker.clone_url = self.clone_url(key)
            tracker.web_url = tracker.clone_url.removesuffix(".git")
            tracker.path = tracker.web_url.removeprefix(f"{self.url}/")
            tracker.visibility = "private" if self.calls_private(key) else "public"

    def release(self):
        """Answer the requests that were held back."""
        for connection in list(self.held):
            self.held.pop(connection).set()

    def is_busy(self):
        """Return whether a connection is open that is not being held back."""
        return len(self.connections) > len(self.held)

    def clone_url(self, key):
        if key == FOUND:
            return f"{self.url}/org/{self.found_name}.git"
        return f"{self.url}/own/{name_of(key, 1)}.git"

    def advertise(self, repo, service):
        """Return the list of refs with which git greets. Most requests ask for an unchanged one."""
        files = [file for file in repo.path.glob("refs/heads/*") if file.suffix != ".lock"]
        state = (repo.path, service, *((file.name, file.read_text()) for file in files))
        if state not in self._advertisements:
            first_line = f"# service=git-{service}\n"
            greeting = f"{len(first_line) + 4:04x}{first_line}0000".encode()
            refs = repo.git_bytes(service, "--stateless-rpc", "--advertise-refs", ".")
            self._advertisements[state] = greeting + refs
        return self._advertisements[state]

    def listing(self):
        """Return the projects of the group, as the API lists them."""
        self.told.append(Listing(self.found_name, self.hidden_by))
        if self.hidden_by == VANISHED:
            return []
        project = {
            "id": KEYS.index(FOUND),
            "path_with_namespace": f"org/{self.found_name}",
            "http_url_to_repo": self.clone_url(FOUND),
            "visibility": "private" if self.hidden_by == FLAG else "public",
        }
        return [project]

    def calls_private(self, key):
        """Return whether the project's webhooks say that it is private."""
        return key == FOUND and self.hidden_by == FLAG

    def push_event(self, key, branch, old, new, *, private=False):
        return {
            "object_kind": "push",
            "project": self._project(key, private),
            "ref": f"refs/heads/{branch}",
            "before": old or ZERO,
            "after": new or ZERO,
            "user_username": "pat",
        }

    def _project(self, key, private=False):
        url = self.clone_url(key)
        level = _PRIVATE_LEVEL if private or self.calls_private(key) else _PUBLIC_LEVEL
        return {
            "id": KEYS.index(key),
            "git_http_url": url,
            "web_url": url.removesuffix(".git"),
            "visibility_level": level,
        }


class ForgeHandler(GitLabHandler):
    """Serves the API, the upstreams, the downstreams and the hook. The server has a `.forge`."""

    disable_nagle_algorithm = True

    def handle(self):
        connections = self.server.forge.connections
        connections.add(self)
        try:
            super().handle()
        finally:
            connections.discard(self)

    def reply(self, status, body=b"", headers=None):
        # A connection that stayed open would look like work that goes on.
        headers = (headers or {}) | {"Connection": "close"}
        if status == 401:
            headers["WWW-Authenticate"] = 'Basic realm="git"'
        super().reply(status, body, headers)

    def answer(self, body):
        forge = self.server.forge
        area = self.path.split("/")[1]
        server = {"hook": "hook", "down": "downstream"}.get(area, "forge")
        if server in forge.outages:
            self.reply(503)
        elif area == "hook":
            forge.hook_events.append(body.decode())
            self.reply(204)
        elif self.path.startswith("/api/v4/groups/"):
            self.reply(200, json.dumps(forge.listing()).encode())
        elif area == "api":
            self._answer_about_a_project(forge, body)
        elif area == "down":
            self._hold_if_slow(LIST_DOWNSTREAM)
            if "git-receive-pack" in self.path and "libgit2" not in self.headers["User-Agent"]:
                self._hold_if_slow(PUSH)
            self._answer_as_git(forge.downstreams, body)
        else:
            self._answer_as_upstream(forge, body)

    def _answer_about_a_project(self, forge, body):
        """Leave the answer to the mock GitLab, unless the project is hidden from who asks."""
        is_by_id = self.path.startswith(f"/api/v4/projects/{KEYS.index(FOUND)}")
        (key,) = {FOUND} if is_by_id else keys_named_in(self.path + body.decode())
        hidden_by = forge.hidden_by if key == FOUND else None
        if hidden_by == VANISHED or (hidden_by and not self.headers["Authorization"]):
            self.reply(404)
            return
        if "/events?" in self.path and "action=" not in self.path:
            forge.polls[key] += 1
        super().answer(body)

    def _hold_if_slow(self, request):
        forge = self.server.forge
        (key,) = keys_named_in(self.path)
        if forge.slow == (key, request):
            forge.slow = None
            released = forge.held[self] = threading.Event()
            released.wait()

    def _answer_as_upstream(self, forge, body):
        (key,) = keys_named_in(self.path)
        is_probe = "mirrorbot" in self.headers["User-Agent"]
        if not is_probe:
            self._hold_if_slow(LIST_REFS if self.command == "GET" else FETCH)
        hidden_by = forge.hidden_by if key == FOUND else None
        if not hidden_by or (hidden_by != VANISHED and self.headers["Authorization"]):
            self._answer_as_git(forge.upstreams, body)
            return
        if is_probe:
            forge.told.append(Refusal())
        self.reply(404 if hidden_by == VANISHED else 401)

    def _answer_as_git(self, repos, body):
        """Serve a repository under any name that it has had."""
        (key,) = keys_named_in(self.path)
        service = "receive-pack" if self.path.endswith("receive-pack") else "upload-pack"
        if self.command == "GET":
            kind, content = "advertisement", self.server.forge.advertise(repos[key], service)
        else:
            if self.headers["Content-Encoding"] == "gzip":
                body = gzip.decompress(body)
            command = ["-c", "receive.autogc=false", service, "--stateless-rpc", "."]
            kind, content = "result", repos[key].git_bytes(*command, stdin=body)
        self.reply(200, content, {"Content-Type": f"application/x-git-{service}-{kind}"})
