"""Turns the lines of a patch into rows of HTML."""

import re

from markupsafe import Markup, escape

from mirrorbot.diff.display import PatchLine

LONGEST_LINE = 1_000_000
_BOM = "\ufeff"
_BOM_MARK = '<mark class="quiet" title="The file starts with a byte order mark">BOM</mark>'
_CRLF_MARK = '<mark class="quiet" title="The line ends in CR and LF">CRLF</mark>'
_SPELLED_OUT = re.compile(r"&lt;(?:U\+[0-9A-F]{4,6}|0x[0-9A-F]{2})&gt;")
_FILE_HEADERS = ("diff ", "index ", "--- ", "+++ ")


def as_rows(lines: list[PatchLine], *, marks_crlf: bool) -> list[Markup]:
    """Make a row of each line, except for the headers that only name the file."""
    rows = []
    for line in lines:
        if not line.signs and line.text.startswith(_FILE_HEADERS):
            continue
        text = line.text[:LONGEST_LINE].removesuffix("\r")
        start = _BOM_MARK if line.starts_file and text.startswith(_BOM) else ""
        end = _CRLF_MARK if marks_crlf and line.signs and line.text.endswith("\r") else ""
        html = _SPELLED_OUT.sub(r"<mark>\g<0></mark>", str(escape(text.removeprefix(_BOM))))
        content = f"<i>{line.number or ''}</i><span>{escape(line.signs)}{start}{html}{end}</span>"
        rows.append(Markup(f'<div class="{_css_class(line)}">{content}</div>'))
    return rows


def _css_class(line: PatchLine) -> str:
    if not line.signs:
        return "hunk" if line.text.startswith("@@") else "meta"
    if "-" in line.signs:
        return "del"
    if "+" in line.signs:
        return "add"
    return "same"
