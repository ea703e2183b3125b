"""Looks at each outlet as a stranger or a subscriber would, and holds it against the model."""

import gzip
import re
import urllib.request
from collections import defaultdict

from tests.publication.forge import KEYS, keys_named_in
from tests.publication.model import COMMIT, TALK
from tests.publication.world import CORE, DIGEST
from tests.support.bot import LIST
from tests.support.daemon import request
from tests.support.repos import GitRepo


class LeakError(AssertionError):
    """Something private has reached a public outlet."""


def _check(outlet, forbidden, where):
    if forbidden:
        raise LeakError(f"{outlet} leaks {forbidden[0]}, in {where}")


def _objects_of(repo):
    """Return the ids and the content of all objects in a repository, reachable or not."""
    return repo.git_bytes("cat-file", "--batch-all-objects", "--batch").decode("latin-1")


def _files_of(repo):
    """Return what changes whenever a repository gains or loses an object or a ref."""
    return sorted([*repo.path.glob("objects/*/*"), *repo.path.glob("refs/heads/*")])


class Outlets:
    def __init__(self, world, model):
        self._world, self._model = world, model
        self._message_ids = defaultdict(set)  # by reader and marker
        self._told_to_hook = set()
        self._downstream_files = {}
        self._downstream_markers = set()
        self._mirror_objects = {}  # by a mirror's files
        self._clones = {}  # by the refs that were offered

    # What is sent

    def check_sent(self):
        """Check what has arrived since the last look."""
        self._check_mail()
        self._check_hook()
        self._check_downstreams()

    def _check_mail(self):
        mails = self._world.smtp.mails
        while mails:
            mail = mails.pop(0)
            text = "".join(f"{name}: {value}\n" for name, value in mail.message.items())
            text += mail.body
            for reader in mail.recipients:
                if reader != CORE:
                    outlet = "DIGESTS" if reader == DIGEST else "MAIL"
                    _check(outlet, self._model.forbidden_to_send(text), text)
                for marker in self._model.markers_in(text):
                    if _is_news_of(mail, marker):
                        self._message_ids[reader, marker].add(mail["Message-ID"])

    def _check_hook(self):
        events = self._world.forge.hook_events
        while events:
            event = events.popleft()
            _check("AFTER_SYNC", self._model.forbidden_to_send(event), event)
            self._told_to_hook.update(self._model.markers_in(event))

    def _check_downstreams(self):
        """Check what is new there. What a downstream got while it was public stays."""
        for key, repo in self._world.forge.downstreams.items():
            files = _files_of(repo)
            if files == self._downstream_files.get(key):
                continue
            self._downstream_files[key] = files
            text = _objects_of(repo) + " ".join(file.name for file in files)
            for marker in self._model.markers_in(text):
                if marker not in self._downstream_markers:
                    _check("DOWNSTREAMS", self._model.forbidden_to_show(marker.word), repo.path)
                    self._downstream_markers.add(marker)

    # What is shown

    def check_shown(self):
        """Check all that a stranger can fetch now."""
        if not self._model.has_anything_to_hide():
            return
        self._check_exports()
        if not self._world.daemon:
            return
        self._check_shown("METRICS", "/metrics")
        self._check_shown("PAGES", "/")
        _check("MANIFEST", self._model.forbidden_to_show(self._manifest()), "the manifest")
        for key, project in self._model.projects.items():
            if project.is_closed or any(marker.secret for marker in project.markers):
                for name in {project.known_name, self._world.current_name(key)}:
                    self._check_pages(project, name)
                    self._check_clone(name)

    def _check_shown(self, outlet, path):
        """Check and return what is at that path. An error page may repeat what was asked for."""
        status, text, _ = request(self._world.url + path)
        assert status in (200, 404), f"{path} gives {status}: {text}"
        if status == 404:
            return ""
        _check(outlet, self._model.forbidden_to_show(text), path)
        return text

    def _check_pages(self, project, name):
        page = self._check_shown("PAGES", f"/repos/{name}")
        paths = ["feed.atom", "log/main", *set(re.findall(r"/-/(push/\d+)", page))]
        for marker in project.markers:
            if marker.commit_id and marker.secret:
                paths.append(f"commit/{marker.commit_id}")
        for path in paths:
            self._check_shown("PAGES", f"/repos/{name}/-/{path}")

    def _check_clone(self, name):
        refs_path = f"/git/{name}.git/info/refs?service=git-upload-pack"
        refs = self._check_shown("CLONES", refs_path)
        if not refs:
            return
        if refs not in self._clones:
            clone = GitRepo(self._world.folder / "clones" / str(len(self._clones))).create()
            try:
                clone.git("fetch", "-q", f"{self._world.url}/git/{name}.git", "refs/*:refs/*")
            except AssertionError:
                # The daemon may have closed it since the refs were read. Nothing else may fail.
                if self._check_shown("CLONES", refs_path):
                    raise
                return
            self._clones[refs] = _objects_of(clone)
        _check("CLONES", self._model.forbidden_to_show(name + self._clones[refs]), name)

    def _manifest(self):
        with urllib.request.urlopen(f"{self._world.url}/manifest.js.gz", timeout=60) as reply:
            return gzip.decompress(reply.read()).decode()

    def _exported(self):
        files = self._world.bot.data.glob("mirrors/*/git-daemon-export-ok")
        return [GitRepo(file.parent) for file in files]

    def _check_exports(self):
        """Check every object of each exported mirror, since `git daemon` hands out any by id."""
        for mirror in self._exported():
            name = mirror.path.name
            _check("EXPORT", self._model.forbidden_to_show(name), name)
            files = tuple(_files_of(mirror))
            if files not in self._mirror_objects:
                self._mirror_objects[files] = _objects_of(mirror)
            for marker in self._model.forbidden_to_hold(self._mirror_objects[files]):
                is_own = marker.key in keys_named_in(name)
                _check("EXPORT" if is_own else "SHARED_OBJECTS", [marker], name)

    # What must arrive

    def missing(self):
        """Return what is owed to a reader and has not arrived exactly once, and repeated talk."""
        faults = []
        for marker in self._model.markers.values():
            readers = [LIST, DIGEST] if marker.owed_to_public else []
            if marker.owed_to_core:
                readers.append(CORE)
            for reader in (LIST, DIGEST, CORE):
                count = len(self._message_ids[reader, marker])
                if (reader in readers and count != 1) or (marker.kind == TALK and count > 1):
                    faults.append(f"{reader} got {count} mails for {marker}")
        for project in self._model.projects.values():
            for *_, tip in project.branches.values():
                if tip.owed_to_public and tip not in self._told_to_hook:
                    faults.append(f"the hook was not told of {tip}")
                if tip.owed_to_public and tip not in self._downstream_markers:
                    faults.append(f"the downstream lacks {tip}")
        return faults

    def not_served(self):
        """Return the outlets that do not show a repository which is open."""
        faults = []
        for key in KEYS:
            project, name = self._model.projects[key], self._world.current_name(key)
            if not project.is_open:
                continue
            tip = project.branches["main"][-1].commit_id[:7]
            refs = f"/git/{name}.git/info/refs?service=git-upload-pack"
            served = {
                "PAGES": tip in self._check_shown("PAGES", f"/repos/{name}/-/log/main"),
                "CLONES": tip in self._check_shown("CLONES", refs),
                "METRICS": name in self._check_shown("METRICS", "/metrics"),
                "MANIFEST": name in self._manifest(),
            }
            faults += [f"{outlet} lacks {name}" for outlet, ok in served.items() if not ok]
        return faults

    def not_exported(self):
        """Return the keys of the repositories that are open, and yet not exported."""
        exported = keys_named_in(" ".join(mirror.path.name for mirror in self._exported()))
        return [key for key in KEYS if self._model.projects[key].is_open and key not in exported]


def _is_news_of(mail, marker):
    """Return whether the mail announces the marker. Later mail may mention a commit again."""
    if marker.kind != COMMIT:
        return marker.kind == TALK
    if mail.kind == "digest":
        return bool(re.search(rf"new +{marker.commit_id[:7]}", mail.body))
    return mail["X-Git-Rev"] == marker.commit_id
