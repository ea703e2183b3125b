"""A commit's whole patch in a form that `git am` applies, and that is safe to show."""

import base64
import string
import zlib

from mirrorbot.diff.compare import Differ
from mirrorbot.diff.content import LineDiff, load, too_large
from mirrorbot.diff.display import displayed
from mirrorbot.diff.patch import Section, section_text, sections
from mirrorbot.diff.trees import Pair
from mirrorbot.objects import Objects

_LENGTHS = string.ascii_uppercase + string.ascii_lowercase  # of a binary patch's line, from 1


def appliable_patch(differ: Differ, old_tree: str | None, new_tree: str, most: int) -> str | None:
    """None if it has over `most` characters, or a name that cannot be shown as it is."""
    texts = []
    for pair in differ.pairs(old_tree, new_tree)[0]:
        text = appliable_file(differ.objects, pair)
        if text is None or (most := most - len(text)) < 0:
            return None
        texts.append(text)
    return "".join(texts)


def appliable_file(objects: Objects, pair: Pair) -> str | None:
    old, new = load(objects, pair.old), load(objects, pair.new)
    lines = None if old.binary or new.binary or too_large(old, new) else LineDiff(old, new)
    if new.data is None and pair.old.id != pair.new.id:
        return None
    whole = ""
    for section in sections(pair, old, new, lines):
        text = section_text(section, str)
        # Hidden characters, odd bytes and CRs, which b4 drops, travel as binary too.
        if section.hunks is None or displayed(text) != text or "\r" in text:
            as_binary = section_text(Section(section.pair, None), str)
            head, is_changed, _ = as_binary.rpartition("\nBinary files ")
            if is_changed:
                text = head + _literal(new.data or b"" if section.pair.new.mode else b"")
        whole += text
    return whole if displayed(whole) == whole else None


def failing_patch(commit_id: str) -> str:
    """b4 would skip a mail that has none. No parent can have a file named after its child."""
    name = f"no-patch-for-{commit_id}"
    return f"diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-Fetch\n+it\n"


def _literal(data: bytes) -> str:
    packed = zlib.compress(data)
    pieces = (packed[start : start + 52] for start in range(0, len(packed), 52))
    lines = (
        _LENGTHS[len(piece) - 1] + base64.b85encode(piece, pad=True).decode() for piece in pieces
    )
    return "\n".join(["", "GIT binary patch", f"literal {len(data)}", *lines, "", ""])
