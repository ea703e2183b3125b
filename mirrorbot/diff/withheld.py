"""Decides which files' content is never shown."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property, lru_cache

from msgspec import Struct

from mirrorbot.diff.content import Content, load
from mirrorbot.diff.copies import HideDiffFiles, Originals, is_trivial
from mirrorbot.diff.leaks import leak_in_patch
from mirrorbot.diff.trees import FILE, TREE, Entry, find_entry
from mirrorbot.model import Commit
from mirrorbot.objects import Objects
from mirrorbot.util.globs import Matcher, is_cheap_pattern, matcher
from mirrorbot.util.leaks import kind_of_leak
from mirrorbot.util.text import decode, encode

_MOST_RULES = 1000  # in one .gitattributes
_RULE = re.compile(r'\s*(?:"(?P<quoted>(?:[^"\\]|\\.)*)"|(?P<bare>[^\s#!"]\S*))\s+(?P<rest>.*)')


class _Rule(Struct, frozen=True):
    """A line of a .gitattributes that bears on what is shown."""

    matches: Matcher
    flags: dict[str, bool]  # what it says of "generated" and of "no diff"


class _Folder(Struct, frozen=True):
    """A folder's tree, and the rules of all folders down to it."""

    tree: str | None
    rules: list[tuple[str, _Rule]]  # each with the folder that its pattern is relative to


class Withheld:
    """Decides which files of a commit, or of a range of commits, are withheld."""

    def __init__(
        self,
        objects: Objects,
        hidden: HideDiffFiles | None,
        commits: Sequence[Commit],
        tree: str | None,
        *,
        secrets: bool,
    ) -> None:
        """Follow `hide_diff` as it applies to `commits`, and the .gitattributes in `tree`.

        That is the tree before the change, so that no commit's attributes hide its own changes.
        `hidden` is None for a repository without `hide_diff`. `secrets` is `withhold_secrets`.
        """
        self._objects = objects
        self._hidden = hidden
        self._commits = commits
        self._secrets = secrets
        self._moved: frozenset[str] = frozenset()
        self._folders = {"": _Folder(tree, self._rules_in(tree, ""))}

    def for_merge(self, objects: Objects, moved: frozenset[str]) -> "Withheld":
        """Return the same rules for an automatic merge, whose files are in `objects`.

        The paths in `moved` are withheld too.
        """
        wider = copy(self)
        wider._objects = objects
        wider._moved = moved
        return wider

    def has_file(self, new: Entry, olds: Sequence[Entry] = (), *, copied: bool = False) -> bool:
        """Say whether a file is withheld, given its new version and those that it comes from.

        Every patch and every page of a file asks here. Old versions count by content too,
        since a patch shows them in its removed lines and its context.
        """
        if self.has_path(decode(new.path)):
            return True
        for old in olds:
            if old.path != new.path and self._passes_on(old, copied=copied):
                return True
        originals = self._originals
        if originals is None:
            return False
        return any(originals.has_copy(self._objects, version) for version in (new, *olds))

    def leak_in_patch(self, patch: str, versions: Iterable[Content]) -> str | None:
        """Return the kind of a secret for which a patch between these versions is withheld."""
        return leak_in_patch(patch, versions) if self._secrets else None

    def leak_in_file(self, entry: Entry) -> str | None:
        """Return the kind of a secret for which a file is withheld where all of it would show."""
        if not self._secrets:
            return None
        return kind_of_leak(decode(load(self._objects, entry).data or b""))

    def _passes_on(self, source: Entry, *, copied: bool) -> bool:
        """Say whether a file that git finds renamed or copied from `source` is withheld for it."""
        if not self.has_path(decode(source.path)):
            return False
        # git pairs any two equal files, even empty ones that have nothing to do with each other.
        if copied:
            return not is_trivial(self._objects, source)
        return load(self._objects, source).size > 0

    @cached_property
    def _originals(self) -> Originals | None:
        return self._hidden.originals(self._commits) if self._hidden else None

    def has_path(self, path: str) -> bool:
        """Say whether a path is withheld whatever its content."""
        if path in self._moved or (self._hidden and self._hidden.has_path(path)):
            return True
        parent = path[: path.rfind("/") + 1]
        flags: dict[str, bool] = {}
        for folder, rule in self._folder(parent).rules:  # a later rule overrides an earlier one
            if rule.matches(path[len(folder) :]):
                flags |= rule.flags
        return any(flags.values())

    def _folder(self, path: str) -> _Folder:
        """Return the folder at `path`, which ends in a slash. Those above it are read first."""
        if path not in self._folders:
            above = ""
            for name in path.split("/")[:-1]:
                here = f"{above}{name}/"
                if here not in self._folders:
                    self._folders[here] = self._read_folder(self._folders[above], name, here)
                above = here
        return self._folders[path]

    def _read_folder(self, parent: _Folder, name: str, path: str) -> _Folder:
        entry = find_entry(self._objects, parent.tree, encode(name)) if parent.tree else None
        tree = entry.id if entry and entry.mode == TREE else None
        return _Folder(tree, parent.rules + self._rules_in(tree, path))

    def _rules_in(self, tree: str | None, folder: str) -> list[tuple[str, _Rule]]:
        """Read the rules of one folder's own .gitattributes."""
        entry = find_entry(self._objects, tree, b".gitattributes") if tree else None
        if not entry or entry.type != FILE:
            return []
        return [(folder, rule) for rule in _parse_rules(load(self._objects, entry).data or b"")]


@lru_cache(maxsize=32)
def _parse_rules(data: bytes) -> list[_Rule]:
    """Parse a .gitattributes."""
    rules = []
    for line in decode(data).removeprefix("\ufeff").split("\n"):
        found = _RULE.match(line)
        if not found:
            continue
        flags = _flags_of(found["rest"].split())
        pattern = found["bare"] or found["quoted"]
        if flags and is_cheap_pattern(pattern) and not pattern.endswith("/"):
            glob = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
            rules.append(_Rule(matcher((glob,)), flags))
    if len(rules) > _MOST_RULES:  # too many to follow: all is shown
        return []
    return rules


def _flags_of(attributes: list[str]) -> dict[str, bool]:
    """Read whether attributes turn "generated" and "no diff" on or off, where they do either."""
    flags = {}
    for attribute in attributes:
        name, _, value = attribute.lstrip("-!").partition("=")
        if name == "linguist-generated":
            flags["generated"] = not attribute.startswith(("-", "!")) and value != "false"
        elif name == "diff" or attribute == "binary":
            flags["no diff"] = attribute in ("-diff", "binary")
    return flags
