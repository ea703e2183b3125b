"""Polls the mock GitHub, and takes its webhooks, in the test's own process."""

import json

from msgspec import json as typed_json
from multidict import CIMultiDict

from mirrorbot import load_config
from mirrorbot.activity.feeds import feeds_for
from mirrorbot.activity.intake import Intake
from mirrorbot.fleet.reconcile import reconcile, record_ids
from mirrorbot.forge_events import RunEvent
from mirrorbot.forges import FORGES
from mirrorbot.forges.client import Client
from mirrorbot.forges.pollers import POLLERS
from mirrorbot.forges.polling import Cursor, Question
from mirrorbot.forges.projects import Api, Project
from mirrorbot.store.database import opened
from mirrorbot.util.urls import parse_url
from tests.support.daemon import signed
from tests.support.github_api import TOKEN

EVERYTHING = ("issues", "pull-requests", "comments", "discussions", "releases", "jobs")


class Watcher:
    """Keeps one repository's cursors, and drops repeated events as the intake does."""

    def __init__(self, db, repo, wanted=EVERYTHING, token=TOKEN):
        self.db, self.repo, self.wanted, self.token = db, repo, wanted, token
        self.cursors = {}
        self.news = []  # also those of a poll that has failed
        self._heard = set()

    @property
    def project(self):
        api = Api(parse_url(f"{self.repo.hub.url}/api/v3"), token_in_url=self.token)
        return Project("github", api, self.repo.path, self.repo.html_url)

    def client(self):
        return Client(self.db, self.project.api)

    def poll(self):
        """Poll each feed that is wanted, and return the new events."""
        wanted = frozenset(self.wanted)
        with self.client() as client:
            for feed in feeds_for(self.project, wanted):
                stored = self.cursors.get(feed)
                cursor = typed_json.decode(stored, type=Cursor) if stored else None
                poll = POLLERS["github"].poll_for(feed)
                for findings in poll(client, Question(self.project, wanted, cursor)):
                    self.cursors[feed] = typed_json.encode(findings.cursor)
                    unheard = [event for event in findings.events if self._is_unheard(event)]
                    self.news += unheard if cursor else []
        news, self.news = self.news, []
        return news

    def told(self):
        """Poll, and return each new event in a few words."""
        return [summary(event) for event in self.poll()]

    def cost(self):
        """Poll, and return how many requests that took."""
        self.repo.hub.take_requests()
        self.poll()
        return len(self.repo.hub.take_requests())

    def _is_unheard(self, event):
        if isinstance(event, RunEvent):
            key = (event.topic, event.number, event.attempt, event.outcome, event.happened)
        else:
            head = event.head if event.action == "updated" else None
            key = (event.topic, event.action, event.identity, head)
        is_unheard = key not in self._heard
        self._heard.add(key)
        return is_unheard


def summary(event):
    if isinstance(event, RunEvent):
        return f"run {event.number} {event.outcome or 'started'}"
    return f"{event.actor} {event.action} {event.topic}"


def parsed(name, payload, forge="github"):
    """Return the event that a webhook gives, or None."""
    headers = CIMultiDict({"X-GitHub-Event": name, "X-Gitea-Event": name})
    notification = FORGES[forge].parse(headers, json.dumps(payload).encode())
    return notification and notification.event


def deliver(bot, hooks, came=0):
    """Store webhooks as the daemon does."""
    with opened(bot.data) as db:
        fleet = reconcile(load_config(bot.file), db)
        intake = Intake(fleet.config, record_ids(fleet))
        for name, payload in hooks:
            body = json.dumps(payload).encode()
            headers = CIMultiDict(signed("github", body, name))
            intake.receive(db, repr(headers), FORGES["github"].parse(headers, body), came)
