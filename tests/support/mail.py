"""Reads mail as a subscriber's program does, and receives it as a real server does."""

import email
import email.policy
import re

from aiosmtpd.controller import Controller

from tests.support import free_port, wait_for


class Received:
    def __init__(self, raw, recipients=(), sender=None):
        self.raw = raw
        self.recipients = list(recipients)
        self.sender = sender
        self.message = email.message_from_bytes(
            raw.replace(b"\r\n", b"\n"), policy=email.policy.default
        )
        self.subject = str(self.message["Subject"])
        parts = {part.get_content_type(): part for part in self.message.walk()}
        self.body = parts["text/plain"].get_payload(decode=True).decode()
        self.html = parts["text/html"].get_content() if "text/html" in parts else None

    def __getitem__(self, name):
        value = self.message[name]
        return None if value is None else str(value)

    def __repr__(self):
        return f"<{self.subject}>"

    @property
    def kind(self):
        return self["X-Git-NotificationType"]

    @property
    def notices(self):
        return set(re.findall(r"[\w-]+", self["X-Mirrorbot-Notices"] or ""))

    @property
    def notice_text(self):
        return "\n".join(re.findall(r"(?m)^\[mirrorbot\] (.*)", self.body))

    @property
    def rows(self):
        return re.findall(
            r"(?m)^ {1,6}(from|at|was|new|add|discard|omit) ([0-9a-f]{7,})\b", self.body
        )

    @property
    def shown_commit(self):
        return self.body[self.body.index("\ncommit ") + 1 :]

    def assert_legal(self):
        lines = self.raw.split(b"\r\n" if b"\r\n" in self.raw else b"\n")
        assert max(map(len, lines)) <= 998
        assert not re.search(rb"[\0\r\n]", b"".join(lines))
        assert b"".join(lines[: lines.index(b"")]).isascii()
        assert not [part.defects for part in self.message.walk() if part.defects]
        assert not [(name, value.defects) for name, value in self.message.items() if value.defects]
        assert len(self["Message-ID"]) < 78


def read_mbox(data):
    messages = re.split(rb"(?m)^From .*\n", data)[1:]
    return [Received(re.sub(rb"(?m)^>(>*From )", rb"\1", message[:-1])) for message in messages]


class MailServer:
    """aiosmtpd. A test injects a fault by setting a hook that returns a reply, or None."""

    def __init__(self):
        self.port = free_port()
        self.mails = []
        self.peers, self.greetings = set(), set()
        self.on_mail = self.on_rcpt = self.on_data = lambda *_: None
        self.drop_after = None
        self.hidden_extensions = ()
        self._controller = None

    def start(self, **options):
        self.stop()
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, ready_timeout=30, **options
        )
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
        self._controller = None

    def take(self):
        mails, self.mails = self.mails, []
        for mail in mails:
            mail.assert_legal()
        return mails

    def wait(self, count):
        wait_for(lambda: len(self.mails) >= count)
        return self.take()

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        session.host_name = hostname
        self.greetings.add(hostname)
        return [line for line in responses if line[4:].split()[0] not in self.hidden_extensions]

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self.drop_after and getattr(session, "taken", 0) >= self.drop_after:
            server.transport.abort()
        if reply := self.on_mail(address, options):
            return reply
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if reply := self.on_rcpt(address):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = Received(envelope.original_content, envelope.rcpt_tos, envelope.mail_from)
        if reply := self.on_data(mail):
            return reply
        session.taken = getattr(session, "taken", 0) + 1
        self.peers.add(session.peer)
        self.mails.append(mail)
        return "250 OK"
