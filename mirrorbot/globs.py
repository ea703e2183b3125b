"""Globs for names of refs, branches and repositories."""

import re
from collections.abc import Callable
from functools import lru_cache

Matcher = Callable[[str], object]
_STARS_IN_A_NAME = re.compile(r"(?<=[^/])\*\*|\*\*(?=[^/])")


@lru_cache(maxsize=256)
def matcher(patterns: tuple[str, ...]) -> Matcher:
    """`*` stops at `/` and `**` does not. The last match decides; a `!` pattern excludes."""
    expression = "(?s:.*)" if patterns and patterns[0].startswith("!") else "(?!)"
    for pattern in patterns:
        translated = _translate(pattern.removeprefix("!"))
        if pattern.startswith("!"):
            expression = f"(?!{translated})(?:{expression})"
        else:
            expression = f"{translated}|{expression}"
    return re.compile(expression).match


def _translate(pattern: str) -> str:
    if re.fullmatch(r"[\w/.-]+/\*\*", pattern):  # the defaults, without a slow import
        return re.escape(pattern[:-2])
    from wcmatch import glob

    # wcmatch lets `**` cross a slash only where it stands alone, so `v1**` is spelled out.
    first, *rest = _STARS_IN_A_NAME.split(pattern)
    spellings = [first]
    for piece in rest:
        spellings = [start + stars + piece for start in spellings for stars in ("*", "*/**/*")]
    translated, _ = glob.translate(spellings, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.CASE)
    return f"(?:{'|'.join(translated)})"
