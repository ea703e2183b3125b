"""Delivery by SMTP, many mails to a connection."""

import asyncio
import ssl
from contextlib import suppress

import aiosmtplib
from aiosmtplib import SMTPException, SMTPResponseException

from mirrorbot.config.mail import Smtp
from mirrorbot.delivery.transport import Refusal
from mirrorbot.errors import ConfigError, TransportDownError
from mirrorbot.mail.wire import size_as_sent, to_seven_bit

TIMEOUT = 60
# Giving up sooner on the reply to the final dot makes repeats (RFC 5321, 4.5.3.2.6).
DATA_TIMEOUT = 600
_DEFAULT_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_CLOSING, _LOG_IN_FIRST, _TOO_LARGE = 421, 530, 552


class _SessionOverError(Exception):
    """The server takes no more on this connection."""


class SmtpTransport:
    def __init__(self, settings: Smtp, sender: str) -> None:
        self._settings = settings
        self._sender = sender
        self._port = settings.port or _DEFAULT_PORTS[settings.security]
        self._loop = asyncio.new_event_loop()
        self._client: aiosmtplib.SMTP | None = None

    def send(self, data: bytes, recipients: list[str]) -> dict[str, Refusal]:
        return self._loop.run_until_complete(self._send(data, recipients))

    def check(self) -> None:
        self._loop.run_until_complete(self._connected())

    def close(self) -> None:
        if self._client:
            with suppress(SMTPException, OSError):
                self._loop.run_until_complete(self._client.quit(timeout=5))
        self._hang_up()
        self._loop.run_until_complete(self._loop.shutdown_default_executor())
        self._loop.close()

    def _hang_up(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _down(self, cause: object) -> TransportDownError:
        self._hang_up()
        return TransportDownError(f"mail server {self._settings.host}:{self._port}: {cause}")

    async def _connected(self) -> aiosmtplib.SMTP:
        if self._client:
            return self._client
        settings = self._settings
        try:
            secure = settings.security != "none"
            self._client = client = aiosmtplib.SMTP(
                hostname=settings.host,
                port=self._port,
                use_tls=settings.security == "tls",
                # Left to itself, aiosmtplib goes on in clear where STARTTLS is not offered.
                start_tls=settings.security == "starttls",
                tls_context=ssl.create_default_context(cafile=settings.ca_file) if secure else None,
                username=settings.username,
                password=settings.password(),
                timeout=TIMEOUT,
            )
            await client.connect()
            if client.last_ehlo_response is None:
                try:
                    await client.ehlo()
                except aiosmtplib.SMTPHeloError:
                    await client.helo()
        except (SMTPException, OSError, ValueError, ConfigError) as error:
            raise self._down(_explain(error)) from None
        return client

    async def _send(self, data: bytes, recipients: list[str]) -> dict[str, Refusal]:
        while True:
            reused = self._client is not None
            client = await self._connected()
            try:
                return await self._transaction(client, data, recipients)
            except aiosmtplib.SMTPTimeoutError as error:
                raise self._down(error) from None
            except (_SessionOverError, SMTPException, OSError) as error:
                self._hang_up()
                # If a new connection breaks too, this mail may be the cause: let others pass.
                if not reused:
                    return dict.fromkeys(recipients, Refusal("for now", _explain(error)))

    async def _transaction(
        self, client: aiosmtplib.SMTP, data: bytes, recipients: list[str]
    ) -> dict[str, Refusal]:
        options = []
        if not client.supports_extension("8bitmime"):
            data = to_seven_bit(data)
        elif not data.isascii():
            options.append("BODY=8BITMIME")
        if client.supports_extension("size"):
            size, limit = size_as_sent(data), client.esmtp_extensions["size"]
            if limit.isdecimal() and 0 < int(limit) < size:
                reason = f"the mail has {size} bytes and the server takes {limit}"
                return dict.fromkeys(recipients, Refusal("too large", reason))
            options.append(f"SIZE={size}")
        try:
            await client.mail(self._sender, options=options)
        except SMTPResponseException as error:
            if (refusal := self._refusal(error)).kind == "too large":
                return dict.fromkeys(recipients, refusal)
            if refusal.kind == "for now":  # often a limit on mails for one connection
                raise _SessionOverError(refusal.reason) from None
            raise self._down(f"it refuses the sender {self._sender}: {refusal.reason}") from None

        refused = {}
        for recipient in recipients:
            try:
                await client.rcpt(recipient)
            except SMTPResponseException as error:
                refused[recipient] = self._refusal(error)
        if len(refused) < len(recipients):
            try:
                await client.data(data, timeout=DATA_TIMEOUT)
                return refused
            except SMTPResponseException as error:
                refused = dict.fromkeys(recipients, self._refusal(error)) | refused
        try:
            await client.rset()
        except (SMTPException, OSError):
            self._hang_up()
        return refused

    def _refusal(self, error: SMTPResponseException) -> Refusal:
        reason = _explain(error)
        if error.code == _CLOSING:
            raise _SessionOverError(reason)
        if error.code == _LOG_IN_FIRST:
            raise self._down(reason)
        if error.code == _TOO_LARGE or error.message.startswith(("5.3.4", "5.2.3")):
            return Refusal("too large", reason)
        return Refusal("for good" if error.code >= 500 else "for now", reason)


def _explain(error: Exception) -> str:
    if isinstance(error, SMTPResponseException):
        return f"{error.code} {error.message}"
    if "STARTTLS extension not supported" in str(error):
        return 'it does not offer STARTTLS; set [smtp] security to "tls" or "none"'
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return f"{error}; for a CA of your own, set [smtp] ca_file"
    return str(error)
