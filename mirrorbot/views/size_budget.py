"""Cuts the parts of a mail to the size that it may have."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

from mirrorbot.diff.chooser import PatchChooser
from mirrorbot.diff.compare import Diff
from mirrorbot.diff.display import displayed
from mirrorbot.diff.patch import FilePatch
from mirrorbot.diff.renames import RENAME_LIMIT
from mirrorbot.diff.trees import TOO_MANY
from mirrorbot.objects import LARGEST_COMMIT
from mirrorbot.util.text import count, visible
from mirrorbot.views import notices
from mirrorbot.views.values import Diffstat, Verbatim

T = TypeVar("T")
_MESSAGE_INDENT = 4
# A list of files that were left out must not itself fill a small mail.
_SMALL_MAIL = 20_000
_FILES_NAMED = 25
_FILES_NAMED_IN_A_SMALL_MAIL = 5

# Patches that are "too large" are named as left out; "unwanted" ones are not mentioned.
Patches = Literal["wanted", "too large", "unwanted"]


class SizeBudget:
    """Hands out a budget of characters to the parts of a mail, and notes what did not fit."""

    def __init__(self, budget: int, patches: Patches = "wanted") -> None:
        self._budget = self._left = budget
        self.patches = patches
        self.left_out: list[str] = []  # the lines of the `truncated` notice
        self.altered = False  # whether a patch had to be changed to be safe to show

    @property
    def left(self) -> int:
        return self._left

    @property
    def used(self) -> int:
        return self._budget - self._left

    def take(
        self,
        items: Iterable[T],
        total: int,
        noun: str,
        plural: str | None = None,
        spare: int = 0,
        margin: int = 0,
    ) -> list[T]:
        """Take the first items that fit, each as a line, and note how many of `total` do not.

        Up to half of the room is kept for `spare` characters. Each line will get a `margin` of
        that width.
        """
        reserved = min(spare, self._left // 2)
        taken: list[T] = []
        for item in items:
            size = margin + len(str(item)) + len("\n")
            if self._left - size < reserved:
                self.left_out.append(f"  {total - len(taken):,} of {count(total, noun, plural)}")
                break
            self._left -= size
            taken.append(item)
        return taken

    def text(self, text: str, what: str, unread: int = 0) -> str:
        """Make a message safe to show, and cut off the end that does not fit.

        `what` names it in the notice, and `unread` counts the bytes of it that were never read.
        """
        text = visible(text)
        if unread:
            limit = f"{LARGEST_COMMIT // 10**6} MB"
            self.left_out.append(f"  {unread:,} bytes of {what}, past the limit of {limit}")
        size = len(text) + _MESSAGE_INDENT * text.count("\n")
        if size <= self._left:
            self._left -= size
            return text
        kept = len(text) * self._left // size
        self.left_out.append(f"  the last {count(len(text) - kept, 'character')} of {what}")
        self._left = 0
        return text[:kept] + " [...]"

    def diffstat(self, diff: Diff, *, summary: bool, spare: int = 0) -> Diffstat:
        """Write as much of a diffstat as fits. Its totals always stay."""
        files = diff.files
        if diff.too_many_paths:
            self.left_out += [
                "  the diffstat and the patch: the change is past the limit, with",
                f"  {TOO_MANY}",
            ]
        if not files:
            return Diffstat()
        lines = self.take(diff.layout.lines(), len(files), "diffstat line", spare=spare)
        shown = files[: len(lines)]
        lines.append(diff.layout.totals)
        if summary:
            details = diff.layout.summary
            lines += self.take(details, len(details), "create, delete, rename or mode line")
        if diff.rename_limit_hit:
            self.left_out += [
                f"  the full search for renames and copies: over {RENAME_LIMIT:,} x "
                f"{RENAME_LIMIT:,} candidates,",
                "  so a file that was moved and also changed may show as deleted and added",
            ]
        too_large = [file.path for file in files if file.too_large]
        self._name_files("too large to compare, and shown by size", too_large)
        diffstat = Diffstat("\n".join(lines) + "\n")
        diffstat.files = shown
        diffstat.totals = diff.layout.totals.strip()
        return diffstat

    def patch(self, diff: Diff, *, margin: int = 0, what: str = "patch") -> str:
        """Write the patches of as many whole files as fit, and make them safe to show.

        Each line will get a `margin` of that width.
        """
        if self.patches == "unwanted":
            return ""
        room = self._left if self.patches == "wanted" else 0
        chooser: PatchChooser[FilePatch] = PatchChooser(room)
        for patch in diff.patches:
            chooser.offer(patch.path, patch, len(patch.text) + margin * patch.text.count("\n"))
        self._name_files(f"whose {what} does not fit", chooser.omitted() + diff.omitted)
        raw = "".join(patch.text for patch in chooser.kept())
        self._left -= len(raw) + margin * raw.count("\n")
        text = displayed(raw)
        self.altered |= text != raw
        return Verbatim(text)

    def _name_files(self, why: str, paths: Sequence[str]) -> None:
        """Note in `left_out` that these files are not shown, and why."""
        if not paths:
            return
        most = _FILES_NAMED if self._budget > _SMALL_MAIL else _FILES_NAMED_IN_A_SMALL_MAIL
        self.left_out.append(f"  {count(len(paths), 'file')} {why}:")
        self.left_out += [f"  {line}" for line in notices.listed(paths, most, notices.file_name)]
