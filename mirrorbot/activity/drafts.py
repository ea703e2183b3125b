"""Drafts the mail about pull requests, issues, discussions, releases and CI runs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from msgspec import Struct

from mirrorbot.activity.comments import LONGEST_URL, comment_views, trimmed
from mirrorbot.config import Repo
from mirrorbot.diff.compare import Diff
from mirrorbot.forge_events import LabelChange, RunEvent, Spot, TopicEvent
from mirrorbot.forges.base import NOBODY
from mirrorbot.mail.renderer import Content, Draft
from mirrorbot.mail.repo_fields import repo_headers, repo_variables, sender_names
from mirrorbot.mail.wire import HeaderValue
from mirrorbot.model import BRANCHES
from mirrorbot.util.globs import path_matcher
from mirrorbot.util.text import count, hidden_characters, one_line, timestamp
from mirrorbot.views import notices
from mirrorbot.views.notices import Notice
from mirrorbot.views.size_budget import SizeBudget
from mirrorbot.views.values import LONGEST_NAME, LONGEST_SUBJECT, Row, more_rows, with_author

_LONGEST_BRANCH = 300
_SEARCHED = 200_000  # how much of each text is searched for hidden characters
_TAGS = {  # in a classic subject, and in the ASF's
    "pull request": ("PR", "PR"),
    "issue": ("Issue", "I"),
    "discussion": ("Discussion", "D"),
    "release": ("Release", "Release"),
    "commit": ("Commit", "Commit"),
}
_VERBS = {"commented": "commented on", "rejected": "requested changes in"}
_STEPS_WITH_DESCRIPTION = ("opened", "labelled", "published")  # they can begin a thread
_MOST_LABELS = 20
_MOST_LABELS_IN_A_HEADLINE = 3
_LONGEST_LABEL = 60
_MOST_DIGEST_ROWS = 10


class PullRequestChanges(Struct, frozen=True):
    """What the mirror knows of a pull request."""

    diff: Diff | None = None
    commits: Collection[str] = ()
    # The rest describes an update.
    rows: Sequence[Row] = ()  # the commits that it has brought, or else the last one
    authors: Sequence[str] = ()  # of those commits
    is_forced: bool = False


def topic_draft(
    repo: Repo, events: Sequence[TopicEvent], changes: PullRequestChanges, hidden_comments: int
) -> Draft:
    """Draft one mail for events on a topic.

    The first event leads, and the others are comments that came with it. `hidden_comments` is the
    number of HTML comments that were left out of their texts.
    """
    event = events[0]
    actor = one_line(event.actor, LONGEST_NAME)
    full_name = one_line(event.full_name, LONGEST_NAME)
    url = one_line(event.url, LONGEST_URL)
    commits = event.commits or len(changes.commits) or None
    headline = _headline(event, commits, repo.abbrev)
    # A digest knows these three lines by their order.
    brief = (headline, f"  {_title(event)}", f"  {url}", *_digest_rows(changes))
    change = event.label_change or LabelChange()
    text = _leading_text(event)
    # A comment on a line of code is shown with that code, even if it leads.
    comments = list(events) if event.spot else list(events[1:])
    diff = None if event.is_remark else changes.diff
    hides_code = partial(_hides_code, repo, _old_paths(changes.diff))

    def content(budget: SizeBudget) -> Content:
        variables = {
            "headline": headline,
            "kind": event.kind,
            "action": event.action,
            "actor": actor,
            "login": one_line(event.login or event.actor, LONGEST_NAME),
            "full_name": full_name or None,
            "writer": _writer(event),
            "title": _title(event),
            "number": event.number,
            "branch": one_line(event.branch, _LONGEST_BRANCH),
            "url": url,
            "commits": commits,
            "draft": event.is_draft,
            "time": _time(event),
            "labels": _shown_labels(event.labels or ()),
            "added_labels": _shown_labels(change.added),
            "removed_labels": _shown_labels(change.removed),
            "closed": event.is_closed,
            "reply_url": None if event.kind == "release" else url,
            "hidden_comments": hidden_comments,
            "head": event.head,
            "merge": event.merge and event.merge[: repo.abbrev],
            "forced": changes.is_forced,
            "rows": budget.take(changes.rows, len(changes.rows), "commit"),
            "confidential": event.confidential,
            "description": budget.text(text, "the text" if event.is_remark else "the description"),
            "comments": comment_views(comments, budget, hides_code),
            "diffstat": budget.diffstat(diff, summary=True) if diff else None,
        }
        return Content(
            repo_variables(repo) | variables,
            notices=_topic_notices([event.title, text], comments, diff, hides_code),
            lists=[
                *changes.commits,
                event.merge,
                event.name if event.kind == "commit" else event.head,
            ],
            outline=brief,
        )

    return Draft(
        template="pull_request.txt" if _is_pull_request_step(event) else "activity.txt",
        subject=_subject(repo, event),
        content=content,
        headers=_topic_headers(repo, event),
        where=f"To see it all: {url}",
        sender_name=full_name or actor,
        brief=brief,
        names=sender_names(repo, full_name or actor),
    )


def _is_pull_request_step(event: TopicEvent) -> bool:
    return event.routed_as == "pull-requests"


def _digest_rows(changes: PullRequestChanges) -> list[str]:
    """List an update's commits as a digest does, each with its author."""
    rows = list(map(with_author, changes.rows, changes.authors))
    if len(rows) <= _MOST_DIGEST_ROWS:
        return rows
    return [*rows[:_MOST_DIGEST_ROWS], more_rows(len(rows) - _MOST_DIGEST_ROWS)]


def _writer(event: TopicEvent) -> str | None:
    """Name who wrote the text that comes first, if that is known."""
    name = event.author if event.is_labelling else event.actor
    return one_line(name, LONGEST_NAME) or None


def _time(event: TopicEvent) -> str | None:
    if event.time:
        return one_line(event.time, 40)
    return timestamp(event.happened) if event.is_remark else None


def _shown_labels(labels: Sequence[str]) -> list[str]:
    shown = [one_line(label, _LONGEST_LABEL) for label in labels[:_MOST_LABELS]]
    if len(labels) > _MOST_LABELS:
        shown.append(f"and {len(labels) - _MOST_LABELS:,} more")
    return shown


def _topic_name(event: TopicEvent) -> str:
    """Name the topic, such as "issue #7" or "release v1"."""
    name = event.name[:7] if event.kind == "commit" else one_line(event.name, 100)
    if name:
        return f"{event.kind} {name}"
    return f"{event.kind} #{event.number}"


def _title(event: TopicEvent) -> str:
    return one_line(event.title, LONGEST_SUBJECT) or _topic_name(event)


def _subject(repo: Repo, event: TopicEvent) -> str:
    classic_tag, asf_tag = _TAGS[event.kind]
    if repo.subject_style == "asf":
        reply = "" if event.action in _STEPS_WITH_DESCRIPTION else "Re: "
        return f"{reply}[{asf_tag}] {_title(event)} [{repo.name}]"
    number = f" (#{event.number})" if event.number else ""
    return f"{repo.prefix}[{classic_tag}] {_title(event)}{number}"


def _headline(event: TopicEvent, commits: int | None, abbrev: int) -> str:
    """Say who did what, such as "ann opened pull request #7 for main"."""
    actor = one_line(event.actor, LONGEST_NAME)
    branch = one_line(event.branch, _LONGEST_BRANCH)
    if event.is_labelling:
        return _labelling_headline(event, actor)
    if event.action == "merged":
        # The commits are the pull request's. If they were squashed, the branch has gained one.
        size = f" ({count(commits, 'commit')})" if commits else ""
        return f"{actor} merged {_topic_name(event)}{size} into {branch}"
    if event.action == "ready":
        return f"{actor} marked {_topic_name(event)} for {branch} as ready for review"
    verb = _VERBS.get(event.action, event.action)
    if event.is_draft and event.action in ("opened", "reopened", "updated"):
        verb += " draft"
    target = f" for {branch}" if _is_pull_request_step(event) else ""
    head = f" (now {event.head[:abbrev]})" if event.action == "updated" and event.head else ""
    return f"{actor} {verb} {_topic_name(event)}{target}{head}"


def _labelling_headline(event: TopicEvent, actor: str) -> str:
    """Say what has become of a topic's labels, as far as that is known."""
    change = event.label_change
    topic = _topic_name(event)
    if event.is_draft:
        topic = f"draft {topic}"
    if change and change.added and not change.removed:
        return f"{actor} added {_named_labels(change.added)} to {topic}"
    if change and change.removed and not change.added:
        return f"{actor} removed {_named_labels(change.removed)} from {topic}"
    if not change and event.labels and event.login == NOBODY:  # it may have had them for long
        return f"{topic.capitalize()} has {_named_labels(event.labels)}"
    return f"{actor} changed the labels of {topic}"


def _named_labels(labels: Sequence[str]) -> str:
    if len(labels) > _MOST_LABELS_IN_A_HEADLINE:
        return count(len(labels), "label")
    names = ", ".join(f'"{label}"' for label in _shown_labels(labels))
    return f"the label {names}" if len(labels) == 1 else f"the labels {names}"


def _topic_headers(repo: Repo, event: TopicEvent) -> Mapping[str, HeaderValue]:
    if event.action == "commented":
        kind = "comment"
    elif event.is_remark:
        kind = "review"
    else:
        kind = event.kind.replace(" ", "_")
    has_ref = event.branch or _is_pull_request_step(event)
    ref = BRANCHES + event.branch if has_ref else None
    return repo_headers(repo, kind) | {"X-Git-Refname": ref}


def leads_with_its_text(event: TopicEvent) -> bool:
    """Whether an event's text comes first in its mail."""
    return event.action in _STEPS_WITH_DESCRIPTION or (event.is_remark and not event.spot)


def _leading_text(event: TopicEvent) -> str:
    """Return the text that comes first: a topic's description, or a remark on all of it."""
    if leads_with_its_text(event):
        return trimmed(event.description)
    return ""


def _old_paths(diff: Diff | None) -> dict[str, str]:
    """Map each path in a pull request to the one that it was renamed or copied from."""
    if not diff:
        return {}
    return {file.path: file.old_path for file in diff.files}


def _hides_code(repo: Repo, old_paths: dict[str, str], spot: Spot) -> bool:
    """Whether `hide_diff` covers the file that a comment is on, by its name or an earlier one."""
    if not repo.hide_diff:
        return False
    matches = path_matcher(repo.hide_diff)
    paths = [spot.path, spot.old_path, old_paths.get(spot.path)]
    return any(matches(path) for path in paths if path)


def _topic_notices(
    leading_texts: list[str],
    comments: list[TopicEvent],
    diff: Diff | None,
    hides_code: Callable[[Spot], bool],
) -> list[Notice]:
    """List what readers are warned of: odd files, hidden characters, and code that is left out."""
    found = notices.about_files(diff.files if diff else ())
    texts = leading_texts + [comment.description for comment in comments]
    if any(_has_hidden_characters(text) for text in texts):
        found.append(notices.hidden_in_text())
    spots = [comment.spot for comment in comments if comment.spot]
    hidden_paths = [spot.path for spot in spots if spot.hunk and hides_code(spot)]
    if hidden_paths:
        found.append(notices.hidden_diff(list(dict.fromkeys(hidden_paths))))
    return found


def _has_hidden_characters(text: str) -> bool:
    return any(hidden_characters(text[:_SEARCHED]))


def run_draft(repo: Repo, event: RunEvent) -> Draft:
    """Draft the mail that says that a workflow has failed, or passes again."""
    workflow = one_line(event.workflow, LONGEST_NAME)
    branch = one_line(event.branch, _LONGEST_BRANCH)
    url = one_line(event.url, LONGEST_URL)
    failed = event.outcome == "failed"
    outcome = "failed" if failed else "passes again"
    headline = f"{workflow} {outcome} on {branch} (run {event.number})"
    brief = (headline, f"  {url}")
    variables = {
        "failed": failed,
        "workflow": workflow,
        "branch": branch,
        "number": event.number,
        "title": one_line(event.title, LONGEST_SUBJECT),
        "url": url,
    }
    if repo.subject_style == "asf":
        asf_outcome = "failed" if failed else "is working again"
        subject = f'[GH] ({repo.name}/{branch}): Workflow run "{workflow}" {asf_outcome}!'
    else:
        subject = f"{repo.prefix}[CI] {headline}"

    def content(budget: SizeBudget) -> Content:
        return Content(repo_variables(repo) | variables, lists=[event.head], outline=brief)

    return Draft(
        template="job.txt",
        subject=subject,
        content=content,
        headers=repo_headers(repo, "job") | {"X-Git-Refname": BRANCHES + event.branch},
        brief=brief,
    )
