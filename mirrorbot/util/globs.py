"""Matches the names of refs, branches and repositories by globs, and paths as .gitignore does."""

import fnmatch
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

Matcher = Callable[[str], object]  # its result is true for a match
_EVERYTHING = "(?s:.*)"
_NOTHING = "(?!)"
_STARS_IN_A_NAME = re.compile(r"(?<=[^/])\*\*|\*\*(?=[^/])")


@lru_cache(maxsize=256)
def matcher(patterns: tuple[str, ...]) -> Matcher:
    """Compile globs into one test for a name.

    `*` stops at `/` and `**` does not. The last match decides, and a `!` pattern excludes. If the
    first pattern excludes, it does so from all names.
    """
    expression = _EVERYTHING if patterns and patterns[0].startswith("!") else _NOTHING
    for pattern in patterns:
        translated = _translate(pattern.removeprefix("!"))
        if pattern.startswith("!"):
            expression = f"(?!{translated})(?:{expression})"
        else:
            expression = f"{translated}|{expression}"
    return re.compile(expression).match


@lru_cache(maxsize=256)
def path_matcher(patterns: tuple[str, ...]) -> Matcher:
    """Compile .gitignore patterns into one test for a path. Raises ValueError for a bad one."""
    from pathspec import GitIgnoreSpec  # slow to import

    try:
        matches = GitIgnoreSpec.from_lines(patterns).match_file
    except (ValueError, re.error) as error:
        raise ValueError(f"a path pattern is not valid: {error}") from None
    # To a regular expression, a newline in a name would be the end of it.
    return lambda path: matches(path.replace("\n", "\r"))


@lru_cache(maxsize=256)
def label_matcher(patterns: tuple[str, ...]) -> Matcher:
    """Compile globs into one test for a label, in any letter case.

    A label is no path, so `*` crosses `/`. Brackets stand for themselves.
    """
    globs = [_folded(pattern).replace("[", "[[]") for pattern in patterns]
    return lambda label: any(fnmatch.fnmatchcase(_folded(label), glob) for glob in globs)


def _folded(label: str) -> str:
    """Give one spelling to labels that look alike. An emoji may or may not end in U+FE0F."""
    return unicodedata.normalize("NFC", label.casefold()).replace("\ufe0f", "")


def may_overlap(patterns: tuple[str, ...], other: str) -> bool:
    """Whether some name may match both the globs and one other glob. False is certain."""
    start = _before_wildcard(other)
    if start == other:
        return bool(matcher(patterns)(other))
    if patterns and patterns[0].startswith("!"):
        return True
    starts = [_before_wildcard(pattern) for pattern in patterns if not pattern.startswith("!")]
    return any(start.startswith(each) or each.startswith(start) for each in starts)


def is_literal(pattern: str) -> bool:
    """Whether a glob matches just the name that it spells."""
    return not pattern.startswith("!") and _before_wildcard(pattern) == pattern


def _before_wildcard(pattern: str) -> str:
    return re.split(r"[*?\[\\]", pattern)[0]


def is_cheap_pattern(pattern: str) -> bool:
    """Whether a pattern from a repository is safe to match.

    The time that a match takes grows with a power of the number of wildcards.
    """
    return len(pattern) <= 300 and len(re.findall(r"\*+", pattern)) <= 4


def _translate(pattern: str) -> str:
    """Turn one glob into a regular expression."""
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
