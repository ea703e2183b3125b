"""Drafts a digest: one mail for all that happened in a day or a week."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

from msgspec import Struct

from mirrorbot.config.routes import Route
from mirrorbot.mail.renderer import Content, Draft
from mirrorbot.model import DigestItem
from mirrorbot.util.text import count
from mirrorbot.views.size_budget import SizeBudget

_DAY = 86400
_FIRST_MONDAY = 4 * _DAY  # of the epoch
_HEADLINE_MARGIN = " " * 20  # room for what the template puts around a headline
_MOST_REPOS_IN_HEADER = 20
_LINK = re.compile(r"  https?://\S+")  # a line of details that is only a link


class Update(Struct, frozen=True):
    """What a digest tells in one piece: a push, or all that has happened on one topic."""

    repo: str
    lines: tuple[str, ...]  # a headline, then details

    @property
    def headline(self) -> str:
        return self.lines[0]

    @property
    def url(self) -> str | None:
        """The first link among its details, which its headline leads to."""
        return next((line.strip() for line in self.lines[1:] if _LINK.fullmatch(line)), None)

    @property
    def details(self) -> list[str]:
        """Its lines, without the headline and `url`."""
        url = self.url
        return [line for line in self.lines[1:] if line.strip() != url]


_Sections = dict[str, list[Update]]  # by the name of their repository


def period_end(route: Route, now: float) -> float:
    """Return when a route's next digest is due: at midnight UTC, for a week on Sunday night."""
    length = route.digest_every or _DAY
    return now + length - (now - _FIRST_MONDAY) % length


def digest_draft(items: Sequence[DigestItem], now: float, pages: str | None) -> Draft:
    """Draft the digest of `items`, which are in the order of their repositories.

    `pages` is the address at which readers can see what does not fit.
    """
    updates = _updates(items)

    def content(budget: SizeBudget) -> Content:
        sections = _sections_that_fit(updates, budget)
        lines = {repo: [each.lines for each in section] for repo, section in sections.items()}
        variables = {"total": len(updates), "repos": lines, "sections": sections}
        return Content(variables, outline=_outline(sections))

    names = list(dict.fromkeys(item.repo for item in items))
    source = names[0] if len(names) == 1 else count(len(names), "repository", "repositories")
    day = datetime.fromtimestamp(now, UTC).date()
    subject = f"[digest] {day}: {count(len(updates), 'update')} in {source}"
    headers = {
        "X-Git-Repo": ", ".join(names[:_MOST_REPOS_IN_HEADER]),
        "X-Git-NotificationType": "digest",
    }
    where = f"To see it all: {pages}" if pages else "The repositories' own logs have it all."
    return Draft("digest.txt", subject, content, headers, where)


def _updates(items: Sequence[DigestItem]) -> list[Update]:
    """Make one update of each push, and one of each topic, in the place of its first entry."""
    groups: dict[object, list[DigestItem]] = {}
    for position, item in enumerate(items):
        key = (item.repo, item.topic) if item.topic else position
        groups.setdefault(key, []).append(item)
    return [Update(group[0].repo, _lines_of(group)) for group in groups.values()]


def _lines_of(group: list[DigestItem]) -> tuple[str, ...]:
    """Join the entries of one topic. A single entry stays as it is."""
    if len(group) == 1 or any(len(item.lines) < 3 for item in group):  # a CI run has no title
        return tuple(line for item in group for line in item.lines)
    # Each entry has a headline, a title, a link, and perhaps rows.
    _, title, *_ = group[-1].lines
    _, _, link, *_ = group[0].lines
    lines = [_heading(group[0].topic, title.strip()), link]
    headlines_and_rows = [item.lines[:1] + item.lines[3:] for item in group]
    for (headline, *rows), same in groupby(headlines_and_rows):
        times = len(list(same))
        lines.append(f"  {headline} ({times:,} times)" if times > 1 else f"  {headline}")
        lines += rows
    return tuple(lines)


def _heading(topic: str, title: str) -> str:
    """Name a topic, such as "issue #7: It fails". A commit or a release has only its title."""
    kind, _, number = topic.rpartition(" ")
    if kind in ("pull request", "issue", "discussion"):
        return f"{kind} #{number}: {title}"
    return title


def _sections_that_fit(updates: Sequence[Update], budget: SizeBudget) -> _Sections:
    """Cut the updates to the budget. Every one gets its headline before any gets its details."""
    headlines = (update.headline + _HEADLINE_MARGIN for update in updates)
    with_headline = len(budget.take(headlines, len(updates), "update"))
    shown = updates[:with_headline]
    details = ("\n    ".join(update.lines[1:]) for update in shown)
    with_details = len(budget.take(details, len(shown), "update's details", "updates' details"))
    sections: _Sections = {}
    for position, update in enumerate(shown):
        lines = update.lines if position < with_details else update.lines[:1]
        sections.setdefault(update.repo, []).append(Update(update.repo, lines))
    return sections


def _outline(sections: _Sections) -> Iterator[str]:
    for repo, updates in sections.items():
        yield ""
        yield f"== {repo} =="
        for update in updates:
            yield from update.lines
