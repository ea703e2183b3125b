"""Polls GitLab for CI runs, which it calls pipelines."""

import re
from collections.abc import Iterator

from mirrorbot.forge_events import RunEvent
from mirrorbot.forges.base import object_id, parse_time
from mirrorbot.forges.client import Client
from mirrorbot.forges.gitlab.api import LARGEST_PAGE, ProjectApi
from mirrorbot.forges.gitlab.items import DANGLING_SOURCES, OUTCOMES, RUN_KEY, Commit, Run
from mirrorbot.forges.gitlab.progress import Progress
from mirrorbot.forges.polling import RUN_IS_EXPECTED_FOR, Findings, Question

_GOING_ON = ("created", "waiting_for_resource", "preparing", "pending", "running")
_BEGAN = "began"  # a key of the cursor's notes: the time at which the feed began


def poll_runs(client: Client, question: Question) -> Iterator[Findings]:
    """Find the runs that have started or ended. Each costs a request, so each is yielded apart."""
    api = ProjectApi(client, question.project)
    query = f"order_by=updated_at&sort=desc&per_page={LARGEST_PAGE}"
    first = api.first_page_of_unit("pipelines", query, Run)
    progress = Progress.of(question.cursor) if question.cursor else Progress(api.began)
    feed_began = progress.since
    if question.cursor:
        feed_began = float(question.cursor.notes.get(_BEGAN, feed_began))
    notes = {_BEGAN: str(feed_began)}
    listed = api.items_back_to(progress.start, first, Run, lambda run: run.changed)
    runs = [run for run in listed if run.source not in DANGLING_SOURCES]

    for run in runs:
        # A retry that ends as before has only a new time to show for it.
        key = f"{run.id} {run.status} {run.updated_at}"
        if not progress.is_due(key, run.changed):
            continue
        progress.note_read(key, run.changed)
        if question.cursor:
            event = _event(api, run, feed_began)
            progress.move_on(min(run.changed, api.began))
            yield Findings([event] if event else [], progress.cursor(**notes))
    progress.move_on(api.began)
    recent = [run for run in runs if run.changed > api.began - RUN_IS_EXPECTED_FOR]
    is_unfinished = any(run.status in _GOING_ON for run in recent)
    yield Findings([], progress.cursor(**notes), is_unfinished=is_unfinished)


def _event(api: ProjectApi, listed: Run, feed_began: float) -> RunEvent | None:
    """Make the event of a pipeline, or return None if that says nothing new of a branch."""
    run = api.item(f"/pipelines/{listed.id}", Run)
    if not run or run.tag or run.source in DANGLING_SOURCES:
        return None
    outcome = OUTCOMES.get(run.status)
    finished = parse_time(run.finished_at) if outcome else None
    if finished and finished < feed_began:  # something else has changed it since
        return None
    branch = _branch(api, run)
    if not branch:
        return None
    head = object_id(run.sha)
    commit = None
    if outcome and head:
        commit = api.item(f"/repository/commits/{head}?stats=false", Commit)
    return RunEvent(
        key=RUN_KEY,
        workflow=run.name or listed.name or "Pipeline",
        branch=branch,
        number=run.iid or run.id,
        attempt=0,
        outcome=outcome,
        title=(commit.message or "").partition("\n")[0] if commit else "",
        url=run.web_url or f"{api.project.web_url}/-/pipelines/{run.id}",
        head=head,
        happened=finished or run.changed,
        began=parse_time(run.created_at),
    )


def _branch(api: ProjectApi, run: Run) -> str | None:
    """Return the branch that a pipeline is for, or None if that is in a fork."""
    of_request = re.fullmatch(r"refs/merge-requests/([0-9]{1,15})/\w+", run.ref or "")
    if not of_request:
        return run.ref
    number = int(of_request[1])
    request = api.topics("merge_requests", [number]).get(number)
    if not request or request.source_project_id != request.target_project_id:
        return None
    return request.source_branch
