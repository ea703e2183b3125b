"""One connection to a mail server, through smtplib."""

import hmac
import smtplib
import socket
import ssl
from base64 import b64decode, b64encode
from contextlib import suppress

from mirrorbot.config import secrets
from mirrorbot.config.mail import Smtp
from mirrorbot.text import decode, encode

TIMEOUT = 60
# Giving up sooner on the reply to the final dot makes repeats (RFC 5321, 4.5.3.2.6).
DATA_TIMEOUT = 600
_OK, _LOGGED_IN, _GO_ON, _SEND_DATA = 250, 235, 334, 354


class ReplyError(OSError):
    """The server has answered, and not as hoped."""

    def __init__(self, code: int, text: bytes | str) -> None:
        self.code, self.text = code, text if isinstance(text, str) else decode(text)
        super().__init__(f"{code} {self.text}")


class Session:
    """All that fails is an OSError, and a server's silence is a TimeoutError."""

    def __init__(self, settings: Smtp, port: int) -> None:
        host, name = settings.host, settings.helo_name or socket.getfqdn()
        secure = settings.security != "none"
        context = ssl.create_default_context(cafile=settings.ca_file) if secure else None
        try:
            self._client = (
                smtplib.SMTP_SSL(host, port, name, timeout=TIMEOUT, context=context)
                if settings.security == "tls"
                else smtplib.SMTP(host, port, name, TIMEOUT)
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

    def command(self, line: str, *hoped: int) -> bytes:
        self._client.putcmd(line)
        return self._reply(*hoped or [_OK])

    def send_data(self, mail: bytes) -> None:
        text = b"\r\n".join([b"", *mail.splitlines(), b""]).replace(b"\n.", b"\n..")[2:]
        self._socket.settimeout(DATA_TIMEOUT)
        try:
            self.command("DATA", _SEND_DATA)
            try:
                self._socket.sendall(text + b".\r\n")
            except (ConnectionError, ssl.SSLError):
                self._reply(_OK)  # it may have said why before it hung up
                raise
            self._reply(_OK)
        finally:
            if self._client.sock:
                self._socket.settimeout(TIMEOUT)

    def quit(self) -> None:
        with suppress(OSError):
            self._socket.settimeout(5)
            self._client.quit()
        self.hang_up()

    def hang_up(self) -> None:
        self._client.close()

    @property
    def _socket(self) -> socket.socket:
        if not self._client.sock:
            raise ConnectionError("the connection is closed")
        return self._client.sock

    def _reply(self, *hoped: int) -> bytes:
        try:
            code, text = self._client.getreply()
        except smtplib.SMTPServerDisconnected as error:
            if isinstance(error.__context__, TimeoutError):
                raise TimeoutError("timed out waiting for its answer") from None
            raise
        if code not in hoped:
            raise ReplyError(code, text)
        return text

    def _greet(self, settings: Smtp, context: ssl.SSLContext | None) -> None:
        # Otherwise the end of a long mail waits for an ACK that the server delays.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client.ehlo_or_helo_if_needed()
        if settings.security == "starttls":
            if "starttls" not in self.extensions:
                raise OSError('it does not offer STARTTLS; set [smtp] security to "tls" or "none"')
            self._client.starttls(context=context)
            self._client.ehlo_or_helo_if_needed()
        if settings.username and (password := settings.password()):
            try:
                self._log_in(settings.username, password, settings.auth)
            except ReplyError:
                secrets.forget([settings.password_command])
                raise

    def _log_in(self, user: str, password: str, auth: str) -> None:
        """smtplib's own login takes only ASCII."""
        offered = self.extensions.get("auth", "").upper().split()
        usable = [each for each in ("CRAM-MD5", "PLAIN", "LOGIN") if each in offered]
        if not (mechanisms := ["XOAUTH2"] if auth == "xoauth2" else usable):
            raise OSError("it offers no login by password (AUTH PLAIN, LOGIN or CRAM-MD5)")
        for mechanism in mechanisms[:-1]:  # servers offer some that they cannot check
            with suppress(ReplyError):
                return self._authenticate(mechanism, user, password)
        return self._authenticate(mechanisms[-1], user, password)

    def _authenticate(self, mechanism: str, user: str, password: str) -> None:
        start = f"AUTH {mechanism} "
        if mechanism == "XOAUTH2":
            last = start + _base64(f"user={user}\1auth=Bearer {password}\1\1")
        elif mechanism == "PLAIN":
            last = start + _base64(f"\0{user}\0{password}")
        elif mechanism == "LOGIN":
            self.command(start + _base64(user), _GO_ON)
            last = _base64(password)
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
