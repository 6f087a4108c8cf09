"""What a server needs from a protocol."""

from typing import Generic, Protocol, TypeVar

Request = TypeVar("Request")


class Session(Protocol, Generic[Request]):
    """The device's side of one connection or serial line."""

    def feed(self, data: bytes) -> list[Request]:
        """The requests that `data` completes. Raises ConnectionError if the stream can no longer be followed."""

    def writes(self, request: Request) -> bool:
        """Whether it would change the device."""

    def answer(self, request: Request) -> bytes:
        """Carry it out, and return the bytes to send."""

    def damage(self, reply: bytes, position: int) -> bytes:
        """`reply` as this kind of line may garble it. `position` is a large random number."""


def flip_bit(data: bytes, position: int) -> bytes:
    return (int.from_bytes(data) ^ 1 << position % (8 * len(data))).to_bytes(len(data))
