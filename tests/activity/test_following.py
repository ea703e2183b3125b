"""Which events reach one address by `labels`."""

import pytest

from mirrorbot.activity.following import follow
from mirrorbot.config.routes import Route
from mirrorbot.config.values import Addresses, Strings
from mirrorbot.forge_events import LabelChange, TopicEvent
from mirrorbot.store.followings import Following


def route(*labels, style="full", events=("issues", "comments")):
    to = Addresses.parse("dev@example.org")
    return Route(to=to, events=Strings(events), labels=Strings(labels), style=style)


def event(story):
    """Make an event from words such as "3 +a: a b": a time, what happened, and the labels then."""
    what, _, labels = story.partition(":")
    time, action = what.split()
    change = None
    if action[0] in "+-":
        action, change = "labelled", LabelChange.of_one(action[1:], is_added=action[0] == "+")
    return TopicEvent(
        **dict.fromkeys(("actor", "title", "description", "url"), ""),
        kind="issue",
        action=action,
        happened=int(time),
        labels=None if labels == " ?" else tuple(labels.split()),
        label_change=change,
    )


def sent(routes, stories):
    """Return the stories, with a "*" before each that is mailed and a "d" for a digest."""
    following = Following()
    marked = []
    for story in stories:
        story = story.lstrip("*d")
        sending, following = follow(event(story), routes, routes, following)
        marks = {"d" if each.style == "digest" else "*" for each in sending}
        marked.append(min(marks, default="") + story)
    return marked


@pytest.mark.parametrize(
    ("pattern", "label", "matches"),
    [
        ("security", "Security", True),
        ("security", "security-ish", False),
        ("area*", "area/net/ipv6", True),
        ("priority::*", "Priority::High", True),
        ("good first issue", "Good First Issue", True),
        ("[Type] *", "[type] Bug", True),
        ("[ab]", "a", False),
        ("p?", "P1", True),
        ("\u26a0 größe", "\u26a0\ufe0f GRÖSSE", True),
    ],
)
def test_glob(pattern, label, matches):
    assert route(pattern).covers_labels([label]) == matches


@pytest.mark.parametrize("patterns", [("a", "!no"), ("!no", "a")])
def test_unwanted_label_wins_in_any_order(patterns):
    cases = [["a"], ["a", "no"], ["b"], []]
    assert list(map(route(*patterns).covers_labels, cases)) == [True, False, False, False]


@pytest.mark.parametrize(
    ("labels", "events", "words"),
    [(["a"], [], "add one to events"), (["a"], ["releases"], "add one"), (["!"], ["issues"], "!")],
)
def test_labels_that_can_have_no_effect_are_refused(labels, events, words):
    with pytest.raises(ValueError, match=words):
        route(*labels, events=events)


STORIES = {
    "opened with it": ["*1 opened: a", "2 +a: a", "*3 commented: a"],
    "overtaken opening": ["*1 +a: a", "1 opened: a", "*2 commented: a"],
    "gained": ["1 opened:", "2 commented:", "3 +x: x", "*4 +a: a x", "5 +ab: a ab x"],
    "gained with another": ["1 +x: a x", "*1 +a: a x"],
    "lost": ["*1 opened: a", "2 -a:", "3 commented:", "*4 closed:", "5 reopened:", "6 closed:"],
    "never had": ["1 opened:", "2 closed:"],
    "regained": ["*1 +a: a", "2 -a:", "*3 +a: a", "1 +a: a", "2 -a:", "3 +a: a"],
    "regained within a second": ["*1 +a: a", "2 -a:", "*2 +a: a", "2 -a:", "2 +a: a"],
    "loss that only a comment shows": ["*1 +a: a", "2 commented:", "*3 +a: a"],
    "barred": ["*1 opened: a", "2 +no: a no", "3 commented: a no", "*4 -no: a"],
    "from before": ["*1 commented: a", "2 +x: a x", "3 labelled: a x y"],
    "overtaken labelling": ["*2 commented: a", "*1 +a: a"],
    "change that is not told": ["*1 labelled: a", "1 +a: a", "2 labelled: a x"],
    "labels that are not told": ["1 commented: ?", "*2 +a: a", "*3 commented: ?"],
}


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    assert sent([route("a*", "!no")], STORIES[name]) == STORIES[name]


@pytest.mark.parametrize(
    "stories",
    [
        ["*1 opened:", "2 +x: x", "3 +no: no x", "4 commented: no x", "*5 -no: x"],
        ["1 opened: no", "*2 labelled:"],
        ["*1 commented: ?", "2 +x: x", "3 labelled: x y"],
    ],
)
def test_only_unwanted_labels(stories):
    assert sent([route("!no")], stories) == stories


@pytest.mark.parametrize(
    ("other", "stories"),
    [
        (route(), ["*1 opened:", "2 +a: a"]),
        (route("b"), ["*1 opened: b", "2 +a: a b", "3 -b: a", "*4 commented: a"]),
        (route(style="digest"), ["d1 opened:", "*2 +a: a", "3 -a:", "d4 commented:"]),
        (route("b", style="digest"), ["d1 +b: b", "2 -b:", "d3 closed:"]),
        (route("b", style="digest"), ["d1 +b: b", "*2 +a: a b"]),
    ],
)
def test_two_routes_for_one_address(other, stories):
    assert sent([route("a"), other], stories) == stories
