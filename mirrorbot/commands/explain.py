"""`explain`: who would get an update, and why."""

import json
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import Struct

from mirrorbot.activity.arrival import why_none_arrives
from mirrorbot.commands.revisions import configured_rules, full_name, open_mirror, range_push
from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.config.repos import RepoSettings
from mirrorbot.config.routes import LABELLED_EVENTS, Route
from mirrorbot.config.values import Address, Addresses, Duration, spell_duration
from mirrorbot.history.graph import Graph
from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.scratch import temporary_scratch
from mirrorbot.objects import Objects
from mirrorbot.routing.rules import Audience, Rule, audiences, push_event, refusal
from mirrorbot.routing.selection import Selector, fullest
from mirrorbot.util.text import count
from mirrorbot.views.builder import ViewBuilder

_MAILDIR = "the Maildir"  # which gets the mail that has no address
_as_toml = partial(json.dumps, default=str, ensure_ascii=False)


def explain(
    config: Config, name: str, revisions: tuple[str, str] | None, ref: str | None, event: str | None
) -> Iterator[str]:
    """Yield the lines that say who would get a push or an event, and why.

    With no revisions, they are about any update of the ref.
    """
    (repo,) = config.select([name])
    has_only_a_name = not (revisions or ref or event)
    if has_only_a_name or config.layers.matching(name):
        yield f"Settings of {name}:"
        yield from _settings(config, repo)
    if revisions or Mirror(config.mirror_path(name)).exists():
        objects = open_mirror(config, name)
        yield from _routing(config, repo, objects, revisions, ref, event)
    else:  # before the first sync, an empty repository stands in for the mirror
        with temporary_scratch() as scratch:
            yield from _routing(config, repo, scratch.objects, None, ref or "main", event)


def _routing(
    config: Config,
    repo: Repo,
    objects: Objects,
    revisions: tuple[str, str] | None,
    ref: str | None,
    event: str | None,
) -> Iterator[str]:
    """Yield each rule's verdict, and then the recipients that result."""
    ref = full_name(objects, ref)
    event = event or push_event(ref)
    rules = configured_rules(config, repo)
    if not repo.notify:
        yield f"Nobody: {repo.name} has notify = false."
        return
    graph = Graph(objects)
    with ViewBuilder(graph, repo, {}) as views:
        selector = None
        if revisions:
            push, known = range_push(graph, ref, revisions)
            selector = Selector(
                graph, known, [push], objects.head(), views.paths_of, views.is_clean_merge
            )
        obstacle = why_none_arrives(config, repo, event)
        question = _Question(event, ref, selector, obstacle)
        yield f"Rules for {event} on {ref} in {repo.name}:"
        for rule in rules:
            addresses = ", ".join(_names(rule.route.to))
            yield f"  {rule.origin} ({addresses}): {question.verdict(rule)}"
        if obstacle:
            yield f"Nothing can arrive: {obstacle}."
        yield "Recipients, if it could:" if obstacle else "Recipients:"
        yield from question.recipients(rules) or ["  nobody"]


class _Question(Struct, frozen=True):
    """The push or event that the operator asks about."""

    event: str
    ref: str
    selector: Selector | None  # None: any update of the ref
    obstacle: str | None  # why no such event can arrive

    def verdict(self, rule: Rule) -> str:
        """Say whether this rule alone would send mail: in what form, or why not."""
        why_not = rule.excluded or refusal(rule.route, self.event, self.ref)
        if why_not:
            return f"no, {why_not}"
        if self.obstacle:
            return "no, nothing can arrive"
        mail = self._mail_for(Audience((), (rule.route,)))
        return f"yes, {mail}" if mail else "no, no commit touches its paths"

    def recipients(self, rules: list[Rule]) -> list[str]:
        """Return a line for each address that would get mail."""
        lines = []
        for audience in audiences(rules):
            mail = self._mail_for(audience)
            if mail:
                names = _names(audience.addresses) or [_MAILDIR]
                lines += [f"  {name}: {mail}" for name in names]
        return lines

    def _mail_for(self, audience: Audience) -> str | None:
        """Say what an audience would get, or return None if it would get nothing."""
        if self.selector:
            selection = next(self.selector.select(audience), None)
            if not selection:
                return None
            return f"style {selection.style}, {count(len(selection.commits), 'commit')}"
        taking = [route for route in audience.routes if not refusal(route, self.event, self.ref)]
        if not taking:
            return None
        style = f"style {fullest(taking).style}"
        if self.event in LABELLED_EVENTS and any(route.labels for route in taking):
            conditions = [_conditions(route) for route in taking]
            if not all(conditions):  # one route takes it in any case
                return style
            return f"{style}, if it " + "; or if it ".join(conditions)
        if not all(route.paths for route in taking):
            return style
        paths = [path for route in taking for path in route.paths]
        return f"{style}, if it touches {', '.join(paths)}"


def _conditions(route: Route) -> str:
    """Say what a route's `labels` and `paths` ask of an issue or a pull request."""
    parts = []
    if route.wanted_labels:
        parts.append(f"has the label {' or '.join(map(_as_toml, route.wanted_labels))}")
    if route.unwanted_labels:
        parts.append(f"has no label {' or '.join(map(_as_toml, route.unwanted_labels))}")
    if route.paths:
        parts.append(f"touches {', '.join(route.paths)}")
    return " and ".join(parts)


def _names(addresses: Iterable[Address]) -> list[str]:
    return [address.email or _MAILDIR for address in addresses]


def _settings(config: Config, repo: Repo) -> Iterator[str]:
    """Yield a line for each setting that a table has set. All others have their defaults."""
    places = _places(config, repo)
    for key in RepoSettings.__struct_fields__:
        value = getattr(repo, key)
        if key not in places or value is None:
            continue
        if isinstance(value, Addresses):
            value = value.for_repo(repo.name)
        elif isinstance(value, Duration):
            value = spell_duration(value)
        yield f"  {key} = {_as_toml(value)}, by {places[key]}"


def _places(config: Config, repo: Repo) -> dict[str, str]:
    """Map each of the repository's settings to where it got its value."""
    layers = config.layers
    is_discovered = isinstance(repo, DiscoveredRepo)
    own = layers.own[repo.source if isinstance(repo, DiscoveredRepo) else repo.name]
    places = dict.fromkeys(layers.defaults.keys, layers.defaults.place)
    places |= dict.fromkeys(own.keys, own.place)

    if repo.private:
        closed_by = "the forge" if _is_closed_on_forge(repo) else "an earlier config"
        places.setdefault("private", closed_by)
        # Only a `[[repo]]` with a `to` of its own keeps its recipients when it is private.
        if is_discovered or "to" not in own.keys:
            has_private_to = "private_to" in own.keys
            places["to"] = f"private_to in {own.place}" if has_private_to else "being private"

    overridden = layers.changes(
        repo.name, repo.private, stays_private=bool(repo.private), listed=not is_discovered
    )
    for key, (_value, place) in overridden.items():
        places[key] = place
    unused_key = "push_to" if repo.private else "private_push_to"
    places.pop(unused_key, None)
    return places


def _is_closed_on_forge(repo: Repo) -> bool:
    return isinstance(repo, DiscoveredRepo) and bool(repo.closed_on_forge)
