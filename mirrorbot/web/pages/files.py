"""The pages of a folder and of a file, and a file's raw content."""

from urllib.parse import quote

from markupsafe import Markup

from mirrorbot.util.text import decode, encode, hidden_characters
from mirrorbot.web.messages import PageError, Reply, not_found
from mirrorbot.web.pages.diff_rows import LONGEST_LINE
from mirrorbot.web.pages.highlighting import guess_lexer, highlighted_lines
from mirrorbot.web.pages.images import image_type
from mirrorbot.web.pages.rendering import marked_size, page, text_type
from mirrorbot.web.paging import Paging, page_by_cost
from mirrorbot.web.reading import files, submodules
from mirrorbot.web.reading.files import Place
from mirrorbot.web.reading.published import PublicMirror

# A browser does not send `#L25000`, so a page holds all of nearly any source file.
MOST_LINES = 100_000
MOST_CHARACTERS = 8_000_000
_MOST_LINK_CHARACTERS = 4_000_000  # in the permanent links of all lines on a page
_LFS_POINTER = "version https://git-lfs.github.com/spec/"
_REFUSALS = {
    "withheld": "The content of this file is withheld.",
    "too large": "Files over 16 MiB are not served. Clone the repository.",
}


def path_page(mirror: PublicMirror, argument: str) -> Reply:
    """Show the folder, file or submodule at `<revision>/<path>`."""
    place = files.locate(mirror, argument)
    common = {
        "place": place,
        "last": files.last_commit(mirror, place),
        "permalink": _permalink(mirror, place),
    }
    if place.kind == "folder":
        paging, entries = files.list_folder(mirror, place)
        has_submodule = any(entry.kind == "submodule" for entry in entries)
        known = submodules.by_path(mirror, place.revision) if has_submodule else {}
        return page(mirror, "tree.html", **common, paging=paging, entries=entries, submodules=known)
    if place.kind == "submodule":
        submodule = submodules.by_path(mirror, place.revision).get(place.path)
        return page(mirror, "submodule.html", **common, submodule=submodule)
    file = files.read_file(mirror, place)
    if file.why_not_shown:
        return page(mirror, "blob.html", **common, file=file, image_type=image_type(file.data))
    text_variables = _text_variables(mirror, place, decode(file.data))
    return page(mirror, "blob.html", **common, file=file, **text_variables)


def _permalink(mirror: PublicMirror, place: Place) -> str | None:
    """Return the address of a place by its commit's id, or None if that is the one asked for."""
    commit = place.revision.commit.id
    if place.revision.name == commit:
        return None
    kind = "tree" if place.kind == "folder" else "blob"
    return f"{mirror.home}/-/{kind}/{commit}/{quote(encode(place.path))}".removesuffix("/")


def _text_variables(mirror: PublicMirror, place: Place, content: str) -> dict[str, object]:
    """Return the template variables for the requested page of a text file."""
    lines = content.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n").split("\n")
    costs = [
        max(1 / MOST_LINES, marked_size(line[:LONGEST_LINE]) / MOST_CHARACTERS) for line in lines
    ]
    paging, window = page_by_cost(mirror.request, costs)
    text = "".join([f"{line[:LONGEST_LINE]}\n" for line in lines[window]])
    is_link = place.kind == "link"
    lexer = guess_lexer("" if is_link else place.path, content)
    html_lines, first_plain = highlighted_lines(text, lexer)
    first_number = window.start + 1
    address = _address_for_lines(mirror, place, paging, len(html_lines))
    return {
        "traits": ["Symbolic link" if is_link else lexer.name, *_invisible_traits(content)],
        "lines": _numbered_rows(html_lines, first_number, address) if content else Markup(),
        "last_number": window.stop,
        "first_plain_number": None if first_plain is None else first_number + first_plain,
        "paging": paging,
        "has_cut_line": any(len(line) > LONGEST_LINE for line in lines[window]),
        "has_hidden_characters": any(hidden_characters(content)),
        "is_lfs_pointer": content.startswith(_LFS_POINTER),
    }


def _invisible_traits(content: str) -> list[str]:
    """Name what a text's lines do not show: a byte order mark, and CR at their ends."""
    traits = ["BOM"] if content.startswith("\ufeff") else []
    with_cr = content.count("\r\n")
    if with_cr:
        traits.append("CRLF" if with_cr == content.count("\n") else "CRLF and LF")
    return traits


def _address_for_lines(mirror: PublicMirror, place: Place, paging: Paging, lines: int) -> str:
    """Return what stands before the `#` in a line's link: the permalink, since branches move."""
    permalink = _permalink(mirror, place)
    if not permalink or len(permalink) * lines > _MOST_LINK_CHARACTERS:
        return ""
    return f"{permalink}?page={paging.number}" if paging.number > 1 else permalink


def _numbered_rows(html_lines: list[str], first_number: int, address: str) -> Markup:
    """Give each line a number that links to it. `address` must need no escaping."""
    rows = [
        f'<div id="L{number}"><a href="{address}#L{number}">{number}</a><span>{line}</span></div>\n'
        for number, line in enumerate(html_lines, first_number)
    ]
    return Markup("".join(rows))


def raw_file(mirror: PublicMirror, argument: str) -> Reply:
    """Send the bytes of the file at `<revision>/<path>`, as a type that no browser runs."""
    place = files.locate(mirror, argument)
    if place.kind in ("folder", "submodule"):
        raise not_found("file")
    file = files.read_file(mirror, place)
    if file.why_not_shown in _REFUSALS:
        raise PageError(403, _REFUSALS[file.why_not_shown])
    if file.why_not_shown == "binary":
        return Reply(file.data, image_type(file.data) or "application/octet-stream")
    return Reply(file.data, text_type(file.data))
