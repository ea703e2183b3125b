"""Stores what a webhook reported."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from mirrorbot.config import Config, Repo
from mirrorbot.forges.base import Notification
from mirrorbot.logs import printable
from mirrorbot.model import is_announced
from mirrorbot.store import events, repos
from mirrorbot.store.database import Database, transaction
from mirrorbot.urls import parse_url


class Intake:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._by_upstream: dict[object, list[Repo]] = {}
        for repo in config.repos:
            self._by_upstream.setdefault(repo.upstream.identity, []).append(repo)

    def repos_for(self, urls: Iterable[str | None]) -> list[Repo]:
        found: dict[str, Repo] = {}
        for url in filter(None, urls):
            with suppress(ValueError):
                identity = parse_url(url[:2000], remember_secrets=False).identity
                found |= {repo.name: repo for repo in self._by_upstream.get(identity, [])}
        return list(found.values())

    def store(
        self, db: Database, key: str, notification: Notification, matched: list[Repo], now: float
    ) -> bool:
        """False for a redelivery, which changes nothing."""
        with transaction(db, durable=True):
            if not events.is_first_delivery(db, key, now):
                return False
            update = notification.event
            for repo in matched:
                record = repos.register(db, repo)
                if update and is_announced(update.ref) and update.old != update.new:
                    name = update.pusher and printable(
                        self._config.pushers.get(update.pusher, update.pusher)
                    )
                    events.add(db, record.id, replace(update, pusher=name), now)
        return True
