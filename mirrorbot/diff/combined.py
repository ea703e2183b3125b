"""The hunks of a merge against all its parents at once, as `git show --cc` prints them."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from msgspec import Struct, field

from mirrorbot.diff.content import patch_without_context

_CONTEXT = 3
_HEADING_BYTES = 40
_LARGEST_ALIGNMENT = 10**8  # lines times lines; past it, a line may be shown as removed twice
_RANGES = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")

# A line that the merge lacks, and a bit for each parent that has it.
Removed = tuple[bytes, int]


class _Change(Struct):
    """At a line of the merge, or past the last: whether it is new, and what went just above it."""

    added: int = 0  # a bit for each parent that lacks the line
    removed: list[Removed] = field(default_factory=list)

    def versions(self) -> set[int]:
        return {self.added, *(parents for _, parents in self.removed)} - {0}

    def surplus(self, bit: int) -> int:
        """How many lines more than the merge that parent has here."""
        return sum(1 for _, parents in self.removed if parents & bit) - bool(self.added & bit)


_Changes = dict[int, _Change]  # by the number of the line, from 0
_UNCHANGED = _Change()


def combined_hunks(parents: list[bytes], result: bytes) -> bytes:
    changes: _Changes = defaultdict(_Change)
    for number, parent in enumerate(parents):
        _compare(changes, parent, result, 1 << number)
    changes = dict(sorted(changes.items()))
    everyone = (1 << len(parents)) - 1
    wanted = [
        position
        for cluster in _clusters(changes)
        # Where the merge just took one side's version, there is nothing to review.
        if len(versions := set().union(*(changes[p].versions() for p in cluster))) > 1
        or versions == {everyone}
        for position in cluster
    ]
    return b"".join(_format(_lines(result), changes, wanted, len(parents))) if wanted else b""


def _lines(data: bytes) -> list[bytes]:
    return data.removesuffix(b"\n").split(b"\n") if data else []


def _compare(changes: _Changes, parent: bytes, result: bytes, bit: int) -> None:
    old_lines = _lines(parent)
    for found in _RANGES.finditer(patch_without_context(*_without_tail(parent, result))):
        old_start, old_count, start, count = (int(number or 1) for number in found.groups())
        first = start - 1 if count else start
        for position in range(first, first + count):
            changes[position].added |= bit
        if old_count:
            removed = old_lines[old_start - 1 : old_start - 1 + old_count]
            changes[first].removed = _align(changes[first].removed, removed, bit)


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


def _context_end(changes: _Changes, position: int) -> int:
    """A line that only has removals above it is unchanged, and so counts as context itself."""
    return position + _CONTEXT + bool(changes[position].added)


def _clusters(changes: _Changes) -> list[list[int]]:
    """The changed positions, in groups that lie within each other's context."""
    clusters: list[list[int]] = []
    for position in changes:
        if not clusters or position >= _context_end(changes, clusters[-1][-1]):
            clusters.append([])
        clusters[-1].append(position)
    return clusters


def _hunk_ranges(changes: _Changes, wanted: list[int], limit: int) -> tuple[list[range], set[int]]:
    """And the context above each cluster, whose own removals git does not print."""
    hunks: list[range] = []
    leading: set[int] = set()
    for position in wanted:
        start, reach = max(position - _CONTEXT, 0), hunks[-1].stop if hunks else 0
        leading.update(range(max(start, reach), position))
        if hunks and start <= reach:
            start = hunks.pop().start
        hunks.append(range(start, min(_context_end(changes, position), limit)))
    return hunks, leading


def _format(
    lines: list[bytes], changes: _Changes, wanted: list[int], parents: int
) -> Iterator[bytes]:
    bits, fence = [1 << number for number in range(parents)], b"@" * (parents + 1)
    positions = list(changes)
    surpluses = [
        [*accumulate((c.surplus(bit) for c in changes.values()), initial=0)] for bit in bits
    ]
    hunks, leading = _hunk_ranges(changes, wanted, len(lines) + 1)
    printed = 0
    for hunk in hunks:
        start, length = hunk.start + 1, min(hunk.stop, len(lines)) - hunk.start
        before, through = bisect_left(positions, hunk.start), bisect_left(positions, hunk.stop)
        ranges = [
            b"-%d,%d" % (start + s[before], length + s[through] - s[before]) for s in surpluses
        ]
        heading = _heading(lines[printed : hunk.start])
        yield b"%s %s +%d,%d %s%s\n" % (fence, b" ".join(ranges), start, length, fence, heading)
        for position in hunk:
            change = changes.get(position, _UNCHANGED)
            for line, having in () if position in leading else change.removed:
                yield _signs(b"-", having, bits) + line + b"\n"
            if position < len(lines):
                yield _signs(b"+", change.added, bits) + lines[position] + b"\n"
        printed = hunk.stop


def _signs(sign: bytes, parents: int, bits: list[int]) -> bytes:
    return b"".join([sign if parents & bit else b" " for bit in bits])


def _heading(skipped: list[bytes]) -> bytes:
    line = next((line for line in reversed(skipped) if re.match(rb"[A-Za-z_$]", line)), b"")
    # git drops the last byte here. We drop with it the rest of a character that it would split.
    text = line[:_HEADING_BYTES].rstrip(b" \t\r")[:-1].decode(errors="ignore").encode()
    return b" " + text if text else b""
