"""Gathers the events that share a mail: a review and its comments arrive one by one."""

from collections.abc import Hashable, Iterator, Sequence

from mirrorbot.forge_events import TopicEvent
from mirrorbot.store.activity import Waiting

QUIET = 10  # seconds without a further part, after which a review counts as whole
_LONGEST_WAIT = 120  # seconds after its first part, when a review is mailed in any case


def gather(waiting: Sequence[Waiting], now: float) -> Iterator[list[Waiting]]:
    """Yield the groups of events that are ready to be mailed, with the openings of topics first.

    A group is the parts of one review, or else a single event.
    """
    endings = _last_endings(waiting)
    groups = _group(waiting)
    ways = {each.event.is_polled for each in waiting}
    if len(ways) > 1:  # a poll brings what webhooks missed, so arrival does not tell the order
        groups.sort(key=lambda group: group[0].event.happened or group[0].received)
    for group in sorted(groups, key=lambda group: not _is_opening(group[0])):
        if _is_ready(group, endings, now):
            yield group


def _group(waiting: Sequence[Waiting]) -> list[list[Waiting]]:
    """Put the parts of each review together. Any other event is a group of its own."""
    groups: dict[Hashable, list[Waiting]] = {}
    for each in waiting:
        event = each.event
        key: Hashable = each.id
        if isinstance(event, TopicEvent) and event.review is not None:
            key = (event.topic, event.login, event.review, event.confidential, each.period)
        groups.setdefault(key, []).append(each)
    return list(groups.values())


def _last_endings(waiting: Sequence[Waiting]) -> dict[str, int]:
    """Map each topic to the id of the last event that closed or merged it."""
    endings = {}
    for each in waiting:
        if isinstance(each.event, TopicEvent) and each.event.is_ending:
            endings[each.event.topic] = each.id
    return endings


def _is_ready(group: list[Waiting], endings: dict[str, int], now: float) -> bool:
    """Whether there is no reason to wait for further parts of this group."""
    first, last = group[0], group[-1]
    if not isinstance(first.event, TopicEvent) or first.event.review is None:
        return True
    if any(each.event.is_polled for each in group):  # a poll brings all parts at once
        return True
    if first.event.lacks_comments:  # it has waited for its poll, and no webhook brings more
        return True
    if endings.get(first.event.topic, 0) > last.id:  # the review is mailed before the ending
        return True
    if now - first.received > _LONGEST_WAIT:
        return True
    silence = now - last.received
    return silence >= QUIET or silence < 0  # below 0, the clock has been set back


def _is_opening(waiting: Waiting) -> bool:
    return isinstance(waiting.event, TopicEvent) and waiting.event.action == "opened"
