"""Writes a commit's author and message as `git am` reads them, for `style = "patch"`."""

import re
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime

from mirrorbot.model import Person
from mirrorbot.views.values import LONGEST_SUBJECT, PersonView

# git am would take these for the end of the message, and what follows for a patch.
_ENDS_MESSAGE = re.compile(r"(?m)^(?=---\s*$|--- \S|diff -|Index: )")
# It would strip or join these in a subject.
_MANGLED = re.compile(r"(?i)^(?:\[|re:|[\s:])|\s\s|\t|\n|=\?")


def preamble(author: Person, message: str) -> tuple[str, bool]:
    """Return the text before a patch, and whether the message had to be altered for it.

    The text has the author, date and subject as headers in the body, and then the message.
    """
    shown = PersonView.of(author)
    safe = _ENDS_MESSAGE.sub(" ", message)
    subject, _, body = safe.partition("\n\n")
    if _MANGLED.search(subject) or len(subject) > LONGEST_SUBJECT:
        subject = "[PATCH]"  # git am strips that, and takes the body for the whole message
        body = safe
    text = f"From: {_quoted(shown.name)} <{shown.email}>\n"
    text += f"Date: {_date(author)}\nSubject: {subject}\n\n"
    if body:
        text += f"{body}\n"
    return text, safe != message


def _quoted(name: str) -> str:
    """Put a name in quotes, if it has characters that mean something in an address."""
    if not re.search(r'["\\(),]', name):
        return name
    escaped = re.sub(r'["\\]', r"\\\g<0>", name)
    return f'"{escaped}"'


def _date(person: Person) -> str:
    """Format a person's time for a Date header, or as git's raw date if no calendar has it."""
    offset = timedelta(seconds=person.utc_offset)
    try:
        return format_datetime(datetime.fromtimestamp(person.time, timezone(offset)))
    except (OverflowError, ValueError, OSError):
        return f"{person.time} +0000"
