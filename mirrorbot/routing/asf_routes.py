"""The routes that a repository's .asf.yaml asks for, as far as the operator allows them."""

from collections.abc import Iterator

from mirrorbot.config.routes import Route
from mirrorbot.config.values import Address, Addresses, Strings
from mirrorbot.model import AsfSettings

EVENTS = {"commits": ("commits", "tags"), "pullrequests": ("pull-requests",), "jobs": ("jobs",)}


def _is_allowed(email: str, domains: tuple[str, ...]) -> bool:
    local, _, domain = email.lower().rpartition("@")
    relays = "%" in local or "!" in local  # old ways to have a server pass mail on elsewhere
    return not relays and any(f".{domain}".endswith(f".{each.lower()}") for each in domains)


def routes(settings: AsfSettings, domains: tuple[str, ...]) -> list[Route]:
    return [
        Route(
            to=Addresses([Address(email)]),
            events=Strings(("commits",) if pattern else EVENTS[key]),
            paths=Strings([pattern] if pattern else []),
        )
        for key, pattern, email in settings.entries
        if _is_allowed(email, domains)
    ]


def complaints(settings: AsfSettings, domains: tuple[str, ...]) -> Iterator[str]:
    if settings.error:
        yield f".asf.yaml is not usable, so its last good settings stay: {settings.error}"
    if refused := sorted(
        {email for *_, email in settings.entries if not _is_allowed(email, domains)}
    ):
        yield f".asf.yaml names addresses outside allowed_domains: {', '.join(refused[:5])}"
