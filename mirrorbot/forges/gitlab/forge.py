"""Reads GitLab's webhooks and listings."""

import base64
import hmac
import time
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from msgspec import Struct, json

from mirrorbot.config.discover import Discover
from mirrorbot.forge_events import Notification
from mirrorbot.forges import base
from mirrorbot.forges.base import Headers, OnlyFor
from mirrorbot.forges.gitlab.payloads import Kind, Push
from mirrorbot.forges.gitlab.webhooks import PAYLOADS
from mirrorbot.model import NO_ACCESS, ListedRepo
from mirrorbot.util.text import encode

SIGNED_WITHIN = 300  # seconds by which a signed request's time may differ from ours
_ALSO_OF_GROUPS = ("work_item", "issue", "note")  # such as an epic, or a comment on a group's wiki


class _Listed(Struct):
    """A project in a listing. Without a token, only the fields up to `created_at` come."""

    id: int
    path_with_namespace: str
    http_url_to_repo: str | None = None
    ssh_url_to_repo: str | None = None
    web_url: str | None = None
    description: str | None = None
    created_at: datetime | None = None
    visibility: str | None = None
    archived: bool | None = None
    forked_from_project: dict[str, object] | None = None
    repository_access_level: str | None = None
    wiki_enabled: bool | None = None
    wiki_access_level: str | None = None
    issues_access_level: str | None = None
    merge_requests_access_level: str | None = None
    builds_access_level: str | None = None
    releases_access_level: str | None = None
    public_jobs: bool | None = None
    permissions: dict[str, object] | None = None
    import_status: str | None = None
    marked_for_deletion_on: str | None = None
    marked_for_deletion_at: str | None = None

    @property
    def only_for(self) -> OnlyFor:
        """Who may read the code, where the project's being private does not tell it all."""
        if self.repository_access_level == "private":
            return "members"
        return "signed in" if self.visibility == "internal" else None

    @property
    def wiki(self) -> Literal["like the code", "members"] | None:
        """Who may read the wiki, or None if there is none."""
        if self.wiki_access_level == "disabled" or self.wiki_enabled is False:
            return None
        return "members" if self.wiki_access_level == "private" else "like the code"

    @property
    def members_only_talk(self) -> tuple[str, ...]:
        """The kinds of activity that only the project's members may see."""
        is_closed = {
            "issue": self.issues_access_level == "private",
            "pull request": self.merge_requests_access_level == "private",
            "run": self.builds_access_level == "private" or self.public_jobs is False,
            "release": self.releases_access_level == "private",
        }
        return tuple(kind for kind, closed in is_closed.items() if closed)

    @property
    def why_unusable(self) -> str | None:
        """Why the project cannot be mirrored, or None if it can."""
        if self.repository_access_level == "disabled":
            return "its repository is turned off"
        if self.marked_for_deletion_on or self.marked_for_deletion_at:
            return "it is marked for deletion"
        if self.import_status in ("scheduled", "started"):
            return "its import is not done"
        token_is_no_member = self.permissions and not any(self.permissions.values())
        if token_is_no_member and self.only_for == "members":
            return NO_ACCESS
        if not self.http_url_to_repo:
            return "it has no URL"
        return None


def _is_signed(headers: Headers, body: bytes, secret: str) -> bool:
    """Whether the request has a recent signature, in the form of Standard Webhooks."""
    sent_at = headers.get("webhook-timestamp", "")
    try:
        key = _signing_key(secret)
        if not key or abs(time.time() - int(sent_at)) > SIGNED_WITHIN:
            return False
    except (ValueError, OverflowError):
        return False
    signed = encode(f"{headers.get('webhook-id', '')}.{sent_at}.") + body
    digest = hmac.digest(key, signed, "sha256")
    expected = f"v1,{base64.b64encode(digest).decode()}"
    signatures = headers.get("webhook-signature", "").split()
    return any(base.is_same_secret(given, expected) for given in signatures)


def _signing_key(secret: str) -> bytes:
    """Decode a signing token. Any other secret is the key as it stands."""
    if secret.startswith("whsec_"):
        return base64.b64decode(secret.removeprefix("whsec_") + "==")  # it may lack its padding
    return encode(secret)


class GitLab:
    """The `Forge` for GitLab."""

    def is_authentic(self, headers: Headers, body: bytes, secret: str) -> bool:
        has_token = base.is_same_secret(headers.get("X-Gitlab-Token", ""), secret)
        return has_token or _is_signed(headers, body, secret)

    def delivery_id(self, headers: Headers) -> str | None:
        return headers.get("webhook-id") or headers.get("Idempotency-Key")

    def parse(self, headers: Headers, body: bytes) -> Notification | None:
        kind = json.decode(body, type=Kind)
        if kind.object_kind in _ALSO_OF_GROUPS and not kind.project:
            return None
        match kind.object_kind or kind.event_name:
            case "push" | "tag_push":
                push = json.decode(body, type=Push)
                update = base.ref_update(
                    push.ref, push.before, push.after, push.user_username or push.user_name
                )
                return base.notification(push.project, update)
            case name if name in PAYLOADS:
                payload = json.decode(body, type=PAYLOADS[name])
                return base.notification(payload.project, payload.event())
        return None

    def listing_paths(self, source: Discover, *, with_token: bool) -> list[list[str]]:
        name = quote(source.owner, safe="")
        query = "per_page=100&order_by=id&sort=asc"
        if not with_token and not source.include_archived:
            # Without a token, the answer does not tell which projects are archived.
            query += "&archived=false"
        return [
            [f"/groups/{name}/projects?{query}&include_subgroups=true&with_shared=false"],
            [f"/users/{name}/projects?{query}"],
        ]

    def may_be_forbidden(self, path: str) -> bool:
        return False

    def parse_listing(self, body: bytes) -> list[ListedRepo]:
        return [
            ListedRepo(
                id=each.id,
                path=each.path_with_namespace,
                clone_url=each.http_url_to_repo or "",
                ssh_url=each.ssh_url_to_repo,
                web_url=each.web_url,
                private=each.visibility not in (None, "public"),
                fork=each.forked_from_project is not None,
                archived=bool(each.archived),
                created=base.timestamp(each.created_at),
                description=each.description,
                wiki=each.wiki,
                only_for=each.only_for,
                members_only_talk=each.members_only_talk,
                unusable=each.why_unusable,
            )
            for each in json.decode(body, type=list[_Listed])
        ]
