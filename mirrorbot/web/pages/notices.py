"""Lays out the notices of a mail for a page, with links to what they name."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from mirrorbot.model import FileChange
from mirrorbot.views.notices import Notice

_INDENT = "  "  # of the lines of a notice that list something


class Line(Struct, frozen=True):
    """A paragraph of a notice, or an item of its list."""

    text: str
    is_item: bool = False
    link: str | None = None


class PageNotice(Struct, frozen=True):
    """A notice as a page shows it."""

    notice: Notice
    lines: list[Line]
    binaries: Sequence[tuple[FileChange, str | None]] = ()  # for a table, each with its link


def laid_out(notice: Notice, links: Iterable[str | None] = ()) -> PageNotice:
    """Join the lines that were broken for mail, and give the listed items these links in turn."""
    unused_links = iter(links)
    lines: list[Line] = []
    for text in notice.lines:
        if text.startswith(_INDENT):
            lines.append(Line(text.strip(), is_item=True, link=next(unused_links, None)))
        elif lines and not lines[-1].is_item:
            lines[-1] = Line(f"{lines[-1].text} {text}")
        else:
            lines.append(Line(text))
    return PageNotice(notice, lines)


def with_file_links(
    notices: Iterable[Notice], files: Sequence[FileChange], link_to: Callable[[str], str | None]
) -> list[PageNotice]:
    """Lay out notices about `files`. `link_to` gives the address of a path's diff, if any."""
    shown = []
    for notice in notices:
        if notice.kind == "binary":
            shown.append(_binary_table(notice, files, link_to))
        else:
            shown.append(laid_out(notice, map(link_to, notice.paths)))
    return shown


def _binary_table(
    notice: Notice, files: Sequence[FileChange], link_to: Callable[[str], str | None]
) -> PageNotice:
    """Put a real table in the place of the columns of spaces that a mail has."""
    rows = [(file, link_to(file.path)) for file in files if file.path in notice.paths]
    lead, _heading, *listed = notice.lines
    more = [Line(text.strip(), is_item=True) for text in listed[len(rows) :]]
    return PageNotice(notice, [Line(lead), *more], rows)
