"""GitHub. Gitea copies the shape of its payloads, so the types here serve both."""

from datetime import datetime
from urllib.parse import quote

from msgspec import Struct, field, json

from mirrorbot.forges.base import (
    Headers,
    Notification,
    ObjectId,
    RefName,
    pushed,
    same,
    seconds,
    signature,
)
from mirrorbot.model import ListedRepo


class User(Struct):
    login: str | None = None
    name: str | None = None


class Repository(Struct):
    clone_url: str | None = None
    ssh_url: str | None = None
    git_url: str | None = None
    html_url: str | None = None

    @property
    def urls(self) -> tuple[str | None, ...]:
        return self.clone_url, self.ssh_url, self.git_url, self.html_url


class _Payload(Struct, kw_only=True):
    repository: Repository
    sender: User = field(default_factory=User)


class Push(_Payload, kw_only=True):
    ref: RefName
    before: ObjectId
    after: ObjectId
    pusher: User = field(default_factory=User)


class _Listed(Struct):
    id: int
    full_name: str
    clone_url: str
    private: bool = False
    internal: bool = False
    fork: bool = False
    archived: bool = False
    ssh_url: str | None = None
    html_url: str | None = None
    created_at: datetime | None = None


class GitHub:
    def is_authentic(self, headers: Headers, body: bytes, secret: str) -> bool:
        return same(headers.get("X-Hub-Signature-256", ""), f"sha256={signature(body, secret)}")

    def delivery_id(self, headers: Headers) -> str | None:
        return headers.get("X-GitHub-Delivery")

    def event_name(self, headers: Headers) -> str | None:
        return headers.get("X-GitHub-Event")

    def pusher(self, push: Push) -> str | None:
        return push.pusher.name or push.sender.login

    def parse(self, headers: Headers, body: bytes) -> Notification | None:
        match self.event_name(headers):
            case "push":
                push = json.decode(body, type=Push)
                update = pushed(push.ref, push.before, push.after, self.pusher(push))
                return Notification(push.repository.urls, update)
            case "create" | "delete":
                return Notification(json.decode(body, type=_Payload).repository.urls)
        return None

    def listing_paths(self, owner: str, *, with_private: bool) -> list[list[str]]:
        # Oldest first, so that a repository made meanwhile shifts no page.
        query = "per_page=100&sort=created&direction=asc"
        own = [f"/user/repos?{query}&affiliation=owner"] if with_private else []
        return [
            [f"/orgs/{quote(owner)}/repos?{query}&type=all"],
            [f"/users/{quote(owner)}/repos?{query}", *own],
        ]

    def parse_listing(self, body: bytes) -> list[ListedRepo]:
        return [
            ListedRepo(
                id=each.id,
                path=each.full_name,
                clone_url=each.clone_url,
                ssh_url=each.ssh_url,
                web_url=each.html_url,
                private=each.private or each.internal,
                fork=each.fork,
                archived=each.archived,
                created=seconds(each.created_at),
            )
            for each in json.decode(body, type=list[_Listed])
        ]
