"""Works through the outbox, oldest mail first."""

import logging
import math
import shutil
import threading
import time
from contextlib import closing
from dataclasses import dataclass

from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.config import Config
from mirrorbot.delivery.doubts import Attempt, Doubts
from mirrorbot.delivery.maildir import MaildirTransport
from mirrorbot.delivery.transport import NO_ANSWER, Refusal, Transport
from mirrorbot.errors import StoreError, TransportDownError
from mirrorbot.store import clock, decisions, deliveries, outbox
from mirrorbot.store.database import Database, transaction
from mirrorbot.util.locks import take_turn

log = logging.getLogger(__name__)

_ROOM_TO_RECORD = 200_000  # free bytes, without which no mail is sent


@dataclass(slots=True)
class Delivery:
    """What became of the mails that were tried."""

    sent: int = 0
    undelivered: int = 0  # tried, and still waiting or refused for someone
    transport_error: str | None = None

    @property
    def ok(self) -> bool:
        return not self.undelivered and not self.transport_error


def open_transport(config: Config) -> Transport:
    """Return the transport that the config names, or else the Maildir."""
    sender = (config.mail.envelope_from or config.mail.sender).email
    if config.smtp:
        from mirrorbot.delivery.smtp import SmtpTransport  # slow to import

        return SmtpTransport(config.smtp, sender)
    if config.sendmail:
        from mirrorbot.delivery.sendmail import SendmailTransport

        return SendmailTransport(config.sendmail.command, sender)
    return MaildirTransport(config.maildir_path)


def deliver(config: Config, db: Database, *, due_by: float, stop: threading.Event) -> Delivery:
    """Try once each waiting mail whose back-off ends by `due_by`."""
    now = clock.observe(db)
    outbox.prune(db, now.earliest - config.mail.keep_sent_for)
    decisions.prune(db, now.earliest)
    if deliveries.next_due(db, 0, due_by) is None:
        return Delivery()
    with take_turn(config.data_dir, "outbox") as our_turn:
        if not our_turn:
            return Delivery()
        with closing(open_transport(config)) as transport:
            result = _Round(config, db, transport, stop, due_by).run()
        if not result.ok:
            deliveries.give_up(db, now.earliest - config.mail.give_up_after)
        return result


class _Round:
    """One pass through the mail that is due.

    A refusal in doubt is settled by the next mail that passes. If none does, all mail waits.
    """

    def __init__(
        self,
        config: Config,
        db: Database,
        transport: Transport,
        stop: threading.Event,
        due_by: float,
    ) -> None:
        self._config = config
        self._db = db
        self._transport = transport
        self._stop = stop
        self._due_by = due_by
        rate = config.smtp.max_per_minute if config.smtp else None
        self._gap = 60 / rate if rate else 0  # seconds between two mails
        self._last_send = deliveries.last_delivery(db)
        self._doubts = Doubts()
        # Addresses for which the server gives no answer. Each try would cost a timeout.
        self._silent = deliveries.put_off_with(db, NO_ANSWER, due_by)
        self._tried: set[int] = set()

    def run(self) -> Delivery:
        """Send what is due, and record what became of it."""
        error = None
        try:
            self._try_all()
        except TransportDownError as down:
            error = str(down)
        unexplained = self._close_doubts()
        if unexplained and not error:
            error = f"the mail server takes no mail: {unexplained[0].reason}"
        if error:
            self._record_transport_down(error)
        sent = deliveries.delivered_among(self._db, self._tried)
        return Delivery(sent, len(self._tried) - sent, error)

    def _try_all(self) -> None:
        """Try mail after mail, until none is left or our account seems to be refused."""
        mail_id = deliveries.next_due(self._db, 0, self._due_by)
        while mail_id and not self._stop.is_set():
            self._try(mail_id)
            if self._doubts.account_is_suspect:
                # The refused mails may be alike, so another has the last word.
                self._try(deliveries.least_tried(self._db, self._due_by))
                if self._doubts.account_is_suspect:
                    return
            mail_id = deliveries.next_due(self._db, mail_id, self._due_by)

    def _close_doubts(self) -> list[Refusal]:
        """Record the open refusals that came for the second time, and return the others."""
        unexplained = []
        for attempt, refusal in self._doubts.open.items():
            if attempt not in self._doubts.outlived_before:
                unexplained.append(refusal)
            elif refusal.perhaps_about == "mail" and deliveries.was_put_off(self._db, *attempt):
                self._record_refusal(attempt, refusal)
            else:  # a mail gets one more round, and fails the next time that it comes so far
                self._record_refusal(attempt, replace(refusal, kind="for now"))
        return unexplained

    def _record_transport_down(self, error: str) -> None:
        deliveries.mark_transport_down(self._db, error, clock.read(self._db).latest)
        for attempt, refusal in self._doubts.open.items():
            if refusal.reason == NO_ANSWER:  # so that the next round leaves this address out
                self._record_refusal(attempt, refusal)

    def _try(self, mail_id: int) -> None:
        """Offer a mail to those who wait for it, and act on the doubts that this settles."""
        suspects = self._doubts.suspect_addresses
        if mail_id not in self._tried:
            due = deliveries.waiting_for(self._db, mail_id, self._due_by)
            left_out = suspects | self._silent
            self._send(mail_id, [address for address in due if address not in left_out])
        while verdicts := self._doubts.take_outlived():
            for attempt, verdict in verdicts.items():
                if verdict:
                    self._record_refusal(attempt, verdict)
                else:
                    self._send(attempt.mail_id, [attempt.address])
            for address in suspects - self._doubts.suspect_addresses:
                self._catch_up(address, mail_id)
            suspects = self._doubts.suspect_addresses

    def _catch_up(self, address: str, mail_id: int) -> None:
        """Offer an address the mails up to this one that it missed while it was suspect."""
        last = max(each.mail_id for each in self._doubts.outlived_before if each.address == address)
        for skipped in deliveries.due_between(self._db, address, last, mail_id, self._due_by):
            if address not in self._doubts.suspect_addresses:
                self._send(skipped, [address])

    def _send(self, mail_id: int, recipients: list[str]) -> None:
        """Send a mail in as many transactions as it takes, and record the outcome of each."""
        while recipients:
            pause = min(self._gap, self._last_send + self._gap - time.time())
            if self._stop.wait(pause):
                return
            recipients, content = self._ask_gate(mail_id, recipients)
            if not recipients or not content:
                return
            data, short_data = content
            # The full mail goes first. Those for whom it is too large then get the short one.
            shortened = deliveries.shortened_for(self._db, mail_id)
            group = [address for address in recipients if address not in shortened]
            is_short = False
            if not group:
                group = recipients
                if short_data:
                    data = short_data
                    is_short = True
            refused = self._hand_over(mail_id, data, group)
            recipients = [address for address in recipients if address not in group]
            with transaction(self._db):
                self._record_taken(mail_id, [each for each in group if each not in refused])
                recipients += self._sort_refusals(
                    mail_id, refused, has_short=bool(short_data), is_short=is_short
                )

    def _record_taken(self, mail_id: int, taken: list[str]) -> None:
        if taken:
            deliveries.mark_sent(self._db, mail_id, taken, clock.read(self._db).latest)
            self._doubts.note_accepted(taken)

    def _sort_refusals(
        self, mail_id: int, refused: dict[str, Refusal], *, has_short: bool, is_short: bool
    ) -> list[str]:
        """Record each refusal or keep it in doubt. Return the addresses to try again at once."""
        again = []
        for address, refusal in refused.items():
            if refusal.reason == NO_ANSWER:
                self._silent.add(address)
            if refusal.kind == "next transaction":
                again.append(address)
                continue
            if refusal.kind == "too large" and has_short:
                # If the short mail is too large as well, size is not the cause: go back.
                deliveries.mark_shortened(self._db, mail_id, address, shortened=not is_short)
                if not is_short:
                    again.append(address)
                    continue
            attempt = Attempt(mail_id, address)
            verdict = self._doubts.note_refused(attempt, refusal)
            if verdict:
                self._record_refusal(attempt, verdict)
        return again

    def _ask_gate(
        self, mail_id: int, recipients: list[str]
    ) -> tuple[list[str], tuple[bytes, bytes | None] | None]:
        """Return the recipients who may have a mail at this moment, and its content then."""
        with transaction(self._db):
            cleared = publication.cleared_recipients(self._db, mail_id)
            cleared.intersection_update(deliveries.waiting_for(self._db, mail_id, math.inf))
            allowed = [address for address in recipients if address in cleared]
            return allowed, outbox.content(self._db, mail_id)

    def _hand_over(self, mail_id: int, data: bytes, recipients: list[str]) -> dict[str, Refusal]:
        """Give a mail to its transport, and return the refusals."""
        # Nothing is sent that could not be recorded: it would go again at every round.
        if shutil.disk_usage(self._config.data_dir).free < _ROOM_TO_RECORD:
            raise StoreError(f"{self._config.data_dir}: the disk is full, so no mail is sent")
        self._last_send = time.time()
        deliveries.mark_tried(self._db, mail_id, self._last_send)
        self._tried.add(mail_id)
        if recipients == [outbox.MAILDIR]:
            transport: Transport = MaildirTransport(self._config.maildir_path)
        elif self._config.sends_mail or self._config.maildir:
            transport = self._transport
        else:
            raise TransportDownError("mail has recipients, but the config has no transport now")
        try:
            return transport.send(data, recipients)
        except TransportDownError:
            raise
        except Exception as error:  # whatever one mail sets off must not hold up the others
            return dict.fromkeys(recipients, Refusal("for now", repr(error), perhaps_about="mail"))

    def _record_refusal(self, attempt: Attempt, refusal: Refusal) -> None:
        """Fail a mail for one recipient, or put it off, and log that."""
        mail_id, address = attempt
        for_good = refusal.kind != "for now"
        latest = clock.read(self._db).latest
        deliveries.mark_refused(
            self._db, mail_id, address, refusal.reason, latest, for_good=for_good
        )
        level = logging.ERROR if for_good else logging.WARNING
        fate = "was refused" if for_good else "will be tried again"
        message = f"mail {mail_id} to {address} {fate}: {refusal.reason}"
        log.log(level, "%s", message, extra={"event": "mail-refused"})
