"""The pages of a commit and of its patch."""

from mirrorbot.history.trailers import split_trailers
from mirrorbot.mail import patch_style
from mirrorbot.util.text import encode, one_line, visible
from mirrorbot.views.links import Links
from mirrorbot.views.values import LONGEST_SUBJECT
from mirrorbot.web.messages import PageError, Reply
from mirrorbot.web.pages.diffs import MOST_CHARACTERS, diff_page, file_query
from mirrorbot.web.pages.notices import PageNotice, laid_out
from mirrorbot.web.pages.rendering import page, text_type
from mirrorbot.web.reading import history, stories
from mirrorbot.web.reading.changes import Change, read_change
from mirrorbot.web.reading.published import PublicMirror, Revision

LONGEST_MESSAGE = 5_000_000  # with its odd characters spelled out


def commit_page(mirror: PublicMirror, argument: str) -> Reply:
    """Show the commit `<id>`, or send it as a patch for `<id>.patch`."""
    revision = mirror.by_id(argument.removesuffix(".patch"))
    if argument.endswith(".patch"):
        return _patch(mirror, revision)
    commit = revision.commit
    change = read_change(mirror, revision)
    merged_url = None  # of all that a merge has brought to its first parent
    if len(commit.parents) > 1:
        merged_url = f"{mirror.home}/-/compare/{commit.parents[0]}...{commit.id}"
    diff = diff_page(mirror.request, change, merged_url)
    if merged_url and diff.only_path and diff.stat.files and not diff.has_patches:
        # The merge has no patch of its own for this path, but the comparison has one.
        location = merged_url + file_query(diff.only_path)
        raise PageError(302, "The merge only brought this.", location)
    body = ""
    trailers: list[tuple[str, str]] = []
    notices: list[PageNotice] = []
    push_number = None
    if diff.is_first_page:
        message, trailers = split_trailers(commit.message)
        body = visible(_below_title(message))
        push_number = stories.push_that_brought(mirror, revision)
        notices = _review_notices(mirror, revision, push_number)
    links = Links(mirror.repo)
    pull_request = links.pull_request_number(commit)
    return page(
        mirror,
        "commit.html",
        commit=commit,
        title=one_line(commit.message.partition("\n")[0], LONGEST_SUBJECT),
        body=body[:LONGEST_MESSAGE],
        is_cut=len(body) > LONGEST_MESSAGE,
        trailers=trailers,
        notices=notices,
        push=push_number,
        pull_request=pull_request,
        pull_request_url=links.pull_request(pull_request),
        upstream_url=links.commit(commit.id),
        merged_url=merged_url,
        is_clean_merge=bool(merged_url) and _has_no_edits(change),
        merged=history.brought_by(mirror, revision) if merged_url and diff.is_first_page else None,
        diff=diff,
    )


def _has_no_edits(merge: Change) -> bool:
    """Whether a merge is known to be what merging its parents gives."""
    edits = merge.merge_edits
    is_checked = not edits.unchecked and not merge.whole.too_many_paths
    return is_checked and not edits.by_hand.files and not edits.conflicts


def _review_notices(
    mirror: PublicMirror, revision: Revision, push_number: int | None
) -> list[PageNotice]:
    """Lay out what a review says of a commit. A backport links to the commit that it repeats."""
    notices, original = stories.review_notices(mirror, revision, push_number, MOST_CHARACTERS)
    link = f"{mirror.home}/-/commit/{original}"
    return [laid_out(notice, [link] if notice.kind == "backport" else []) for notice in notices]


def _below_title(message: str) -> str:
    """Return a message without its first paragraph, if the page's title has all of that."""
    first_paragraph, _, rest = message.partition("\n\n")
    if "\n" in first_paragraph or len(first_paragraph) > LONGEST_SUBJECT:
        return message
    return rest


def _patch(mirror: PublicMirror, revision: Revision) -> Reply:
    """Return the requested part of a commit as `git am` reads it."""
    commit = revision.commit
    position = mirror.request.position
    text, next_position = read_change(mirror, revision).patch_from(position)
    if position == 0:
        preamble, _ = patch_style.preamble(commit.author, commit.message)
        text = f"From {commit.id} Mon Sep 17 00:00:00 2001\n{preamble}---\n\n{text}"
    data = encode(text)
    return Reply(data, text_type(data), next_position=next_position)
