"""Defines the answer of `explain --commit`, and prints it as text or JSON."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

from msgspec import Struct

from mirrorbot.store.pushes import LoggedPush
from mirrorbot.util.logs import printable
from mirrorbot.util.text import timestamp

DIGITS = 12  # how many digits of an id are printed

Reason = Literal[
    "sent",
    "first sync",
    "capped",
    "filtered",
    "known",
    "digest",
    "held",
    "withheld",
    "paused",
    "waiting",
    "refused",
    "dropped",
    "not fetched",
    "unknown",
]


class Finding(Struct, frozen=True):
    """One thing that happened to a commit's mail, or that keeps it from being sent."""

    reason: Reason
    text: str  # in whole sentences
    key: str | None = None  # the config key that caused it, if one did
    remedy: str | None = None  # a command
    time: float | None = None
    mail: int | None = None  # its id in the outbox
    recipients: tuple[str, ...] = ()  # none: it holds for all who are not named in another
    push: LoggedPush | None = None


class Story(Struct, frozen=True):
    """All that is known of one commit's mail."""

    repo: str
    commit: str  # its id, or the digits that were given if nothing is known of it
    tag: str | None  # the tag by which the operator named the commit, if any
    findings: list[Finding]

    def lines(self) -> Iterator[str]:
        """Yield the story as text, with the findings of each push under its heading."""
        tagged = f", tagged {self.tag}," if self.tag else ""
        yield f"Commit {self.commit[:DIGITS]}{tagged} in {self.repo}:"
        for push, findings in groupby(self.findings, key=lambda finding: finding.push):
            if push:
                yield f"  {_heading(push)}:"
            indent = "    " if push else "  "
            for line in _lines_of(findings):
                yield indent + line

    def as_json(self) -> dict[str, object]:
        findings = list(map(_as_json, self.findings))
        tag = printable(self.tag) if self.tag else None
        return {"repo": self.repo, "commit": self.commit, "tag": tag, "findings": findings}


def _lines_of(findings: Iterable[Finding]) -> Iterator[str]:
    """Yield a line for each finding of one push, or of none, and one for each remedy."""
    has_named_anybody = False
    for finding in findings:
        for_whom = ""
        if finding.recipients:
            names = ", ".join(each or "the Maildir" for each in finding.recipients)
            for_whom = f" ({names})"
            has_named_anybody = True
        elif finding.push and has_named_anybody:
            for_whom = " (all others)"
        yield f"{finding.reason}{for_whom}: {finding.text}"
        if finding.remedy:
            yield f"  Remedy: {finding.remedy}"


def _heading(push: LoggedPush) -> str:
    old = (push.update.old or "0")[:DIGITS]
    new = (push.update.new or "0")[:DIGITS]
    return f"Push {push.number} to {push.update.ref} ({old} -> {new}), seen {timestamp(push.time)}"


def _as_json(finding: Finding) -> dict[str, object]:
    push = None
    if finding.push:
        update = finding.push.update
        push = {
            "number": finding.push.number,
            "ref": printable(update.ref),
            "old": update.old,
            "new": update.new,
            "time": timestamp(finding.push.time),
        }
    return {
        "reason": finding.reason,
        "recipients": list(finding.recipients),
        "text": printable(finding.text),
        "key": finding.key,
        "remedy": printable(finding.remedy) if finding.remedy else None,
        "time": timestamp(finding.time),
        "mail": finding.mail,
        "push": push,
    }
