"""What a loop reports. A thread prints it, so that a stuck terminal or a full pipe never stalls control."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pidnn_runtime.loop.host import in_background

log = logging.getLogger("pidnn.run")
MAX_EVENTS = 1000
FRAME_TIME = 0.25


class Event(NamedTuple):
    time: float
    message: str

    def __str__(self) -> str:
        return f"{time.strftime('%H:%M:%S', time.localtime(self.time))} {printable(self.message)}"


class Events(logging.Handler):
    """Keeps the latest events. Any other handler would do its I/O in the loop's thread."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.unshown: deque[Event] = deque(maxlen=MAX_EVENTS)

    def emit(self, record: logging.LogRecord) -> None:
        self.latest.append(event := Event(record.created, record.getMessage()))
        self.unshown.append(event)


@contextmanager
def recording() -> Iterator[Events]:
    events, level, propagate = Events(), log.level, log.propagate
    log.addHandler(events)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield events
    finally:
        log.removeHandler(events)
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def printing(events: Events, first: Callable[[threading.Event], None] = lambda done: None) -> Iterator[None]:
    """Print events to standard error. `first` has the printing thread until it returns."""
    done = threading.Event()

    def show() -> None:
        first(done)
        last = False
        while not last:
            last = done.wait(FRAME_TIME)
            while events.unshown:
                write_stderr(f"{events.unshown.popleft()}\n")

    thread = in_background(show)
    try:
        yield
    finally:
        done.set()
        thread.join(2.0)


def write_stderr(text: str) -> None:
    data = text.encode()
    with suppress(OSError):  # The terminal is gone after a hang-up.
        while data:
            data = data[os.write(2, data) :]


def printable(text: str) -> str:
    """A unit or a file name must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
