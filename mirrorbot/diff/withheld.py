"""Decides which files' content is never shown."""

import re
from functools import lru_cache

from mirrorbot.diff.content import load
from mirrorbot.diff.trees import FILE, TREE, find_entry
from mirrorbot.globs import Matcher, is_cheap_pattern, matcher, path_matcher
from mirrorbot.objects import Objects
from mirrorbot.text import decode, encode

_MOST_RULES = 1000  # in one .gitattributes
_RULE = re.compile(r'\s*(?:"((?:[^"\\]|\\.)*)"|([^\s#!"]\S*))\s+(.*)')

# A pattern, and what it says of "generated" and of "no diff".
_Rule = tuple[Matcher, dict[str, bool]]


class Withheld:
    """By `hide_diff`, and by the .gitattributes in `tree`.

    That is the tree before the commit, so that no commit can hide its own changes.
    """

    def __init__(self, objects: Objects, hide_diff: tuple[str, ...], tree: str | None) -> None:
        self._objects = objects
        self._by_config = path_matcher(hide_diff) if hide_diff else None
        self._folders = {"": (tree, self._rules_in(tree, ""))}

    def __call__(self, path: str) -> bool:
        if self._by_config and self._by_config(path):
            return True
        if not (rules := self._folder(path[: path.rfind("/") + 1])[1]):
            return False
        state: dict[str, bool] = {}
        for folder, (matches, says) in rules:
            if matches(path[len(folder) :]):
                state |= says
        return any(state.values())

    def _folder(self, folder: str) -> tuple[str | None, list[tuple[str, _Rule]]]:
        """Its tree, and the rules of all folders down to it."""
        if folder not in self._folders:
            above = ""
            for name in folder.split("/")[:-1]:
                if (here := f"{above}{name}/") not in self._folders:
                    tree, rules = self._folders[above]
                    entry = find_entry(self._objects, tree, encode(name)) if tree else None
                    subtree = entry.id if entry and entry.mode == TREE else None
                    self._folders[here] = subtree, rules + self._rules_in(subtree, here)
                above = here
        return self._folders[folder]

    def _rules_in(self, tree: str | None, folder: str) -> list[tuple[str, _Rule]]:
        entry = find_entry(self._objects, tree, b".gitattributes") if tree else None
        if not entry or entry.type != FILE:
            return []
        return [(folder, rule) for rule in _parse(load(self._objects, entry).data or b"")]


@lru_cache(maxsize=32)
def _parse(data: bytes) -> list[_Rule]:
    rules = []
    for line in decode(data).removeprefix("\ufeff").split("\n"):
        if (found := _RULE.match(line)) and (says := _meaning(found[3].split())):
            pattern = found[2] or found[1]
            if is_cheap_pattern(pattern) and not pattern.endswith("/"):
                glob = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
                rules.append((matcher((glob,)), says))
    return rules if len(rules) <= _MOST_RULES else []  # too many to follow: all is shown


def _meaning(attributes: list[str]) -> dict[str, bool]:
    says = {}
    for attribute in attributes:
        name, _, value = attribute.lstrip("-!").partition("=")
        if name == "linguist-generated":
            says["generated"] = attribute[0] not in "-!" and value != "false"
        elif name == "diff" or attribute == "binary":
            says["no diff"] = attribute in ("-diff", "binary")
    return says
