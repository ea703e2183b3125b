"""Gitea and Forgejo, where they differ from GitHub."""

from urllib.parse import quote

from mirrorbot.forges.base import Headers, same, signature
from mirrorbot.forges.github import GitHub, Push


def _header(headers: Headers, name: str) -> str:
    return headers.get(f"X-Gitea-{name}") or headers.get(f"X-Forgejo-{name}", "")


class Gitea(GitHub):
    def is_authentic(self, headers: Headers, body: bytes, secret: str) -> bool:
        return same(_header(headers, "Signature"), signature(body, secret))

    def delivery_id(self, headers: Headers) -> str | None:
        return None  # a redelivery gets a new one

    def event_name(self, headers: Headers) -> str | None:
        return _header(headers, "Event")

    def pusher(self, push: Push) -> str | None:
        return push.pusher.login or push.sender.login

    def listing_paths(self, owner: str, *, with_private: bool) -> list[list[str]]:
        return [[f"/{kind}/{quote(owner)}/repos?limit=50"] for kind in ("orgs", "users")]
