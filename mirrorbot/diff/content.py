"""Compares the content of two versions of a file."""

import re

import pygit2
from msgspec import Struct
from pygit2.enums import DiffOption

from mirrorbot.diff.trees import SUBMODULE, Entry
from mirrorbot.objects import Objects

# Beyond these, comparing two versions would take hundreds of megabytes.
MAX_FILE_SIZE = 16 << 20
MAX_LINES = 1_000_000

_BYTES_SEARCHED_FOR_NUL = 8000  # as in git
_WORTH_A_BLOB = 4096  # below it, hashing costs less than the attributes that a blob looks up
_FLAGS = DiffOption.INDENT_HEURISTIC | DiffOption.FORCE_TEXT
_HEADING_PADDING = re.compile(rb"(\n@@ [^\n]*[^ \t\r\n])[ \t\r]+(?=\n)")
_HUNK_HEADER = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


class Content(Struct, frozen=True):
    """The content of one version of a file."""

    size: int
    data: bytes | None  # None above MAX_FILE_SIZE
    blob: pygit2.Blob | None = None  # compared twice as fast as bytes, which libgit2 would hash

    @property
    def binary(self) -> bool:
        """Whether it has no lines to show: it is not text, or is too large to read."""
        return self.data is None or looks_binary(self.data)


NOTHING = Content(0, b"")


def looks_binary(data: bytes) -> bool:
    """Say whether git would take `data` for binary: it has a NUL near its start."""
    return data.find(b"\0", 0, _BYTES_SEARCHED_FOR_NUL) >= 0


def load(objects: Objects, entry: Entry) -> Content:
    """Read a file's content. That of a submodule is the line that git shows for it."""
    if not entry.mode:
        return NOTHING
    if entry.mode == SUBMODULE:
        data = f"Subproject commit {entry.id}\n".encode()
        return Content(len(data), data)
    size = objects.size(entry.id)
    if size > MAX_FILE_SIZE:
        return Content(size, None)
    if size < _WORTH_A_BLOB:
        return Content(size, objects.read(entry.id))
    blob = objects.blob(entry.id)
    return Content(size, bytes(blob), blob)  # `blob.data` would read the object again


def count_lines(data: bytes) -> int:
    """Count the lines, including a last one that has no line end."""
    count = data.count(b"\n")
    if data and not data.endswith(b"\n"):
        count += 1
    return count


def too_large(old: Content, new: Content) -> bool:
    """Say whether two versions have too many bytes or lines to be compared."""
    if old.data is None or new.data is None:
        return True
    # A file that is only added or only deleted needs no comparing, so its lines have no limit.
    if not old.size or not new.size:
        return False
    if old.size + new.size <= MAX_LINES:  # there are no more lines than bytes
        return False
    lines = old.data.count(b"\n") + new.data.count(b"\n")
    return lines > MAX_LINES and not (old.binary or new.binary)


def _line_patch(
    old: bytes | pygit2.Blob, new: bytes | pygit2.Blob, context: int = 3
) -> pygit2.Patch:
    """Have libgit2 compare two texts.

    The patch points into `old` and `new` and does not keep bytes alive: the caller must.
    """
    return pygit2.Patch.create_from(old, new, flag=_FLAGS, context_lines=context)


def patch_without_context(old: bytes, new: bytes) -> bytes:
    """Return the patch from `old` to `new`, with only the changed lines in its hunks."""
    return _line_patch(old, new, context=0).data


def changed_ranges(old: bytes, new: bytes) -> list[tuple[range, range]]:
    """List each run of lines in `old` that has changed, with the run that replaces it in `new`.

    Lines count from 0. An empty range marks the place at which the other side has its lines.
    """
    headers = _HUNK_HEADER.findall(patch_without_context(old, new))
    return [
        (_line_range(old_start, old_count), _line_range(new_start, new_count))
        for old_start, old_count, new_start, new_count in headers
    ]


def _line_range(start: bytes, count: bytes) -> range:
    """Read one side of a hunk's header. Where it has no lines, it names the line before."""
    length = int(count or 1)
    first = int(start) - 1 if length else int(start)
    return range(first, first + length)


class LineDiff:
    """Compares two texts. It counts the changed lines at once, and writes hunks only on request."""

    def __init__(self, before: Content, after: Content) -> None:
        old, new = before.data or b"", after.data or b""
        self._old, self._new = old, new
        self._patch = None
        if old and new and old != new:
            if before.blob and after.blob:
                self._patch = _line_patch(before.blob, after.blob)
            else:
                self._patch = _line_patch(old, new)
        if self._patch:
            _, self.insertions, self.deletions = self._patch.line_stats
        elif old == new:
            self.insertions = self.deletions = 0
        else:  # one side is empty
            self.insertions, self.deletions = count_lines(new), count_lines(old)

    @property
    def least_size(self) -> int:
        """The hunks take at least this many bytes."""
        return abs(len(self._new) - len(self._old)) + self.insertions + self.deletions

    def hunks(self) -> bytes:
        """Write the hunks, without the header lines of the file."""
        if self._patch:
            text = self._patch.data
            # libgit2 leaves white space at the end of a heading that it has cut.
            hunks = text[text.index(b"\n@@ ") :]
            if b" \n" in hunks or b"\t\n" in hunks or b"\r\n" in hunks:
                hunks = _HEADING_PADDING.sub(rb"\1", hunks)
            return hunks[1:]
        if self.insertions:
            return b"@@ -0,0 +%s @@\n" % _whole_file_range(self.insertions) + _with_signs(
                b"+", self._new
            )
        if self.deletions:
            return b"@@ -%s +0,0 @@\n" % _whole_file_range(self.deletions) + _with_signs(
                b"-", self._old
            )
        return b""


def _whole_file_range(lines: int) -> bytes:
    return b"1" if lines == 1 else b"1,%d" % lines


def _with_signs(sign: bytes, data: bytes) -> bytes:
    """Put `sign` before each line of a file that is wholly added or removed."""
    text = sign + data.removesuffix(b"\n").replace(b"\n", b"\n" + sign)
    return text + (b"\n" if data.endswith(b"\n") else _NO_NEWLINE)
