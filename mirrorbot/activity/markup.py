"""Makes the Markdown of a description or a comment fit for mail, and otherwise leaves it as it is.

HTML comments, such as the hints of a template, are left out, and relative links are made whole.
Code stays untouched.
"""

import re
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from msgspec import Struct

from mirrorbot.forge_events import LinkBases

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LONGEST = 100_000  # characters; a longer text is not worth the time that parsing it can take
_MAY_NEED_WORK = re.compile(r"<!--|\]\(|\]:|(?:src|href)=", re.IGNORECASE)
_GAP = "\0"  # stands where a comment was

# The parser tells where each block is, but not where anything is inside one.
_COMMENT = r"(?P<comment><!--(?:-?>|.*?-->))|<!--.*"  # one that never ends stays
_ATTRIBUTE = r"""<(?:a|img|video|source)\s(?:[^<>]*?\s)??(?:src|href)=["']?"""
_TARGET = r"""(?P<target>[^\s()<>"'`]+)"""
_ESCAPE_OR_CODE = r"\\.|(?P<ticks>`++)(?:.*?(?<!`)(?P=ticks)(?!`))?"
_PATTERNS = {  # by the parser's name for a kind of block
    "html_block": rf"{_COMMENT}|(?P<lead>{_ATTRIBUTE}){_TARGET}",
    "inline": rf"{_ESCAPE_OR_CODE}|{_COMMENT}|(?P<lead>\]\(<?|{_ATTRIBUTE}){_TARGET}",
    "definition": rf"(?P<lead>\]:\s*<?)(?=\S*/){_TARGET}",
}


class Tidied(Struct, frozen=True):
    """A text as mail shows it."""

    text: str
    hidden_comments: int = 0  # how many were left out


def tidy(text: str, page: str, bases: LinkBases | None) -> Tidied:
    """Leave out a text's HTML comments, and mend its links. `page` is where the forge shows it."""
    text = text.replace("\r\n", "\n")
    if len(text) > _LONGEST or _GAP in text or not _MAY_NEED_WORK.search(text):
        return Tidied(text)

    def mended(found: re.Match[str]) -> str:
        """Return what replaces a match: a gap for a comment, a whole link, or code as it is."""
        if found.groupdict().get("comment"):
            return _GAP
        if found["target"]:
            return found["lead"] + _whole_link(found["target"], page, bases)
        return found[0]

    lines = text.split("\n")
    # From the end, so that the line numbers of the other blocks stay right.
    for block in reversed(_parser().parse(text.replace("\r", " "))):
        if block.type in _PATTERNS and block.map:
            start, end = block.map
            source = "\n".join(lines[start:end])
            pattern = _PATTERNS[block.type]
            lines[start:end] = re.sub(pattern, mended, source, flags=re.S | re.I).split("\n")
    gaps = sum(line.count(_GAP) for line in lines)
    return Tidied("\n".join(_with_gaps_closed(lines)), gaps)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to import

    return MarkdownIt("commonmark", {"inline_definitions": True}).disable("inline")


def _with_gaps_closed(lines: list[str]) -> list[str]:
    """Remove the marks of comments. A line that had nothing else goes, with needless blank ones."""
    kept: list[str] = []
    follows_gap = False
    for line in lines:
        rest = line.replace(_GAP, "").rstrip() if _GAP in line else line
        if rest.strip():
            kept.append(rest)
            follows_gap = False
        elif _GAP in line:
            follows_gap = True
        else:
            follows_text = bool(kept) and bool(kept[-1].strip())
            if follows_text or not follows_gap:
                kept.append(rest)
    return kept


def _whole_link(target: str, page: str, bases: LinkBases | None) -> str:
    """Return the URL that a link's target stands for on the forge."""
    has_scheme = re.match(r"[a-z][a-z0-9+.-]*:", target, re.IGNORECASE)
    is_plain_word = not re.search(r"[/.#]", target)  # as in handlers[0](event), which is no link
    if has_scheme or is_plain_word:
        return target
    try:
        if not bases or _is_left_to_browsers(target, bases):
            return urljoin(page, target)
        if bases.uploads and target.startswith("/uploads/"):
            return bases.uploads + target.removeprefix("/uploads")
        return urljoin(f"{bases.files}/", target.removeprefix("/"))
    except ValueError:  # it is no URL at all
        return target


def _is_left_to_browsers(target: str, bases: LinkBases) -> bool:
    """Whether the forge shows a link as it was written, so that it starts from the page."""
    repository_path = urlsplit(bases.home).path
    return target.startswith(("#", "?", "//", "/-/", f"{repository_path}/"))
