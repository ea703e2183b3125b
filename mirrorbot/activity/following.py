"""Decides which of an address's routes take an event, as far as their `labels` go.

Each event is judged by the labels of its own time. A labelling is mailed only if it makes the
address follow the topic. That is a comparison with what is stored, so it does not matter how often
a labelling is reported, or how a webhook and a poll divide one edit.

An address follows a topic to a *depth*: not at all, by digest, or by mail. A *gain* raises that
depth, and a *loss* lowers it.
"""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from mirrorbot.config.routes import Route
from mirrorbot.forge_events import TopicEvent
from mirrorbot.store.followings import BY_DIGEST, BY_MAIL, NOT_AT_ALL, Following
from mirrorbot.util.globs import label_matcher


def follow(
    event: TopicEvent, all_routes: Sequence[Route], taking: Sequence[Route], before: Following
) -> tuple[list[Route], Following]:
    """Return the routes that send an event to one address, and how it follows the topic then.

    `all_routes` name the address. `taking` are those of them whose other filters the event passes.
    """
    unfiltered = [route for route in taking if not route.labels]
    matching = [route for route in taking if route.labels and _matches(route, event, before)]
    time = _time_of(event, before)
    after = _after_any_loss(event, all_routes, before, time)
    if event.is_labelling:
        return _follow_labelling(event, matching, unfiltered, before, after)

    if event.action == "opened":
        if before.introduced is not None:  # the mail of a labelling has stood in for it
            return unfiltered, after
        if matching and time >= before.as_of:
            after = _introduced(after, matching, time)

    sending = [route for route in taking if route in unfiltered or route in matching]
    if not event.is_ending:
        return sending, _owed_an_ending(after, matching)
    # Routes that have ceased to match send it too, so that no reader takes the topic for open.
    sending = [route for route in taking if route in sending or _owes_ending(route, before)]
    return sending, replace(after, ending_depth=NOT_AT_ALL)


def _follow_labelling(
    labelling: TopicEvent,
    matching: list[Route],
    unfiltered: list[Route],
    before: Following,
    after_any_loss: Following,
) -> tuple[list[Route], Following]:
    """Do as `follow` does for a labelling, which is sent only if it is a gain."""
    time = _time_of(labelling, before)
    gaining = [route for route in matching if _is_gain(route, labelling, before)]
    is_outdated = time < before.as_of
    if is_outdated or _depth(gaining) <= (before.depth or NOT_AT_ALL):
        return [], after_any_loss
    after = _introduced(after_any_loss, gaining, time)
    # A webhook and a poll can both report one gain. Times have whole seconds, so a loss in the same
    # second can sort between the two reports, and the second would then pass for a new gain.
    is_repeat = before.introduced is not None and time <= before.introduced
    gets_topic_anyway = _depth(gaining) <= _depth(unfiltered)
    if is_repeat or gets_topic_anyway:
        return [], after
    return gaining, _owed_an_ending(after, gaining)


def _owes_ending(route: Route, following: Following) -> bool:
    """Whether the address was told of the topic in this route's way, and not yet of its ending."""
    return _depth([route]) <= following.ending_depth


def _time_of(event: TopicEvent, before: Following) -> float:
    """Return when an event happened. One without a time counts as just after what is stored."""
    return event.happened or math.nextafter(before.as_of, math.inf)


def _introduced(following: Following, routes: list[Route], time: float) -> Following:
    """Note that these routes have begun to match, so that the topic's description is due."""
    return replace(following, depth=_depth(routes), as_of=time, introduced=time)


def _depth(routes: Iterable[Route]) -> int:
    """Return the depth to which these routes make an address follow a topic."""
    depths = [BY_DIGEST if route.style == "digest" else BY_MAIL for route in routes]
    return max(depths, default=NOT_AT_ALL)


def _owed_an_ending(following: Following, sending: list[Route]) -> Following:
    """Note that these routes have told of the topic, and so must tell of its ending too."""
    return replace(following, ending_depth=max(following.ending_depth, _depth(sending)))


def _matches(route: Route, event: TopicEvent, before: Following) -> bool:
    """Whether an event passes a route's labels. If it tells none, the stored depth decides."""
    if event.labels is None and before.depth is not None:
        return _depth([route]) <= before.depth
    return route.covers_labels(event.labels or ())


def _is_gain(route: Route, labelling: TopicEvent, before: Following) -> bool:
    """Whether a labelling may be what has made its topic match a route."""
    change = labelling.label_change
    if change:
        if any(map(label_matcher(route.wanted_labels), change.added)):
            return True
        return any(map(label_matcher(route.unwanted_labels), change.removed))
    if before.depth is not None:  # the forge does not say what changed, so the depths decide
        return True
    # The earlier labels are not known. One mail too many is better than a gain that is not told.
    return bool(route.wanted_labels) and before.ending_depth == NOT_AT_ALL


def _after_any_loss(
    event: TopicEvent, routes: Sequence[Route], before: Following, time: float
) -> Following:
    """Lower the depth, if an event shows that routes have ceased to match its topic."""
    if event.labels is None or time < before.as_of:
        return before
    if time == before.as_of and not event.is_labelling:  # it may be from before the last change
        return before
    word = "issues" if event.kind == "issue" else "pull-requests"
    with_labels = [route for route in routes if route.labels and route.takes(word)]
    depth = _depth(route for route in with_labels if route.covers_labels(event.labels))
    is_first_miss = before.depth is None and depth == NOT_AT_ALL
    has_fallen = before.depth is not None and depth < before.depth
    if is_first_miss or has_fallen:
        return replace(before, depth=depth, as_of=time)
    return before
