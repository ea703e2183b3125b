"""Keeps the operator's own passwords and tokens out of logs, mail, status and the database."""

import re

MASK = "***"
# Masking a shorter secret would shred ordinary words, and so give the secret away.
_SHORTEST_MASKED = 4
# Over HTTP the user name may be a token, and goes too. Other URLs lose only their password.
_URL_USERINFO = re.compile(r"(?i)\b(?P<http>https?://)[^/\s]*@|(?P<user>://[^/\s:@]*):[^/\s]*@")

_secrets: set[str] = set()


def remember(secret: str) -> str:
    """Have `secret` masked from now on in this process, and return it."""
    if len(secret) >= _SHORTEST_MASKED:
        _secrets.add(secret)
    return secret


def redact(text: str) -> str:
    """Remove the logins from URLs in the text, and mask every remembered secret."""
    text = _URL_USERINFO.sub(lambda found: found["http"] or f"{found['user']}@", text)
    # The longest first, as one may hold another. A copy, as another thread may add one.
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
