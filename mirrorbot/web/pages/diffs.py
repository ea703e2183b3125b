"""A diffstat and its patches, a page at a time."""

from collections.abc import Iterable, Sequence
from itertools import islice
from urllib.parse import quote

from markupsafe import Markup
from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.diff.display import displayed, patch_lines
from mirrorbot.diff.patch import FilePatch
from mirrorbot.diff.stat import display_name
from mirrorbot.model import FileChange
from mirrorbot.util.text import encode
from mirrorbot.views import notices
from mirrorbot.views.line_ends import has_both_line_ends
from mirrorbot.views.notices import Notice
from mirrorbot.web.messages import PageRequest, not_found
from mirrorbot.web.pages.diff_rows import LONGEST_LINE, as_rows
from mirrorbot.web.pages.notices import PageNotice, with_file_links
from mirrorbot.web.pages.rendering import marked_size
from mirrorbot.web.paging import Paging, page_by_cost
from mirrorbot.web.reading.changes import NO_LIMIT, Change, Part

# What one page holds.
MOST_FILES = 300
MOST_LINES = 20_000
MOST_CHARACTERS = 2_000_000

MOST_CHANGED_LINES = 500_000  # of a file; each page of it reads them all
_GUESSED_LINE_LENGTH = 200


class Stat(Struct, frozen=True):
    """The rows of a diffstat that are on this page, and the totals of all pages."""

    files: list[tuple[FileChange, str]]  # each with the name to show
    total: int
    insertions: int
    deletions: int
    most_changed: int  # lines in one file; it gets the longest bar


class Block(Struct, frozen=True):
    """The lines of one file's patch that are on this page."""

    file: FileChange
    lines: list[Markup]
    is_by_hand: bool  # it leads from the automatic merge to the commit
    last_number: int  # of its lines


class DiffPage(Struct, frozen=True):
    """All that the templates show of one page of a diff."""

    stat: Stat
    blocks: list[Block]
    notices: list[PageNotice]
    links: dict[str, str]  # for the rows of the diffstat, by their paths
    paging: Paging
    only_path: str | None  # the file or folder that was asked for
    on_own_pages: list[str]  # files that are too large to stand among others
    withheld: set[str]
    has_cut_line: bool
    is_huge: bool  # the only file has too many changed lines for any page

    @property
    def is_first_page(self) -> bool:
        """Whether this is the page that shows more than the diff."""
        return self.paging.number == 1 and not self.only_path

    @property
    def has_patches(self) -> bool:
        """Whether any file of this page has a patch, be it shown here or not."""
        return bool(self.blocks or self.withheld or self.on_own_pages or self.is_huge)


class _Excerpt(Struct, frozen=True):
    """The files and lines that are chosen for a page."""

    files: list[FileChange]
    part: Part
    paging: Paging
    lines: range | None = None  # counted through all patches of the part; None is all
    on_own_pages: tuple[str, ...] = ()
    is_huge: bool = False


def stat_of(files: Sequence[FileChange], shown: Iterable[FileChange]) -> Stat:
    """Make a diffstat with the totals of `files`, and rows for those that are `shown`."""
    return Stat(
        files=[(file, display_name(file)) for file in shown],
        total=len(files),
        insertions=sum(file.insertions for file in files),
        deletions=sum(file.deletions for file in files),
        most_changed=max([1, *map(_changed_lines, files)]),
    )


def file_query(path: str) -> str:
    """Return the query that narrows a diff to one file or folder."""
    return f"?file={quote(encode(path))}"


def links_to_files(diff_url: str, files: Iterable[FileChange]) -> dict[str, str]:
    """Return the address of each file's part of a diff, by its path and by any former one."""
    links: dict[str, str] = {}
    for file in files:
        links[file.path] = diff_url + file_query(file.path)
        if file.status == "renamed":
            links.setdefault(file.old_path, links[file.path])
    return links


def diff_page(request: PageRequest, change: Change, merged_url: str | None = None) -> DiffPage:
    """Make the requested page of a diff: some of its files, or some lines of one file.

    For a merge, `merged_url` has the diffs of the files that it has only brought along.
    """
    only_path = None if change.whole.too_many_paths else request.query.get("file")
    files = _files_at(change, only_path)
    if len(files) == 1:
        excerpt = _some_lines(request, change, files[0])
    else:
        excerpt = _some_files(request, change, files)
    part = excerpt.part
    blocks, has_cut_line = _blocks(change, excerpt)
    in_diffstat = set(change.whole.files)
    withheld = {*part.diff.withheld, *part.by_hand.withheld}

    anchors = _anchors(blocks)
    row_links = links_to_files(merged_url or "", excerpt.files) | anchors
    row_links |= {path: file_query(path) for path in excerpt.on_own_pages}
    found = _notices(change, part, {file.path for file in files})
    notice_links = links_to_files("", _files_named_in(found, change)) | anchors
    return DiffPage(
        stat=stat_of(change.whole.files, (file for file in excerpt.files if file in in_diffstat)),
        blocks=blocks,
        notices=with_file_links(found, change.whole.files, notice_links.get),
        links={path: link for path, link in row_links.items() if path not in withheld},
        paging=excerpt.paging,
        only_path=only_path,
        on_own_pages=list(excerpt.on_own_pages),
        withheld=withheld,
        has_cut_line=has_cut_line,
        is_huge=excerpt.is_huge,
    )


def _anchors(blocks: list[Block]) -> dict[str, str]:
    """Return the link to each file's first block on this page, by its path."""
    anchors: dict[str, str] = {}
    for number, block in enumerate(blocks, 1):
        anchors.setdefault(block.file.path, f"#file-{number}")
    return anchors


def _files_at(change: Change, path: str | None) -> list[FileChange]:
    """List the changed files, or those that are or were at or below `path`. Raises PageError."""
    if path in change.files:
        return [change.files[path]]
    files = sorted(change.files.values(), key=lambda file: encode(file.path))
    if path is None:
        return files
    found = [file for file in files if _is_or_was_at(file, path)]
    if not found:
        raise not_found("file")
    return found


def _files_named_in(found: list[Notice], change: Change) -> list[FileChange]:
    """List the changed files that these notices name, by their present or their former path."""
    named = {path for notice in found for path in notice.paths}
    return [file for file in change.files.values() if file.path in named or file.old_path in named]


def _is_or_was_at(file: FileChange, path: str) -> bool:
    paths = [file.path, file.old_path] if file.status == "renamed" else [file.path]
    return any(each == path or each.startswith(f"{path}/") for each in paths)


def _some_lines(request: PageRequest, change: Change, file: FileChange) -> _Excerpt:
    """Choose the lines of one file's patch that are on the requested page."""
    is_huge = _changed_lines(file) > MOST_CHANGED_LINES
    part = change.part([] if is_huge else [file.path], NO_LIMIT)
    paging, window = page_by_cost(request, _line_costs(part))
    lines = range(window.start, window.stop)
    return _Excerpt([file], part, paging, lines, is_huge=is_huge)


def _some_files(request: PageRequest, change: Change, files: list[FileChange]) -> _Excerpt:
    """Choose the files that are on the requested page."""
    paging, window = page_by_cost(request, [_file_cost(file) for file in files])
    shown = files[window]
    part = change.part((file.path for file in shown if not _is_large(file)), MOST_CHARACTERS)
    omitted = {*part.diff.omitted, *part.by_hand.omitted}
    on_own_pages = tuple(file.path for file in shown if _is_large(file) or file.path in omitted)
    return _Excerpt(shown, part, paging, on_own_pages=on_own_pages)


def _changed_lines(file: FileChange) -> int:
    return file.insertions + file.deletions


def _is_large(file: FileChange) -> bool:
    """Whether a file's patch needs pages of its own."""
    return _changed_lines(file) > MOST_LINES // 2


def _file_cost(file: FileChange) -> float:
    """Guess a file's share of a page. One that needs pages of its own takes only a row."""
    one_row = 1 / MOST_FILES
    if _is_large(file):
        return one_row
    lines = 2 * _changed_lines(file)  # with their context
    characters = min(file.old_size + file.new_size, _GUESSED_LINE_LENGTH * lines)
    return max(lines / MOST_LINES, characters / MOST_CHARACTERS, one_row)


def _line_costs(part: Part) -> list[float]:
    """Return the share of a page that each line of the patches takes."""
    costs = []
    for patch, _ in _patches(part):
        for line in patch.text.split("\n")[:-1]:
            costs.append(max(1 / MOST_LINES, marked_size(line[:LONGEST_LINE]) / MOST_CHARACTERS))
    return costs


def _patches(part: Part) -> list[tuple[FilePatch, bool]]:
    """List a part's patches, each with whether it shows an edit by hand in a merge."""
    ordinary = [(patch, False) for patch in part.diff.patches]
    by_hand = [(patch, True) for patch in part.by_hand.patches]
    return ordinary + by_hand


def _blocks(change: Change, excerpt: _Excerpt) -> tuple[list[Block], bool]:
    """Turn the chosen lines into HTML, and tell whether one was too long and is cut."""
    blocks = []
    has_cut_line = False
    lines_before = 0  # in earlier patches
    for patch, is_by_hand in _patches(excerpt.part):
        all_lines = patch_lines(displayed(patch.text))
        if excerpt.lines is None:
            lines = list(all_lines)
        else:
            start = max(excerpt.lines.start - lines_before, 0)
            stop = max(excerpt.lines.stop - lines_before, 0)
            lines = list(islice(all_lines, start, stop))
        lines_before += patch.text.count("\n")
        if any(len(line.text) > LONGEST_LINE for line in lines):
            has_cut_line = True
        if lines and patch.path in change.files:
            rows = as_rows(lines, marks_crlf=has_both_line_ends(patch.text))
            last_number = max(line.number or 0 for line in lines)
            blocks.append(Block(change.files[patch.path], rows, is_by_hand, last_number))
    return blocks, has_cut_line


def _notices(change: Change, part: Part, paths: set[str]) -> list[Notice]:
    """Return the notices about the files of a change that are at `paths`, as its mail has them."""
    files = tuple(file for file in change.whole.files if file.path in paths)
    found = notices.about_limits(replace(change.whole, files=files))
    edits = change.merge_edits
    if edits.unchecked:
        found.append(notices.merge_unchecked(edits.unchecked))
    elif edits.by_hand.files or edits.conflicts:
        edited = [file.path for file in edits.by_hand.files]
        found.append(notices.merge_edit(edited, edits.conflicts, ""))
    hidden = [text for text in change.whole.hidden + edits.by_hand.hidden if text.path in paths]
    if hidden:
        found.append(notices.hidden_unicode(hidden))
    withheld = change.whole.withheld + part.diff.withheld + edits.by_hand.withheld
    withheld = tuple(path for path in withheld if path in paths)
    if withheld:
        found.append(notices.hidden_diff(list(dict.fromkeys(withheld))))
    return found + notices.about_files(files)
