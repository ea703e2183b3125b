"""Polls GitHub for releases."""

from collections.abc import Iterator

from mirrorbot.forges.client import Client
from mirrorbot.forges.github.api import ProjectApi
from mirrorbot.forges.github.items import Release
from mirrorbot.forges.github.progress import Progress
from mirrorbot.forges.polling import Findings, Question


def poll_releases(client: Client, question: Question) -> Iterator[Findings]:
    """Find the releases that have been published."""
    api = ProjectApi(client, question.project, "Contents")
    progress = Progress(question.cursor)
    events = []
    for release in sorted(_due_releases(api, progress), key=lambda each: (each.published, each.id)):
        if not release.draft:
            events.append(release.event(release.author))
            progress.note_read(release.id, release.published)
    yield progress.last_findings(events)


def _due_releases(api: ProjectApi, progress: Progress) -> list[Release]:
    """List the releases that may be new to us.

    The list has drafts first, and then goes by the dates of commits, so whole pages are searched.
    """
    due: dict[int, Release] = {}
    for page in api.pages("/releases?per_page=50", Release):
        progress.note_date(api.date)
        due |= {each.id: each for each in page.items if progress.is_due(each.id, each.published)}
        if page.items and not page.items[-1].draft and page.items[-1].id not in due:
            break
    progress.note_date(api.date)  # there may have been no page
    return list(due.values())
