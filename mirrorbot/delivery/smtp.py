"""Delivery by SMTP, many mails to a connection."""

from mirrorbot.config.mail import Smtp
from mirrorbot.delivery.smtp_session import TAKEN, ReplyError, Session
from mirrorbot.delivery.transport import NO_ANSWER, Refusal, enhanced_code, is_about_account, judge
from mirrorbot.errors import ConfigError, TransportDownError
from mirrorbot.mail.wire import size_as_sent, to_seven_bit
from mirrorbot.network import with_certificate_advice

_DEFAULT_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_CLOSING, _NO_ROOM, _LOG_IN_FIRST, _TOO_LARGE = 421, 452, 530, 552


class _SessionOverError(Exception):
    """The server takes no more on this connection."""


class SmtpTransport:
    def __init__(self, settings: Smtp, sender: str) -> None:
        self._settings = settings
        self._sender = sender
        self._port = settings.port or _DEFAULT_PORTS[settings.security]
        self._session: Session | None = None

    def send(self, data: bytes, recipients: list[str]) -> dict[str, Refusal]:
        while True:
            reused = self._session is not None
            session = self._connected()
            try:
                return self._transaction(session, data, recipients)
            except TimeoutError as error:
                raise self._down(error) from None
            except (_SessionOverError, OSError) as error:
                self._hang_up()
                # If a new connection breaks too, this mail may be the cause: let others pass.
                if not reused:
                    return dict.fromkeys(recipients, Refusal("for now", str(error), "mail"))

    def check(self, recipients: list[str]) -> None:
        session = self._connected()
        for recipient in recipients or [""]:
            if problem := self._try_envelope(session, recipient):
                raise self._down(problem)

    def close(self) -> None:
        if self._session:
            self._session.quit()
        self._session = None

    def _hang_up(self) -> None:
        if self._session:
            self._session.hang_up()
        self._session = None

    def _down(self, cause: object) -> TransportDownError:
        self._hang_up()
        return TransportDownError(f"mail server {self._settings.host}:{self._port}: {cause}")

    def _connected(self) -> Session:
        try:
            self._session = self._session or Session(self._settings, self._port)
        except (OSError, ValueError, ConfigError) as error:
            cause = with_certificate_advice(error, "[smtp] ca_file")
            if isinstance(error, TimeoutError) or "WRONG_VERSION_NUMBER" in cause:
                cause += "; see that [smtp] security fits the port"
            raise self._down(cause) from None
        return self._session

    def _try_envelope(self, session: Session, recipient: str) -> str | None:
        """Returns what is wrong with it. Some servers judge the sender only at a recipient."""
        try:
            session.command(f"MAIL FROM:<{self._sender}>")
            if recipient:
                session.command(f"RCPT TO:<{recipient}>", *TAKEN)
            session.command("RSET")
        except OSError as error:
            self._hang_up()
            to = f" to {recipient}" if recipient else ""
            return f"it refuses mail from {self._sender}{to}: {error}"
        return None

    def _transaction(
        self, session: Session, data: bytes, recipients: list[str]
    ) -> dict[str, Refusal]:
        options = ""
        if "8bitmime" not in session.extensions:
            data = to_seven_bit(data)
        elif not data.isascii():
            options += " BODY=8BITMIME"
        if (limit := session.extensions.get("size")) is not None:
            size = size_as_sent(data)
            if limit.isdecimal() and 0 < int(limit) < size:
                reason = f"the mail has {size} bytes and the server takes {limit}"
                return dict.fromkeys(recipients, Refusal("too large", reason))
            options += f" SIZE={size}"
        try:
            session.command(f"MAIL FROM:<{self._sender}>{options}")
        except ReplyError as error:
            if (refusal := self._refusal(error)).kind == "too large":
                return dict.fromkeys(recipients, refusal)
            if refusal.kind == "for now":  # often a limit on mails for one connection
                raise _SessionOverError(refusal.reason) from None
            raise self._down(f"it refuses the sender {self._sender}: {refusal.reason}") from None

        accepted, refused = self._name_recipients(session, recipients)
        if accepted:
            try:
                session.send_data(data)
            except ReplyError as error:
                refused |= dict.fromkeys(accepted, self._refusal(error))
            else:
                # If it still takes another address from us, our account is not the cause.
                doubted = {r: why for r, why in refused.items() if why.perhaps_about}
                if doubted and not self._try_envelope(session, accepted[0]):
                    refused |= {r: why.proven(r, accepted) for r, why in doubted.items()}
                return refused
        try:
            session.command("RSET")
        except OSError:
            self._hang_up()
        return refused

    def _name_recipients(
        self, session: Session, recipients: list[str]
    ) -> tuple[list[str], dict[str, Refusal]]:
        accepted: list[str] = []
        refused: dict[str, Refusal] = {}
        later = Refusal("next transaction", "")
        for position, recipient in enumerate(recipients):
            try:
                session.command(f"RCPT TO:<{recipient}>", *TAKEN)
                accepted.append(recipient)
            except ReplyError as error:
                # Too many recipients (RFC 5321, 4.5.3.1.10). If not, the next try will show.
                no_room = error.code in (_NO_ROOM, _TOO_LARGE)
                if accepted and (no_room or enhanced_code(error.text) == "5.3"):
                    return accepted, refused | dict.fromkeys(recipients[position:], later)
                if f"<{self._sender}>" in error.text and recipient != self._sender:
                    raise self._down(error) from None
                refused[recipient] = self._refusal(error, at_recipient=True)
            except TimeoutError:
                self._hang_up()
                refused[recipient] = Refusal("for now", NO_ANSWER, "address")
                return [], dict.fromkeys(recipients, later) | refused
        return accepted, refused

    def _refusal(self, error: ReplyError, *, at_recipient: bool = False) -> Refusal:
        reason = str(error)
        if error.code == _CLOSING:
            raise _SessionOverError(reason)
        if error.code == _LOG_IN_FIRST or is_about_account(reason):
            raise self._down(reason)
        if error.code == _TOO_LARGE and enhanced_code(reason) in ("", "0.0", "3.0"):
            return Refusal("too large", reason, "mail")
        return judge(reason, final=error.code >= 500, at_recipient=at_recipient)
