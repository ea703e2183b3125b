"""Finds the commit that the operator has named, and where it lies in the mirror."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from mirrorbot.commands.explain_commit.findings import DIGITS
from mirrorbot.commands.revisions import resolve
from mirrorbot.errors import UsageError
from mirrorbot.git import as_lines, run_git
from mirrorbot.model import BRANCHES, TAGS, ZERO_ID
from mirrorbot.objects import Objects
from mirrorbot.store import holds, pushes
from mirrorbot.store.database import Database
from mirrorbot.util.text import decode

_MOST_CANDIDATES = 5  # that an error names


class Target:
    """The commit that is asked about. The mirror need not have it."""

    def __init__(self, objects: Objects, named: str, tag_ref: str | None = None) -> None:
        """Follow `named` to its commit. Raises UsageError for an object that leads to none.

        `named` is the id of the commit or of a tag on it, or digits that match nothing.
        """
        kind = objects.type_of(named) if len(named) == len(ZERO_ID) else None
        commit = objects.peel(named) if kind else named
        if not commit:
            raise UsageError(f"{named[:DIGITS]} is a {kind} and leads to no commit; name a commit")
        self.objects = objects
        self.commit = commit
        self.is_in_mirror = bool(kind)
        self.tag_ref = tag_ref  # if the operator gave a tag's name
        # What the tag points at, if the operator named one by its name or its id.
        self.tag_value = named if tag_ref or kind == "tag" else None

    @cached_property
    def parents(self) -> tuple[str, ...]:
        _, parents = self.objects.ancestry(self.commit)
        return parents

    @cached_property
    def refs(self) -> list[str]:
        """The mirror's refs that have the commit now, the default branch first."""
        if not self.is_in_mirror:
            return []
        listed = _git(
            self.objects, "for-each-ref", "--format=%(refname)", "--contains", self.commit
        )
        head = self.objects.head()
        refs = decode(listed).split("\n")[:-1]  # `splitlines` would also split inside some names
        return sorted(refs, key=lambda ref: ref != head)

    def is_reached_by(self, tips: Iterable[str | None]) -> bool:
        """Whether the commit is in the history of one of those tips that the mirror still has."""
        wanted = {tip for tip in tips if tip}
        if self.commit in wanted:
            return True
        if not self.is_in_mirror or not wanted:
            return False
        # Unlike `rev-list COMMIT --not TIPS`, this is exact whatever the commits' dates.
        without_parents = [f"^{parent}" for parent in self.parents]
        revisions = as_lines([*wanted, *without_parents])
        listed = _git(self.objects, "rev-list", "--ignore-missing", "--stdin", stdin=revisions)
        return self.commit.encode() in listed

    def lies_between(self, old_tips: Iterable[str | None], new_tips: Iterable[str | None]) -> bool:
        """Whether the commit is in the history of the new tips, and not in that of the old ones."""
        return self.is_reached_by(new_tips) and not self.is_reached_by(old_tips)


def find_target(db: Database, repo_id: int, objects: Objects, given: str) -> Target:
    """Find what an id, the start of one or a revision names.

    Raises UsageError if it is ambiguous, or is neither a revision nor hex digits.
    """
    refs = objects.refs()
    by_name = [ref for ref in (given, TAGS + given, BRANCHES + given) if ref in refs]
    is_hex = re.fullmatch("[0-9a-fA-F]{4,40}", given)
    by_id = _ids_starting(db, repo_id, objects, given.lower()) if is_hex else []
    if len(by_id) == 1 and len(given) == len(ZERO_ID):  # as in git, a whole id outranks a name
        by_name = []
    candidates = by_name + by_id
    if len(candidates) > 1:
        named = ", ".join(candidates[:_MOST_CANDIDATES])
        more = ", and more" if len(candidates) > _MOST_CANDIDATES else ""
        raise UsageError(f"{given} is ambiguous; give one of these: {named}{more}")
    if by_name:
        (ref,) = by_name
        return Target(objects, refs[ref], ref if ref.startswith(TAGS) else None)
    if is_hex:
        return Target(objects, by_id[0] if by_id else given.lower())
    return Target(objects, _revision(objects, given))


def _revision(objects: Objects, given: str) -> str:
    """Return the id that a revision such as `main~2` names, or raise UsageError."""
    try:
        found = resolve(objects, given) if given else None
    except UsageError:
        found = None
    if not found:
        raise UsageError(
            f"{given!r} is neither an id of 4 to 40 hex digits nor a revision in the mirror; "
            "a branch or tag is there only after a sync, and only if `refs` matches it"
        )
    return found


def _ids_starting(db: Database, repo_id: int, objects: Objects, start: str) -> list[str]:
    """Return the commits and tags whose ids start so, or else any other objects that do.

    The push log and the holds may name some that the mirror does not have.
    """
    stored = decode(_git(objects, "rev-parse", f"--disambiguate={start}")).split()
    found = {each for each in stored if objects.type_of(each) in ("commit", "tag")}
    found.update(object_id for _, _, object_id in pushes.rows_with(db, repo_id, start))
    for hold in holds.of_repo(db, repo_id).values():
        if hold.new and hold.new.startswith(start):
            found.add(hold.new)
    return sorted(found or stored)


def _git(objects: Objects, *arguments: str, stdin: bytes = b"") -> bytes:
    return run_git(Path(objects.repository.path), *arguments, stdin=stdin)
