"""Serves `/manifest.js.gz`: the public mirrors, as grokmirror's grok-pull reads them."""

import asyncio
import gzip
import hashlib
import time
from collections import Counter
from email.utils import formatdate

from aiohttp import web
from msgspec import json

from mirrorbot import publication
from mirrorbot.config import Config
from mirrorbot.config.outlets import Outlet
from mirrorbot.fleet.aliases import Names
from mirrorbot.store import manifests
from mirrorbot.store.database import Database
from mirrorbot.workers.threads import DatabaseThread


class Manifest:
    """Keeps the newest version of the manifest, and brings it up to date for each request."""

    def __init__(self, db: DatabaseThread) -> None:
        self._db = db
        self._lock = asyncio.Lock()
        self._config: Config | None = None  # the body is made from this and the entries
        self._entries: list[manifests.Entry] = []
        self._body = b""
        self._headers: dict[str, str] = {}
        self._checked_at = 0.0  # when the last update began, by the monotonic clock
        self._last_modified = int(time.time())

    async def handle(self, request: web.Request, config: Config) -> web.Response:
        """Answer with the manifest, or with 304 if the client has this version."""
        asked_at = time.monotonic()
        async with self._lock:
            if self._checked_at < asked_at:  # requests that come together share the work
                started_at = time.monotonic()
                await self._update(config)
                self._checked_at = started_at
            body = self._body
            headers = self._headers
        known_tags = request.headers.get("If-None-Match")
        if known_tags:
            is_unchanged = headers["ETag"] in known_tags
        else:
            is_unchanged = request.headers.get("If-Modified-Since") == headers["Last-Modified"]
        if is_unchanged:
            return web.Response(status=304, headers=headers)
        return web.Response(body=body, headers=headers)

    async def _update(self, config: Config) -> None:
        body = await self._db.run(lambda db: self._render(db, config))
        if body and body != self._body:
            # grok-pull goes by whole seconds, so no two versions may share one.
            while int(time.time()) == self._last_modified:
                await asyncio.sleep(1 - time.time() % 1)
            self._body = body
            self._last_modified = int(time.time())
            self._headers = {
                "Content-Type": "application/gzip",
                "Cache-Control": "no-cache",
                "ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"',
                "Last-Modified": formatdate(self._last_modified, usegmt=True),
            }

    def _render(self, db: Database, config: Config) -> bytes | None:
        """Return the gzipped manifest, or None if nothing has changed since the last call."""
        all_entries = manifests.entries(db, lambda name: _head(config, name))
        public = {repo.name: repo for repo in publication.public_repos(db, config, Outlet.MANIFEST)}
        entries = [entry for entry in all_entries if entry.name in public]
        if config is self._config and entries == self._entries:
            return None
        self._config = config
        self._entries = entries
        forks_in_pool = Counter(entry.pool for entry in entries)
        symlinks: dict[str, list[str]] = {}
        for alias, repo in sorted(Names(config).aliases(db).items()):
            symlinks.setdefault(repo.name, []).append(f"/{alias}.git")
        document = {}
        for entry in entries:
            fields: dict[str, object] = {
                "fingerprint": entry.fingerprint,
                "head": entry.head,
                "modified": int(entry.modified or 0),
                "reference": None,
            }
            description = public[entry.name].description
            if description:
                fields["description"] = description
            if entry.pool and forks_in_pool[entry.pool] > 1:
                fields["forkgroup"] = entry.pool
            if entry.name in symlinks:
                fields["symlinks"] = symlinks[entry.name]
            document[f"/{entry.name}.git"] = fields
        return gzip.compress(json.encode(document), compresslevel=3, mtime=0)


def _head(config: Config, name: str) -> str | None:
    """Return the text of a mirror's HEAD file, or None if that cannot be read."""
    try:
        return (config.mirror_path(name) / "HEAD").read_text("utf-8").strip()
    except (OSError, UnicodeError):
        return None
