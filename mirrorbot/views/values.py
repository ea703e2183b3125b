"""Defines the values that templates see. See docs/templates.md."""

import re
from collections.abc import Sequence

from msgspec import Struct

from mirrorbot.model import Commit, FileChange, Person, Tag
from mirrorbot.util.text import one_line, width

LONGEST_SUBJECT = 200
LONGEST_NAME = 200
# Matches a Row as text. Group 1 is all before its subject, and group 2 is its id.
ROW = re.compile(r"(?m)^( {1,8}(?:from|at|was|new|add|discard|omit) ([0-9a-f]{4,40}) ).*")

_SIGNATURE = re.compile(
    r"\n?-----BEGIN (PGP|SSH) SIGNATURE-----\n[\w\s+/=:.()-]{0,8000}-----END \1 SIGNATURE-----\Z"
)
_SIGNATURE_REMARK = r"\n\n(\1 signature: not shown, and not checked)"


class Verbatim(str):
    """Text that is safe already, and that rendering must leave as it is."""

    __slots__ = ()


class Diffstat(str):
    """A diffstat as git lays it out, which also has its parts for a template's own layout."""

    files: Sequence[FileChange] = ()  # those that it has a line for
    totals: str = ""  # such as "2 files changed, 1 insertion(+)"


class PersonView(Struct, frozen=True):
    """An author, committer or tagger, safe to show."""

    name: str
    email: str
    date: str

    @classmethod
    def of(cls, person: Person) -> "PersonView":
        name = one_line(person.name, LONGEST_NAME)
        email = one_line(person.email, LONGEST_NAME)
        return cls(name, email, person.date)


class Row(Struct, frozen=True):
    """One line in a push's list of commits."""

    label: str
    id: str
    short_id: str
    subject: str
    is_commit: bool = True  # else its subject says what it is

    def __str__(self) -> str:
        return f"{self.label:>8} {self.short_id:<8} {self.subject}".rstrip(" ")


class TagView(Struct, frozen=True):
    """An annotated tag, with the shortlog since the tag that it replaces."""

    target: str
    target_type: str
    replaces: str | None
    tagger: PersonView | None
    message: str
    shortlog: str


class CommitView(Struct, frozen=True):
    """A commit, with as much of its message, diffstat and patch as fits."""

    id: str
    short_id: str
    parents: tuple[str, ...]
    author: PersonView
    committer: PersonView
    subject: str
    message: str
    trailers: dict[str, list[str]]
    url: str | None
    pull_request: int | None
    pull_request_url: str | None
    files: tuple[FileChange, ...]
    diffstat: str
    patch: str
    _has_patch_part: bool  # git leaves a blank line for a merge whose patches are all empty

    @property
    def text(self) -> str:
        """The commit as `git log --stat -p --cc` lays it out."""
        is_merge = len(self.parents) > 1
        parts = [f"commit {self.id}\n"]
        if is_merge:
            parts.append(f"Merge: {' '.join(self.parents)}\n")
        parts.append(f"Author: {self.author.name} <{self.author.email}>\n")
        parts.append(f"AuthorDate: {self.author.date}\n")
        if self.message:
            parts.append(f"\n{indented(self.message)}")
        if is_merge:
            parts.append("\n")
        elif self.diffstat:
            parts.append("---\n")
        parts.append(self.diffstat)
        if self.diffstat and self._has_patch_part:
            parts.append("\n")
        parts.append(self.patch)
        return Verbatim("".join(parts))


def indented(message: str) -> str:
    """Indent a message as `git log` does."""
    return "".join([f"    {_expand_tabs(line)}\n" for line in message.split("\n")])


def _expand_tabs(line: str) -> str:
    """Replace tabs with spaces. `str.expandtabs` would count a wide character as one column."""
    *cells, last = line.split("\t")
    return "".join([cell + " " * (8 - width(cell) % 8) for cell in cells]) + last


def with_author(row: Row, author: str) -> str:
    """Write a row as a digest has it. The author comes last, so that `ROW` covers the name too."""
    return f"{row} ({one_line(author, LONGEST_NAME)})" if author else str(row)


def more_rows(number: int) -> str:
    """Write the line that ends a digest's rows, if that many are left out."""
    return f"{'':8} and {number:,} more"


def subject_of(commit: Commit) -> str:
    """Return a commit's subject, shortened and safe to show."""
    return one_line(commit.subject, LONGEST_SUBJECT)


def tag_message(tag: Tag) -> str:
    """Return a tag's message, with a remark in place of its signature."""
    return _SIGNATURE.sub(_SIGNATURE_REMARK, tag.message)
