"""When the ticks happen."""

import time
from typing import Protocol

_LONGEST_SLEEP = 0.05
_WAKE_TIME = 40e-6
"""Waking takes about this long, so the sleep ends early and a short spin does the rest."""


class Clock(Protocol):
    late: float
    """Seconds by which the last `wait` overran the deadline of the tick that it was asked for."""

    def wait(self, tick: int) -> int | None:
        """Wait for `tick`, counted from 0, and return the tick now due: a later one if some were missed.

        None means not yet. The loop then looks for a stop or a command, and asks again.
        """


class WallClock:
    """Absolute deadlines, so no drift. After a stall it skips ticks and never runs a burst."""

    def __init__(self, period: float) -> None:
        self.period = period
        self.late = 0.0
        self._origin: float | None = None

    def wait(self, tick: int) -> int | None:
        now = time.perf_counter()
        if self._origin is None:
            self._origin = now
        deadline = self._origin + tick * self.period
        if deadline - now > 2 * _LONGEST_SLEEP:
            time.sleep(_LONGEST_SLEEP)
            return None
        if deadline - now > _WAKE_TIME:
            time.sleep(deadline - now - _WAKE_TIME)
        while (now := time.perf_counter()) < deadline:
            pass
        self.late = now - deadline
        # Rounded, so that two ticks are never less than half a period apart.
        return tick + int(self.late / self.period + 0.5)
