"""Finds the commit of the default branch that a commit on another branch repeats."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import islice

from mirrorbot.diff.trees import changed_pairs
from mirrorbot.errors import TooManyPathsError
from mirrorbot.history.comparing import Comparer
from mirrorbot.history.file_index import FileIndex
from mirrorbot.history.graph import Graph
from mirrorbot.history.normalized import MOST_FILES, likeness
from mirrorbot.model import Commit

MOST_CANDIDATES = 20_000
_MOST_NUMBERS_IN_A_SUBJECT = 20
_MOST_WITH_SAME_SUBJECT = 20
_MOST_WITH_SAME_PATHS = 200
_END_SEARCHED = 5000  # characters of a message
_PICKED = re.compile(r"cherry[ -]picked from commit ([0-9a-f]{7,40})")
_OWN_NUMBER = re.compile(r"\(#(\d+)\)\s*$")
_DECORATION = re.compile(r"(?i)\[[^][]*\]|\(#\d+\)|\b(?:backport(?: of)?|cherry[ -]?pick)\b|\W")

# A candidate's score. From 0 to 1 it is the share of changed lines that the two commits have in
# common. Higher scores are exact matches.
_ALIKE = 0.5
_SAME_LINES = 1
_SAME_PATCH = 2
_SAME_COMMIT = 3

_Candidates = dict[str, int]  # each commit with its rank, which is lowest for the newest


def _plain_subject(subject: str) -> str:
    """Strip from a subject what a backport adds to it, and all but its letters and digits."""
    return _DECORATION.sub("", subject).lower()


def picked_from(commit: Commit) -> list[str]:
    """List the ids, whole or short, that a commit's message says it was cherry-picked from."""
    return _PICKED.findall(commit.message[-_END_SEARCHED:])


class Backports:
    """Finds the origins of commits on any branch. Each commit of `mainline` is indexed only once.

    The *candidates* for a branch's commits are the newest of `mainline` that the branch lacks.
    """

    def __init__(self, graph: Graph, comparer: Comparer, mainline: str) -> None:
        self._graph = graph
        self._comparer = comparer
        self._mainline = mainline
        self._indexed: set[str] = set()
        self._by_name: dict[str, list[str]] = {}  # see `_names_of`
        self._by_file = FileIndex(graph.objects)
        self._candidates = lru_cache(maxsize=1)(self._find_candidates)  # branches come in turn
        self._paths = cache(self._paths_of)
        self.origin = cache(self._origin)

    def _origin(self, commit_id: str, tip: str) -> str | None:
        """Return the commit of the mainline that this one under `tip` repeats, if there is one."""
        commit = self._graph.objects.commit(commit_id)
        if len(commit.parents) != 1:
            return None
        candidates = self._candidates(tip)
        if not candidates or commit_id in candidates:
            return None
        return self._stated_origin(commit, candidates) or self._likeliest_origin(commit, candidates)

    def _find_candidates(self, tip: str) -> _Candidates:
        """Find the commits that a backport under `tip` may repeat, and index the new ones."""
        graph = self._graph
        only_on_mainline = graph.only_in([self._mainline], [tip])
        newest_first = reversed(graph.oldest_first(self._mainline, only_on_mainline))
        candidates = {}
        for rank, commit in enumerate(islice(newest_first, MOST_CANDIDATES)):
            if len(graph.parents(commit)) == 1:
                candidates[commit] = rank
                if commit not in self._indexed:
                    self._index(commit)
        return candidates

    def _index(self, commit: str) -> None:
        self._indexed.add(commit)
        self._by_file.add(commit, *self._trees_of(commit))
        for name in _names_of(self._graph.objects.commit(commit)):
            self._by_name.setdefault(name, []).append(commit)

    def _named(self, name: str, candidates: _Candidates) -> list[str]:
        """List the candidates that have one of the names of `_names_of`, newest first."""
        return _newest_first(self._by_name.get(name, []), candidates)

    def _stated_origin(self, commit: Commit, candidates: _Candidates) -> str | None:
        """Return the candidate that the message says it was picked from, if there is just one."""
        picked: set[str] = set()
        for prefix in picked_from(commit):
            with_like_id = self._named(_id_name(prefix), candidates)
            picked.update(each for each in with_like_id if each.startswith(prefix))
        return picked.pop() if len(picked) == 1 else None

    def _likeliest_origin(self, commit: Commit, candidates: _Candidates) -> str | None:
        """Search by subject and pull request number, and then among commits to the same files."""
        paths = self._paths(commit.id)
        if not paths:
            return None
        score = partial(self._score, commit.id)
        by_subject = self._named_by_subject(commit, candidates)
        by_number = {each for each in self._named_by_number(commit, candidates) if score(each) > 0}
        best = max([*by_subject, *sorted(by_number)], key=score, default=None)
        if not best or score(best) < _SAME_LINES:
            for candidate in islice(self._with_paths(paths, candidates), _MOST_WITH_SAME_PATHS):
                if score(candidate) >= _SAME_LINES:
                    return candidate
        # A weak match counts only if it is the one candidate that the subject names by number.
        if best and (score(best) >= _ALIKE or by_number == {best}):
            return best
        return None

    def _score(self, commit: str, candidate: str) -> float:
        """Rate how much a candidate is like a commit."""
        if self._paths(commit).isdisjoint(self._paths(candidate)):
            return 0
        own = self._comparer.sketch(commit)
        if not own:
            return 0
        sketch = self._comparer.sketch(candidate)
        if not sketch:
            return 0
        if sketch.patch_digest != own.patch_digest:
            return likeness(sketch.lines, own.lines)
        return _SAME_COMMIT if sketch.digest == own.digest else _SAME_PATCH

    def _named_by_number(self, commit: Commit, candidates: _Candidates) -> Iterator[str]:
        """Yield the candidates whose pull request the commit's subject names."""
        if commit.subject.lower().startswith("revert"):
            return
        for number in re.findall(r"#\d+", commit.subject)[:_MOST_NUMBERS_IN_A_SUBJECT]:
            yield from self._named(number, candidates)

    def _named_by_subject(self, commit: Commit, candidates: _Candidates) -> list[str]:
        """List the newest candidates that have the commit's subject."""
        subject = _plain_subject(commit.subject)
        return self._named(subject, candidates)[:_MOST_WITH_SAME_SUBJECT] if subject else []

    def _with_paths(self, paths: frozenset[bytes], candidates: _Candidates) -> Iterator[str]:
        """Yield the candidates that change just these paths, newest first."""
        for candidate in _newest_first(self._by_file.commits_changing(min(paths)), candidates):
            if self._paths(candidate) == paths:
                yield candidate

    def _paths_of(self, commit_id: str) -> frozenset[bytes]:
        """Return the paths that a commit changes, or none if they are too many to compare."""
        try:
            pairs = changed_pairs(self._graph.objects, *self._trees_of(commit_id))
        except TooManyPathsError:
            return frozenset()
        if len(pairs) > MOST_FILES:
            return frozenset()
        return frozenset(pair.new.path for pair in pairs)

    def _trees_of(self, commit_id: str) -> tuple[str, str]:
        """Return the trees before and after a commit that has one parent."""
        objects = self._graph.objects
        parent = self._graph.parents(commit_id)[0]
        return objects.commit(parent).tree, objects.commit(commit_id).tree


def _names_of(commit: Commit) -> list[str]:
    """List what a backport may call a commit: its plain subject, its id, and its pull request.

    The three kinds cannot clash, since a plain subject has no `@` or `#`.
    """
    names = [_plain_subject(commit.subject), _id_name(commit.id)]
    names += [f"#{number}" for number in _OWN_NUMBER.findall(commit.subject)]
    return names


def _id_name(commit_id: str) -> str:
    """Name a commit by as much of its id as every `cherry picked from` line has."""
    return f"@{commit_id[:7]}"


def _newest_first(commits: list[str], candidates: _Candidates) -> list[str]:
    """Sort those of the commits that are candidates, and leave out the others."""
    among_candidates = [commit for commit in commits if commit in candidates]
    return sorted(among_candidates, key=candidates.__getitem__)
