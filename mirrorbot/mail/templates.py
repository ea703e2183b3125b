"""Loads and renders the Jinja templates."""

import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from mirrorbot.mail import html_filters
from mirrorbot.util.text import visible
from mirrorbot.views.notices import PREFIX, Notice, appendix_lines, as_lines
from mirrorbot.views.values import Verbatim

_PACKAGE = Path(__file__).parent.parent
# A wheel has the templates inside the package, and a checkout has them beside it.
BUILT_IN = (
    _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
)
_LIKE_A_NOTICE = re.compile(rf"\n({re.escape(PREFIX.strip())}[^\n]*)")

ANY_TEXT = "text.html"  # shows the text part, for a mail that has no HTML template of its own

# Takes the operator's folder, a text template's name, its variables and the notices.
Render = Callable[[Path | None, str, Mapping[str, object], Sequence[Notice]], str]


def _shown(value: object) -> str:
    """Spell out the hidden characters of any value that a template prints."""
    if value is None:
        return ""
    return value if isinstance(value, (Verbatim, Markup)) else visible(str(value))


@lru_cache(maxsize=4)
def environment(overrides: Path | None) -> jinja2.Environment:
    """Return the Jinja environment in which templates in `overrides` replace built-in ones."""
    folders = [overrides / "mail", overrides] if overrides else []
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, BUILT_IN / "mail"], encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        autoescape=jinja2.select_autoescape(["html"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=bool(overrides),
    )
    jinja.filters |= html_filters.FILTERS
    return jinja


def render(
    overrides: Path | None, name: str, variables: Mapping[str, object], notices: Sequence[Notice]
) -> str:
    """Render the body of a mail. The template also gets the texts `notices` and `appendix`."""
    notice_lines = as_lines(notices)
    appendix = appendix_lines(notices)
    template = environment(overrides).get_template(name)
    body = template.render(variables, notices=_as_text(notice_lines), appendix=_as_text(appendix))
    return _indent_false_notices(body, genuine={*notice_lines, *appendix})


def render_html(
    overrides: Path | None,
    name: str,
    variables: Mapping[str, object],
    notices: Sequence[Notice],
    *,
    subject: str,
    text: str,
) -> str:
    """Render the HTML part for the text template `name`, which has made the body `text`."""
    jinja = environment(overrides)
    # These two are empty, since HTML shows the notices from their list.
    variables = {**variables, "notices": "", "appendix": ""}

    def text_of(text_template: str) -> str:
        return jinja.get_template(text_template).render(variables)

    template = jinja.select_template([html_name(name), ANY_TEXT])
    return template.render(
        variables, notice_list=notices, subject=subject, text=text, text_of=text_of
    )


def html_name(text_name: str) -> str:
    """Return the name of the HTML template that goes with a text template."""
    return f"{text_name.removesuffix('.txt')}.html"


def _as_text(lines: Sequence[str]) -> Verbatim:
    return Verbatim("".join(f"{line}\n" for line in lines))


def _indent_false_notices(body: str, genuine: set[str]) -> str:
    """Move each line that only looks like a notice off the margin, so that none can be forged."""

    def indent(found: re.Match[str]) -> str:
        line = found[1]
        return f"\n{line}" if line in genuine else f"\n {line}"

    # The pattern starts at a line end, which is quicker to search for than `^`.
    return _LIKE_A_NOTICE.sub(indent, f"\n{body}").removeprefix("\n")


def explain(error: Exception) -> str:
    """Describe a template's error, with the file and line where Jinja knows them."""
    if isinstance(error, jinja2.TemplateSyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.message}"
    place = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if file.endswith((".txt", ".html")):  # the innermost template wins
            place = f"{file}, line {line_number}: "
    return f"{place}{type(error).__name__}: {error}"
