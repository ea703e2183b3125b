"""Finds private keys and vendors' tokens that someone has left in a text.

Only formats that hardly ever match by accident are known. docs/secrets.md lists them.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from mirrorbot.util.redact import MASK

PRIVATE_KEY = "private key"
KEY_HEADERS = ("PRIVATE KEY", "Private-Lines")  # each key of several lines has one of these

_BASE64 = r"[A-Za-z0-9+/=\\]"  # with the backslash of an escape in a string
# A key may stand in a string, a patch or a log, so other text may come between its lines.
_KEY_BODY = (
    r"(?s:(?!----).){0,300}?"  # perhaps some headers
    # The first line has at least 48 characters, with a digit among them.
    rf"(?={_BASE64}{{0,47}}?\d)(?P<random>[A-Za-z0-9]{_BASE64}{{47}}){_BASE64}*+"
    rf"(?:(?s:(?!----).){{1,200}}?{_BASE64}{{40,}}+)*+"  # further whole lines
    # All up to the END line is taken too, or else a short last line.
    rf"(?:(?s:.{{0,400}}?)END [A-Z0-9 ]{{0,40}}(?=----)|[^A-Za-z0-9]{{1,100}}+{_BASE64}{{16,}}+)?"
)
_LINE_BREAK = r"[^A-Za-z0-9]{0,40}+"  # if there is one, with its quotes and indentation
_REST_OF_ENCODED_FILE = (
    rf"(?=(?:{_LINE_BREAK}[A-Za-z0-9]){{60}})"  # at least 60 letters or digits follow
    rf"(?P<random>{_BASE64}*+"  # the rest of this line
    rf"(?:(?:[^\n]{{0,10}}+\n)?+[^\n]{{0,100}}?{_BASE64}{{40,}}+)*+"  # further whole lines
    rf"(?:{_LINE_BREAK}{_BASE64}{{16,}}+)?)"  # a short last line
)
_AWS_VALUE = r"""['"]? *[=:] *['"]?(?P<random>[A-Za-z0-9+/]{40})(?![\w+/=])"""


def one_letter_table(punctuation: bytes) -> bytes:
    """Make a table for `translate` that turns letters, digits and this punctuation into "a".

    All else becomes a space. A plain search then finds long words, far sooner than a pattern would.
    """
    return bytes(
        ord("a") if bytes([byte]).isalnum() or byte in punctuation else ord(" ")
        for byte in range(256)
    )


def _in_base64(words: bytes) -> list[str]:
    """Return the three ways in which some words can stand in the base64 of a longer text."""
    ways = []
    for start in range(3):
        whole_triples = (len(words) - start) // 3
        ways.append(b64encode(words[start : start + 3 * whole_triples]).decode())
    return ways


ENCODED_KEY_HEADERS = [
    way
    for header in (b" PRIVATE KEY", b"Private-Lines: ", b"AGE-SECRET-KEY-1")
    for way in _in_base64(header)
]


# The patterns are kept apart, and each starts with fixed text: `re` then searches several times
# as fast as with one joined pattern. The group `random` tells a secret from a placeholder.
_FORMATS = [
    (PRIVATE_KEY, rf"BEGIN [A-Z0-9 ]{{0,30}}PRIVATE KEY(?: BLOCK)?[- ]----{_KEY_BODY}"),
    # Kubernetes and CI services keep a whole file with a key in base64. Its lines break anywhere.
    *[(PRIVATE_KEY, _LINE_BREAK.join(way) + _REST_OF_ENCODED_FILE) for way in ENCODED_KEY_HEADERS],
    (PRIVATE_KEY, rf"Private-Lines: \d+{_KEY_BODY}"),  # PuTTY's
    (PRIVATE_KEY, r"AGE-SECRET-KEY-1(?P<random>[A-Z0-9]{58,})"),
    ("Anthropic key", r"sk-ant-[a-z]+\d\d-(?P<random>[\w-]{90,})"),
    # An id after `Credential=` or `KeyId=` is part of a signed link, which has no secret.
    (
        "AWS key",
        r"AKIA(?<![A-Z0-9]AKIA)(?<!Credential=AKIA)(?<!KeyId=AKIA)(?P<random>[A-Z2-7]{16})\b",
    ),
    ("AWS key", rf"secret_access_key{_AWS_VALUE}"),
    ("AWS key", rf"SECRET_ACCESS_KEY{_AWS_VALUE}"),
    ("AWS key", rf"SecretAccessKey{_AWS_VALUE}"),
    ("AWS key", rf"secretAccessKey{_AWS_VALUE}"),
    ("DigitalOcean token", r"do[opr]_v1_(?P<random>[0-9a-f]{64})"),
    ("Docker token", r"dckr_(?:pat|oat)_(?P<random>[\w-]{27,})"),
    ("GitHub token", r"gh[opsru]_(?P<random>[A-Za-z0-9]{36,}|\d+_eyJ[\w-]+\.[\w-]+\.[\w-]+)"),
    ("GitHub token", r"github_pat_(?P<random>\w{82,})"),
    (
        "GitLab token",
        r"gl(?:pat|dt|rt|rtr|ptt|cbt|oas|ft|imt|soat|agent|ffct)-"
        r"(?=[\w-]{0,20}?[A-Z0-9])(?P<random>[\w-]{20,})(?:\.[0-9a-z]{2}\.?[0-9a-z]{7,9})?",
    ),
    ("Google key", r"AIza(?P<random>[\w-]{35})(?![\w+/-])"),
    ("Google key", r"GOCSPX-(?P<random>[\w-]{28})"),
    ("Hugging Face token", r"hf_(?P<random>[A-Za-z]{34})\b"),
    ("npm token", r"npm_(?P<random>[A-Za-z0-9]{36})\b"),
    ("OpenAI key", r"sk-[\w-]{20,90}T3BlbkFJ(?P<random>[\w-]{20,})"),
    ("PyPI token", r"pypi-AgE(?P<random>[\w-]{60,})"),
    ("RubyGems key", r"rubygems_(?P<random>[0-9a-f]{48})"),
    ("SendGrid key", r"SG\.[\w-]{22}\.(?P<random>[\w-]{43})"),
    ("Slack token", r"xox[abeprs]-(?:\d{8,}-){2,3}(?P<random>[A-Za-z0-9]{24,})"),
    ("Slack token", r"hooks\.slack\.com/services/T\w{8,}/B\w{8,}/(?P<random>[A-Za-z0-9]{24})"),
    ("Stripe key", r"sk_live_(?P<random>[A-Za-z0-9]{24,})"),
    ("Stripe key", r"rk_live_(?P<random>[A-Za-z0-9]{24,})"),
    ("Vault token", r"hv[bs]\.(?=[\w-]{0,24}?[A-Z0-9])(?P<random>[\w-]{24,})"),
]
_WORDS_AS_ONE_LETTER = one_letter_table(b"+/_-")
_SHORTEST_SECRET = 20
_LEAST_VARIETY = 8  # different characters in the random part
_PLACEHOLDER_WORDS = ("example", "123456", "abcdef", "xxxxxx")


class Leak(Struct, frozen=True):
    """A secret in a text."""

    kind: str  # such as "GitHub token"
    start: int
    end: int


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(pattern, re.ASCII)) for kind, pattern in _FORMATS]


def find_leaks(text: str) -> Iterator[Leak]:
    """Yield the secrets in a text, format by format."""
    # Each pattern is first tried on the part of the text that could hold a secret.
    has_key_header = any(header in text for header in KEY_HEADERS)
    suspect = text if has_key_header else _lines_with_long_words(text)
    if not suspect:
        return
    for kind, pattern in _patterns():
        if not pattern.search(suspect):
            continue
        for found in pattern.finditer(text):
            if not _is_placeholder(found["random"]):
                yield Leak(kind, found.start(), found.end())


def _lines_with_long_words(text: str) -> str:
    """Return the lines that could hold a token. They are few, and quick to find."""
    letters = text.encode("ascii", errors="replace").translate(_WORDS_AS_ONE_LETTER)
    long_word = b"a" * _SHORTEST_SECRET
    lines = []
    end = 0
    while (position := letters.find(long_word, end)) >= 0:
        start = text.rfind("\n", 0, position) + 1
        end = text.find("\n", position) + 1 or len(text)
        lines.append(text[start:end])
    return "".join(lines)


def kind_of_leak(text: str) -> str | None:
    """Name the kinds of secret in a text, with commas between, or return None if it has none."""
    return ", ".join(dict.fromkeys(leak.kind for leak in find_leaks(text))) or None


def _is_placeholder(random_part: str) -> bool:
    """Whether what should be random was plainly typed by a person, as in a manual."""
    if len(set(random_part)) < _LEAST_VARIETY:
        return True
    return any(word in random_part.lower() for word in _PLACEHOLDER_WORDS)


def mask_leaks(text: str) -> str:
    """Replace each secret in a text with `***`."""
    pieces = []
    position = 0
    for leak in sorted(find_leaks(text), key=lambda leak: leak.start):
        if leak.start >= position:
            pieces += [text[position : leak.start], MASK]
        position = max(position, leak.end)
    return "".join([*pieces, text[position:]])
