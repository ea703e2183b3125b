"""File names as git prints them with `core.quotePath=false`."""

import itertools
import operator
import re

_NEEDS_QUOTES = re.compile(r'[\x00-\x1f\x7f"\\]')
_ESCAPES = dict(zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


def quote(path: str) -> str:
    escaped = _NEEDS_QUOTES.sub(
        lambda found: "\\" + _ESCAPES.get(found[0], f"{ord(found[0]):03o}"), path
    )
    return path if escaped == path else f'"{escaped}"'


def moved_name(old: str, new: str) -> str:
    """`dir/{a => b}/file`: the folders that both paths share stand only once."""
    if _NEEDS_QUOTES.search(old + new):
        return f"{quote(old)} => {quote(new)}"
    before, after = old.split("/"), new.split("/")
    shared = _shared_length(before[:-1], after[:-1])
    start = sum(len(folder) + 1 for folder in before[:shared])
    # The slash that ends the shared start may also begin the shared end: `a/{ => b}/c`.
    before, after = (parts[max(shared, 1) :][::-1] for parts in (before, after))
    end = sum(len(part) + 1 for part in before[: _shared_length(before, after)])
    middle = f"{old[start : len(old) - end]} => {new[start : len(new) - end]}"
    return f"{old[:start]}{{{middle}}}{old[len(old) - end :]}" if start or end else middle


def _shared_length(one: list[str], other: list[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))
