"""GitLab's poller and webhooks, against a mock and in the test's own process."""

import json
import time

import pytest
from msgspec.structs import replace

from mirrorbot.errors import BusyError, RateLimitedError, RefusedError, RemoteError
from mirrorbot.forge_events import RunEvent
from mirrorbot.forges import FORGES
from mirrorbot.forges.gitlab import topics as gitlab_topics
from mirrorbot.model import RefUpdate
from tests.support import gitlab_api
from tests.support.gitlab_api import GIT_ONLY, MEMBER, OUTSIDER, running_gitlab
from tests.support.gitlab_reader import POLLER, Reader

FEEDS = ("topics", "releases", "runs")
A, B, C = "a" * 40, "b" * 40, "c" * 40
MAIN = "refs/heads/main"


@pytest.fixture
def site(tmp_path):
    with running_gitlab(tmp_path) as site:
        yield site


@pytest.fixture
def project(site):
    return site.add("org/sub/project")


@pytest.fixture
def new_reader(project, db):
    return Reader(db, project)


@pytest.fixture
def reader(new_reader):
    for feed in FEEDS:
        new_reader.poll(feed)
    return new_reader


def hooked(payload):
    """Return the event that a webhook gives, or None."""
    notification = FORGES["gitlab"].parse({}, json.dumps(payload).encode())
    return notification and notification.event


def as_paired(event):
    """Keep of an event's identity only what pairs a webhook with a poll."""
    if isinstance(event, RunEvent):
        return event
    identity = event.identity if event.action == "commented" else None
    # A poll finds out where uploads are only for a text that has one.
    return replace(event, identity=identity, link_bases=replace(event.link_bases, uploads=None))


def test_poll_gives_the_same_events_as_webhooks(project, reader):
    def check(payload, feed="topics", **only_polled):
        expected = replace(hooked(payload), **only_polled)
        assert [as_paired(event) for event in reader.poll(feed)] == [as_paired(expected)]
        assert expected.happened

    check(project.open_issue())
    check(project.comment(project.issues[1]))
    check(project.close(project.issues[1]))
    check(project.reopen(project.issues[1]))
    check(project.open_merge_request(A, draft=True))
    request = project.merge_requests[1]
    project.site.advance(100)
    check(project.push_to_request(request, B, "cem"))
    check(project.mark_ready(request))
    check(project.comment(request, line=("a.py", 3)))
    check(project.approve(request))
    check(project.run("failed"), "runs")
    check(project.run("success", request=request), "runs")
    check(project.merge(request, C))
    project.commits[B] = "A subject"
    check(project.comment_on_commit(A, "A subject\n\nMore"))
    check(project.release("v/1"), "releases", actor="ann")


def test_nothing_is_lost_or_doubled_within_one_second(site, project, new_reader):
    site.stopped_at = int(time.time())
    project.open_issue()
    project.open_merge_request(A)
    project.push_to_request(project.merge_requests[1], B)
    project.release("v1")
    project.run("failed")
    assert [new_reader.poll(feed) for feed in FEEDS * 2] == [[]] * 6
    for tag in ("v2", "v3"):
        project.close(project.issues[1])
        project.reopen(project.issues[1], "bob")
        project.release(tag)
        project.run("failed")
        assert new_reader.steps() == ["ann closed issue 1", "bob reopened issue 1"]
        assert [event.name for event in new_reader.poll("releases")] == [tag]
        assert [event.number for event in new_reader.poll("runs")] == [len(project.pipelines)]


def test_entry_that_shows_late_is_found(project, reader):
    project.open_issue()
    late = project.log.pop()
    project.site.advance(60)
    project.open_issue()
    reader.poll()
    project.log.append(late)
    assert reader.steps() == ["ann opened issue 1"]


def test_quiet_polls_repeat_the_same_few_requests(site, project, reader):
    project.open_issue()
    project.open_merge_request(A)
    project.release("v1")
    project.run("failed")
    for feed, cost in zip(FEEDS, (2, 1, 1), strict=True):
        reader.poll(feed)
        assert reader.poll(feed) == []
        assert len(site.requests) == cost
        site.advance(1000)
        reader.poll(feed)
        reader.poll(feed)
        settled = list(site.requests)
        site.advance(5 * 86400)
        assert reader.poll(feed) == []
        assert site.requests == settled


def test_only_what_is_wanted_is_asked_for(site, project, reader):
    reader.wanted = frozenset(["issues"])
    project.open_merge_request(A)
    project.comment(project.merge_requests[1])
    assert reader.poll() == []
    assert len(site.requests) == 1


def test_edits_and_comments_on_other_things_give_nothing(site, project, reader):
    project.open_issue()
    project.open_merge_request(A)
    project.comment(project.issues[1])
    reader.poll()
    site.advance(1000)
    project.notes[-1]["body"] = "Edited"
    payloads = [project.edit(project.issues[1], title="New")]
    payloads.append(project.edit(project.merge_requests[1], title="Draft: new", draft=True))
    for kind in ("Snippet", "WikiPage::Meta", "Epic", "DesignManagement::Design"):
        payloads.append(project.comment_elsewhere(kind))
    payloads.append(payloads[-1] | {"issue": project.issues[1]})
    payloads.append(project.comment_elsewhere("Epic") | {"project": None})
    assert reader.poll() == []
    assert [hooked(payload) for payload in payloads] == [None] * 8


@pytest.mark.parametrize(("token", "actor"), [(MEMBER, "cem"), (None, "Someone")])
def test_push_and_readiness_come_before_the_merge(project, new_reader, token, actor):
    new_reader.token = token
    project.open_merge_request(A, draft=True)
    project.site.advance(1000)
    new_reader.poll()
    project.push_to_request(project.merge_requests[1], B, "cem")
    project.mark_ready(project.merge_requests[1], "cem")
    project.merge(project.merge_requests[1], C)
    steps = (f"{actor} updated", f"{actor} ready", "ann merged")
    assert new_reader.steps() == [f"{step} pull request 1" for step in steps]


def test_draft_that_is_ready_by_the_next_poll_opens_as_a_draft(project, reader):
    project.open_merge_request(A, draft=True)
    project.mark_ready(project.merge_requests[1])
    events = [(event.action, event.is_draft) for event in reader.poll()]
    assert events == [("opened", True), ("ready", False)]


def test_push_without_a_note_is_not_laid_to_the_last_pusher(project, reader):
    project.open_merge_request(A)
    project.push_to_request(project.merge_requests[1], B, "cem")
    reader.poll()
    project.merge_requests[1]["sha"] = A
    assert reader.steps() == ["Someone updated pull request 1"]


def test_older_webhook_tells_readiness_by_the_title(project):
    project.open_merge_request(A, "Draft: Add it")
    assert hooked(project.edit(project.merge_requests[1], title="Add it")).action == "ready"


def test_backlog_makes_progress_under_a_small_allowance(site, project, reader):
    site.largest_page = 3
    for _ in range(10):
        project.open_issue()
        project.close(project.issues[len(project.issues)])
    site.fault = lambda path, token: 400 if len(site.requests) > 6 else None
    for _ in range(3):
        with pytest.raises(RefusedError):
            reader.poll()
    assert len(reader.heard) >= 9
    site.fault = lambda path, token: None
    expected = [f"ann {step} issue {n}" for n in range(1, 11) for step in ("opened", "closed")]
    assert reader.steps() == expected
    assert reader.steps() == []


def test_backlog_beyond_the_last_page_of_the_log_is_read(site, project, reader, monkeypatch):
    whole_page = gitlab_api._Visit.page

    def page_of_at_most_two(visit, *arguments):
        items = whole_page(visit, *arguments)
        visit.has_more &= int(visit.option("page", 1)) < 2
        return items

    monkeypatch.setattr(gitlab_api._Visit, "page", page_of_at_most_two)
    monkeypatch.setattr(gitlab_topics, "_LAST_PAGE", 2)
    site.largest_page = 2
    for _ in range(7):
        project.open_issue()
    assert reader.steps() + reader.steps() == [f"ann opened issue {n}" for n in range(1, 8)]


def test_page_that_is_empty_for_a_stranger_is_not_the_last(site, project, reader):
    site.largest_page = 2
    reader.token = None
    for confidential in (True, True, False, True, True):
        project.open_issue(confidential=confidential)
    assert reader.steps() == ["ann opened issue 3"]


def test_odd_or_deleted_item_costs_no_other(site, project, reader):
    for _ in range(3):
        project.open_issue(text=None, user=None)
    project.log[0]["target_iid"] = "odd"

    def delete_an_issue_once_the_log_is_read(path, token):
        if "iids" in path:
            project.issues.pop(2, None)

    site.fault = delete_an_issue_once_the_log_is_read
    assert reader.steps() == ["Someone opened issue 3"]


def test_what_only_members_read_is_marked(project, reader):
    project.open_issue(confidential=True)
    project.comment(project.issues[1])
    project.open_issue()
    project.comment(project.issues[2], internal=True)
    marks = [(event.confidential, event.topic_state.confidential) for event in reader.poll()]
    assert marks == [(True, True), (True, True), (False, False), (True, False)]


@pytest.mark.parametrize("token", [MEMBER, OUTSIDER, None])
def test_issue_that_was_made_confidential_is_hidden(project, reader, token):
    reader.token = token
    project.open_issue()
    project.open_issue()
    reader.poll()
    project.edit(project.issues[2], confidential=True)
    (event,) = reader.poll(unsent=[1, 2])
    assert event.number == 2
    assert event.only_hides is True
    assert event.topic_state.confidential is True


def test_issue_is_hidden_even_if_the_log_cannot_be_read(site, project, reader):
    project.open_issue(confidential=True)
    site.fault = lambda path, token: 501 if "/events" in path else None
    with pytest.raises(BusyError):
        reader.poll(unsent=[1])
    assert [event.only_hides for event in reader.heard] == [True]


def test_hiding_outranks_a_poll_from_the_same_second(project):
    project.open_issue(confidential=True)
    payload = project.close(project.issues[1])
    payload["object_attributes"]["updated_at"] = "2001-09-09 01:46:40 UTC"
    assert 0.9 < hooked(payload).topic_state.as_of - 10**9 < 1


def test_runs_that_say_nothing_of_a_branch_give_nothing(project, reader):
    project.open_merge_request(A, fork=True)
    sources = ("webide", "parent_pipeline", "ondemand_dast_scan", "security_orchestration_policy")
    payloads = [project.run("success", source=source) for source in sources]
    payloads.append(project.run("success", "v1", tag=True))
    payloads.append(project.run("failed", request=project.merge_requests[1]))
    assert reader.poll("runs") == []
    assert [hooked(payload) for payload in payloads] == [None] * 6


def test_run_is_followed_to_its_end(project, reader):
    project.run("running")
    assert reader.poll("runs")[0].outcome is None
    assert reader.last.is_unfinished is True
    project.site.advance(1000)
    project.run("failed", number=1)
    assert reader.poll("runs")[0].outcome == "failed"
    assert reader.last.is_unfinished is False


def test_run_with_a_time_in_the_future_hides_no_later_one(site, project, reader):
    project.run("success")
    project.pipelines[1]["updated_at"] = "2100-01-01T00:00:00.000Z"
    reader.poll("runs")
    project.run("failed")
    assert [event.number for event in reader.poll("runs")] == [2]


def test_old_run_that_is_touched_gives_nothing(site, project, new_reader):
    project.run("failed")
    site.advance(1000)
    new_reader.poll("runs")
    project.pipelines[1]["updated_at"] = site.stamp()
    assert new_reader.poll("runs") == []


@pytest.mark.parametrize(("token", "level"), [(MEMBER, "disabled"), (None, "private")])
def test_unit_that_is_off_is_no_error(project, new_reader, token, level):
    new_reader.token = token
    project.levels |= dict.fromkeys(("merge_requests", "builds", "releases"), level)
    assert [new_reader.poll(feed) for feed in FEEDS * 2] == [[]] * 6


def test_merge_requests_that_the_token_may_not_read_hold_up_no_issue(project, new_reader):
    new_reader.token = OUTSIDER
    project.levels["merge_requests"] = "private"
    new_reader.poll()
    project.open_issue()
    with pytest.raises(RemoteError, match="may not read its merge requests"):
        new_reader.poll()
    assert [event.topic for event in new_reader.heard] == ["issue 1"]


@pytest.mark.parametrize(
    ("token", "cause"), [(GIT_ONLY, "read_api"), (None, "no repository org/sub")]
)
def test_refusal_names_its_cause(project, reader, token, cause):
    reader.token = token
    project.visibility = "private"
    for feed in FEEDS:
        with pytest.raises(RefusedError, match=cause):
            reader.poll(feed)


def test_pushes_of_branches_tags_and_deletions_are_found(project, reader):
    pushes = [
        RefUpdate(MAIN, A, B, pusher="ann"),
        RefUpdate("refs/tags/main", None, C, pusher="bob"),
        RefUpdate(MAIN, B, None, pusher="cem"),
    ]
    for push in pushes:
        project.push(push.ref, push.old, push.new, push.pusher)
    project.push("refs/heads/other", A, B)
    assert reader.ask(POLLER.find_pushes, reader.project, pushes) == pushes


def test_push_that_a_bulk_push_may_have_repeated_has_no_name(project, reader):
    project.push(MAIN, A, None, "ann")
    project.push(MAIN, None, A, "bob", in_bulk=True)
    project.push(MAIN, A, None, "bob", in_bulk=True)
    assert reader.ask(POLLER.find_pushes, reader.project, [RefUpdate(MAIN, A, None)]) == []


def test_each_kind_of_talk_has_its_own_access(site, project, new_reader):
    units = {"issue": "issues", "pull request": "merge_requests", "run": "builds"}
    units |= {"release": "releases", "commit": "repository"}
    project.open_issue()
    for closed, unit in units.items():
        project.levels[unit] = "private"
        found = {kind: new_reader.access(kind) for kind in units}
        assert found == dict.fromkeys(units, "anyone") | {closed: "members"}
        project.levels[unit] = "enabled"
    assert {token for _, token in site.requests} == {None}


def test_confidential_issue_does_not_close_the_kind(project, new_reader):
    project.open_issue(confidential=True)
    assert new_reader.access("issue") == "anyone"


@pytest.mark.parametrize("status", [401, 403, 404])
def test_api_that_refuses_strangers_everything_is_hidden(site, new_reader, status):
    site.fault = lambda path, token: status
    assert new_reader.access("issue") == "hidden"


@pytest.mark.parametrize("place", ["/issues", "/graphql"])
def test_limit_is_no_answer_on_access(site, new_reader, place):
    site.fault = lambda path, token: 429 if place in path else None
    with pytest.raises(RateLimitedError):
        new_reader.access("issue")


def test_error_is_no_answer_on_access(site, project, new_reader):
    project.levels["builds"] = "private"
    site.fault = lambda path, token: 501 if "pipelines" not in path else None
    with pytest.raises(BusyError):
        new_reader.access("run")


def test_group_tells_which_projects_have_changed(site, project, new_reader):
    site.stopped_at = int(time.time())
    site.add("org/quiet").open_issue()
    site.advance(10)
    project.open_issue()
    site.advance(10)
    project.open_merge_request(A)
    since = site.stopped_at + 5
    assert new_reader.ask(POLLER.changed_topics, "org", since) == {project.id: site.now()}
    assert new_reader.ask(POLLER.changed_topics, "a-person", since) == {}
