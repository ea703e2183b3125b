"""Prepares the comments of one mail for its template, within the mail's size."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from mirrorbot.forge_events import Spot, TopicEvent
from mirrorbot.util.text import count, one_line
from mirrorbot.views import notices
from mirrorbot.views.size_budget import SizeBudget

LONGEST_URL = 500
_HUNK_LINES = 12  # the last, since a hunk ends at the line that is commented on
_COMMENT_FRAME = 100  # characters allowed for what the template puts around a comment
_SHORTEST_CUT = 200  # characters that a comment keeps, however many there are


class CommentView(Struct, frozen=True):
    """A comment, as the templates see it."""

    place: str | None  # the file, and perhaps its line
    hunk: str
    text: str
    url: str


def trimmed(text: str) -> str:
    """Give a text plain line ends, and strip the space around it but for its indentation."""
    return text.replace("\r\n", "\n").strip("\n").rstrip()


def comment_views(
    comments: Sequence[TopicEvent], budget: SizeBudget, hides_code: Callable[[Spot], bool]
) -> list[CommentView]:
    """Make views of the comments that fit, and note in the budget what is left out."""
    views: list[CommentView] = []
    sizes = [len(comment.description) for comment in comments]
    longest = _fair_share(sizes, room=budget.left * 2 // 3)
    for comment in comments:
        url = one_line(comment.url, LONGEST_URL)
        place = None
        hunk = ""
        if comment.spot:
            place = _place(comment.spot)
            if budget.patches != "unwanted" and not hides_code(comment.spot):
                hunk = _end_of_hunk(comment.spot)

        frame = f"{place} {url} {hunk}" + " " * _COMMENT_FRAME  # only its length counts
        if budget.left <= len(frame):
            missing = len(comments) - len(views)
            budget.left_out.append(f"  {missing:,} of {count(len(comments), 'comment')}")
            break
        budget.take([frame], 1, "comment")

        text = trimmed(comment.description)
        if len(text) > longest:
            budget.left_out.append(f"  the end of the comment at {url}")
            text = f"{text[:longest]} [...]"
        views.append(CommentView(place, hunk, budget.text(text, "a comment"), url))
    return views


def _fair_share(sizes: list[int], room: int) -> int:
    """Return the length to cut long comments to, so that they do not crowd out the short."""
    for served, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - served)
        if size > share:
            return max(share, _SHORTEST_CUT)
        room -= size
    return max(sizes, default=0)


def _place(spot: Spot) -> str:
    name = notices.file_name(spot.path)
    return f"{name}:{spot.line}" if spot.line else name


def _end_of_hunk(spot: Spot) -> str:
    lines = trimmed(spot.hunk).split("\n")[-_HUNK_LINES:]
    return "\n".join(one_line(line, 300) for line in lines)
