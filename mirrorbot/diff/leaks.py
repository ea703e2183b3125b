"""Finds out whether a patch would show a secret, or a part of one."""

import re
from collections.abc import Iterable, Iterator

from mirrorbot.diff.content import Content
from mirrorbot.util.leaks import (
    ENCODED_KEY_HEADERS,
    KEY_HEADERS,
    find_leaks,
    kind_of_leak,
    one_letter_table,
)
from mirrorbot.util.text import decode, encode

_BASE64_AS_ONE_LETTER = one_letter_table(b"+/=")
# After `translate`, all base64 is "a". A key's full lines have at least 48 characters, and a last
# line of under 16 gives nothing away.
_LINE_OF_A_KEY = b"a" * 48
_LAST_LINE_OF_A_KEY = b"a" * 16
# git repeats an earlier line after a hunk's `@@`, and cuts it short, perhaps within a token.
_HEADING_CUT_IN_A_WORD = re.compile(r"\n@@+ [^@\n]*+@@+ ([^\n]*+)(?<=[\w+/=-]{16})")
_MOST_HEADINGS_LOOKED_UP = 50  # with more, it is quicker to search the whole file
_START_OF_A_LONG_WORD = re.compile(r"([A-Za-z0-9][\w+/-]{15})[\w+/-]*")


def leak_in_patch(patch: str, versions: Iterable[Content]) -> str | None:
    """Return the kind of a secret that a patch shows, or None if it shows none.

    `versions` are the files that the patch is made from.
    """
    kind = kind_of_leak(patch)
    if kind:
        return kind
    # A part of a secret cannot be recognised by itself. So find the whole secrets in the files,
    # and see whether the patch has the start of any of their long words.
    for data in _texts_to_search(patch, versions):
        text = decode(data)
        for leak in find_leaks(text):
            pieces = _START_OF_A_LONG_WORD.findall(text, leak.start, leak.end)
            if any(piece in patch for piece in pieces):
                return leak.kind
    return None


def _texts_to_search(patch: str, versions: Iterable[Content]) -> Iterator[bytes]:
    """Yield the files or lines that may hold a secret which the patch shows only in part."""
    headings = {encode(each) for each in _HEADING_CUT_IN_A_WORD.findall(f"\n{patch}")}
    may_show_a_key = _may_show_a_key(patch, headings)
    if not headings and not may_show_a_key:
        return
    for version in versions:
        data = version.data or b""
        if (may_show_a_key and _has_key_header(data)) or len(headings) > _MOST_HEADINGS_LOOKED_UP:
            yield data
        else:
            yield b"\n".join(line for heading in headings for line in _lines_from(heading, data))


def _may_show_a_key(patch: str, headings: set[bytes]) -> bool:
    """Whether a patch has a key's first or last line, or base64 as a key's other lines are."""
    if "PRIVATE KEY" in patch:
        return True
    if any(map(_looks_random, _lines_of_base64(encode(patch)))):
        return True
    return any(
        heading.translate(_BASE64_AS_ONE_LETTER).endswith(_LAST_LINE_OF_A_KEY)
        for heading in headings
    )


def _looks_random(line: bytes) -> bool:
    """Whether a line of base64 could be a key's. Fewer than one in 20,000 real ones is missed."""
    is_long_name = line.isalpha()
    has_capitals = line != line.lower()  # a row of `=` has none, nor do most checksums and paths
    return has_capitals and not is_long_name


def _lines_from(start: bytes, data: bytes) -> Iterator[bytes]:
    """Yield each occurrence of `start`, with the rest of its line."""
    position = data.find(start)
    while position >= 0:
        end = data.find(b"\n", position)
        if end < 0:
            end = len(data)
        yield data[position:end]
        position = data.find(start, end)


def _has_key_header(data: bytes) -> bool:
    """Whether a file has the header of a key, plain or in base64 whose lines may break in it."""
    if any(header.encode() in data for header in KEY_HEADERS):
        return True
    unbroken = b"".join(_lines_of_base64(data))
    return any(header.encode() in unbroken for header in ENCODED_KEY_HEADERS)


def _lines_of_base64(data: bytes) -> Iterator[bytes]:
    """Yield each stretch of base64 that is at least as long as a line of a key."""
    letters = data.translate(_BASE64_AS_ONE_LETTER) + b" "
    start = letters.find(_LINE_OF_A_KEY)
    while start >= 0:
        end = letters.index(b" ", start)
        yield data[start:end]
        start = letters.find(_LINE_OF_A_KEY, end)
