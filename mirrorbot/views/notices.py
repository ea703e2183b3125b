"""Words the notices: what the bot itself points out. Subscribers filter on their kinds."""

import re
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.diff.compare import HIDDEN_LINES_PER_FILE, Diff
from mirrorbot.diff.display import HiddenText
from mirrorbot.diff.names import quote
from mirrorbot.diff.trees import TOO_MANY
from mirrorbot.model import FileChange, Push, short_name
from mirrorbot.util.text import count, one_line, spell_out

PREFIX = "[mirrorbot] "
_PATCH_PREFIX = f"{PREFIX}| "
PATCH_MARGIN = len(_PATCH_PREFIX)  # what each line of a notice's patch grows by in a mail
_LISTED = 10
_LONGEST_LINE = 400
_LONGEST_FILE_NAME = 100
_CI_DEFINITION = re.compile(
    r"\.(?:github|gitea|forgejo)/(?:workflows|actions)/.*|\.gitlab/ci/.*"
    r"|(?:.*/)?(?:[^/]*\.gitlab-ci\.ya?ml|Jenkinsfile[^/]*|[^/]*\.[Jj]enkinsfile)",
    re.DOTALL,
)


class Notice(Struct, frozen=True):
    """Something that the bot points out in a mail or on a page."""

    kind: str
    lines: tuple[str, ...]
    patch: str = ""  # safe to show already; it goes at the end of the mail
    patch_title: str = "From the automatic merge to this commit:"
    paths: tuple[str, ...] = ()  # the file that each listed line is about, for links

    def brief(self) -> "Notice":
        """Return the notice cut to five lines: its start, a mark, and its last line."""
        if len(self.lines) <= 5:
            return self
        return replace(self, lines=(*self.lines[:3], "  ...", self.lines[-1]))


def as_lines(notices: Iterable[Notice]) -> list[str]:
    """Write the lines of notices as a mail has them, each with the prefix."""
    return [PREFIX + one_line(line, _LONGEST_LINE) for notice in notices for line in notice.lines]


def appendix_lines(notices: Iterable[Notice]) -> list[str]:
    """Write the patches of notices, for the end of a mail.

    They stand behind a bar, so that neither a reader nor `git apply` takes them for anything else.
    """
    lines = []
    for notice in notices:
        if notice.patch:
            lines.append(PREFIX + notice.patch_title)
            lines += [_PATCH_PREFIX + line for line in notice.patch.removesuffix("\n").split("\n")]
    return lines


def listed(
    items: Sequence[str], most: int = _LISTED, show: Callable[[str], str] = str
) -> list[str]:
    """Write the first few items as indented lines, and say how many more there are."""
    lines = [f"  {show(item)}" for item in items[:most]]
    if len(items) > most:
        lines.append(f"  and {len(items) - most:,} more")
    return lines


def file_name(path: str) -> str:
    """Quote a path as git does, and keep only the end of a long one."""
    name = quote(path)
    if len(name) <= _LONGEST_FILE_NAME:
        return name
    room = _LONGEST_FILE_NAME - len("...")
    return "..." + name[-room:]


def forced(push: Push) -> Notice:
    """Tell that a branch was rewritten or a tag moved, and where the old tip is kept."""
    name = short_name(push.update.ref)
    if push.ref_type == "branch":
        lines = [f"The history of {name} was rewritten by a force push."]
    else:
        lines = [f"The tag {name} was moved. Clones that have the old one will not follow."]
    if push.update.kept:
        lines += ["The mirror keeps the old tip as", f"  {push.update.kept}"]
    return Notice("forced", tuple(lines))


def forced_in_overview(pushes: Sequence[Push]) -> Notice:
    """Tell which of an overview's updates rewrote history or moved a tag."""
    refs = [push.update.kept or push.update.ref for push in pushes]
    lead = f"{count(len(pushes), 'update')} below rewrote history or moved a tag. Old tips:"
    return Notice("forced", (lead, *listed(refs)))


def same_commits(same: int, not_compared: int, total: int, skipped: bool = False) -> str:
    """Tell how many of a rebase's new commits are the same. If `skipped`, those get no mail."""
    if not_compared == total:
        subject = "The new commit was" if total == 1 else f"The {total:,} new commits were"
        return f"{subject} not compared with what was dropped."
    if not same and not_compared:
        return "No new commit that was compared is the same as a dropped one."
    if not same:
        return "No new commit is the same as a dropped one."
    subject = "The new commit" if total == 1 else f"{same:,} of {total:,} new commits"
    if not_compared:
        subject = f"At least {subject}"
    verdict = "is the same as a dropped one" if same == 1 else "are the same as dropped ones"
    return f"{subject} {verdict}{', with no mail' if skipped else ''}."


def off_branch(pushes: Sequence[Push]) -> list[Notice]:
    """Tell that these tags are on commits that no branch has. With no tags there is no notice."""
    if not pushes:
        return []
    if len(pushes) == 1:
        lead = "This tag is on a commit that no branch has:"
    else:
        lead = "These tags are on commits that no branch has:"
    names = [short_name(push.update.ref) for push in pushes]
    return [Notice("off-branch", (lead, *listed(names)))]


def not_appliable(why: str) -> Notice:
    """Tell why a mail for `git am` lacks its patch."""
    line = f"This mail has no patch, so that none is applied in part: {why}."
    return Notice("truncated", (line,))


def indented_message() -> Notice:
    """Tell that a commit's message was changed so that `git am` reads it rightly."""
    line = "Lines of the message that git am would take for a patch are indented."
    return Notice("altered", (line,))


def capped(commits: int, reason: str, page: str | None) -> Notice:
    """Tell why some new commits get no mail, and on which page they can be seen."""
    verb = "gets no mail of its own" if commits == 1 else "get no mail of their own"
    link = [f"To see them: {page}"] if page else []
    return Notice("capped", (f"{count(commits, 'new commit')} {verb}:", reason, *link))


def truncated(left_out: Sequence[str], where: str) -> Notice:
    """Tell what did not fit into a mail, and where to find it."""
    return Notice("truncated", ("Left out for size:", *left_out, where))


def hidden_unicode(found: Sequence[HiddenText]) -> Notice:
    """Tell which added lines have characters that can hide what code does."""
    places = []
    for text in found:
        characters = " ".join(map(spell_out, text.characters[:5]))
        places.append(f"{file_name(text.path)}:{text.line}: {characters}")
    lead = "Added lines have bidirectional or invisible characters, which can hide"
    rest = f"what code does. The first {HIDDEN_LINES_PER_FILE} in each file:"
    paths = tuple(text.path for text in found[:_LISTED])
    return Notice("hidden-unicode", (lead, rest, *listed(places)), paths=paths)


def hidden_in_text() -> Notice:
    """Tell that a text from a forge, such as a comment, has such characters."""
    line = "The text has bidirectional or invisible characters, spelled out as in <U+202E>."
    return Notice("hidden-unicode", (line,))


def altered() -> Notice:
    """Tell that the patch was changed to be safe to show, and so must not be applied."""
    lines = (
        "Odd characters and bytes in the patch are spelled out, as in <U+202E> or <0xE9>.",
        "Do not apply this patch; fetch the commit.",
    )
    return Notice("altered", lines)


def merge_edit(paths: Sequence[str], conflicts: Sequence[str], patch: str) -> Notice:
    """Tell which files of a merge were edited by hand or had conflicts."""
    names = []
    decided = sorted({*paths, *conflicts})
    for path in decided:
        name = file_name(path)
        names.append(f"{name} (conflict)" if path in conflicts else name)
    lines = ["This merge is not what merging its parents gives. Decided by hand:", *listed(names)]
    if patch:
        lines.append("The difference follows the patch.")
    return Notice("merge-edit", tuple(lines), patch, paths=tuple(decided[:_LISTED]))


def merge_unchecked(cause: str) -> Notice:
    """Tell why a merge could not be checked for edits by hand."""
    lead = "This merge could not be repeated, so edits made in it may not show:"
    return Notice("merge-edit", (lead, f"  {cause}"))


def hidden_diff(paths: Sequence[str]) -> Notice:
    """Tell which files' patches are withheld."""
    lead = "The content of these files is not shown, by setting or by .gitattributes:"
    lines = (lead, *listed(paths, show=file_name))
    return Notice("hidden-diff", lines, paths=tuple(paths[:_LISTED]))


def about_limits(diff: Diff) -> list[Notice]:
    """Tell what of a diff is past a limit, so that no page can show it either."""
    lines = []
    if diff.too_many_paths:
        lines.append(f"No diffstat or patch: it changes {TOO_MANY}.")
    if diff.rename_limit_hit:
        lines.append("Too many files for the full search for renames and copies.")
    too_large = [file.path for file in diff.files if file.too_large]
    if too_large:
        lines += ["Too large to compare, and shown by size:", *listed(too_large, show=file_name)]
    if not lines:
        return []
    return [Notice("truncated", (*lines, "A clone has it all."), paths=tuple(too_large[:_LISTED]))]


def about_files(files: Sequence[FileChange]) -> list[Notice]:
    """Make the `workflow` and `binary` notices, where they apply."""
    found = []
    definitions = _ci_definitions(files)
    if definitions:
        lines = ("CI definitions changed:", *listed(definitions, show=file_name))
        found.append(Notice("workflow", lines, paths=tuple(definitions[:_LISTED])))
    binaries = [file for file in files if file.binary and file.old_id != file.new_id]
    if binaries:
        heading = f"  {'old size':>11} {'new size':>11} {'difference':>11}"
        rows = listed([_sizes_row(file) for file in binaries])
        paths = tuple(file.path for file in binaries[:_LISTED])
        found.append(Notice("binary", ("Binary files, in bytes:", heading, *rows), paths=paths))
    return found


def _ci_definitions(files: Sequence[FileChange]) -> list[str]:
    """List the CI definitions among the files, including those that were renamed away."""
    paths = [file.path for file in files]
    paths += [file.old_path for file in files if file.status == "renamed"]
    # The pattern is slow for a huge commit, and these words rule out nearly every path.
    likely = [
        path for path in paths if ".git" in path or ".forgejo" in path or "enkinsfile" in path
    ]
    return [path for path in likely if _CI_DEFINITION.fullmatch(path)]


def _sizes_row(file: FileChange) -> str:
    growth = file.new_size - file.old_size
    return f"{file.old_size:>11,} {file.new_size:>11,} {growth:>+11,}  {file_name(file.path)}"
