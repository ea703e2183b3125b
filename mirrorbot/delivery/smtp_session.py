"""One connection to a mail server, through smtplib."""

import binascii
import hmac
import re
import smtplib
import socket
import ssl
import time
from base64 import b64decode, b64encode
from contextlib import closing, suppress

from mirrorbot.config import secrets
from mirrorbot.config.mail import Smtp
from mirrorbot.redact import remember
from mirrorbot.text import decode, encode

TIMEOUT = 60
# Giving up sooner on the reply to the final dot makes repeats (RFC 5321, 4.5.3.2.6).
DATA_TIMEOUT = 600
TAKEN = 250, 251
_BYE, _LOGGED_IN, _OK, _GO_ON, _SEND_DATA, _REFUSALS = 221, 235, 250, 334, 354, 400
_LONGEST_REPLY = 32_768
_LAST_LINE = re.compile(rb"(?m)^(?!\d{3}-)(\d{3})?.*\n")


class ReplyError(OSError):
    """The server has answered, and not as hoped."""

    def __init__(self, code: int, text: bytes | str) -> None:
        said = text if isinstance(text, str) else decode(text)
        self.code, self.text = code, said.replace("\n", " ")
        super().__init__(f"{code} {self.text}")


class _Client(smtplib.SMTP):
    _refusal: ReplyError | None = None  # if the last reply was one

    def connection(self, timeout: float) -> socket.socket:
        if not self.sock:
            raise ConnectionError("the connection is closed")
        self.sock.settimeout(max(timeout, 0.001))
        return self.sock

    def getreply(self, patience: float | None = None) -> tuple[int, bytes]:
        """smtplib's own would follow a reply that drips, or never ends, for ever."""
        said, deadline = b"", time.monotonic() + (patience or TIMEOUT)
        try:
            while not (last := _LAST_LINE.search(said)):
                if len(said) > _LONGEST_REPLY:
                    raise ConnectionError("its answer is too long")
                if not (more := self.connection(deadline - time.monotonic()).recv(8192)):
                    raise ConnectionError("it has closed the connection")
                said += more
            if not last[1]:
                raise ConnectionError(f"its answer is not SMTP: {decode(last[0].strip()[:200])}")
        except OSError as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise TimeoutError("timed out waiting for its answer") from None
            if self._refusal:
                raise ConnectionError(f"{error}, after {self._refusal}") from None
            raise
        lines = said[: last.end()].splitlines()
        code, text = int(last[1]), b"\n".join(line[4:].strip() for line in lines)
        self._refusal = ReplyError(code, text) if code >= _REFUSALS else None
        return code, text


class _TlsClient(_Client, smtplib.SMTP_SSL):
    pass


class Session:
    """All that fails is an OSError, and a server's silence is a TimeoutError."""

    def __init__(self, settings: Smtp, port: int) -> None:
        host, name = settings.host, settings.helo_name or socket.getfqdn()
        secure = settings.security != "none"
        context = ssl.create_default_context(cafile=settings.ca_file) if secure else None
        try:
            self._client = (
                _TlsClient(host, port, name, timeout=TIMEOUT, context=context)
                if settings.security == "tls"
                else _Client(host, port, name, TIMEOUT)
            )
            try:
                self._greet(settings, context)
            except BaseException:
                self.hang_up()
                raise
        except smtplib.SMTPResponseException as error:
            raise ReplyError(error.smtp_code, error.smtp_error) from None

    @property
    def extensions(self) -> dict[str, str]:
        return self._client.esmtp_features

    def command(self, line: str, *hoped: int, patience: float | None = None) -> bytes:
        self._client.putcmd(line)
        return self._reply(hoped or (_OK,), patience)

    def send_data(self, mail: bytes) -> None:
        text = b"\r\n".join([b"", *mail.splitlines(), b""]).replace(b"\n.", b"\n..")[2:]
        self.command("DATA", _SEND_DATA, patience=DATA_TIMEOUT)
        try:
            self._client.connection(DATA_TIMEOUT).sendall(text + b".\r\n")
        except OSError:
            with closing(self._client):
                self._reply((_OK,), 1)  # it may have said why before it stopped reading
            raise
        self._reply(TAKEN, DATA_TIMEOUT)

    def quit(self) -> None:
        with suppress(OSError):
            self.command("QUIT", _BYE, patience=5)
        self.hang_up()

    def hang_up(self) -> None:
        self._client.close()

    def _reply(self, hoped: tuple[int, ...], patience: float | None) -> bytes:
        code, text = self._client.getreply(patience)
        if code in hoped:
            return text
        if code < _REFUSALS and code != _GO_ON:  # then its refusals may be of other commands too
            raise ConnectionError(f"its answer is out of turn: {ReplyError(code, text)}")
        raise ReplyError(code, text)

    def _greet(self, settings: Smtp, context: ssl.SSLContext | None) -> None:
        # Otherwise the end of a long mail waits for an ACK that the server delays.
        self._client.connection(TIMEOUT).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client.ehlo_or_helo_if_needed()
        if settings.security == "starttls":
            if "starttls" not in self.extensions:
                raise OSError('it does not offer STARTTLS; set [smtp] security to "tls" or "none"')
            self._client.starttls(context=context)
            self._client.ehlo_or_helo_if_needed()
        if settings.username and (password := settings.password()):
            try:
                self._log_in(settings.username, password, settings.auth)
            except OSError:
                secrets.forget([settings.password_command])
                raise

    def _log_in(self, user: str, password: str, auth: str) -> None:
        """smtplib's own login takes only ASCII."""
        offered = self.extensions.get("auth", "").upper().split()
        usable = [each for each in ("CRAM-MD5", "PLAIN", "LOGIN") if each in offered]
        if not (mechanisms := ["XOAUTH2"] if auth == "xoauth2" else usable):
            raise OSError("it offers no login by password (AUTH PLAIN, LOGIN or CRAM-MD5)")
        for mechanism in mechanisms[:-1]:  # servers offer some that they cannot check
            with suppress(ReplyError, binascii.Error):
                return self._authenticate(mechanism, user, password)
        return self._authenticate(mechanisms[-1], user, password)

    def _authenticate(self, mechanism: str, user: str, password: str) -> None:
        start = f"AUTH {mechanism} "
        if mechanism == "XOAUTH2":
            last = start + _secret(f"user={user}\1auth=Bearer {password}\1\1")
        elif mechanism == "PLAIN":
            last = start + _secret(f"\0{user}\0{password}")
        elif mechanism == "LOGIN":
            self.command(start.strip(), _GO_ON)
            self.command(_base64(user), _GO_ON)
            last = _secret(password)
        else:
            challenge = b64decode(self.command(start.strip(), _GO_ON))
            last = _base64(f"{user} {hmac.digest(encode(password), challenge, 'md5').hex()}")
        try:
            self.command(last, _LOGGED_IN)
        except ReplyError as error:
            if error.code != _GO_ON:
                raise
            self.command("", _LOGGED_IN)  # XOAUTH2 refuses only after one more line


def _base64(text: str) -> str:
    return b64encode(encode(text)).decode()


def _secret(text: str) -> str:
    """A server may quote the line that it refuses."""
    return remember(_base64(text))
