"""Compares two commits, and shows only what differs between them."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache, partial

from msgspec import Struct

from mirrorbot.diff.content import patch_without_context
from mirrorbot.diff.trees import Pair
from mirrorbot.history.normalized import MESSAGE_TITLE, NormalizedCommit, Part, Places, normalize
from mirrorbot.history.places import MovedHunk, moved_hunks
from mirrorbot.objects import Objects
from mirrorbot.util.text import decode

_LINES_SAMPLED = 200
_HUNK_HEADER = re.compile(rb"@@ -\S+ \+(?P<start>\d+)(?:,(?P<count>\d+))?")


class Sketch(Struct, frozen=True):
    """The little of a normalized commit that is kept in memory while many are compared."""

    digest: bytes
    patch_digest: bytes | None  # None if it changes nothing
    lines: Collection[int]  # a sample of its changed lines
    places: dict[str, Places]


class Comparer:
    """Compares commits of one repository, and remembers a sketch of each."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self.sketch = cache(self._sketch)
        self._normalized = lru_cache(maxsize=4)(partial(normalize, objects))

    def _sketch(self, commit_id: str) -> Sketch | None:
        """Sketch a commit. Returns None for one that cannot be compared."""
        commit = self._normalized(commit_id)
        if not commit:
            return None
        return Sketch(
            digest=commit.digest,
            patch_digest=commit.patch_digest if commit.files else None,
            # A set would take over ten times the memory.
            lines=array("I", sorted(commit.changed_lines)[:_LINES_SAMPLED]),
            places=commit.places,
        )

    def are_same(self, old: str, new: str) -> bool | None:
        """Say whether two commits have one author, message and patch, at the same places.

        Returns None if they cannot be compared.
        """
        one, other = self.sketch(old), self.sketch(new)
        if not one or not other:
            return None
        if one.digest != other.digest:
            return False
        return not any(
            moved_hunks(self.objects, places, other.places[path])
            for path, places in one.places.items()
        )

    def have_same_patch(self, old: str, new: str) -> bool:
        """Say whether two commits are known to change the same lines of the same files."""
        one, other = self.sketch(old), self.sketch(new)
        if not one or not other or not one.patch_digest:
            return False
        return one.patch_digest == other.patch_digest

    def differences(
        self, old: str, new: str, is_withheld: Callable[[Pair], bool]
    ) -> list[tuple[Part, list[str]]]:
        """List the parts in which two commits differ, files first, with lines that show how.

        A line has `-` for the old commit, and `+` for the new.
        """
        one, other = self._normalized(old), self._normalized(new)
        if not one or not other:
            return []
        has_masked_message = any(self.objects.commit(each).leak for each in (old, new))
        old_parts, new_parts = one.parts, other.parts
        found = []
        for key, part in (old_parts | new_parts).items():
            old_part, new_part = old_parts.get(key), new_parts.get(key)
            if old_part != new_part:
                lines = list(_differing_lines(old_part, new_part))
            else:
                lines = self._unseen_differences(part, one, other)
                if not lines:
                    continue
            pairs = [commit.pairs[key] for commit in (one, other) if key in commit.pairs]
            is_masked = not part.is_file and part.title == MESSAGE_TITLE and has_masked_message
            if is_masked or any(map(is_withheld, pairs)):
                lines = ["(not shown)"]
            found.append((part, lines))
        files = [(part, lines) for part, lines in found if part.is_file]
        return files + [(part, lines) for part, lines in found if not part.is_file]

    def _unseen_differences(
        self, part: Part, old: NormalizedCommit, new: NormalizedCommit
    ) -> list[str]:
        """Tell what still differs in a part whose lines are the same in both commits."""
        if part.is_file:
            moved = moved_hunks(self.objects, old.places[part.title], new.places[part.title])
            return _moved_hunk_lines(part, moved)
        if part.title == MESSAGE_TITLE and old.message != new.message:
            return ["(only in its last line end)"]
        return []


def _moved_hunk_lines(part: Part, moved: list[MovedHunk]) -> list[str]:
    """Show each moved hunk of a file, under a line that says where it went."""
    if not moved:
        return []
    _, *hunks = (b"\n" + part.lines).split(b"\n@@ ")
    lines = []
    for hunk in moved:
        old_line, new_line = hunk.old_start + 1, hunk.new_start + 1
        lines.append(f" @@ moved from line {old_line:,} to another place, line {new_line:,}")
        _heading, *body = hunks[hunk.number].rstrip(b"\n").split(b"\n")
        lines += [f" {decode(line)}" for line in body]
    return lines


def _differing_lines(old: Part | None, new: Part | None) -> Iterator[str]:
    """Yield a diff of two versions of a part. For a file, that is a diff of two patches.

    Above the lines that differ stands the heading of the hunk that they belong to.
    """
    before, after = _texts_to_compare(old, new)
    new_lines = after.split(b"\n")
    headings = [number for number, line in enumerate(new_lines) if line.startswith(b"@@ ")]
    last_heading = None
    _, _, hunks = patch_without_context(before, after).partition(b"\n@@")
    for line in (b"@@" + hunks).split(b"\n"):
        header = _HUNK_HEADER.match(line)
        if not header:
            is_empty_heading = line[1:].strip() == b"@@"
            if line.strip(b"@") and not is_empty_heading:
                yield decode(line)
            continue
        first = int(header["start"]) - 1
        heading = _heading_at_or_above(headings, first)
        if heading is None or heading == last_heading:
            continue
        last_heading = heading
        differs_itself = heading == first and header["count"] != b"0"
        if not differs_itself and new_lines[heading].strip(b"@ "):
            yield " " + decode(new_lines[heading])


def _texts_to_compare(old: Part | None, new: Part | None) -> tuple[bytes, bytes]:
    before = old.lines if old else b""
    after = new.lines if new else b""
    if old and not old.is_file:
        # A forge's web form leaves CRs in messages. They are shown only if nothing else differs.
        plain_before, plain_after = before.replace(b"\r\n", b"\n"), after.replace(b"\r\n", b"\n")
        if plain_before != plain_after:
            return plain_before, plain_after
    return before, after


def _heading_at_or_above(headings: list[int], position: int) -> int | None:
    """Return the last of `headings`, which are sorted line numbers, up to `position`."""
    count = bisect_right(headings, position)
    return headings[count - 1] if count else None
