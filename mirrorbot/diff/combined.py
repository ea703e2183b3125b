"""The hunks of a merge against all its parents at once, as `git show --cc` prints them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby

from mirrorbot.diff.content import line_patch

_CONTEXT = 3
_HEADING_BYTES = 40
_LARGEST_ALIGNMENT = 10**8  # lines times lines; past it, a line may be shown as removed twice
_RANGES = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")

# A line that the merge lacks, and a bit for each parent that has it.
Removed = tuple[bytes, int]


@dataclass(slots=True)
class _Place:
    """A line of the merge, with what was removed just above it. The last place has no line."""

    line: bytes | None
    added: int = 0  # a bit for each parent that lacks the line
    removed: list[Removed] = field(default_factory=list)

    def versions(self) -> set[int]:
        return {self.added, *(parents for _, parents in self.removed)} - {0}


def combined_hunks(parents: list[bytes], result: bytes) -> bytes:
    places = [_Place(line) for line in (*_lines(result), None)]
    for number, parent in enumerate(parents):
        _compare(places, parent, result, 1 << number)
    everyone = (1 << len(parents)) - 1
    changes = [
        position
        for cluster in _clusters(places)
        # Where the merge just took one side's version, there is nothing to review.
        if len(versions := set().union(*(places[p].versions() for p in cluster))) > 1
        or versions == {everyone}
        for position in cluster
    ]
    return b"".join(_format(places, changes, len(parents))) if changes else b""


def _lines(data: bytes) -> list[bytes]:
    return data.removesuffix(b"\n").split(b"\n") if data else []


def _compare(places: list[_Place], parent: bytes, result: bytes, bit: int) -> None:
    old_lines = _lines(parent)
    for found in _RANGES.finditer(line_patch(*_without_tail(parent, result), context=0).data):
        old_start, old_count, start, count = (int(number or 1) for number in found.groups())
        first = start - 1 if count else start
        for place in places[first : first + count]:
            place.added |= bit
        if old_count:
            removed = old_lines[old_start - 1 : old_start - 1 + old_count]
            places[first].removed = _align(places[first].removed, removed, bit)


def _without_tail(old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """With no context git skips a shared end, by the KiB, and that decides ambiguous hunks."""
    shared = 0
    while (more := shared + 1024) <= min(len(old), len(new)):
        if old[-more : len(old) - shared] != new[-more : len(new) - shared]:
            break
        shared = more
    skipped = len(old) - 1 - end if (end := old.find(b"\n", len(old) - shared)) >= 0 else 0
    return old[: len(old) - skipped], new[: len(new) - skipped]


def _align(known: list[Removed], lines: list[bytes], bit: int) -> list[Removed]:
    """Add one parent's removed lines, sharing as many as possible with those already there."""
    if not known or len(known) * len(lines) > _LARGEST_ALIGNMENT:
        return known + [(line, bit) for line in lines]
    where: dict[bytes, int] = {}
    for position, line in enumerate(lines):
        where[line] = where.get(line, 0) | 1 << position
    # The table of longest common subsequences, a row to an integer (Hyyrö's bit-vector form).
    rows = [ones := (1 << len(lines)) - 1]
    for line, _ in known:
        matches = rows[-1] & where.get(line, 0)
        rows.append(((rows[-1] + matches) | (rows[-1] - matches)) & ones)

    def common(i: int, j: int) -> int:
        return j - (rows[i] & ((1 << j) - 1)).bit_count()

    merged: list[Removed] = []
    i, j = len(known), len(lines)
    while i or j:
        if i and j and known[i - 1][0] == lines[j - 1]:
            i, j = i - 1, j - 1
            merged.append((lines[j], known[i][1] | bit))
        elif not i or (j and common(i, j - 1) >= common(i - 1, j)):
            j -= 1
            merged.append((lines[j], bit))
        else:
            i -= 1
            merged.append(known[i])
    return merged[::-1]


def _context_end(places: list[_Place], position: int) -> int:
    """A line that only has removals above it is unchanged, and so counts as context itself."""
    return position + _CONTEXT + bool(places[position].added)


def _clusters(places: list[_Place]) -> list[list[int]]:
    """The changed places, in groups that lie within each other's context."""
    clusters: list[list[int]] = []
    for position, place in enumerate(places):
        if place.added or place.removed:
            if not clusters or position >= _context_end(places, clusters[-1][-1]):
                clusters.append([])
            clusters[-1].append(position)
    return clusters


def _format(places: list[_Place], changes: list[int], parent_count: int) -> Iterator[bytes]:
    bits = [1 << number for number in range(parent_count)]
    shown: set[int] = set()
    leading: set[int] = set()  # context above a hunk, whose own removals git does not print
    reach = 0
    for position in changes:
        if position >= reach:
            leading.update(set(range(max(position - _CONTEXT, 0), position)) - shown)
        reach = _context_end(places, position)
        shown.update(range(max(position - _CONTEXT, 0), min(reach, len(places))))
    line_numbers = [
        list(accumulate((_lines_in_parent(place, bit) for place in places), initial=1))
        for bit in bits
    ]
    fence, heading = b"@" * (parent_count + 1), b""
    for is_shown, group in groupby(range(len(places)), shown.__contains__):
        run = list(group)
        if not is_shown:
            heading = _heading([places[position].line or b"" for position in run])
            continue
        start, end = run[0], run[-1] + 1
        ranges = [b"-%d,%d" % (lines[start], lines[end] - lines[start]) for lines in line_numbers]
        ranges.append(b"+%d,%d" % (start + 1, min(end, len(places) - 1) - start))
        yield b"%s %s %s%s\n" % (fence, b" ".join(ranges), fence, heading)
        for position in run:
            place = places[position]
            for line, parents in () if position in leading else place.removed:
                yield _signs(b"-", parents, bits) + line + b"\n"
            if place.line is not None:
                yield _signs(b"+", place.added, bits) + place.line + b"\n"


def _lines_in_parent(place: _Place, bit: int) -> int:
    kept = place.line is not None and not place.added & bit
    return kept + sum(1 for _, parents in place.removed if parents & bit) if place.removed else kept


def _signs(sign: bytes, parents: int, bits: list[int]) -> bytes:
    return b"".join([sign if parents & bit else b" " for bit in bits])


def _heading(skipped: list[bytes]) -> bytes:
    line = next((line for line in reversed(skipped) if re.match(rb"[A-Za-z_$]", line)), b"")
    # git drops the last byte here. We drop with it the rest of a character that it would split.
    text = line[:_HEADING_BYTES].rstrip(b" \t\r")[:-1].decode(errors="ignore").encode()
    return b" " + text if text else b""
