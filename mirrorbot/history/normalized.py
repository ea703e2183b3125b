"""Reduces a commit to what a rebase or a cherry-pick leaves unchanged.

That is its author, its message, and its patch without line numbers and context.
"""

import hashlib
import re
import zlib
from collections.abc import Collection, Iterator
from functools import cached_property

from msgspec import Struct

from mirrorbot.diff.content import load, patch_without_context, too_large
from mirrorbot.diff.renames import find_renames
from mirrorbot.diff.trees import FILE, Pair, changed_pairs
from mirrorbot.errors import TooManyPathsError
from mirrorbot.history.scopes import scope
from mirrorbot.model import Commit
from mirrorbot.objects import Objects
from mirrorbot.util.text import decode, encode

MOST_FILES = 2000
LARGEST = 2_000_000  # bytes of changed lines
MESSAGE_TITLE = "the message"
_LINES_SEARCHED = 200_000  # for the scopes of all hunks of a file
_LINES_SEARCHED_PER_HUNK = 5000
_FIRST_LINES = 50  # of a hunk, by which its scope is judged
_HUNK_HEADER = re.compile(rb"(?m)^@@ -(\d+)(,0)?[^\n]*\n")
_NO_CONTENT = (b"@", b"mode ", b"\\ No newline")  # the starts of such lines in a Part
_C_LIKE = re.compile(rb"\.(?:[ch](?:pp|xx|h|c|u)?|go|m|mm|java|cs)$")


class Places(Struct, frozen=True):
    """Where in a file a patch applies."""

    blob: str
    starts: tuple[int, ...]  # for each hunk, the number of lines before it


class Part(Struct, frozen=True):
    """One part of a commit, as lines to compare: its author, its message, or a file's patch."""

    title: str
    lines: bytes
    paths: tuple[str, ...] = ()  # a file's old and new path

    @property
    def is_file(self) -> bool:
        return bool(self.paths)


class NormalizedCommit(Struct, frozen=True, dict=True):
    """A commit without its line numbers and context."""

    author: bytes
    message: bytes
    files: tuple[Part, ...]
    places: dict[str, Places]  # by each file's new path
    pairs: dict[str, Pair]  # the two versions of each file, by its new path

    @cached_property
    def patch_digest(self) -> bytes:
        """The hash of the patch alone."""
        return hashlib.sha256(ascii(self.files).encode()).digest()

    @cached_property
    def digest(self) -> bytes:
        """The hash of the author, the message and the patch."""
        whole = (self.author, self.message, self.patch_digest)
        return hashlib.sha256(ascii(whole).encode()).digest()

    @cached_property
    def changed_lines(self) -> frozenset[int]:
        """The hashes of the changed lines without their white space, to find similar commits.

        Modes are left out, since unrelated commits share them. The hashes are the same in every
        run, as those of `hash` are not.
        """
        hashes = set()
        for file in self.files:
            for line in file.lines.split(b"\n"):
                if len(line.strip()) > 1 and not line.startswith(_NO_CONTENT):
                    hashes.add(zlib.crc32(b"".join(line.split())))
        return frozenset(hashes)

    @property
    def parts(self) -> dict[str, Part]:
        """The files by their path, and then the author and the message."""
        parts = {file.title: file for file in self.files}
        # No path has a NUL, so no file can take these two keys.
        parts["\0author"] = Part("the author", self.author + b"\n")
        parts["\0message"] = Part(MESSAGE_TITLE, self.message.removesuffix(b"\n") + b"\n")
        return parts


def normalize(objects: Objects, commit_id: str) -> NormalizedCommit | None:
    """Normalize a commit. Returns None for a merge, and for a commit that is over a limit."""
    commit = objects.commit(commit_id)
    pairs = _changed_files(objects, commit)
    if pairs is None:
        return None
    files = []
    places = {}
    size = 0
    for pair in pairs:
        pieces = []
        starts = []
        for piece, start in _patch_pieces(objects, pair):
            size += len(piece)
            if size > LARGEST:
                return None
            pieces.append(piece)
            if start is not None:
                starts.append(start)
        old_path, new_path = decode(pair.old.path), decode(pair.new.path)
        files.append(Part(new_path, b"".join(pieces), (old_path, new_path)))
        places[new_path] = Places(pair.old.id, tuple(starts))
    headers, _, message = objects.read(commit_id).partition(b"\n\n")
    # Under another encoding, the same bytes are another text.
    encoding = b"".join(re.findall(rb"\nencoding .*", headers))
    return NormalizedCommit(
        author=encode(f"{commit.author.name} <{commit.author.email}>") + encoding,
        message=message,
        files=tuple(files),
        places=places,
        pairs={decode(pair.new.path): pair for pair in pairs},
    )


def _changed_files(objects: Objects, commit: Commit) -> list[Pair] | None:
    """List a commit's files with renames joined, or return None if it is not to be compared."""
    if len(commit.parents) > 1 or commit.unread:
        return None
    before = objects.commit(commit.parents[0]).tree if commit.parents else None
    try:
        pairs = changed_pairs(objects, before, commit.tree)
    except TooManyPathsError:
        return None
    if len(pairs) > MOST_FILES:
        return None
    pairs, _ = find_renames(objects, pairs, "renames", before, commit.tree)
    return pairs


def _patch_pieces(objects: Objects, pair: Pair) -> Iterator[tuple[bytes, int | None]]:
    """Yield a file's patch piece by piece, and with each hunk the number of lines before it."""
    if pair.old.path != pair.new.path:
        escaped = ascii(pair.old.path)[len("b'") : -len("'")]
        yield b"renamed from %s\n" % escaped.encode(), None
    if pair.old.mode != pair.new.mode:
        yield b"mode %06o => %06o\n" % (pair.old.mode, pair.new.mode), None
    elif pair.new.type != FILE:
        yield b"mode %06o\n" % pair.new.mode, None
    if pair.old.id == pair.new.id:
        return
    old, new = load(objects, pair.old), load(objects, pair.new)
    if old.binary or new.binary or too_large(old, new):
        yield f"binary {pair.old.id} => {pair.new.id}\n".encode(), None
    else:
        has_labels = bool(_C_LIKE.search(pair.new.path))
        yield from _hunks(old.data or b"", new.data or b"", has_labels=has_labels)


def _hunks(before: bytes, after: bytes, *, has_labels: bool) -> Iterator[tuple[bytes, int]]:
    """Yield each hunk, with its scope in place of line numbers, and the lines before it."""
    lines = before.split(b"\n")
    # The split gives three fields for each hunk: the two groups of its header, and its body.
    _, *fields = _HUNK_HEADER.split(patch_without_context(before, after))
    hunks = list(zip(fields[0::3], fields[1::3], fields[2::3], strict=True))
    farthest = min(_LINES_SEARCHED // (len(hunks) + 1), _LINES_SEARCHED_PER_HUNK)
    for start, only_adds, body in hunks:
        # The header of a hunk that removes nothing names the line before it.
        position = int(start) if only_adds else int(start) - 1
        first_lines = body.split(b"\n", _FIRST_LINES)[:_FIRST_LINES]
        changed = [line[1:] for line in first_lines if line.startswith((b"+", b"-"))]
        heading = scope(lines, position, changed, farthest, has_labels=has_labels)
        yield b"@@ %s\n%s" % (heading, body), position


def likeness(one: Collection[int], other: Collection[int]) -> float:
    """Return the share of the larger set of changed lines that the other has too, from 0 to 1."""
    return len(frozenset(one).intersection(other)) / max(len(one), len(other), 1)
