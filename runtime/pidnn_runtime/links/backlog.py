"""How to tell a late reply from the present one, in a protocol without sequence numbers."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
_MAX_REPEATS = 4


class Backlog(Generic[T]):
    """The shapes of the replies that may still come, oldest first.

    A device answers in order, so a reply settles every older request. While a shape is in the backlog, a new reply of
    that shape proves nothing: first ask something harmless whose reply has another shape.
    """

    def __init__(self, fits: Callable[[T, bytes], object]) -> None:
        self.shapes: list[T] = []
        self._fits = fits

    def expect(self, shape: T) -> None:
        # A device that is switched off for a day must not fill the list.
        if self.shapes.count(shape) >= _MAX_REPEATS:
            self.shapes.remove(shape)
        self.shapes.append(shape)

    def flush(self, shape: T, probe: Callable[[], object]) -> None:
        """Probe until no reply of `shape` can still come. Each probe that is answered settles an older request."""
        while shape in self.shapes:
            probe()

    def settle(self, reply: bytes) -> T | None:
        """Take a reply as the answer to the oldest request that it fits, and return that shape."""
        for index, shape in enumerate(self.shapes):
            if self._fits(shape, reply):
                del self.shapes[: index + 1]
                return shape
        return None
