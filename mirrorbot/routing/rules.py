"""Gathers what applies to one repository: its own `to`, the routes, and its .asf.yaml."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.config import Config, Repo
from mirrorbot.config.routes import Route
from mirrorbot.config.values import Address, Addresses
from mirrorbot.forge_events import TopicEvent
from mirrorbot.model import BRANCHES, AsfSettings, short_name
from mirrorbot.routing import asf_routes

# Stands for the Maildir, which gets the mail where nobody else is named.
NOBODY = Address("")
ASF_YAML = ".asf.yaml"


class Rule(Struct, frozen=True):
    """A route as it applies to one repository."""

    origin: str  # where the operator finds it
    route: Route
    excluded: str | None = None  # why it does not apply to this repository


class Audience(Struct, frozen=True):
    """Addresses that the same routes name, and that so get the same mail."""

    addresses: tuple[Address, ...]
    routes: tuple[Route, ...]

    def routes_taking(self, ref: str) -> list[Route]:
        """Return those of its routes that get the pushes to this ref."""
        return [route for route in self.routes if not refusal(route, push_event(ref), ref)]


def own_rule(repo: Repo) -> Rule:
    """Make the rule for the repository's own `to`, or for the Maildir if that is empty."""
    route = Route(
        to=repo.to.for_repo(repo.name) or Addresses([NOBODY]),
        skip_clean_merges=repo.skip_clean_merges,
        skip_same_patches=repo.skip_same_patches,
    )
    return Rule("to", route)


def rules_for(
    config: Config, repo: Repo, *settings: AsfSettings, about: TopicEvent | None = None
) -> list[Rule]:
    """Return a repository's rules, with those that are excluded and why.

    `settings` are versions of its .asf.yaml, whose lists for talk depend on the event `about`.
    """
    if not repo.notify:
        return []
    rules = []
    if repo.to or mails_only_the_maildir(config, repo):
        rules.append(own_rule(repo))
    rules.extend(_route_rules(config, repo))
    if repo.asf_yaml:
        rules.extend(_asf_rules(repo, settings, about))
    return rules


def mails_only_the_maildir(config: Config, repo: Repo) -> bool:
    """Whether the Maildir gets the repository's mail even if it has no `to`."""
    return not (config.sends_mail or config.routes or repo.asf_yaml)


def asf_events(repo: Repo, settings: AsfSettings) -> set[str]:
    """Return the kinds of activity for which a repository's .asf.yaml has a list in use."""
    if not repo.notify or not repo.asf_yaml or repo.private:
        return set()
    return asf_routes.activity_events(settings, repo.allowed_domains)


def has_readers(config: Config, repo: Repo) -> bool:
    """Whether anyone may get the repository's mail. An .asf.yaml can name readers at any time."""
    return repo.asf_yaml or bool(audiences(rules_for(config, repo)))


def _route_rules(config: Config, repo: Repo) -> Iterator[Rule]:
    for number, route in enumerate(config.routes, 1):
        excluded = None
        if not route.covers_repo(repo.name):
            excluded = f"repos does not match {repo.name}"
        elif repo.private and not route.include_private:
            excluded = f"{repo.name} is private, and include_private is not set"
        to = route.to.for_repo(repo.name)
        if to is not route.to:  # a copy is checked anew, so none is made without need
            route = replace(route, to=to)
        yield Rule(f"[[route]] #{number}", route, excluded)


def _asf_rules(repo: Repo, versions: Iterable[AsfSettings], about: TopicEvent | None) -> list[Rule]:
    routes = []
    for settings in versions:
        routes += asf_routes.routes(settings, repo.allowed_domains, about)
    excluded = f"{repo.name} is private" if repo.private else None
    return [Rule(ASF_YAML, route, excluded) for route in dict.fromkeys(routes)]


def audiences(rules: Iterable[Rule]) -> list[Audience]:
    """Group the addresses of the rules that apply by the routes that name them."""
    by_address: dict[Address, dict[Route, None]] = {}  # each inner dict is an ordered set
    for rule in rules:
        if rule.excluded:
            continue
        for address in rule.route.to:
            by_address.setdefault(address, {})[rule.route] = None
    by_routes: dict[tuple[Route, ...], list[Address]] = {}
    for address, routes in by_address.items():
        addresses = by_routes.setdefault(tuple(routes), [])
        if address != NOBODY:
            addresses.append(address)
    return [Audience(tuple(addresses), routes) for routes, addresses in by_routes.items()]


def wants_html(repo: Repo, routes: Iterable[Route]) -> bool:
    """Whether any of an address's routes asks for HTML. One that does not say follows the repo."""
    return any(repo.html if route.html is None else route.html for route in routes)


def refusal(route: Route, event: str, ref: str) -> str | None:
    """Say why the route does not take this kind of event on this ref, or return None if it does."""
    if not route.takes(event):
        return f"events does not have {event}"
    if ref.startswith(BRANCHES) and not route.covers_branch(short_name(ref)):
        return f"branches does not match {short_name(ref)}"
    return None


def push_event(ref: str) -> str:
    """Return what a route's `events` calls a push to this ref."""
    return "commits" if ref.startswith(BRANCHES) else "tags"
