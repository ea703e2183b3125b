"""What the bot itself points out. Subscribers filter on the kinds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mirrorbot.diff.names import quote
from mirrorbot.model import Push, short_name
from mirrorbot.text import count, one_line

PREFIX = "[mirrorbot] "
_LISTED = 10


@dataclass(frozen=True, slots=True)
class Notice:
    kind: str
    lines: tuple[str, ...]


def as_lines(notices: Iterable[Notice]) -> list[str]:
    return [PREFIX + one_line(line, 400) for notice in notices for line in notice.lines]


def listed(items: Sequence[str], most: int = _LISTED) -> list[str]:
    lines = [f"  {item}" for item in items[:most]]
    return [*lines, f"  and {len(items) - most:,} more"] if len(items) > most else lines


def file_name(path: str) -> str:
    name = quote(path)
    return name if len(name) <= 100 else "..." + name[-97:]


def forced(push: Push) -> Notice:
    name = short_name(push.update.ref)
    if push.ref_type == "branch":
        lines = [f"The history of {name} was rewritten by a force push."]
    else:
        lines = [f"The tag {name} was moved. Clones that have the old one will not follow."]
    if push.update.kept:
        lines += ["The mirror keeps the old tip as", f"  {push.update.kept}"]
    return Notice("forced", tuple(lines))


def forced_in_overview(pushes: Sequence[Push]) -> Notice:
    refs = [push.update.kept or push.update.ref for push in pushes]
    lead = f"{count(len(pushes), 'update')} below rewrote history. Old tips:"
    return Notice("forced", (lead, *listed(refs)))


def capped(commits: int, reason: str) -> Notice:
    verb = "gets no mail of its own" if commits == 1 else "get no mail of their own"
    return Notice("capped", (f"{count(commits, 'new commit')} {verb}:", reason))


def truncated(left_out: Sequence[str], where: str) -> Notice:
    return Notice("truncated", ("Left out to keep this mail small:", *left_out, where))
