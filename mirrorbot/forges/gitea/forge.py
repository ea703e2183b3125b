"""Gitea and Forgejo, where they differ from GitHub."""

from urllib.parse import quote

from msgspec import json
from msgspec.structs import replace

from mirrorbot.config.discover import Discover
from mirrorbot.forge_events import Notification, RunEvent, TopicEvent
from mirrorbot.forges.base import Headers, OnlyFor, is_same_secret, notification, signature
from mirrorbot.forges.gitea.webhooks import (
    FORGEJO_RUN_EVENTS,
    DeletePayload,
    ForgejoRunPayload,
    GiteaRunPayload,
    TopicPayload,
)
from mirrorbot.forges.github.forge import GitHub, Listed
from mirrorbot.forges.github.webhooks import Payload, Push
from mirrorbot.model import NO_ACCESS


def _header(headers: Headers, name: str) -> str:
    return headers.get(f"X-Gitea-{name}") or headers.get(f"X-Forgejo-{name}", "")


class Gitea(GitHub):
    """The `Forge` for Gitea and Forgejo."""

    def is_authentic(self, headers: Headers, body: bytes, secret: str) -> bool:
        return is_same_secret(_header(headers, "Signature"), signature(body, secret))

    def delivery_id(self, headers: Headers) -> str | None:
        return None  # a redelivery gets a new one

    def event_name(self, headers: Headers) -> str | None:
        return _header(headers, "Event")

    def pusher(self, push: Push) -> str | None:
        return push.pusher.login or push.sender.login

    def parse(self, headers: Headers, body: bytes) -> Notification | None:
        name = self.event_name(headers)
        if name == "delete":
            deletion = json.decode(body, type=DeletePayload)
            repo = deletion.repository
            return Notification(repo.urls, deletion.update(), repo.private, repo.id)
        if name in FORGEJO_RUN_EVENTS:
            run = json.decode(body, type=ForgejoRunPayload).run
            if not run.repository:
                raise ValueError("its run has no repository")
            return notification(run.repository, run.event())

        return self._parse_like_github(headers, body)

    def _parse_like_github(self, headers: Headers, body: bytes) -> Notification | None:
        """Read a webhook as if it were GitHub's, and then add what only Gitea's says."""
        found = super().parse(headers, body)
        if found and isinstance(found.event, TopicEvent):
            amended = json.decode(body, type=TopicPayload).amend(found.event)
            return replace(found, event=amended)
        if found and isinstance(found.event, RunEvent):
            happened = json.decode(body, type=GiteaRunPayload).workflow_run.happened
            return replace(found, event=replace(found.event, happened=happened))
        if not found and self.event_name(headers) in ("pull_request", "issues"):
            step = json.decode(body, type=TopicPayload).own_step()
            return notification(json.decode(body, type=Payload).repository, step)
        return found

    def listing_paths(self, source: Discover, *, with_token: bool) -> list[list[str]]:
        owner = quote(source.owner)
        return [[f"/orgs/{owner}/repos?limit=50"], [f"/users/{owner}/repos?limit=50"]]

    def may_be_forbidden(self, path: str) -> bool:
        return path.startswith("/orgs/")  # by the token's scopes, even if the owner is a user

    def only_for(self, repo: Listed) -> OnlyFor:
        """Say who may read a repository that is not private itself, but whose owner is hidden."""
        if repo.private or not repo.owner:
            return None
        if repo.owner.visibility == "limited":
            return "signed in"
        if repo.owner.visibility == "private":
            return "members"
        return None

    def why_unusable(self, repo: Listed) -> str | None:
        reason = super().why_unusable(repo)
        if reason:
            return reason
        if repo.has_code is False:
            return "its code unit is turned off"
        if repo.permissions and repo.permissions.get("pull") is False:
            return NO_ACCESS
        return None
