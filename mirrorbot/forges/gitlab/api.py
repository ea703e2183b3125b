"""Asks GitLab's API about one project, and tells its refusals apart."""

import time
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Literal, TypeVar
from urllib.parse import quote

from msgspec.structs import replace

from mirrorbot.errors import RefusedError, RemoteError
from mirrorbot.forge_events import TopicEvent
from mirrorbot.forges.client import Client, Reply
from mirrorbot.forges.gitlab.items import ProjectSettings, Topic, link_bases
from mirrorbot.forges.lists import Page, read_page
from mirrorbot.forges.projects import Project
from mirrorbot.forges.refusals import GONE, no_repository

T = TypeVar("T")
Unit = Literal["merge_requests", "pipelines", "releases"]  # a part that can be turned off

LARGEST_PAGE = 100


class ProjectApi:
    """Makes the requests about one project. Paths are below that of the project."""

    def __init__(self, client: Client, project: Project) -> None:
        self.client = client
        self.project = project
        self._prefix = f"/projects/{project.forge_id or quote(project.path, safe='')}"
        self._id = project.forge_id
        self._first_date: float | None = None

    @property
    def began(self) -> float:
        """The time of the first reply, by the forge's clock."""
        return self._first_date or time.time()

    def get(self, path: str) -> Reply:
        """Fetch something. A refusal says what is to be mended, if it is for the whole project."""
        try:
            reply = self.client.get(self._prefix + path)
        except RefusedError as error:
            if error.status == 404:
                raise no_repository(self.project.path, has_token=self.client.has_token) from None
            if error.status in (401, 403):
                raise RefusedError(
                    error.status, f"{error}, which must have the scope read_api"
                ) from None
            raise
        self._first_date = self._first_date or reply.date
        return reply

    def settings(self) -> ProjectSettings:
        return self.get("").json(ProjectSettings)

    def with_link_bases(self, event: TopicEvent) -> TopicEvent:
        """Add to an event where its links lead. Only an upload is worth asking for the id."""
        if not self._id and "/uploads/" in event.description:
            self._id = self.settings().id
        bases = link_bases(self.project.web_url, self.project.path, self._id)
        return replace(event, link_bases=bases)

    def item(self, path: str, kind: type[T]) -> T | None:
        """Fetch one thing, or return None if it has been deleted or closed to us."""
        reply = self._get_if_there(path)
        return reply.json(kind) if reply else None

    def items(self, path: str, kind: type[T]) -> list[T]:
        """Return one page of a list. One that has been deleted or closed to us is empty."""
        reply = self._get_if_there(path)
        return read_page(reply, kind).items if reply else []

    def all_items(self, path: str, kind: type[T], most_pages: int) -> list[T]:
        """Return the items of a list's pages. One that has been deleted or closed is empty."""
        reply = self._get_if_there(path)
        if not reply:
            return []
        pages = islice(self.pages_from(read_page(reply, kind), kind), most_pages)
        return [item for page in pages for item in page.items]

    def _get_if_there(self, path: str) -> Reply | None:
        try:
            return self.get(path)
        except RefusedError as error:
            if error.status not in (403, *GONE):
                raise
        self.settings()  # raises if the refusal is for the whole project, or for our token
        return None

    def topics(self, folder: str, numbers: Collection[int]) -> dict[int, Topic]:
        """Return those of these "issues" or "merge_requests" that we can read, by their numbers."""
        ordered = sorted(numbers)
        found = []
        for start in range(0, len(ordered), LARGEST_PAGE):
            chosen = "".join(
                f"&iids%5B%5D={each}" for each in ordered[start : start + LARGEST_PAGE]
            )
            found += self.items(f"/{folder}?per_page={LARGEST_PAGE}{chosen}", Topic)
        if found and not self._id:
            self._id = found[0].project_id
        return {topic.iid: topic for topic in found}

    def first_page(self, path: str, kind: type[T]) -> Page[T]:
        """Fetch the start of a list that all who see the project may read."""
        return read_page(self.get(path), kind)

    def first_page_of_issues(self, query: str) -> Page[Topic] | None:
        """Fetch the start of the list of issues, or return None if it is closed to us."""
        reply = self._get_if_there(f"/issues?{query}")
        return read_page(reply, Topic) if reply else None

    def first_page_of_unit(self, unit: Unit, query: str, kind: type[T]) -> Page[T] | None:
        """Fetch the start of a unit's list, or return None if the project has it turned off.

        Without a token, that cannot be told from a unit that is for members only.
        """
        try:
            return self.first_page(f"/{unit}?{query}", kind)
        except RefusedError as error:
            if error.status != 403:
                raise
        settings = self.settings()
        levels = {
            "merge_requests": settings.merge_requests_access_level,
            "pipelines": settings.builds_access_level,
            "releases": settings.releases_access_level,
        }
        if levels[unit] in (None, "disabled") or settings.repository_access_level == "disabled":
            return None
        name = unit.replace("_", " ")
        raise RemoteError(f"the token's user may not read its {name}; make that user a Reporter")

    def pages_from(self, first: Page[T], kind: type[T]) -> Iterator[Page[T]]:
        """Yield a page, and those that follow it."""
        yield first
        if first.reply.next_url:
            for reply in self.client.pages(first.reply.next_url):
                yield read_page(reply, kind)

    def items_back_to(
        self, start: float, first: Page[T] | None, kind: type[T], time_of: Callable[[T], float]
    ) -> list[T]:
        """Read a list that is newest first until it has passed `start`. Returns it oldest first."""
        if not first:
            return []
        found: list[T] = []
        for page in self.pages_from(first, kind):
            found += page.items
            if found and 0 < time_of(found[-1]) < start:
                break
        return found[::-1]
