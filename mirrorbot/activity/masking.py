"""Keeps the keys and tokens that people paste on a forge out of its mail."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from mirrorbot.activity.comments import LONGEST_URL
from mirrorbot.activity.drafts import leads_with_its_text
from mirrorbot.forge_events import Activity, TopicEvent
from mirrorbot.util.leaks import kind_of_leak, mask_leaks
from mirrorbot.util.redact import MASK
from mirrorbot.util.text import one_line

_LINE_OF_BASE64 = re.compile(
    r"""(?m)^[^A-Za-z0-9\n]*+(?:[a-z]{1,6}[ (]?["'])?"""  # perhaps after `b"` or `echo "`
    r"(?![0-9a-f]{60})[A-Za-z0-9+/]{60,}"  # hexadecimal digits alone are a checksum
)
# git repeats an earlier line after a hunk's `@@`, and cuts it short, perhaps within a token.
_HEADING_CUT_IN_A_WORD = re.compile(r"(?m)^(@@ [^@\n]*+@@) [^\r\n]*+(?<=[\w+/=-]{16})")


def with_secrets_masked(event: Activity) -> Activity:
    """Return an event with the secrets in its title, text and quoted code masked."""
    event = replace(event, title=mask_leaks(event.title))
    if not isinstance(event, TopicEvent):
        return event
    if event.spot:
        event = replace(event, spot=replace(event.spot, hunk=_masked_hunk(event.spot.hunk)))
    return replace(event, description=mask_leaks(event.description))


def _masked_hunk(hunk: str) -> str:
    """Mask the secrets in quoted code, and leave out what could be a part of one.

    A few lines of a key look like any other base64, and half a token like any other long word.
    """
    if _LINE_OF_BASE64.search(hunk):
        return MASK
    return _HEADING_CUT_IN_A_WORD.sub(r"\1", mask_leaks(hunk))


def places_of_secrets(events: Iterable[Activity]) -> list[str]:
    """List the address and kind of each secret in these events, for the operator's alert.

    A title counts only along with its topic's description, since every later event repeats it.
    """
    places = []
    for event in events:
        if not isinstance(event, TopicEvent):
            continue
        kind = None
        if event.is_remark:
            hunk = event.spot.hunk if event.spot else ""
            kind = kind_of_leak(f"{hunk}\n{event.description}")
        elif leads_with_its_text(event):
            kind = kind_of_leak(f"{event.title}\n{event.description}")
        if kind:
            places.append(f"{one_line(event.url, LONGEST_URL)}: {kind}")
    return places
