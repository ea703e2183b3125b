"""Tells where the ends of a patch's lines need a mark, since HTML does not show a CR."""

import re

# A last line that has no end at all is followed by one that starts with a backslash.
_ENDS_IN_LF_ALONE = re.compile(r"^[-+ ].*(?<!\r)\n(?!\\)", re.MULTILINE)


def has_both_line_ends(patch: str) -> bool:
    """Whether some lines of a patch end in CRLF, and others in LF alone."""
    _, start, rest = patch.partition("\n@@")
    hunks = start + rest
    return "\r\n" in hunks and _ENDS_IN_LF_ALONE.search(hunks) is not None
