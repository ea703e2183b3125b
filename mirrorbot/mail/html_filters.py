"""Defines the filters with which HTML templates take a patch, a diffstat or a text apart.

They leave colours and layout to the templates. docs/templates.md lists them.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import ceil

from markupsafe import Markup, escape
from msgspec import Struct

from mirrorbot.diff.display import PatchLine, patch_lines
from mirrorbot.diff.stat import display_name
from mirrorbot.model import FileChange
from mirrorbot.util.text import visible
from mirrorbot.views.line_ends import has_both_line_ends
from mirrorbot.views.values import Diffstat, Verbatim

_LONGEST_BAR = 8
_PLAIN_FILE = 0o100644
_IN_ADDRESS = r"[!#-&*-;=?-Z_a-z~]"
_IN_BRACKETS = rf"\({_IN_ADDRESS}*+\)"
# Punctuation at the end of an address belongs to the sentence.
_WEB_ADDRESS = re.compile(
    rf"(https?://(?:{_IN_ADDRESS}|{_IN_BRACKETS})*(?:[\w/=-]|{_IN_BRACKETS}))", re.ASCII
)
_START_OF_A_FILE = re.compile(r"(?m)^(?=diff --)")
_MOVE = re.compile(r"(?m)^(?:rename|copy) from (.*)\n(?:rename|copy) to (.*)")
# A file's name tells all that these header lines do.
_NEEDLESS_HEADERS = ("diff ", "index ", "--- ", "+++ ", "rename ")
_KINDS_BY_SIGN = {"-": "removed", "+": "added", "@": "heading"}
_CARRIAGE_RETURN = "\u240d"


class LineRun(Struct, frozen=True):
    """Lines of one kind that follow each other."""

    kind: str
    text: str


class FilePatchView(Struct, frozen=True):
    """One file's patch. Its runs are "added", "removed", "context" or "heading"."""

    name: str
    details: list[str]  # header lines, such as "new file mode 100644"
    runs: list[LineRun]


class StatRow(Struct, frozen=True):
    """One file of a diffstat, with the lengths of its two bars."""

    name: str
    file: FileChange
    remark: str
    added_bar: int
    removed_bar: int


def patch_files(patch: str) -> Iterator[FilePatchView]:
    """Split a patch into its files."""
    for text in filter(None, _START_OF_A_FILE.split(patch)):
        header, start_of_hunks, rest = text.partition("\n@@")
        # HTML does not show a CR. Where only some lines have one, those get a mark.
        line_end = f"{_CARRIAGE_RETURN}\n" if has_both_line_ends(text) else "\n"
        hunks = (start_of_hunks.lstrip() + rest).replace("\r\n", line_end)
        details = [
            line for line in header.split("\n") if line and not line.startswith(_NEEDLESS_HEADERS)
        ]
        lines = patch_lines(hunks) if hunks else ()
        runs = [
            LineRun(kind, Verbatim("".join([f"{line.signs}{line.text}\n" for line in run])))
            for kind, run in groupby(lines, key=_kind_of_line)
        ]
        yield FilePatchView(_file_name(header), details, runs)


def _file_name(header: str) -> str:
    """Read a file's name from the header of its patch. A renamed or copied one has both names."""
    moved = _MOVE.search(header)
    if moved:
        return f"{moved[1]} \u2192 {moved[2]}"
    first_line, _, _ = header.partition("\n")  # "diff --git a/NAME b/NAME" or "diff --cc NAME"
    _, format_option, names = first_line.split(" ", 2)
    if format_option == "--cc":
        return names
    second_name = names[len(names) // 2 + 1 :]  # the two are the same, and may have spaces
    return second_name.replace("b/", "", 1)


def _kind_of_line(line: PatchLine) -> str:
    if "-" in line.signs:
        return "removed"
    if "+" in line.signs:
        return "added"
    return "context" if line.signs else "heading"


def hunk_runs(hunk: str) -> Iterator[LineRun]:
    """Split a piece of a patch, such as a comment quotes, into runs."""
    return _runs(hunk, lambda line: _KINDS_BY_SIGN.get(line[:1], "context"))


def difference_runs(differences: str) -> Iterator[LineRun]:
    """Split the differences between two commits into runs. Their signs stand in column 5."""

    def kind_of(line: str) -> str:
        if not line.startswith("    "):
            return "heading"
        return _KINDS_BY_SIGN.get(line[4:5], "context")

    return _runs(differences, kind_of)


def _runs(text: str, kind_of: Callable[[str], str]) -> Iterator[LineRun]:
    for kind, lines in groupby(text.removesuffix("\n").split("\n"), key=kind_of):
        yield LineRun(kind, "".join([f"{line}\n" for line in lines]))


def stat_rows(diffstat: Diffstat) -> Iterator[StatRow]:
    """Make a row for each file that a diffstat shows. The most changed gets the longest bar."""
    most_changed = max(
        [_LONGEST_BAR, *(file.insertions + file.deletions for file in diffstat.files)]
    )
    for file in diffstat.files:
        added_bar = ceil(file.insertions * _LONGEST_BAR / most_changed)
        removed_bar = ceil(file.deletions * _LONGEST_BAR / most_changed)
        yield StatRow(display_name(file), file, _remark(file), added_bar, removed_bar)


def _remark(file: FileChange) -> str:
    """Tell what has happened to a file besides changed lines."""
    remarks = [] if file.status == "modified" else [str(file.status)]
    expected_mode = file.old_mode or _PLAIN_FILE
    if file.new_mode and file.new_mode != expected_mode:
        remarks.append(f"mode {file.new_mode:06o}")
    if file.binary:
        remarks.append("too large" if file.too_large else "binary")
    return ", ".join(remarks)


def paragraphs(text: str | Sequence[str]) -> Iterator[LineRun]:
    """Split a text, or its lines, into runs of "prose" and of "indented" lines."""

    def kind_of(line: str) -> str:
        if not line.strip():
            return "blank"
        return "indented" if line.startswith(" ") else "prose"

    lines = text.split("\n") if isinstance(text, str) else text
    for kind, run in groupby(lines, key=kind_of):
        if kind != "blank":
            yield LineRun(kind, "\n".join(run))


def linked(text: str) -> Markup:
    """Escape a text, and make each web address in it a link that shows that address."""
    pieces = _WEB_ADDRESS.split(visible(text))  # every second one is an address
    return Markup().join(
        link(piece, piece) if number % 2 else piece for number, piece in enumerate(pieces)
    )


def link(text: str, url: str | None) -> Markup:
    """Make a text a link, if `url` is a web address. A forge may send anything for one."""
    shown = escape(visible(str(text)))
    if not url or not url.startswith(("http://", "https://")):
        return shown
    return Markup('<a href="{}">{}</a>').format(visible(url), shown)


FILTERS: dict[str, Callable[..., object]] = {
    each.__name__: each
    for each in (patch_files, hunk_runs, difference_runs, stat_rows, paragraphs, linked, link)
}
