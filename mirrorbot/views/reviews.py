"""Puts into notices what a commit repeats, and what looks like tampering."""

import shutil
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import Struct, field

from mirrorbot.diff.trees import Pair
from mirrorbot.history.backports import Backports, picked_from
from mirrorbot.history.comparing import Comparer
from mirrorbot.history.graph import Graph
from mirrorbot.history.rebases import Rebase, pair_up
from mirrorbot.history.signatures import HABIT, Verdict, breaks_habit, verifier
from mirrorbot.model import BRANCHES, Push, Refs, short_name
from mirrorbot.util.text import decode, one_line
from mirrorbot.views import notices
from mirrorbot.views.builder import ViewBuilder
from mirrorbot.views.notices import Notice
from mirrorbot.views.size_budget import SizeBudget

_LISTED = 30  # commits under each title of a summary
_MOST_SHOWN = 100  # commits whose differences one summary shows
_PARTS_NAMED = 4  # of those in which two commits differ
_LONGEST_SUBJECT = 72
_LONGEST_LINE = 1000
_ROOM_FOR_THE_REST = 10_000  # of a mail, which differences leave to its other parts


class Facts(Struct, frozen=True):
    """What a review has found out about one commit. The fields are template variables."""

    same_as: str | None = None
    differs_from: str | None = None
    backport_of: str | None = None
    signature: str | None = None  # "bad" or "missing"


class Reviews(Struct, dict=True):
    """Reviews the pushes of one batch for rebases, backports, signatures and stray tags."""

    views: ViewBuilder
    graph: Graph
    refs: Refs  # after the pushes
    default_branch: str | None
    is_off: bool = False  # if so, it looks for nothing
    _verdicts: dict[str, Verdict] = field(default_factory=dict)

    @cached_property
    def _comparer(self) -> Comparer:
        return Comparer(self.graph.objects)

    @cached_property
    def _mainline(self) -> str | None:
        """The commit at the tip of the default branch."""
        return self.graph.peel(self.refs.get(self.default_branch or ""))

    @cached_property
    def _backports(self) -> Backports | None:
        return Backports(self.graph, self._comparer, self._mainline) if self._mainline else None

    @cached_property
    def _branch_tips(self) -> list[str]:
        return [tip for ref, tip in self.refs.items() if ref.startswith(BRANCHES)]

    def rebase(self, push: Push) -> Rebase | None:
        """Pair a forced push's new commits with its dropped ones; None if it is no rebase."""
        if self.is_off or not push.forced:
            return None
        return pair_up(self._comparer, push)

    def off_branch(self, pushes: Sequence[Push]) -> list[Push]:
        """Pick the pushes of tags whose commit no branch reaches."""
        graph = self.graph
        tags = [push for push in pushes if push.ref_type != "branch"]
        if self.is_off or not tags or not self._branch_tips:
            return []
        stray = graph.commits_of(push.update.new for push in tags)
        # The default branch settles most tags, and then the other branches need not be read.
        if stray and self._mainline:
            stray &= graph.only_in(stray, [self._mainline])
        if stray:
            stray &= graph.only_in(stray, graph.commits_of(self._branch_tips))
        return [push for push in tags if graph.peel(push.update.new) in stray]

    def verify(self, commits: Sequence[str]) -> None:
        """Verify the signatures of commits all at once, and remember the verdicts.

        Raises ConfigError if a key file is of no use.
        """
        if self.is_off:
            return
        unverified = [
            commit
            for commit in self._worth_verifying(commits)
            if commit not in self._verdicts and self.graph.objects.commit(commit).signature
        ]
        if unverified:
            with verifier(self.graph.objects, self.views.repo) as verify:
                self._verdicts |= verify.commits(unverified)

    def _worth_verifying(self, commits: Sequence[str]) -> Sequence[str]:
        """Choose among commits. Without keys only the newest is worth it, if SSH signed it."""
        if self.views.repo.key_files or not commits:
            return commits
        newest = commits[-1]
        if self.graph.objects.commit(newest).signature == "ssh" and shutil.which("ssh-keygen"):
            return [newest]
        return []

    def signature(self, commit: str) -> str | None:
        """Say whether a commit's signature is "bad" or "missing". Call `verify` first."""
        if self._verdicts.get(commit) == "bad":
            return "bad"
        return "missing" if breaks_habit(self.graph, commit) else None

    def facts(self, push: Push, rebase: Rebase | None, commit: str) -> Facts:
        """Review one commit of a push."""
        if self.is_off:
            return Facts()
        signature = self.signature(commit)
        if rebase and commit in rebase.same:
            return Facts(same_as=rebase.same[commit], signature=signature)
        if rebase and commit in rebase.changed:
            return Facts(differs_from=rebase.changed[commit], signature=signature)
        origin = self._backport_origin(push, commit)
        if not origin:
            return Facts(signature=signature)
        same = self._comparer.are_same(origin, commit)  # None: they cannot be compared
        return Facts(
            same_as=origin if same else None,
            differs_from=origin if same is False else None,
            backport_of=origin,
            signature=signature,
        )

    def find_backports(self, push: Push, rebase: Rebase | None, commits: Sequence[str]) -> None:
        """Search now for the origins that `facts` will need, and remember them.

        Processes that are forked afterwards then need no search of their own.
        """
        if self.is_off:
            return
        rebased = rebase.same | rebase.changed if rebase else {}
        for commit in commits:
            if commit not in rebased:
                self._backport_origin(push, commit)

    def _backport_origin(self, push: Push, commit: str) -> str | None:
        """Find the commit of the default branch that a commit on another ref repeats."""
        if push.update.ref == self.default_branch:
            return None
        tip = self.graph.peel(push.update.new)
        if not self._backports or not tip:
            return None
        return self._backports.origin(commit, tip)

    def about_commit(self, facts: Facts, commit: str, budget: SizeBudget) -> list[Notice]:
        """Put the facts of a commit into notices."""
        found = []
        if facts.signature:
            found.append(_signature_notice(facts.signature))
        if facts.backport_of:
            found.append(self._backport_notice(facts, facts.backport_of, commit, budget))
        elif facts.same_as:
            dropped = self.views.short_id(facts.same_as)
            found.append(Notice("rebased", (f"The same as the dropped commit {dropped}.",)))
        elif facts.differs_from:
            dropped = self.views.short_id(facts.differs_from)
            line = f"A changed version of the dropped commit {dropped}."
            found.append(Notice("rebased", (line,)))
        return found

    def _backport_notice(
        self, facts: Facts, origin: str, commit: str, budget: SizeBudget
    ) -> Notice:
        verdict = "It is the same." if facts.same_as else "The two are not compared."
        patch = ""
        if facts.differs_from:
            parts, patch = self.differences(origin, commit, budget)
            if parts:
                verdict = f"It differs in: {', '.join(parts)}"
        branch = short_name(self.default_branch or "")
        lead = f"{self._relation(commit, origin)} a commit of {branch}:"
        lines = (lead, f"  {self._named(origin)}", verdict)
        return Notice("backport", lines, patch, patch_title="From that commit to this one:")

    def _relation(self, commit: str, origin: str) -> str:
        """Start the sentence that ties a backport to its origin, with no more than is known."""
        if self._comparer.have_same_patch(origin, commit):
            return "This repeats"
        if any(map(origin.startswith, picked_from(self.graph.objects.commit(commit)))):
            return "This says that it was picked from"
        return "This resembles"

    def about_rebase(self, rebase: Rebase, total: int, skipped: bool, budget: SizeBudget) -> Notice:
        """Sum up a rebase of `total` new commits. If `skipped`, the unchanged ones get no mail."""
        lines = [notices.same_commits(len(rebase.same), len(rebase.not_compared), total, skipped)]
        changed, patch = self._changed_commits(rebase, budget)
        lines += _titled_list("Changed:", changed)
        if len(rebase.not_compared) < total:
            lines += _titled_list("Not compared:", rebase.not_compared, show=self._named)
        lines += _titled_list("Added:", rebase.added, show=self._named)
        lines += _titled_list("Left out:", rebase.left_out, show=self._named)
        lines += _titled_list("New, and not matched:", rebase.unmatched_new, show=self._named)
        lines += _titled_list(
            "Dropped, and not matched:", rebase.unmatched_dropped, show=self._named
        )
        title = "From the dropped commits to the new ones:"
        return Notice("rebased", tuple(lines), patch, patch_title=title)

    def _changed_commits(self, rebase: Rebase, budget: SizeBudget) -> tuple[list[str], str]:
        """Return a line for each changed commit, and the text of what differs in them."""
        lines = []
        texts = []
        for number, (new, old) in enumerate(rebase.changed.items()):
            line = f"{self._named(new)} (was {self.views.short_id(old)})"
            if number < _MOST_SHOWN:
                parts, text = self.differences(old, new, budget)
                texts.append(text)
                if parts:
                    line += f": {', '.join(parts)}"
            lines.append(line)
        not_shown = len(rebase.changed) - _MOST_SHOWN
        if not_shown > 0:
            budget.left_out.append(f"  what differs in {not_shown:,} more commits")
        return lines, "".join(texts)

    def _named(self, commit: str) -> str:
        """Name a commit by its short id and its subject."""
        subject = one_line(self.graph.objects.commit(commit).subject, _LONGEST_SUBJECT)
        return f"{self.views.short_id(commit)} {subject}"

    def differences(self, old: str, new: str, budget: SizeBudget) -> tuple[list[str], str]:
        """Return the names of the parts in which two commits differ, and a text that shows how."""
        found = self._comparer.differences(old, new, self._withheld_by_either(old, new))
        titles = [
            notices.file_name(part.title) if part.is_file else part.title for part, _ in found
        ]
        names = titles[:_PARTS_NAMED]
        if len(titles) > _PARTS_NAMED:
            names.append(f"{len(titles) - _PARTS_NAMED:,} more")
        if budget.patches == "unwanted":
            return names, ""
        lines = [f"{self.views.short_id(old)} -> {self._named(new)}"]
        for title, (_, part_lines) in zip(titles, found, strict=True):
            lines.append(f"  {title}:")
            lines += [f"    {one_line(line, _LONGEST_LINE)}" for line in part_lines]
        shown = budget.take(
            lines,
            len(lines),
            noun="line of differences",
            plural="lines of differences, on no page: use git range-diff",
            spare=_ROOM_FOR_THE_REST,
            margin=notices.PATCH_MARGIN,
        )
        return names, "".join(f"{line}\n" for line in shown)

    def _withheld_by_either(self, old: str, new: str) -> Callable[[Pair], bool]:
        """Make the test of whether either of two commits withholds a file."""
        commits = [self.graph.objects.commit(old), self.graph.objects.commit(new)]
        rules = [self.views.withheld_in(commit) for commit in commits]
        # The comparison pairs only renames, so it would miss the copies that a commit's mail finds.
        copies = {path for commit in commits for path in self.views.withheld_files(commit)}

        def is_withheld(pair: Pair) -> bool:
            if decode(pair.old.path) in copies or decode(pair.new.path) in copies:
                return True
            if any(rule.has_file(pair.new, [pair.old]) for rule in rules):
                return True
            return any(rules[0].leak_in_file(version) for version in (pair.old, pair.new))

        return is_withheld


def _signature_notice(fault: str) -> Notice:
    if fault == "bad":
        line = "This commit's signature is bad: it is not what was signed."
    else:
        line = f"This commit is not signed, though its committer's last {HABIT} and more all were."
    return Notice("signature", (line,))


def _titled_list(title: str, items: Sequence[str], show: Callable[[str], str] = str) -> list[str]:
    """List the first items under a title. With no items there is no title either."""
    return [title, *notices.listed(items, _LISTED, show)] if items else []
