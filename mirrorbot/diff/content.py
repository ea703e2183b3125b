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

_WORTH_A_BLOB = 4096  # below it, hashing costs less than the attributes that a blob looks up
_FLAGS = DiffOption.INDENT_HEURISTIC | DiffOption.FORCE_TEXT
_HEADING_PADDING = re.compile(rb"(\n@@ [^\n]*[^ \t\r\n])[ \t\r]+(?=\n)")
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


class Content(Struct, frozen=True):
    size: int
    data: bytes | None  # None above MAX_FILE_SIZE
    blob: pygit2.Blob | None = None  # compared twice as fast as bytes, which libgit2 would hash

    @property
    def binary(self) -> bool:
        return self.data is None or looks_binary(self.data)


NOTHING = Content(0, b"")


def looks_binary(data: bytes) -> bool:
    return data.find(0, 0, 8000) >= 0


def load(objects: Objects, entry: Entry) -> Content:
    if not entry.mode:
        return NOTHING
    if entry.mode == SUBMODULE:
        data = f"Subproject commit {entry.id}\n".encode()
        return Content(len(data), data)
    if (size := objects.size(entry.id)) > MAX_FILE_SIZE:
        return Content(size, None)
    if size < _WORTH_A_BLOB:
        return Content(size, objects.read(entry.id))
    blob = objects.blob(entry.id)
    return Content(size, blob.data, blob)


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + (not data.endswith(b"\n")) if data else 0


def too_large(old: Content, new: Content) -> bool:
    if old.data is None or new.data is None:
        return True
    # A file that is only added or only deleted needs no comparing, so its lines have no limit.
    if not old.size or not new.size or old.size + new.size <= MAX_LINES:
        return False
    lines = old.data.count(b"\n") + new.data.count(b"\n")
    return lines > MAX_LINES and not (old.binary or new.binary)


def _line_patch(
    old: bytes | pygit2.Blob, new: bytes | pygit2.Blob, context: int = 3
) -> pygit2.Patch:
    """The patch points into `old` and `new` and does not keep bytes alive: the caller must."""
    return pygit2.Patch.create_from(old, new, flag=_FLAGS, context_lines=context)


def patch_without_context(old: bytes, new: bytes) -> bytes:
    return _line_patch(old, new, context=0).data


class LineDiff:
    """Counts at once; the text of the hunks is made only on request."""

    def __init__(self, before: Content, after: Content) -> None:
        self._old, self._new = old, new = before.data or b"", after.data or b""
        self._patch = None
        if old and new and old != new:
            sides = (before.blob, after.blob) if before.blob and after.blob else (old, new)
            self._patch = _line_patch(*sides)
        if self._patch:
            _, self.insertions, self.deletions = self._patch.line_stats
        elif old == new:
            self.insertions = self.deletions = 0
        else:
            self.insertions, self.deletions = count_lines(new), count_lines(old)

    @property
    def least_size(self) -> int:
        """The hunks take at least this many bytes."""
        return abs(len(self._new) - len(self._old)) + self.insertions + self.deletions

    def hunks(self) -> bytes:
        if self._patch:
            text = self._patch.data
            # libgit2 leaves white space at the end of a heading that it has cut.
            hunks = text[text.index(b"\n@@ ") :]
            if b" \n" in hunks or b"\t\n" in hunks or b"\r\n" in hunks:
                hunks = _HEADING_PADDING.sub(rb"\1", hunks)
            return hunks[1:]
        if self.insertions:
            return b"@@ -0,0 +%s @@\n" % _span(self.insertions) + _marked(b"+", self._new)
        if self.deletions:
            return b"@@ -%s +0,0 @@\n" % _span(self.deletions) + _marked(b"-", self._old)
        return b""


def _span(lines: int) -> bytes:
    return b"1" if lines == 1 else b"1,%d" % lines


def _marked(sign: bytes, data: bytes) -> bytes:
    text = sign + data.removesuffix(b"\n").replace(b"\n", b"\n" + sign)
    return text + (b"\n" if data.endswith(b"\n") else _NO_NEWLINE)
