"""Pairs the commits that a forced update adds with those that it drops."""

import re
from collections.abc import Callable, Hashable, Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.history.comparing import Comparer
from mirrorbot.history.normalized import likeness
from mirrorbot.history.survival import Survival
from mirrorbot.model import Person, Push

MOST_COMMITS = 5000  # on each side
_MOST_UNPAIRED = 300  # with more, comparing all pairs or searching the other tip is too slow
_MOST_WITH_ONE_KEY = 20  # dropped commits that are tried for a new one
_ALIKE = 0.5
_FORGE_SUBJECT = re.compile(r"(?:Update|Create|Delete) \S*[./]\S*")  # of an edit in a browser


class Rebase(Struct, frozen=True):
    """How the commits of a forced update relate to those that it drops.

    Each dict leads from a new commit to the dropped one. The fields are template variables.
    """

    same: dict[str, str] = field(default_factory=dict)
    changed: dict[str, str] = field(default_factory=dict)
    not_compared: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)  # the old tip has nothing of their changes
    left_out: list[str] = field(default_factory=list)  # the new tip has nothing of their changes
    # Of the rest, nothing is established. They may have been squashed or split.
    unmatched_new: list[str] = field(default_factory=list)
    unmatched_dropped: list[str] = field(default_factory=list)


def pair_up(comparer: Comparer, push: Push) -> Rebase | None:
    """Pair a push's new commits with its dropped ones. Returns None if it is no rebase."""
    new = push.new_commits
    dropped = [commit for label, commit in reversed(push.rows) if label in ("discard", "omit")]
    old_tip, new_tip = map(comparer.objects.peel, (push.update.old, push.update.new))
    if not dropped or not new or not old_tip or not new_tip or push.brief:
        return None
    if max(len(dropped), len(new)) > MOST_COMMITS:
        return Rebase(not_compared=new)
    pairing = _Pairing(comparer, dropped)
    pairing.match_new(new)
    # One that has reached the new base meanwhile is not left out.
    pairing.match_in_base([commit for label, commit in push.rows if label == "add"])

    rebase = Rebase()
    unpaired_new = []
    for commit in new:
        old = pairing.pairs.get(commit)
        same = comparer.are_same(old, commit) if old else None
        if old and same:
            rebase.same[commit] = old
        elif old and same is False:
            rebase.changed[commit] = old
        elif old or not comparer.sketch(commit):
            rebase.not_compared.append(commit)
        else:
            unpaired_new.append(commit)

    if len(rebase.same) == len(dropped):  # nothing is left that the others could have come from
        return replace(rebase, added=unpaired_new)
    in_old_tip = Survival(comparer.objects, new[0], new_tip, old_tip)
    in_new_tip = Survival(comparer.objects, dropped[0], old_tip, new_tip)
    added, unmatched_new = _split_missing(comparer, in_old_tip, unpaired_new)
    left_out, unmatched_dropped = _split_missing(comparer, in_new_tip, list(pairing.unpaired))
    return replace(
        rebase,
        added=added,
        left_out=left_out,
        unmatched_new=unmatched_new,
        unmatched_dropped=unmatched_dropped,
    )


def _split_missing(
    comparer: Comparer, survival: Survival, commits: list[str]
) -> tuple[list[str], list[str]]:
    """Split commits into those whose changes the other tip is known to lack, and the rest."""
    if len(commits) > _MOST_UNPAIRED:
        return [], commits
    missing = [each for each in commits if comparer.sketch(each) and survival.is_missing(each)]
    return missing, [each for each in commits if each not in missing]


class _Pairing:
    """Finds the commits that take the places of dropped ones."""

    def __init__(self, comparer: Comparer, dropped: list[str]) -> None:
        self._comparer = comparer
        self.pairs: dict[str, str] = {}  # from a commit to the dropped one that it replaces
        self.unpaired = dict.fromkeys(dropped)  # serves as a set that keeps its order

    def match_new(self, commits: list[str]) -> None:
        """Pair the new commits in several rounds, by the surest evidence first."""
        self._match_by(self._digest, commits)
        self._match_by(self._patch_digest, commits)
        self._match_by(self._subject, commits)
        self._match_similar(commits)
        self._match_by(self._author_and_date, commits)

    def match_in_base(self, commits: list[str]) -> None:
        """Pair the commits of the new base that have a dropped one's subject and patch."""
        if not self.unpaired:
            return
        subjects = set(map(self._subject, self.unpaired))
        namesakes = [commit for commit in commits if self._subject(commit) in subjects]
        self._match_by(self._patch_digest, namesakes)

    def _match_by(self, key_of: Callable[[str], Hashable], commits: list[str]) -> None:
        """Pair each commit with the oldest related dropped one that has its key, if it has one."""
        if not self.unpaired:
            return
        by_key: dict[Hashable, list[str]] = {}
        for dropped in self.unpaired:
            by_key.setdefault(key_of(dropped), []).append(dropped)
        for commit in commits:
            key = None if commit in self.pairs else key_of(commit)
            candidates = by_key.get(key, []) if key else []
            for dropped in candidates[:_MOST_WITH_ONE_KEY]:
                if self._are_related(commit, dropped):
                    candidates.remove(dropped)
                    self._pair(commit, dropped)
                    break

    def _are_related(self, commit: str, dropped: str) -> bool:
        """Say whether two commits show two signs of being versions of one.

        One sign alone is often chance: many commits are called "Fix", or change the same file.
        """
        subject = self._subject(commit)
        signs = [
            subject == self._subject(dropped) and not _FORGE_SUBJECT.fullmatch(subject),
            self._author_and_date(commit) == self._author_and_date(dropped),
        ]
        one, other = self._comparer.sketch(commit), self._comparer.sketch(dropped)
        if one and other:
            if one.digest == other.digest or self._comparer.have_same_patch(dropped, commit):
                return True
            signs.append(not one.places.keys().isdisjoint(other.places))  # they share a file
            signs.append(likeness(one.lines, other.lines) >= _ALIKE)
        return signs.count(True) >= 2

    def _match_similar(self, commits: list[str]) -> None:
        """Pair the commits that share enough changed lines, the most alike first."""
        rest = [commit for commit in commits if commit not in self.pairs]
        if max(len(rest), len(self.unpaired)) > _MOST_UNPAIRED:
            return
        dropped_lines = self._changed_lines(self.unpaired)
        scores = []
        for commit, lines in self._changed_lines(rest).items():
            for dropped, old_lines in dropped_lines.items():
                scores.append((likeness(lines, old_lines), commit, dropped))
        for score, commit, dropped in sorted(scores, reverse=True):
            are_free = commit not in self.pairs and dropped in self.unpaired
            if score >= _ALIKE and are_free and self._are_related(commit, dropped):
                self._pair(commit, dropped)

    def _pair(self, commit: str, dropped: str) -> None:
        self.pairs[commit] = dropped
        del self.unpaired[dropped]

    def _changed_lines(self, commits: Iterable[str]) -> dict[str, frozenset[int]]:
        """Return a sample of the changed lines of each commit that can be compared."""
        sketches = {commit: self._comparer.sketch(commit) for commit in commits}
        return {commit: frozenset(sketch.lines) for commit, sketch in sketches.items() if sketch}

    def _digest(self, commit: str) -> bytes | None:
        sketch = self._comparer.sketch(commit)
        return sketch.digest if sketch else None

    def _patch_digest(self, commit: str) -> bytes | None:
        sketch = self._comparer.sketch(commit)
        return sketch.patch_digest if sketch else None

    def _subject(self, commit: str) -> str:
        return self._comparer.objects.commit(commit).subject

    def _author_and_date(self, commit: str) -> Person:
        """Return a commit's author with the date, both of which an amendment keeps."""
        return self._comparer.objects.commit(commit).author
