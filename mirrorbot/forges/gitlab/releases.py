"""Polls GitLab for releases. It has no drafts: one with a later date is shown at once."""

from collections.abc import Iterator
from urllib.parse import quote

from mirrorbot.forge_events import TopicEvent
from mirrorbot.forges.base import release_event
from mirrorbot.forges.client import Client
from mirrorbot.forges.gitlab.api import ProjectApi
from mirrorbot.forges.gitlab.items import Release, full_name_of, login_of
from mirrorbot.forges.gitlab.progress import Progress
from mirrorbot.forges.polling import Findings, Question
from mirrorbot.forges.projects import Project


def poll_releases(client: Client, question: Question) -> Iterator[Findings]:
    """Find the releases that have been published."""
    api = ProjectApi(client, question.project)
    first = api.first_page_of_unit("releases", "order_by=created_at&sort=desc&per_page=20", Release)
    progress = Progress.of(question.cursor) if question.cursor else Progress(api.began)
    events = []
    for release in api.items_back_to(progress.start, first, Release, lambda each: each.created):
        key = f"{release.tag_name} {release.created_at}"  # it has no id
        if progress.is_due(key, release.created):
            progress.note_read(key, release.created)
            events.append(api.with_link_bases(_event(question.project, release)))
    progress.move_on(api.began)
    yield Findings(events, progress.cursor())


def _event(project: Project, release: Release) -> TopicEvent:
    page = release.links.page if release.links else None
    url = page or f"{project.web_url}/-/releases/{quote(release.tag_name, safe='')}"
    return release_event(
        release.tag_name,
        actor=login_of(release.author),
        full_name=full_name_of(release.author),
        title=release.name,
        text=release.description,
        url=url,
        identity=release.created_at,
        time=release.created_at,
    )
