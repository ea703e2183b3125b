"""Builds messages as bytes that are legal on the wire, whatever text went in.

The `email` package raises on some subjects, decodes others and rewrites CRs in a body, so the
few headers that we need are written here. Lines end in LF until a transport sends them.
"""

import base64
import binascii
import re
import secrets
import time
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache

from mirrorbot.config.values import Address
from mirrorbot.util.text import one_line

_LONGEST_LINE = 998
_LONGEST_PLAIN_HEADER = 900
_WORD_BYTES = 39  # an encoded word of this much fits in 76 columns after "Reply-To: "
_NAME_WORD_BYTES = 45  # the most that one encoded word may hold
_ENCODING = b"Content-Transfer-Encoding: "
_QUOTED_PRINTABLE = b"quoted-printable"
_BASE64 = b"base64"
_PLAIN_TYPE = b"Content-Type: text/plain; charset=utf-8\n"
_HTML_TYPE = b"Content-Type: text/html; charset=utf-8\n"
_ALTERNATIVE_TYPE = b"Content-Type: multipart/alternative;\n boundary="

HeaderValue = str | tuple[Address, ...] | None


def build(headers: Mapping[str, HeaderValue], body: str) -> bytes:
    """Build a plain-text message. A header whose value is None is left out."""
    lines = [
        f"{name}: {_header_text(value)}\n" for name, value in headers.items() if value is not None
    ]
    lines.append("MIME-Version: 1.0\n")
    return "".join(lines).encode("ascii") + _PLAIN_TYPE + _encoded_body(body)


def with_html(data: bytes, html: str) -> bytes:
    """Add an HTML alternative to a plain-text message, whose body stays as it is."""
    headers, (text_part,) = _split(data)
    parts = [text_part, _HTML_TYPE + _seven_bit_body(html)]
    return headers + _alternatives(parts, boundary=secrets.token_hex(12).encode())


def _alternatives(parts: list[bytes], boundary: bytes) -> bytes:
    """Return the end of a message that has these parts, from its Content-Type on."""
    body = b"".join([b"--%s\n%s\n" % (boundary, part) for part in parts])
    encoding = b"7bit" if body.isascii() else b"8bit"
    head = b"%s%s\n%s%s\n" % (_ALTERNATIVE_TYPE, boundary, _ENCODING, encoding)
    return b"%s\n%s--%s--\n" % (head, body, boundary)


def _split(data: bytes) -> tuple[bytes, list[bytes]]:
    """Split one of our messages into the headers before its Content-Type, and its parts.

    Each part starts with its own Content-Type. A plain-text message has one.
    """
    start = data.index(b"\nContent-Type: ") + 1
    headers, rest = data[:start], data[start:]
    if not rest.startswith(_ALTERNATIVE_TYPE):
        return headers, [rest]
    _, *parts, _ = rest.split(b"\n--" + _boundary(data))
    return headers, [part.removeprefix(b"\n") for part in parts]


def _boundary(data: bytes) -> bytes:
    _, _, rest = data.partition(b"\n" + _ALTERNATIVE_TYPE)
    return rest[: rest.index(b"\n")]


def _encoded_body(body: str) -> bytes:
    """Return the end of a message: the last header, which names the encoding, and the body."""
    raw = body.encode()
    if not raw.endswith(b"\n"):
        raw += b"\n"
    if b"\r" in raw or b"\0" in raw or max(map(len, raw.split(b"\n"))) > _LONGEST_LINE:
        encoding = _QUOTED_PRINTABLE
        raw = _quoted_printable(raw)
    else:
        encoding = b"7bit" if raw.isascii() else b"8bit"
    return b"%s%s\n\n%s" % (_ENCODING, encoding, raw)


def _seven_bit_body(body: str) -> bytes:
    """Encode a body as `_encoded_body` does, but in the shorter form that any server takes."""
    raw = body.encode()
    forms = [(_QUOTED_PRINTABLE, _quoted_printable(raw)), (_BASE64, base64.encodebytes(raw))]
    encoding, encoded = min(forms, key=lambda form: len(form[1]))
    return b"%s%s\n\n%s" % (_ENCODING, encoding, encoded)


def size_as_sent(data: bytes) -> int:
    """Return the size of a message once its lines end in CRLF."""
    return len(data) + data.count(b"\n")


def to_seven_bit(data: bytes) -> bytes:
    """Encode a message for a server without 8BITMIME. One input always gives the same bytes."""
    if data.isascii():
        return data
    headers, parts = _split(data)
    parts = [_seven_bit_part(part) for part in parts]
    if len(parts) == 1:
        return headers + parts[0]
    return headers + _alternatives(parts, _boundary(data))


def _seven_bit_part(part: bytes) -> bytes:
    if part.isascii():
        return part
    head, _, body = part.partition(b"\n\n")
    return head.removesuffix(b"8bit") + _QUOTED_PRINTABLE + b"\n\n" + _quoted_printable(body)


def bodies_of(data: bytes) -> list[str]:
    """Return the decoded text of one of our messages, and then its HTML if it has any."""
    bodies = []
    _, parts = _split(data)
    for part in parts:
        head, _, body = part.partition(b"\n\n")
        if head.endswith(_QUOTED_PRINTABLE):
            body = binascii.a2b_qp(body)
        elif head.endswith(_BASE64):
            body = base64.decodebytes(body)
        bodies.append(body.decode())
    return bodies


def with_body(data: bytes, body: str) -> bytes:
    """Return a plain-text message with the same headers and another body."""
    headers, _ = _split(data)
    return headers + _PLAIN_TYPE + _encoded_body(body)


def with_header(data: bytes, name: str, value: str) -> bytes:
    """Return a message with another value for one of its headers."""
    head, _, body = data.partition(b"\n\n")
    new_header = f"{name}: {_header_text(value)}".encode("ascii")
    old_header = rb"(?m)^%s: .*(?:\n .*)*" % name.encode()  # with its folded lines
    return re.sub(old_header, lambda _: new_header, head) + b"\n\n" + body


def without_headers_that_are(data: bytes, values: Container[str]) -> bytes:
    """Return a message without the headers that have one of these values."""
    head, _, body = data.partition(b"\n\n")
    kept = []
    for line in head.split(b"\n"):
        _, _, value = line.partition(b": ")
        if value.decode() not in values:
            kept.append(line)
    return b"\n".join(kept) + b"\n\n" + body


def as_mbox(messages: Iterable[bytes]) -> Iterable[bytes]:
    """Yield each message as an entry of an mboxrd file."""
    separator = f"From mirrorbot {time.asctime(time.gmtime())}\n".encode()
    for data in messages:
        yield separator + re.sub(rb"\n(?=>*From )", b"\n>", data) + b"\n"


def _quoted_printable(raw: bytes) -> bytes:
    # Line by line and as binary, so that a CR at the end of a line is kept.
    return b"\n".join([binascii.b2a_qp(line, istext=False) for line in raw.split(b"\n")])


@lru_cache(maxsize=128)  # the mails of one push share most of their headers
def _plain_or_encoded(value: str) -> str:
    text = one_line(value).strip(" \t")
    return text if _is_plain(text) else _encoded_words(text, _WORD_BYTES)


def _header_text(value: str | tuple[Address, ...]) -> str:
    """Write a text, or a list of addresses, in the ASCII that a header may hold."""
    if not isinstance(value, str):
        return ",\n ".join(map(_mailbox, value)) or "undisclosed-recipients:;"
    return _plain_or_encoded(value)


def _is_plain(text: str) -> bool:
    """Whether a text can stand in a header as it is."""
    return text.isascii() and "=?" not in text and len(text) <= _LONGEST_PLAIN_HEADER


def _mailbox(address: Address) -> str:
    """Write an address with its name, which is quoted or encoded if it has to be."""
    name = one_line(address.name, 100).strip()
    if not name:
        return address.email
    if not _is_plain(name) or len(name) > 200:
        # Readers disagree on the space between two words of a name, so most names get just one.
        return f"{_encoded_words(name, _NAME_WORD_BYTES)}\n <{address.email}>"
    if not re.fullmatch(r"[\w'-]+(?: [\w'-]+)*", name):
        escaped = re.sub(r'["\\]', r"\\\g<0>", name)
        name = f'"{escaped}"'
    return f"{name} <{address.email}>"


def _encoded_words(text: str, most_bytes: int) -> str:
    """Encode a text as RFC 2047 words, one on a line, and split no character between two."""
    words = []
    while text:
        piece = text[:most_bytes].encode()[:most_bytes].decode(errors="ignore")
        words.append(f"=?utf-8?b?{base64.b64encode(piece.encode()).decode()}?=")
        text = text[len(piece) :]
    return "\n ".join(words)
