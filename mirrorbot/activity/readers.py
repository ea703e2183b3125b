"""Finds the addresses that get the mail about an event."""

from collections.abc import Callable

from msgspec import Struct

from mirrorbot.activity.following import follow
from mirrorbot.activity.news import News
from mirrorbot.config import Config, Repo
from mirrorbot.config.routes import Route
from mirrorbot.config.values import Address
from mirrorbot.forge_events import TopicEvent
from mirrorbot.model import BRANCHES, AsfSettings
from mirrorbot.routing.asf_subjects import custom_subject
from mirrorbot.routing.rules import ASF_YAML, refusal, rules_for
from mirrorbot.routing.selection import fullest
from mirrorbot.store.followings import Following
from mirrorbot.util.globs import path_matcher


class Reader(Struct, frozen=True):
    """An address that gets the news, and in what form."""

    address: Address
    routes: tuple[Route, ...]  # those that take the event
    subject: str | None  # from `.asf.yaml`, in place of the usual one

    @property
    def route(self) -> Route:
        """The route whose style the mail has."""
        return fullest(self.routes)


class Readership(Struct, frozen=True):
    """All who get one piece of news, and what is to be stored with their mail."""

    readers: list[Reader]
    followings: dict[Address, Following]  # those that the news has changed


def find_readers(
    config: Config,
    repo: Repo,
    settings: AsfSettings,
    news: News,
    following_of: Callable[[Address], Following],
) -> Readership:
    """List each address that a route sends this news to, once."""
    topic_event = news.event if isinstance(news.event, TopicEvent) else None
    routes: dict[Address, list[Route]] = {}
    asf_routes: set[Route] = set()
    for rule in rules_for(config, repo, settings, about=topic_event):
        if rule.excluded:
            continue
        for address in rule.route.to:
            routes.setdefault(address, []).append(rule.route)
        if rule.origin == ASF_YAML:
            asf_routes.add(rule.route)

    found = Readership([], {})
    for address, its_routes in routes.items():
        taking = [route for route in its_routes if _takes(route, news)]
        if topic_event and _depends_on_labels(topic_event, its_routes):
            before = following_of(address)
            taking, after = follow(topic_event, its_routes, taking, before)
            if after != before:
                found.followings[address] = after
        elif topic_event and topic_event.is_labelling:
            continue  # a labelling is news only to a route with `labels`
        if not taking:
            continue
        subject = None
        if topic_event and asf_routes.intersection(taking):
            subject = custom_subject(settings, topic_event, repo.name, address.email)
        found.readers.append(Reader(address, tuple(taking), subject))
    return found


def _depends_on_labels(event: TopicEvent, routes: list[Route]) -> bool:
    return event.kind in ("issue", "pull request") and any(route.labels for route in routes)


def _takes(route: Route, news: News) -> bool:
    """Whether the route's events, branches, users and paths all let this news through."""
    event = news.event
    ref = BRANCHES + event.branch if event.branch else ""
    if not news.routed_as or refusal(route, news.routed_as, ref):
        return False
    if isinstance(event, TopicEvent):
        # Only a labelling has an `author`. Its mail stands for the opening, so that is who counts.
        user = event.author or event.login or event.actor
        if not route.covers_user(user):
            return False
    if event.kind == "commit" and not route.covers_labels(()):  # a commit has no labels
        return False
    if not route.paths or news.paths is None:
        return True
    return any(map(path_matcher(route.paths), news.paths))
