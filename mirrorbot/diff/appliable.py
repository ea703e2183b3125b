"""Writes a commit's whole patch in a form that `git am` applies, and that is safe to show."""

import base64
import string
import zlib

from mirrorbot.diff.compare import Differ
from mirrorbot.diff.content import Content, LineDiff, load, too_large
from mirrorbot.diff.display import displayed
from mirrorbot.diff.patch import Section, section_text, sections
from mirrorbot.diff.trees import Pair
from mirrorbot.util.text import decode

# Each line of a binary patch starts with a letter for its length: A is 1 byte, and z is 52.
_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_BYTES_PER_LINE = len(_LENGTH_LETTERS)
_BINARY_PATCH = "GIT binary patch"

WITHHELD = "the content of a file is withheld"
TOO_LARGE = "it is too large, or has a name that cannot be shown"


class NotAppliableError(Exception):
    """There is no patch that can be both shown and applied. The message says why."""


def appliable_patch(differ: Differ, old_tree: str | None, new_tree: str, max_size: int) -> str:
    """Write the patch from one tree to another.

    Raises NotAppliableError, also if it would have over `max_size` characters.
    """
    pairs, _ = differ.pairs(old_tree, new_tree)
    texts = []
    size = 0
    for pair in pairs:
        text = appliable_file(differ, pair)
        size += len(text)
        if size > max_size:
            raise NotAppliableError(TOO_LARGE)
        texts.append(text)
    return "".join(texts)


def appliable_file(differ: Differ, pair: Pair) -> str:
    """Write the patch of one file. Raises NotAppliableError."""
    if differ.withholds(pair.new, [pair.old], copied=pair.copied):
        raise NotAppliableError(WITHHELD)
    old, new = load(differ.objects, pair.old), load(differ.objects, pair.new)
    if new.data is None and pair.old.id != pair.new.id:
        raise NotAppliableError(TOO_LARGE)
    lines = None if old.binary or new.binary or too_large(old, new) else LineDiff(old, new)
    text = "".join(_appliable_section(section, new) for section in sections(pair, old, new, lines))
    # A binary patch holds the whole file, in a form in which no secret would be recognised.
    shown = decode(new.data or b"") if f"\n{_BINARY_PATCH}\n" in text else text
    if differ.leak_in(shown, [old, new]):
        raise NotAppliableError(WITHHELD)
    if displayed(text) != text:
        raise NotAppliableError(TOO_LARGE)
    return text


def failing_patch(commit_id: str) -> str:
    """Write a patch that never applies, for a mail that cannot have its real one.

    b4 would skip a mail that has no patch. This one changes a file that is named after the commit's
    id, which the commit's parent cannot have.
    """
    name = f"no-patch-for-{commit_id}"
    return f"diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-Fetch\n+it\n"


def _appliable_section(section: Section, new: Content) -> str:
    """Write a section as text if mail would carry that unchanged, and else as a binary patch."""
    text = section_text(section, abbreviate=_whole_id)
    # Hidden characters, odd bytes and CRs, which b4 drops, travel as binary too.
    if section.hunks is not None and displayed(text) == text and "\r" not in text:
        return text
    as_binary = section_text(Section(section.pair, hunks=None), abbreviate=_whole_id)
    header, binary_line, _ = as_binary.rpartition("\nBinary files ")
    if not binary_line:  # only the name or the mode has changed
        return text
    if not section.pair.new.mode:  # the section deletes the file
        return header + _binary_patch(b"")
    return header + _binary_patch(new.data or b"")


def _whole_id(object_id: str) -> str:
    return object_id


def _binary_patch(data: bytes) -> str:
    """Write the body of a binary patch that replaces a file's content with `data`."""
    packed = zlib.compress(data)
    lines = ["", _BINARY_PATCH, f"literal {len(data)}"]
    for start in range(0, len(packed), _BYTES_PER_LINE):
        piece = packed[start : start + _BYTES_PER_LINE]
        lines.append(_LENGTH_LETTERS[len(piece) - 1] + base64.b85encode(piece, pad=True).decode())
    return "\n".join(lines) + "\n\n"
