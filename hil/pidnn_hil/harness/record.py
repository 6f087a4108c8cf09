"""What a run leaves behind for its checks."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pidnn_kernel.arrays import Floats, Ints
from pidnn_kernel.trace import Trace
from pidnn_runtime.loop.events import log
from pidnn_runtime.loop.loop import Tally

_MOST_EVENTS = 200


@dataclass(frozen=True, eq=False)
class Record:
    """Arrays have one row for each tick that ran."""

    trace: Trace
    ticks: Ints
    truth: Floats
    """The sensors without injected noise or faults."""
    held: Floats
    """The outputs that the plant had."""
    tally: Tally
    resolution: Floats | float = 0.0
    """Of the actuators' registers."""
    link_faults: Ints | None = None
    """The ticks in which an exchange failed. None if there was no link."""
    stale: Ints | None = None
    """The ticks whose readings were not the device's. None where that cannot be known."""
    injected: int = 0
    """Exchanges that a link fault hit."""
    events: list[tuple[float, str]] = field(default_factory=list)
    real: bool = False
    """On a real device `truth` is what it read, and `held` what was sent to it."""

    @property
    def failed(self) -> NDArray[np.bool_]:
        """For each row, whether an exchange failed."""
        return np.zeros(len(self.ticks), bool) if self.link_faults is None else np.isin(self.ticks, self.link_faults)


@contextmanager
def noting_events(now: Callable[[], float], *, quiet: bool) -> Iterator[list[tuple[float, str]]]:
    """Collect what the loop in this thread logs, with the plant's time. Of many link faults, only the first."""
    events: list[tuple[float, str]] = []
    thread = threading.get_ident()

    def note(entry: logging.LogRecord) -> bool:
        if entry.thread != thread:
            return True
        if entry.levelno >= (logging.WARNING if len(events) < _MOST_EVENTS else logging.ERROR):
            events.append((now(), entry.getMessage()))
        return not quiet

    log.addFilter(note)
    try:
        yield events
    finally:
        log.removeFilter(note)
