"""A mirror as the public may see it: only what its present refs reach."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import quote

import pygit2
from msgspec import Struct

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.outlets import Outlet
from mirrorbot.errors import GitError
from mirrorbot.history.graph import Graph
from mirrorbot.model import BRANCHES, TAGS, Commit, Refs, folders_of, short_name
from mirrorbot.objects import Objects
from mirrorbot.store import pushes
from mirrorbot.store.database import Database
from mirrorbot.store.ledger import Ledger
from mirrorbot.web.messages import PageError, PageRequest, not_found

READ_ERRORS = (GitError, pygit2.GitError, OSError)  # what reading a damaged mirror raises
_FULL_ID = re.compile("[0-9a-fA-F]{40}")
_SHORTEST_DROPPED_ID = 7
_MOST_PARTS_IN_A_REF = 50


@lru_cache(maxsize=2)
def open_graph(path: Path, stamp: str | None) -> Graph:
    """Open a mirror's history. It is kept between requests, for as long as `stamp` stays."""
    return Graph(Objects(path))


class Revision(Struct, frozen=True):
    """A commit that may be shown. Only `PublicMirror` makes one."""

    name: str  # for links: no other revision, or path in one, is spelt so
    label: str  # for people
    commit: Commit


class PublicMirror:
    """One public mirror, for the time of one request.

    Making one asks the gate, and raises a 404 for a repository that is not public. Members with
    an underscore can read what is not published, so only `web/reading/` may use them.
    """

    def __init__(self, config: Config, db: Database, repo: Repo, request: PageRequest) -> None:
        record = publication.public_record(db, repo, Outlet.PAGES)
        if not record:
            raise not_found("page")
        self.config = config
        self.db = db
        self.repo = repo
        self.request = request
        self.record = record
        self.home = f"{request.root}repos/{quote(repo.name)}"

    @cached_property
    def refs(self) -> Refs:
        """The published refs, which are those of the ledger."""
        return Ledger(self.db, self.record.id).refs() if self._is_on_disk() else {}

    def _is_on_disk(self) -> bool:
        return (self._path / "HEAD").exists()

    @property
    def _path(self) -> Path:
        return self.config.mirror_path(self.repo.name)

    @cached_property
    def _graph(self) -> Graph:
        if not self._is_on_disk():
            raise not_found("commit")
        stamp = self.record.stamp
        graph = open_graph(self._path, stamp) if stamp else Graph(Objects(self._path))
        graph.objects.mask_secrets(self.repo.withhold_secrets)
        return graph

    @cached_property
    def default_branch(self) -> str | None:
        """The full name of the branch that HEAD names, if that is published."""
        head = None
        if self.refs:
            with suppress(*READ_ERRORS):
                head = self._graph.objects.head()
        return head if head in self.refs else None

    @property
    def clone_url(self) -> str | None:
        """The address to offer for cloning: ours if we serve clones, or else `public_url`.

        There is none while there is nothing to clone, or the mirror is damaged.
        """
        if not self.refs or self.record.damage:
            return None
        if self.config.http and self.config.http.clone:
            own = f"{self.request.origin}/git/{quote(self.repo.name)}.git"
            return self.config.clone_url_of(self.repo) or own
        return self.repo.shown_url if self.repo.public_url else None

    def _default_tip(self) -> str | None:
        return self.refs[self.default_branch] if self.default_branch else None

    def _reachable(self, commits: set[str], *, with_kept: bool = False) -> set[str]:
        """Return those of `commits` that the published refs reach, or also the kept tips.

        A kept tip may hold a leaked secret, so it counts only for what mail has told of it.
        """
        graph = self._graph
        present = {commit for commit in commits if graph.peel(commit) == commit}
        kept = Ledger(self.db, self.record.id).kept() if with_kept else {}
        unreached = present
        # The default branch comes first, since it reaches most commits and is quick to search.
        for tips in ([self._default_tip()], self.refs.values(), kept.values()):
            if unreached and tips:
                unreached = unreached & graph.only_in(unreached, graph.commits_of(tips))
        return present - unreached

    def time_of(self, ref: str) -> int | None:
        """Return the time of a ref's commit, or None if it leads to none that can be read."""
        with suppress(*READ_ERRORS):
            commit = self._commit_at(ref)
            if commit:
                commit_time, _ = self._graph.objects.ancestry(commit)
                return commit_time
        return None

    def is_readable(self, ref: str) -> bool:
        """Whether the object at a ref is there and sound."""
        try:
            commit = self._commit_at(ref)
            if commit:
                self._graph.objects.ancestry(commit)
        except READ_ERRORS:
            return False
        return True

    def _commit_at(self, ref: str) -> str | None:
        """Return the commit that a ref leads to, if any. Raises GitError if its object is lost."""
        commit = self._graph.peel(self.refs[ref])
        if not commit and self.refs[ref] not in self._graph.objects:
            raise GitError(f"the object at {ref} is missing")
        return commit

    @cached_property
    def _ref_folders(self) -> set[str]:
        return {folder for ref in self.refs for folder in folders_of(ref)}

    def link_name(self, ref: str) -> str:
        """Return a ref's name for links: the short one, unless that could mean something else."""
        name = short_name(ref)
        first_part = name.partition("/")[0]
        if first_part in ("HEAD", "refs") or _FULL_ID.fullmatch(first_part):
            return ref
        # A branch and a tag clash if they have one name, or if one's name is a folder of the other.
        twin = (TAGS if ref.startswith(BRANCHES) else BRANCHES) + name
        if twin in self.refs or twin in self._ref_folders:
            return ref
        if any(folder in self.refs for folder in folders_of(twin)):
            return ref
        return name

    def _revision_of(self, commit: str) -> Revision:
        """Make the revision of a commit that the caller knows to be reachable."""
        return Revision(commit, commit[:12], self._graph.objects.commit(commit))

    def by_id(self, text: str) -> Revision:
        """Find a published commit by its id, or by the start of that.

        Raises PageError: a redirect to the push that dropped the commit, or else a 404.
        """
        if not re.fullmatch("[0-9a-fA-F]{4,40}", text):
            raise not_found("commit")
        text = text.lower()
        with suppress(KeyError, ValueError, pygit2.GitError):
            commit = str(self._graph.objects.repository.expand_id(text))
            if self._reachable({commit}):
                return self._revision_of(commit)
        if len(text) >= _SHORTEST_DROPPED_ID and not self._is_download(text):
            number = pushes.last_with(self.db, self.record.id, "discard", text)
            if number:
                location = f"{self.home}/-/push/{number}?dropped={text}"
                raise PageError(302, "This commit was dropped by a push.", location)
        raise not_found("commit")

    def _is_download(self, commit: str) -> bool:
        """Whether the request is for a raw file or a patch, for which no page may stand in."""
        path = self.request.path.lower()
        return path.partition("/-/")[2].startswith("raw/") or path.endswith(f"{commit}.patch")

    def interpretations(self, text: str) -> Iterator[tuple[Revision, str]]:
        """Yield each way to split `<revision>/<path>`, since both may have slashes.

        It yields at least one, or raises PageError.
        """
        parts = text.split("/")
        names_a_ref = False
        for ref, path in self._possible_refs(parts):
            commit_id = self._commit_at(ref) if ref in self.refs else None
            if commit_id:
                names_a_ref = True
                commit = self._graph.objects.commit(commit_id)
                yield Revision(self.link_name(ref), short_name(ref), commit), _join_path(path)
        if not names_a_ref:
            yield self.by_id(parts[0]), _join_path(parts[1:])

    def _possible_refs(self, parts: list[str]) -> list[tuple[str, list[str]]]:
        """List the refs that `parts` could start with, each with the parts that then remain.

        A full name comes first, then HEAD, and then the longest short name.
        """
        if _FULL_ID.fullmatch(parts[0]):  # no ref stands in for an id
            return []
        longest = min(len(parts), _MOST_PARTS_IN_A_REF)
        splits = [("/".join(parts[:length]), parts[length:]) for length in range(longest, 0, -1)]
        possible = [(name, path) for name, path in splits if name.startswith("refs/")]
        if parts[0] == "HEAD" and self.default_branch:
            possible.append((self.default_branch, parts[1:]))
        for name, path in splits:
            possible += [(BRANCHES + name, path), (TAGS + name, path)]
        return possible

    def revision(self, text: str) -> Revision:
        """Find the branch, tag or commit that all of `text` names. Raises PageError."""
        for revision, path in self.interpretations(text):
            if not path:
                return revision
        raise not_found("branch, tag or commit")


def _join_path(parts: list[str]) -> str:
    """Join a path in its one proper spelling, so that no other gets round `hide_diff`."""
    return "/".join(filter(None, parts))
