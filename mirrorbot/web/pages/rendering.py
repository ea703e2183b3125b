"""The rendering that all pages share."""

import re
import time
from functools import cache, partial
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup, escape

from mirrorbot.mail.templates import BUILT_IN
from mirrorbot.model import Person
from mirrorbot.util.text import count, encode, spell_out, timestamp, visible
from mirrorbot.views.values import subject_of
from mirrorbot.web.messages import PageRequest, Reply
from mirrorbot.web.pages.page_header import page_header
from mirrorbot.web.reading.published import PublicMirror
from mirrorbot.web.robots import robots_mark

FOLDER = BUILT_IN / "web"
_KEPT_IN_LINKS = ("q", "state", "all", "file", "page", "commits", "files")  # query parameters
_SECONDS_IN = {"year": 31_557_600, "month": 2_629_800, "day": 86400, "hour": 3600, "minute": 60}
_LONGEST_UNBROKEN = 30  # characters of a name that fit on any phone
_MARKUP_GROWTH = 5  # characters of HTML for each one that spelling out adds


def mark_hidden_characters(html: str) -> Markup:
    """Spell out and highlight the hidden characters in what is HTML already."""
    return Markup(visible(html, lambda odd: f"<mark>{escape(spell_out(odd))}</mark>"))


def marked_size(text: str) -> int:
    """Estimate the length of `text` once its hidden characters are marked."""
    return len(text) + _MARKUP_GROWTH * (len(visible(text)) - len(text))


def _shown(value: object) -> object:
    """Spell out the hidden characters of any value that a template prints."""
    if value is None:
        return ""
    if isinstance(value, Markup):
        return value
    return visible(str(value)).replace("\f", " ")


def _ago(moment: float) -> str:
    """Say how long ago a moment was, in the largest unit that fits."""
    seconds = max(time.time() - moment, 0)
    for unit, length in _SECONDS_IN.items():
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


def _day(person: Person) -> str:
    """Write the day on which someone acted, in their own time zone, as in "2026-01-31"."""
    local_time = max(person.time + person.utc_offset, 0)
    day, _, _ = (timestamp(local_time) or "").partition("T")
    return day


def _breakable(name: str) -> Markup:
    """Let a long name wrap after a slash or an underscore, and not in the middle of a word."""
    html = str(escape(_shown(name)))
    if len(name) > _LONGEST_UNBROKEN:
        html = re.sub(r"[/_]+", r"\g<0><wbr>", html)
    return Markup(html)


def _with_commands(text: str) -> Markup:
    """Set as code what a message has between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(_shown(text)))))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "ago": _ago,
        "day": _day,
        "iso": timestamp,
        "breakable": _breakable,
        "with_commands": _with_commands,
        "count": count,
        "subject": subject_of,
        "url": lambda text: quote(encode(text)),
    }
    return environment


def changed_query(request: PageRequest, **changes: object) -> str:
    """Return a page's query string with some parameters changed. None removes one."""
    kept = {key: request.query[key] for key in _KEPT_IN_LINKS if key in request.query}
    given = {key: value for key, value in (kept | changes).items() if value is not None}
    return "?" + urlencode(given, errors="surrogateescape")


def render(request: PageRequest, template: str, **variables: object) -> bytes:
    """Render a template of `templates/web/`, which also gets `root`, `query` and `robots`."""
    compiled = _environment().get_template(template)
    query = partial(changed_query, request)
    text = compiled.render(variables, root=request.root, query=query, robots=robots_mark(request))
    return text.encode()


def page(mirror: PublicMirror, template: str, **variables: object) -> Reply:
    """Render a page about one mirror. The template also gets its `name`, `home` and `header`."""
    about_mirror = {"name": mirror.repo.name, "home": mirror.home, "header": page_header(mirror)}
    return Reply(render(mirror.request, template, **about_mirror, **variables))


def text_type(data: bytes) -> str:
    """Return the content type of plain text. If it is not UTF-8, the browser is left to guess."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return "text/plain"
    return "text/plain; charset=utf-8"
