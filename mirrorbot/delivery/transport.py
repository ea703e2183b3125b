"""What the sender asks of a way out."""

from typing import Literal, Protocol

from msgspec import Struct


class Refusal(Struct, frozen=True):
    kind: Literal["for now", "for good", "too large"]
    reason: str


class Transport(Protocol):
    def send(self, data: bytes, recipients: list[str]) -> dict[str, Refusal]:
        """Those who did not get the mail. Raises TransportDownError if no mail can go at all."""

    def check(self) -> None:
        """Raises TransportDownError if no mail could go. Sends nothing."""

    def close(self) -> None: ...
