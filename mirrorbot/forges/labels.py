"""Works out which labels a topic had at each of the events that one poll finds.

A poll sees only the present labels, and a list of their changes.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from mirrorbot.forge_events import LabelChange, TopicEvent

_ONE_EDIT = 1  # seconds between changes of labels that one click may have made
_WITH_THE_OPENING = 2  # seconds after an opening in which the forge adds the labels of its form


def with_past_labels(events: Sequence[TopicEvent], listed: Iterable[str]) -> list[TopicEvent]:
    """Give each of a topic's events the labels of its time, and join the labellings of one edit.

    `events` are oldest first, with a labelling for each change. `listed` has the topic's labels
    as the poll saw them, which may be before the last changes.
    """
    # Go forward to the labels after the last change, and from there back through the events.
    labels = set(listed)
    for event in events:
        if event.label_change:
            labels = event.label_change.applied_to(labels)

    newest_first = []
    for event in reversed(_with_edits_joined(events)):
        newest_first.append(replace(event, labels=tuple(sorted(labels))))
        if event.label_change:
            labels = event.label_change.undone_in(labels)
    found = newest_first[::-1]

    if len(found) > 1 and _came_with_the_opening(found[0], found[1]):
        found[0] = replace(found[0], labels=found[1].labels)
    return found


def _with_edits_joined(events: Sequence[TopicEvent]) -> list[TopicEvent]:
    """Join the labellings that one click has made.

    Otherwise, swapping one wanted label for another would look like a loss and then a gain.
    """
    joined: list[TopicEvent] = []
    for event in events:
        last = joined[-1] if joined else None
        earlier = last.label_change if last else None
        later = event.label_change
        if last and earlier and later and _is_one_act(last, event, _ONE_EDIT):
            change = _net_change(earlier, later)
            joined[-1] = replace(event, label_change=change)
        else:
            joined.append(event)
    return joined


def _net_change(first: LabelChange, second: LabelChange) -> LabelChange:
    """Return what two changes come to. A label that is added and removed again is in neither."""
    removed = dict.fromkeys(first.removed + second.removed)
    added = dict.fromkeys(first.added + second.added)
    undone = set(first.added) & set(second.removed)
    undone |= set(first.removed) & set(second.added)
    return LabelChange(
        added=tuple(label for label in added if label not in undone),
        removed=tuple(label for label in removed if label not in undone),
    )


def _came_with_the_opening(first: TopicEvent, second: TopicEvent) -> bool:
    """Whether the second event sets the labels with which the first has opened the topic."""
    is_pair = first.action == "opened" and second.is_labelling
    return is_pair and _is_one_act(first, second, _WITH_THE_OPENING)


def _is_one_act(first: TopicEvent, second: TopicEvent, seconds: float) -> bool:
    """Whether one person has caused both events, within that time."""
    gap = (second.happened or 0) - (first.happened or 0)
    return first.actor == second.actor and gap <= seconds
