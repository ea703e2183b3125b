"""Turns the entries of a GitLab project's log into the events that its webhooks would give."""

from collections.abc import Container, Sequence
from urllib.parse import quote

from msgspec.structs import replace

from mirrorbot.forge_events import Remark, Step, TopicEvent
from mirrorbot.forges.base import commit_comment_event, object_id
from mirrorbot.forges.gitlab.api import LARGEST_PAGE, ProjectApi
from mirrorbot.forges.gitlab.items import (
    Commit,
    CommitComment,
    Entry,
    Note,
    Topic,
    full_name_of,
    login_of,
)

Topics = dict[tuple[str, int], Topic]  # by their folder in the API, and their number

# Snippets, wikis, designs and epics are not here: they have readers of their own.
_FOLDERS: dict[str | None, str] = {
    "Issue": "issues",
    "WorkItem": "issues",
    "MergeRequest": "merge_requests",
}
_ACTIONS: dict[str | None, Step | Remark] = {
    "opened": "opened",
    "closed": "closed",
    "accepted": "merged",
    "approved": "approved",
}
_COMMIT_PAGES = 3  # that are searched for the commit of a comment
_MOST_CANDIDATES = 5  # of the commits with the right subject


def _topic_key(entry: Entry) -> tuple[str, int] | None:
    """Return the folder and the number of the topic that an entry is about, if there is one."""
    note = entry.note
    folder = _FOLDERS.get(note.noteable_type if note else entry.target_type)
    number = note.noteable_iid if note else entry.target_iid
    return (folder, number) if folder and number else None


def is_wanted(entry: Entry, wanted: frozenset[str]) -> bool:
    """Whether an entry is one of the events that these words of routes stand for."""
    key = _topic_key(entry)
    if entry.note:
        has_topic = bool(key) or entry.note.noteable_type == "Commit"
        return "comments" in wanted and has_topic and not entry.note.system
    if not key or entry.action_name not in _ACTIONS:
        return False
    if entry.action_name == "approved":
        return "comments" in wanted
    folder, _ = key
    word = "issues" if folder == "issues" else "pull-requests"
    return word in wanted


def topics_of(api: ProjectApi, entries: Sequence[Entry]) -> Topics:
    """Fetch the topics of these entries. Only the topic tells whether it is confidential."""
    keys = list(filter(None, map(_topic_key, entries)))
    found: Topics = {}
    for folder in ("issues", "merge_requests"):
        numbers = {number for its_folder, number in keys if its_folder == folder}
        for number, topic in api.topics(folder, numbers).items():
            found[folder, number] = topic
    return found


def events_of(
    api: ProjectApi, entries: Sequence[Entry], topics: Topics, reopenings: Container[int]
) -> list[TopicEvent]:
    """Make the events of wanted entries. Those whose topic has gone meanwhile have none.

    `reopenings` has the ids of the entries that are reopenings.
    """
    events = []
    for entry in entries:
        key = _topic_key(entry)
        note = entry.note
        topic = topics.get(key) if key else None
        if topic and note:
            events.append(_comment(topic.event("commented", entry.actor, None), entry, note))
        elif topic:
            events.append(_step_or_approval(topic, entry, reopenings))
        elif note and not key:
            commit = _find_commit(api, entry, note)
            if commit:
                url = f"{api.project.web_url}/-/commit/{commit}"
                on_commit = commit_comment_event(
                    commit,
                    actor=login_of(entry.actor),
                    full_name=full_name_of(entry.actor),
                    url=url,
                )
                events.append(_comment(on_commit, entry, note))
    return events


def _step_or_approval(topic: Topic, entry: Entry, reopenings: Container[int]) -> TopicEvent:
    action = "reopened" if entry.id in reopenings else _ACTIONS[entry.action_name]
    event = replace(topic.event(action, entry.actor, entry.created_at), identity=str(entry.id))
    if action == "approved":
        return replace(event, description="", likeness=event.actor, review="")
    return event


def _comment(event: TopicEvent, entry: Entry, note: Note) -> TopicEvent:
    """Add a comment's own fields to an event that describes its topic."""
    return replace(
        event,
        description=note.body or "",
        url=f"{event.url}#note_{note.id}",
        identity=str(note.id),
        happened=entry.happened,
        confidential=event.confidential or bool(note.internal or note.confidential),
        review="" if event.kind == "pull request" else None,
        spot=note.position.spot if note.position else None,
    )


def _find_commit(api: ProjectApi, entry: Entry, note: Note) -> str | None:
    """Find the commit that a comment is on. Unless it is on a line, only the subject is told."""
    if note.position and object_id(note.position.head_sha):
        return note.position.head_sha
    subject = (entry.target_title or "").removesuffix("...").removesuffix("…")
    tries_left = _MOST_CANDIDATES
    for page in range(1, _COMMIT_PAGES + 1):
        query = f"all=true&per_page={LARGEST_PAGE}&page={page}"
        commits = api.items(f"/repository/commits?{query}", Commit)
        for commit in commits:
            if tries_left and (commit.message or "").startswith(subject):
                tries_left -= 1
                if _has_comment(api, commit.id, note):
                    return object_id(commit.id)
        if not tries_left or len(commits) < LARGEST_PAGE:
            break
    return None


def _has_comment(api: ProjectApi, commit: str, note: Note) -> bool:
    path = f"/repository/commits/{quote(commit, safe='')}/comments?per_page={LARGEST_PAGE}"
    return CommitComment(note.body, note.created_at) in api.items(path, CommitComment)
