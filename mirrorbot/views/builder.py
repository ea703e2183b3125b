"""Reads from the repository what the views of a push, a tag or a commit need."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import starmap
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.config import Repo
from mirrorbot.diff.appliable import (
    TOO_LARGE,
    WITHHELD,
    NotAppliableError,
    appliable_patch,
    failing_patch,
)
from mirrorbot.diff.compare import Diff, Differ
from mirrorbot.diff.copies import HideDiffFiles
from mirrorbot.diff.merges import commit_diff, edits_diff
from mirrorbot.diff.remerge import remerger
from mirrorbot.diff.trees import changed_pairs
from mirrorbot.diff.withheld import Withheld
from mirrorbot.errors import TooManyPathsError
from mirrorbot.history.graph import Graph
from mirrorbot.history.tags import TagHistory
from mirrorbot.history.trailers import trailers
from mirrorbot.model import Commit, FoundSecret, Push, Refs, Tag
from mirrorbot.util.text import decode, one_line
from mirrorbot.views import notices, values
from mirrorbot.views.links import Links
from mirrorbot.views.notices import Notice
from mirrorbot.views.shared_work import shared
from mirrorbot.views.size_budget import SizeBudget
from mirrorbot.views.values import (
    LONGEST_NAME,
    CommitView,
    PersonView,
    Row,
    TagView,
    Verbatim,
    subject_of,
)


class _MergeEdits(Struct, frozen=True):
    """What was decided by hand in a merge that is not clean."""

    diff: Diff = field(default_factory=Diff)
    conflicts: Sequence[str] = ()
    failure: str | None = None  # why the merge could not be repeated


class _Shortlog(Struct, frozen=True):
    """What has happened between a tag and the one before it."""

    previous_tag: str | None = None
    lines: Sequence[str] = ()
    commits: set[str] = field(default_factory=set)


class ViewBuilder(ExitStack):
    """Builds the views of one repository's pushes, tags and commits.

    It is a context manager, since merging again takes a temporary folder, made in `scratch`.
    """

    def __init__(
        self,
        graph: Graph,
        repo: Repo,
        refs: Refs,
        scratch: Path | None = None,
        *,
        careful: bool = False,
    ) -> None:
        """Read nothing yet.

        If `careful`, `is_clean_merge` and `paths_of` merge nothing again: that may be what killed
        the last worker.
        """
        super().__init__()
        self._careful = careful
        self._scratch = scratch
        self.links = Links(repo)
        self.objects = graph.objects
        self.objects.mask_secrets(repo.withhold_secrets)
        self.secrets: dict[FoundSecret, None] = {}  # what it has withheld or masked, in order
        self.repo = repo
        self._graph = graph
        self._remerger = self.enter_context(remerger(graph.objects, scratch))
        self._differ = Differ(graph.objects, repo.detect, repo.abbrev)
        self._hidden = HideDiffFiles(graph.objects, repo.hide_diff) if repo.hide_diff else None
        self._tags = TagHistory(graph, refs)
        self.short_id = self._differ.abbreviate
        # A mail may be laid out several times before it fits.
        self._range_diff: Callable[[str, str], Diff] = lru_cache(maxsize=1)(self._differ.commits)
        self._commit_diff: Callable[[Commit], Diff] = lru_cache(maxsize=1)(self._diff_of)
        self._edits: Callable[[Commit], _MergeEdits | None] = lru_cache(maxsize=1)(
            self._merge_edits
        )
        self._shortlog = lru_cache(maxsize=1)(self._shortlog_of)

    def share_diffs(self) -> None:
        """Keep each diff in a file from now on, so that several audiences can share it.

        Files serve other processes too, and cost no memory.
        """
        folder = self.enter_context(tempfile.TemporaryDirectory(dir=self._scratch))
        self._range_diff = shared(self._differ.commits, f"{folder}/push")
        self._commit_diff = shared(self._diff_of, f"{folder}/commit")
        self._edits = shared(self._merge_edits, f"{folder}/merge")

    def is_clean_merge(self, commit_id: str) -> bool:
        """Say whether a commit is a merge that is known to have no edits by hand."""
        commit = self.objects.commit(commit_id)
        return len(commit.parents) > 1 and not self._careful and self._edits(commit) is None

    def paths_of(self, commit_id: str) -> frozenset[str] | None:
        """Return the paths that a commit touches, or None if they are too many.

        Both sides of a rename count. A merge touches what was decided in it by hand.
        """
        commit = self.objects.commit(commit_id)
        if len(commit.parents) > 1 and not self._careful:
            edits = self._edits(commit)
            if edits is None:
                return frozenset()
            if not edits.failure:
                paths = set(edits.conflicts)
                for file in edits.diff.files:
                    paths.update((file.path, file.old_path))
                return frozenset(paths)
        try:
            pairs = changed_pairs(self.objects, self._tree_before(commit), commit.tree)
        except TooManyPathsError:
            return None
        return frozenset(decode(pair.new.path) for pair in pairs)

    def _tree_before(self, commit: Commit) -> str | None:
        return self.objects.commit(commit.parents[0]).tree if commit.parents else None

    def _differ_for(self, commit: Commit) -> Differ:
        return replace(self._differ, withheld=self.withheld_in(commit))

    def withheld_in(self, commit: Commit) -> Withheld:
        """Return the rules that say which of the commit's files are withheld."""
        tree = self._tree_before(commit)
        return Withheld(
            self.objects, self._hidden, [commit], tree, secrets=self.repo.withhold_secrets
        )

    def withheld_files(self, commit: Commit) -> Sequence[str]:
        """Return the paths whose patch the commit's own mail withholds."""
        return self._commit_diff(commit).withheld

    def appliable(self, commit: Commit, budget: SizeBudget) -> tuple[str, list[Notice]]:
        """Return a commit's whole patch for `git am`, or else one that fails, with a notice.

        Call it after `commit`, since a mail from which that has left anything out gets no patch.
        """
        try:
            patch = self._whole_patch(commit, budget)
        except NotAppliableError as error:
            return Verbatim(failing_patch(commit.id)), [notices.not_appliable(str(error))]
        budget.take([patch[:-1]], total=1, noun="patch")  # `take` counts the last line end itself
        return Verbatim(patch), []

    def _whole_patch(self, commit: Commit, budget: SizeBudget) -> str:
        """Make the patch that `git am` applies. Raises NotAppliableError if there can be none."""
        if len(commit.parents) > 1:
            raise NotAppliableError("it is a merge")
        if self.withheld_files(commit):
            raise NotAppliableError(WITHHELD)
        if budget.patches != "wanted" or budget.left_out:
            raise NotAppliableError(TOO_LARGE)
        differ = self._differ_for(commit)
        return appliable_patch(differ, self._tree_before(commit), commit.tree, budget.left)

    def _note_secrets(self, source: Commit | Tag, in_files: Iterable[tuple[str, str]] = ()) -> None:
        """Remember the secrets in an object's message and files, for the operator's alert."""
        if source.leak:
            found = FoundSecret(source.id, None, source.leak, is_tag=isinstance(source, Tag))
            self.secrets[found] = None
        for path, kind in in_files:
            self.secrets[FoundSecret(source.id, path, kind)] = None

    def _diff_of(self, commit: Commit) -> Diff:
        try:
            return commit_diff(self._differ_for(commit), commit, self.repo.max_mail_size)
        except TooManyPathsError:
            return Diff(too_many_paths=True)

    def _merge_edits(self, commit: Commit) -> _MergeEdits | None:
        """Merge again, and return what was decided by hand; None for a clean merge."""
        try:
            merge = self._remerger.remerge(commit)
            if merge.clean:
                return None
            diff = edits_diff(self._differ_for(commit), commit, merge, self.repo.max_mail_size)
        except Exception as error:  # whatever libgit2 cannot merge must still be mailed
            return _MergeEdits(failure=str(error) or repr(error))
        return _MergeEdits(diff, merge.conflicts)

    def row(self, label: str, object_id: str) -> Row:
        """Make the row of an object, which need not be a commit, or be there at all."""
        kind = self.objects.type_of(object_id)
        if kind == "commit":
            commit = self.objects.commit(object_id)
            subject = subject_of(commit)
            if label == "new":
                self._note_secrets(commit)
        else:
            subject = f"({kind or 'no longer available'})"
        return Row(label, object_id, self.short_id(object_id), subject, kind == "commit")

    def rows(self, push: Push, budget: SizeBudget, *, spare: int = 0) -> list[Row]:
        """Make as many of a push's rows as fit. `spare` is as for `SizeBudget.take`."""
        return budget.take(starmap(self.row, push.rows), len(push.rows), "row", spare=spare)

    def push_diff(self, push: Push) -> Diff | None:
        """Return the diffstat from a push's old tip to its new one, if both lead to commits."""
        old, new = self._graph.peel(push.update.old), self._graph.peel(push.update.new)
        return self._range_diff(old, new) if old and new else None

    def tag(self, push: Push, budget: SizeBudget) -> tuple[TagView | None, set[str]]:
        """Make the view of a pushed annotated tag, and return the commits of its shortlog too."""
        if push.ref_type != "annotated tag" or not push.update.new:
            return None, set()
        tag = self.objects.tag(push.update.new)
        self._note_secrets(tag)
        message = budget.text(values.tag_message(tag), "the tag message", tag.unread)
        shortlog = self._shortlog(tag.id)
        lines = budget.take(shortlog.lines, len(shortlog.lines), "shortlog line")
        view = TagView(
            target=tag.target,
            target_type=tag.target_type,
            replaces=shortlog.previous_tag,
            tagger=PersonView.of(tag.tagger) if tag.tagger else None,
            message=message,
            shortlog="".join(f"{line}\n" for line in lines),
        )
        return view, shortlog.commits

    def _shortlog_of(self, tag_id: str) -> _Shortlog:
        commit = self._graph.peel(tag_id)
        previous = self._tags.previous(commit) if commit else None
        if not commit or not previous:
            return _Shortlog()
        previous_tag, previous_commit = previous
        commits = self._graph.only_in([commit], [previous_commit])
        lines: list[str] = []
        for author, subjects in self._tags.shortlog(commit, commits).items():
            if lines:
                lines.append("")
            lines.append(f"{one_line(author, LONGEST_NAME)} ({len(subjects)}):")
            lines += [f"      {one_line(subject, values.LONGEST_SUBJECT)}" for subject in subjects]
        return _Shortlog(previous_tag, lines, commits)

    def commit(
        self, commit: Commit, budget: SizeBudget, *, with_patch: bool = True
    ) -> tuple[CommitView, list[Notice]]:
        """Make the view of a commit, and the notices about its files."""
        diff = self._commit_diff(commit)
        edits = self._edits(commit) if len(commit.parents) > 1 else None
        by_hand = edits.diff if edits else Diff()
        self._note_secrets(commit, diff.leaks + by_hand.leaks)
        # The parts take from the budget in this order. A merge's edits come before its combined
        # patch, since only they can hide nothing.
        message = budget.text(commit.message, "the commit message", commit.unread)
        patches_size = 0
        if budget.patches == "wanted":
            patches_size = sum(len(patch.text) for patch in diff.patches + by_hand.patches)
        diffstat = budget.diffstat(diff, summary=False, spare=patches_size)
        found = [_merge_notice(edits, budget)] if edits else []
        patch = budget.patch(diff) if with_patch else ""

        pull_request = self.links.pull_request_number(commit)
        view = CommitView(
            id=commit.id,
            short_id=self.short_id(commit.id),
            parents=tuple(map(self.short_id, commit.parents)),
            author=PersonView.of(commit.author),
            committer=PersonView.of(commit.committer),
            subject=subject_of(commit),
            message=message,
            trailers=trailers(commit.message),
            url=self.links.commit(commit.id),
            pull_request=pull_request,
            pull_request_url=self.links.pull_request(pull_request),
            files=diff.files,
            diffstat=diffstat,
            patch=patch,
            _has_patch_part=bool(diff.patches) and budget.patches != "unwanted",
        )
        found += _patch_notices(diff, by_hand, budget)
        return view, found + notices.about_files(diff.files)


def _merge_notice(edits: _MergeEdits, budget: SizeBudget) -> Notice:
    """Tell what was decided by hand in a merge, with as much of that patch as fits."""
    if edits.failure:
        return notices.merge_unchecked(edits.failure)
    patch = budget.patch(
        edits.diff, margin=notices.PATCH_MARGIN, what="difference from the automatic merge"
    )
    return notices.merge_edit([file.path for file in edits.diff.files], edits.conflicts, patch)


def _patch_notices(diff: Diff, by_hand: Diff, budget: SizeBudget) -> list[Notice]:
    """Tell what a commit's patches do not show as it is. Call it once they are cut to size."""
    found = []
    hidden = diff.hidden + by_hand.hidden
    if hidden:
        found.append(notices.hidden_unicode(hidden))
    if budget.altered:
        found.append(notices.altered())
    withheld = list(dict.fromkeys(diff.withheld + by_hand.withheld))
    if withheld and budget.patches != "unwanted":
        found.append(notices.hidden_diff(withheld))
    return found
