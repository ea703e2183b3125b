"""What all of GitLab's webhooks have in common, and the payload of a push."""

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.forge_events import Activity, TopicEvent
from mirrorbot.forges.base import Number, ObjectId, RefName
from mirrorbot.forges.gitlab.items import User, link_bases, login_of

_PUBLIC = 20  # the `visibility_level` of a public project


class _Project(Struct):
    id: Number | None = None
    git_http_url: str | None = None
    git_ssh_url: str | None = None
    web_url: str | None = None
    path_with_namespace: str | None = None
    visibility_level: int = _PUBLIC

    @property
    def urls(self) -> tuple[str | None, ...]:
        return self.git_http_url, self.git_ssh_url, self.web_url

    @property
    def private(self) -> bool:
        return self.visibility_level < _PUBLIC


class Kind(Struct):
    """The fields that tell which kind of payload this is."""

    object_kind: str | None = None
    event_name: str | None = None  # a system hook may have only this
    project: object = None


class Push(Struct):
    project: _Project
    ref: RefName
    before: ObjectId
    after: ObjectId
    user_username: str | None = None
    user_name: str | None = None


class Payload(Struct, kw_only=True):
    """The fields that all events but pushes have."""

    project: _Project
    event_type: str | None = None
    user: User | None = None  # a pipeline may have none, and a release has none

    @property
    def actor(self) -> str:
        return login_of(self.user)

    def event(self) -> Activity | None:
        """Make the event that this payload reports, or return None if it is of no interest."""
        event = self._event()
        project = self.project
        if not isinstance(event, TopicEvent) or not project.web_url:
            return event
        bases = link_bases(project.web_url, project.path_with_namespace or "", project.id)
        return replace(event, link_bases=bases)

    def _event(self) -> Activity | None:
        """Make the event without its link bases. Each kind of payload does that in its own way."""
        raise NotImplementedError
