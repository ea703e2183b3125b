"""GitLab."""

from datetime import datetime
from urllib.parse import quote

from msgspec import Struct, json

from mirrorbot.forges.base import Headers, Notification, ObjectId, RefName, pushed, same, seconds
from mirrorbot.model import ListedRepo


class _Project(Struct):
    git_http_url: str | None = None
    git_ssh_url: str | None = None
    web_url: str | None = None

    @property
    def urls(self) -> tuple[str | None, ...]:
        return self.git_http_url, self.git_ssh_url, self.web_url


class _Kind(Struct):
    object_kind: str | None = None
    event_name: str | None = None  # a system hook may have only this


class _Push(Struct):
    project: _Project
    ref: RefName
    before: ObjectId
    after: ObjectId
    user_username: str | None = None
    user_name: str | None = None


class _Listed(Struct):
    id: int
    path_with_namespace: str
    http_url_to_repo: str
    visibility: str = "public"  # left out for anonymous callers, who see nothing else
    archived: bool = False
    forked_from_project: dict[str, object] | None = None
    ssh_url_to_repo: str | None = None
    web_url: str | None = None
    created_at: datetime | None = None


class GitLab:
    def is_authentic(self, headers: Headers, body: bytes, secret: str) -> bool:
        return same(headers.get("X-Gitlab-Token", ""), secret)

    def delivery_id(self, headers: Headers) -> str | None:
        return headers.get("Idempotency-Key")

    def parse(self, headers: Headers, body: bytes) -> Notification | None:
        kind = json.decode(body, type=_Kind)
        match kind.object_kind or kind.event_name:
            case "push" | "tag_push":
                push = json.decode(body, type=_Push)
                pusher = push.user_username or push.user_name
                return Notification(
                    push.project.urls, pushed(push.ref, push.before, push.after, pusher)
                )
        return None

    def listing_paths(self, owner: str, *, with_private: bool) -> list[list[str]]:
        name, query = quote(owner, safe=""), "per_page=100&order_by=id&sort=asc"
        return [
            [f"/groups/{name}/projects?{query}&include_subgroups=true&with_shared=false"],
            [f"/users/{name}/projects?{query}"],
        ]

    def parse_listing(self, body: bytes) -> list[ListedRepo]:
        return [
            ListedRepo(
                id=each.id,
                path=each.path_with_namespace,
                clone_url=each.http_url_to_repo,
                ssh_url=each.ssh_url_to_repo,
                web_url=each.web_url,
                private=each.visibility != "public",
                fork=each.forked_from_project is not None,
                archived=each.archived,
                created=seconds(each.created_at),
            )
            for each in json.decode(body, type=list[_Listed])
        ]
