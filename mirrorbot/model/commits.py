"""Defines commits and tags, and the changes of their files."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

Detect = Literal["renames", "copies", "copies-harder"]

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class Person(Struct, frozen=True):
    """An author, committer or tagger, with the time at which they acted."""

    name: str
    email: str
    time: int = 0
    zone: int = 0  # as git writes it: -130 is an hour and a half behind UTC

    @property
    def utc_offset(self) -> int:
        """The seconds by which their time zone is ahead of UTC."""
        hours, minutes = divmod(abs(self.zone), 100)
        seconds = hours * 3600 + minutes * 60
        return -seconds if self.zone < 0 else seconds

    @property
    def date(self) -> str:
        """The time in git's default format, whatever the locale."""
        try:
            local = datetime.fromtimestamp(self.time + self.utc_offset, UTC)
        except (OverflowError, ValueError, OSError):
            return "Thu Jan 1 00:00:00 1970 +0000"
        day = f"{_DAYS[local.weekday()]} {_MONTHS[local.month - 1]} {local.day}"
        return f"{day} {local.time().isoformat()} {local.year} {self.zone:+05d}"


class Commit(Struct, frozen=True):
    """A parsed commit, with its message tidied as `git log` shows it."""

    id: str
    tree: str
    parents: tuple[str, ...]
    author: Person
    committer: Person
    subject: str
    message: str
    unread: int = 0  # how many of its bytes lie past objects.LARGEST_COMMIT
    signature: Literal["ssh", "other"] | None = None  # its kind; it is not verified
    leak: str | None = None  # the kind of a secret that is masked in its message


class Tag(Struct, frozen=True):
    """A parsed annotated tag."""

    id: str
    target: str
    target_type: str
    tagger: Person | None
    message: str
    unread: int = 0  # these two as in Commit
    leak: str | None = None


class FileChange(Struct, frozen=True, gc=False):
    """One line of a diffstat. A side that does not exist has mode 0 and the zero id."""

    status: Literal["added", "deleted", "modified", "renamed", "copied"]
    old_path: str
    path: str
    old_mode: int
    new_mode: int
    old_id: str
    new_id: str
    similarity: int | None = None
    insertions: int = 0
    deletions: int = 0
    old_size: int = 0
    new_size: int = 0
    binary: bool = False
    too_large: bool = False


class FoundSecret(Struct, frozen=True):
    """A secret that was kept out of the mail. It says where that is, and never what."""

    id: str  # of the commit or tag
    path: str | None  # None: it is in the message
    kind: str
    is_tag: bool = False
