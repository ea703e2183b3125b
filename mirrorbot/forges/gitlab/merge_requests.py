"""Finds the steps of GitLab's merge requests that its log lacks: new commits, and readiness.

They show in comparing a merge request with how it was. With a token, the notes that GitLab writes
into it tell who took the step and when, and also serve for one that we have not seen before.
"""

from collections.abc import Callable

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.forge_events import Step, TopicEvent
from mirrorbot.forges.base import parse_time
from mirrorbot.forges.gitlab.api import LARGEST_PAGE, ProjectApi
from mirrorbot.forges.gitlab.items import CLOSED_STATES, Note, Topic
from mirrorbot.forges.polling import OVERLAP

_MOST_KNOWN = 300
_ID_DIGITS = 8  # as GitLab shortens a commit's id
_BY_CHANGE = "order_by=updated_at&sort=desc"
_MARKED = "marked this merge request as "


class _Known(Struct, frozen=True, array_like=True):
    """How a merge request was when we last saw it."""

    head: str
    is_draft: bool
    is_open: bool

    @classmethod
    def of(cls, request: Topic) -> "_Known":
        is_open = request.state not in CLOSED_STATES
        return cls((request.sha or "")[:_ID_DIGITS], request.is_draft, is_open)


class MergeRequests(Struct):
    """What is known of a project's merge requests. It is stored in the cursor."""

    since: float  # all changes before this time have been looked at, but for the overlap
    known: dict[int, _Known] = field(default_factory=dict)  # the most recently changed come last

    @classmethod
    def at_present(cls, api: ProjectApi, since: float) -> "MergeRequests":
        """Learn how the open merge requests are, and those that the next poll will look at.

        `since` is when the feed starts. What has changed between then and now is left to be found.
        """
        starts_in_the_past = since < api.began
        state = cls(since)
        for which in ("opened", "all"):
            query = f"state={which}&{_BY_CHANGE}&per_page={LARGEST_PAGE}"
            for request in reversed(api.items(f"/merge_requests?{query}", Topic)):
                if not starts_in_the_past or request.changed < since:
                    state._remember(request)
        return state

    def changed(self, api: ProjectApi) -> list[Topic]:
        """List the merge requests that may have changed since the last poll, oldest first."""
        start = self.since - OVERLAP  # which also covers the minute by which `updated_at` can lag
        first = api.first_page_of_unit("merge_requests", f"{_BY_CHANGE}&per_page=20", Topic)
        listed = api.items_back_to(start, first, Topic, lambda request: request.changed)
        return [request for request in listed if request.changed >= start]

    def take_in(self, api: ProjectApi, request: Topic) -> list[TopicEvent]:
        """Remember how a merge request is, and return the steps that have led there."""
        before = self.known.get(request.iid)
        now = _Known.of(request)
        steps = []
        if before and before.is_open:
            was_pushed = bool(before.head and now.head) and before.head != now.head
            became_ready = before.is_draft and not now.is_draft
            notes = _system_notes(api, request) if was_pushed or became_ready else []
            if was_pushed:
                steps.append(_step(request, "updated", _push_note(notes, now.head)))
            if became_ready:
                steps.append(_step(request, "ready", _ready_note(notes)))
        elif before != now:
            steps = self._steps_by_notes(_system_notes(api, request), request)
        self._remember(request)
        return steps

    def _steps_by_notes(self, notes: list[Note], request: Topic) -> list[TopicEvent]:
        """Find the recent steps of a merge request that there is nothing to compare with."""
        start = self.since - OVERLAP
        recent = [note for note in notes if (parse_time(note.created_at) or 0) >= start]
        found: dict[Step, Note | None] = {
            "updated": _push_note(recent, _Known.of(request).head),
            "ready": _ready_note(recent),
        }
        return [_step(request, action, note) for action, note in found.items() if note]

    def _remember(self, request: Topic) -> None:
        self.known.pop(request.iid, None)
        self.known[request.iid] = _Known.of(request)
        if len(self.known) > _MOST_KNOWN:
            closed = [number for number, each in self.known.items() if not each.is_open]
            # The last of those that are closed may still be inside the overlap.
            stalest = closed[0] if len(closed) > LARGEST_PAGE else next(iter(self.known))
            del self.known[stalest]


def _system_notes(api: ProjectApi, request: Topic) -> list[Note]:
    """Return the latest notes that GitLab has written into a merge request, newest first."""
    if not api.client.has_token:
        return []
    query = f"order_by=created_at&sort=desc&per_page={LARGEST_PAGE}"
    notes = api.items(f"/merge_requests/{request.iid}/notes?{query}", Note)
    return [note for note in notes if note.system]


def _newest(notes: list[Note], has_text: Callable[[str], bool]) -> Note | None:
    return next((note for note in notes if has_text(note.body or "")), None)


def _push_note(notes: list[Note], head: str) -> Note | None:
    """Find the note of the last push, if that brought this commit."""
    note = _newest(notes, lambda text: text.startswith("added ") and "start_sha=" in text)
    commits = (note.body or "").rpartition("[Compare")[0] if note else ""
    return note if head and head in commits else None


def _ready_note(notes: list[Note]) -> Note | None:
    """Find the note that called it ready, if none has called it a draft since."""
    note = _newest(notes, lambda text: text.startswith(_MARKED))
    return note if note and note.body == f"{_MARKED}**ready**" else None


def _step(request: Topic, action: Step, note: Note | None) -> TopicEvent:
    """Make the event of a step, with the actor and the time of its note if there is one."""
    if note:
        event = request.event(action, note.author, note.created_at)
        return replace(event, identity=f"note {note.id}")
    # Its time is not known, and a guess could keep it from being paired with its webhook. The
    # comparison yields it only once, so its identity need only differ from that of the next.
    return replace(request.event(action, None, None), identity=f"seen {request.updated_at}")
