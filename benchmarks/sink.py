"""An SMTP sink that is quick, accepts bare LF as git-multimail sends it, and can misbehave."""

import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):
            if self.server.fault != "down":
                self.wfile.write(b"220 sink\r\n")
                while self._answer(self.rfile.readline()[:4].upper()):
                    pass

    def _answer(self, verb: bytes) -> bool:
        sink, reply = self.server, b"250 ok"
        while sink.fault == "stalled":
            time.sleep(0.05)
        if verb == b"EHLO":
            reply = b"250-sink\r\n250 8BITMIME"
        elif verb == b"DATA":
            self.wfile.write(b"354 go on\r\n")
            data = b""
            while not data.endswith(b"\n.\r\n"):
                if not (chunk := self.rfile.read1()):
                    return False
                data += chunk
            if sink.fault == "busy":
                reply = b"451 later"
            else:
                with sink.arrival:
                    sink.mails.append(data)
                    sink.arrival.notify_all()
                if sink.fault == "forgetful":  # took the mail, and hangs up before saying so
                    return False
        self.wfile.write((b"221 bye" if verb == b"QUIT" else reply) + b"\r\n")
        return verb not in (b"", b"QUIT")


class Sink(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Session)
        self.port = self.server_address[1]
        self.fault: str | None = None
        self.mails: list[bytes] = []
        self.arrival = threading.Condition()

    def take(self, count: int) -> list[bytes]:
        with self.arrival:
            assert self.arrival.wait_for(lambda: len(self.mails) >= count, 120), "mail is missing"
            mails, self.mails = self.mails, []
        return mails


@contextmanager
def sink() -> Iterator[Sink]:
    with Sink() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
