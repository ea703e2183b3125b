"""The page of a comparison, and the form that leads to one."""

from urllib.parse import quote

from msgspec.structs import replace

from mirrorbot.util.text import encode
from mirrorbot.web.messages import PageError, Reply, not_found
from mirrorbot.web.pages.diffs import diff_page
from mirrorbot.web.pages.mirror import suggested_revisions
from mirrorbot.web.pages.rendering import page
from mirrorbot.web.reading import history
from mirrorbot.web.reading.changes import read_change
from mirrorbot.web.reading.published import PublicMirror


def compare_page(mirror: PublicMirror, argument: str) -> Reply:
    """Show the commits and the diff of `<base>...<tip>`, or with no argument the form.

    As in `git diff`, `a...b` compares `b` with the merge base, and `a..b` compares it with `a`.
    """
    if not argument:
        return _form_page(mirror)
    base_name, dots, tip_name = argument.partition("..." if "..." in argument else "..")
    if not dots:
        raise not_found("range")
    base = mirror.revision(base_name or "HEAD")
    tip = mirror.revision(tip_name or "HEAD")
    start = history.fork_point(mirror, base, tip) if dots == "..." else base
    diff = diff_page(mirror.request, read_change(mirror, tip, start))
    return page(
        mirror,
        "compare.html",
        base=base,
        tip=tip,
        dots=dots,
        start=start,
        log=history.between(mirror, base, tip) if diff.is_first_page else None,
        diff=diff,
        suggestions=suggested_revisions(mirror) if diff.is_first_page else [],
    )


def _form_page(mirror: PublicMirror) -> Reply:
    """Show the form, or lead to the comparison that `?from=` and `?to=` ask for."""
    names = [mirror.request.query.get(key, "").strip() for key in ("from", "to")]
    unknown = [name for name in names if name and not _is_revision(mirror, name)]
    if all(names) and not unknown:
        both = "...".join(quote(encode(mirror.revision(name).name)) for name in names)
        raise PageError(302, "The comparison has a page.", f"{mirror.home}/-/compare/{both}")
    suggestions = suggested_revisions(mirror)
    form = page(mirror, "compare_form.html", names=names, unknown=unknown, suggestions=suggestions)
    return replace(form, status=404) if unknown else form


def _is_revision(mirror: PublicMirror, name: str) -> bool:
    try:
        mirror.revision(name)
    except PageError:
        return False
    return True
