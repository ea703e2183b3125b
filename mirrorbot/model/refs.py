"""Defines refs, their updates, and what a sync does with them."""

import hashlib
from collections.abc import Iterable
from itertools import accumulate
from typing import Literal

from msgspec import Struct

ZERO_ID = "0" * 40
BRANCHES = "refs/heads/"
TAGS = "refs/tags/"

Refs = dict[str, str]  # each ref's full name, and the id that it points at


def is_announced(ref: str) -> bool:
    """Whether the ref is a branch or a tag. Only those cause mail or make a commit known."""
    return ref.startswith((BRANCHES, TAGS))


def short_name(ref: str) -> str:
    """Strip `refs/heads/` or `refs/tags/` from a ref. Any other ref keeps its full name."""
    return ref.split("/", 2)[2] if is_announced(ref) else ref


def fingerprint(refs: Refs) -> str:
    """Hash the refs as grokmirror's manifest does: the SHA-1 of what `git show-ref` prints.

    No refs give the empty string.
    """
    ordered = sorted((ref.encode(errors="surrogateescape"), tip) for ref, tip in refs.items())
    lines = b"".join([b"%s %s\n" % (tip.encode(), ref) for ref, tip in ordered])
    return hashlib.sha1(lines, usedforsecurity=False).hexdigest() if refs else ""


def folders_of(ref: str) -> list[str]:
    """Return the folders above a ref: `refs` and `refs/heads`, for `refs/heads/main`."""
    return list(accumulate(ref.split("/")[:-1], "{}/{}".format))


class RefUpdate(Struct, frozen=True):
    """One move of a ref. `old` is None if it was created, and `new` if it was deleted."""

    ref: str
    old: str | None
    new: str | None
    kept: str | None = None  # the ref that saves the old tip
    pusher: str | None = None  # as the forge reported
    number: int | None = None  # in the repository's push log

    @property
    def action(self) -> str:
        if not self.new:
            return "deleted"
        return "updated" if self.old else "created"


def updates_between(before: Refs, after: Refs) -> list[RefUpdate]:
    """Return the updates that turn one set of refs into the other, in the order of their names."""
    changed = [ref for ref, tip in after.items() if before.get(ref) != tip]
    changed += before.keys() - after.keys()
    return [RefUpdate(ref, before.get(ref), after.get(ref)) for ref in sorted(changed)]


def refs_after(before: Refs, updates: Iterable[RefUpdate]) -> Refs:
    """Return a copy of the refs with the updates applied."""
    after = dict(before)
    for update in updates:
        if update.new:
            after[update.ref] = update.new
        else:
            after.pop(update.ref, None)
    return after


class Listing(Struct, frozen=True):
    """The refs that a server has."""

    refs: Refs
    head: str | None = None  # the branch that HEAD names


class RefState(Struct, frozen=True, gc=False):
    """All that a manifest tells of a repository's refs."""

    fingerprint: str
    head: str | None


class Batch(Struct, frozen=True):
    """All that one sync does to a repository's refs. It is journalled before any ref moves."""

    time: float
    head: str | None
    patterns: tuple[str, ...]  # the `refs` setting that it was planned under
    moves: tuple[RefUpdate, ...]  # for the mirror
    announced: tuple[RefUpdate, ...]  # for the ledger and the readers; a ref may have several
    silent: tuple[RefUpdate, ...]  # for the ledger alone
    period: int | None = None  # as in About

    @property
    def ref_count(self) -> int:
        """The number of refs that change in the ledger."""
        return len({update.ref for update in self.announced + self.silent})


class Hold(Struct, frozen=True):
    """A change upstream that a guard keeps from the mirror."""

    ref: str
    reason: Literal["emptied", "mass-deletion", "protected", "moved-tags", "unsigned"]
    old: str  # ZERO_ID for a ref that is new
    new: str | None
    since: float | None = None  # None: found just now
    alerted: float | None = None
    accepted: bool = False

    @property
    def holds_whole_repo(self) -> bool:
        """Whether it holds the whole repository, and not its ref alone."""
        return self.reason in ("emptied", "mass-deletion")
