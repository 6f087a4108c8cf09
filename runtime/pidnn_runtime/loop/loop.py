"""The control loop: read, step, write, and the safe values when anything goes wrong."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, TypeAlias

from pidnn_kernel.controller import Controller, Status
from pidnn_kernel.errors import LinkError
from pidnn_runtime.links.link import Link, Reading
from pidnn_runtime.loop.arming import bad_readings, check_first_sample, require_armable
from pidnn_runtime.loop.clock import Clock, WallClock
from pidnn_runtime.loop.events import log
from pidnn_runtime.loop.panel import Panel
from pidnn_runtime.loop.stopping import stopping_on_signals

_SAFE_ATTEMPTS = 3
_STALL_TIME = 0.1
_LEAST_PATIENCE = 1.0
_BAD, _TRIPPED = int(Status.BAD_SAMPLE), int(Status.TRIPPED)


class Row(NamedTuple):
    """What one tick saw and did. Its readings are NaN if the link failed."""

    tick: int
    setpoints: Sequence[float]
    measurements: Sequence[float]
    outputs: Sequence[float]
    disturbances: Sequence[float]
    status: int
    link_fault: bool
    late: float


Schedule: TypeAlias = Callable[["Loop"], None]
Sink: TypeAlias = Callable[[Row], None]


@dataclass
class Tally:
    ticks: int = 0
    missed: int = 0
    link_faults: int = 0
    bad_samples: int = 0
    trips: int = 0
    max_late: float = 0.0
    """In seconds."""
    stopped_by: str = ""
    """A signal's name, the reason given to `stop`, or "duration"."""
    tripped: str = ""
    """The cause of a trip that has not been resumed."""
    link_error: str = ""
    """The last one."""
    safe: bool | None = None
    """Whether the safe values were read back at the end. None if nothing was ever written."""
    doubts: str = ""
    """What is wrong with the first sample of a run that only reads. An armed one is refused for it."""


class Loop:
    """Runs a controller against a link. Only `stop` may be called from another thread.

    Parameters
    ----------
    armed
        Write to the link. The controller must pass `require_armable`, unless the plant is `simulated`.
    bumpless
        Start from the actuators' present values. Otherwise from the controller's state, as a simulation does.
    schedule
        Called in each tick between the read and the step. It may look at `tick` and `reading`, change
        `setpoints`, set the controller's modes, and call `trip`, `resume` or `stop`.
    sink
        Called with each tick's row, after the write.
    idle
        Called before each wait, so several times a second however long the period is.
    """

    shutdown_time = 2.0
    """For how many seconds a stop tries to write the safe values."""

    def __init__(
        self,
        controller: Controller,
        link: Link,
        *,
        armed: bool = False,
        unchecked: bool = False,
        simulated: bool = False,
        bumpless: bool = True,
        clock: Clock | None = None,
        schedule: Schedule | None = None,
        sink: Sink | None = None,
        idle: Schedule | None = None,
    ) -> None:
        if armed and not simulated:
            require_armable(controller, unchecked=unchecked)
        self.controller, self.link, self.armed = controller, link, armed
        self.clock = clock or WallClock(controller.law.period)
        self.schedule, self.sink, self.idle = schedule, sink, idle
        self.setpoints: list[float] = controller.setpoints.tolist()
        self.tally, self.panel = Tally(), Panel(self)
        self.tick = -1
        self.row: Row | None = None
        self.reading = self._blank = Reading(
            [math.nan] * len(self.setpoints), [math.nan] * len(controller.signals.measured)
        )
        self._bumpless, self._simulated = bumpless, simulated
        self._adrift = False  # The device may not hold the controller's outputs.
        self._realigned = False
        self._written: Sequence[float] = ()  # What the device was last known to hold.
        self._sent: Sequence[float] = ()  # The last write, which may or may not have arrived.
        self.found: list[float] = []
        """The actuators' values before the first tick of a bumpless run."""
        self.safe_owed = False
        """Whether a trip's safe values have yet to be read back."""
        self._last_good = -1
        self._behind = 0.0  # Seconds lost since the last tick that followed straight on another.

    def run(self, ticks: int | None = None) -> Tally:
        """Run until tick `ticks` is due, a signal comes or `stop` is called. Then write the safe values.

        A fault before the first tick raises LinkError, with nothing written.
        """
        tally, end = self.tally, math.inf if ticks is None else ticks
        with stopping_on_signals(self.stop, required=self.armed and not self._simulated):
            self._start()
            try:
                while not tally.stopped_by:
                    if self.idle:
                        self.idle(self)
                    due = self.clock.wait(self.tick + 1)
                    if due is None:
                        if self.safe_owed:
                            self._write_safe()
                    elif due >= end:
                        tally.missed += int(end) - self.tick - 1
                        self.stop("duration")
                    elif not tally.stopped_by:
                        self._step(due)
            finally:
                if self.armed and self.tick >= 0:
                    self._shut_down()
        return tally

    def stop(self, reason: str = "stop") -> None:
        """End the run before the next write of a computed output."""
        self.tally.stopped_by = self.tally.stopped_by or reason

    def trip(self, cause: str) -> None:
        """Go to the safe values, and stay there until `resume`."""
        self.controller.trip()
        if not self.tally.tripped:
            self.tally.tripped, self.safe_owed = cause, self.armed
            self.tally.trips += 1
            log.error(
                "tripped: %s. The outputs %s to their safe values until a resume.",
                cause,
                "go" if self.armed else "would go",
            )

    def resume(self) -> None:
        """Leave a trip, from the values that the actuators have at the next tick."""
        if self.tally.tripped:
            self.controller.resume()
            self.tally.tripped, self.safe_owed, self._adrift = "", False, True
            self._last_good, self._behind = self.tick, 0.0

    def _start(self) -> None:
        self.reading = self.link.read()
        if self._bumpless:
            self.found = present = self._present(self.link.read_back())
            self.tally.doubts = check_first_sample(self.controller.signals, self.reading, present, armed=self.armed)
            self.controller.start(
                [v if math.isfinite(v) else u for v, u in zip(present, self.controller.outputs, strict=True)]
            )
        self.panel.start(self.reading.controls)

    def _step(self, tick: int) -> None:
        controller, tally = self.controller, self.tally
        if missed := tick - self.tick - 1:
            self._note_missed(missed)
        else:
            self._behind = 0.0
        self.tick, fault, unsent, began = tick, None, False, time.monotonic()
        try:
            self.reading = reading = self.link.read()
            if self.row and self.row.link_fault and not (self._adrift or tally.tripped):
                unsent = self._ride_through(self.row.outputs)
            # Before the registers, so that a switch to manual keeps the device's value and not our old one.
            realigned = self._adrift and self._realign()
            if reading.controls:
                self.panel.follow(reading.controls)
                realigned |= self._adrift and self._realign()  # After a resume.
            self._realigned = realigned
        except LinkError as error:
            self.reading, fault = self._blank, error
        if self.schedule:
            self.schedule(self)
        age = time.monotonic() - began
        if age > _LEAST_PATIENCE and age > self._patience and not (fault or self._simulated):
            # Writing now would undo what the device's watchdog did meanwhile.
            self.reading, fault = self._blank, LinkError(f"the tick stalled for {age:.3g} s, so its reading is stale")
        if tally.stopped_by:
            controller.trip()
        measurements, disturbances, _ = self.reading
        if unsent and not (tally.tripped or tally.stopped_by):
            # A further step on top of the lost one could move the device by twice the rate limit.
            outputs, status = controller.outputs.tolist(), controller.binding.status & ~_BAD
        else:
            outputs = controller.step(self.setpoints, measurements, disturbances or None).tolist()
            status = controller.binding.status
        if self.armed and (fault is None or status & _TRIPPED):
            try:
                self._sent = outputs
                self.link.write(outputs, status)
                self._written = outputs
                if self.safe_owed:
                    self._confirm_safe(outputs)
            except LinkError as error:
                fault = fault or error
        if fault or status & (_BAD | _TRIPPED):
            self._note_trouble(fault, status)
        if not fault and self.row and self.row.link_fault:
            log.info("the link is back")
        tally.ticks += 1
        late = self.clock.late
        if late > tally.max_late:
            tally.max_late = late
        self.row = Row(tick, self.setpoints[:], measurements, outputs, disturbances, status, fault is not None, late)
        if self.sink:
            self.sink(self.row)

    @property
    def _patience(self) -> float:
        """Seconds for which the loop may be held up."""
        return max(self.controller.law.trip_samples * self.controller.law.period, _LEAST_PATIENCE)

    def _note_missed(self, missed: int) -> None:
        late, patience = self.clock.late, self._patience
        self.tally.missed += missed
        # After a stall the device's own watchdog may have moved the actuators.
        self._adrift |= missed > 1 and missed * self.controller.law.period >= _STALL_TIME
        # At half its rate or less, the loop is not the one that was checked. One stall, however long, is not that.
        self._behind += min(late, 0.4 * patience)
        if self._behind >= patience:
            self.trip(
                f"it cannot keep the sample time: tick after tick is missed, the last by {late:.3g} s. "
                "Use a faster device or link, or a longer sample time"
            )

    def _note_trouble(self, fault: LinkError | None, status: int) -> None:
        tally = self.tally
        if fault:
            if self.row and self.row.link_fault:
                self._adrift = True
            else:
                log.warning("link fault: %s", fault)
            tally.link_faults += 1
            tally.link_error = str(fault)
        elif status & _BAD:
            tally.bad_samples += 1
        if tally.tripped or tally.stopped_by:
            return
        if not (self.row and (self.row.link_fault or self.row.status & _BAD)):
            self._last_good = self.tick - 1
        # The kernel counts only bad readings, and only in the ticks that ran. Failed writes and missed ticks count too.
        if status & _TRIPPED or self.tick - self._last_good >= self.controller.law.trip_samples:
            causes = [str(fault)] if fault else bad_readings(self.controller.signals, self.reading)
            self.trip("; ".join(causes).rstrip(".") or "the controller tripped")

    def _present(self, held: Sequence[float]) -> list[float]:
        controls, actuators = self.reading.controls, self.controller.signals.actuators
        present = [controls.get(("readbacks", a.name), math.nan) for a in actuators]
        return [value if math.isfinite(value) else fallback for value, fallback in zip(present, held, strict=True)]

    def _ride_through(self, outputs: Sequence[float]) -> bool:
        """After one failed tick, keep the law's state if the device is as we left it. True if `outputs` never came.

        A restart would move that sample's noise, and the P and D action under way, into the integrators.
        """
        held = self.link.read_back()
        if self._same(held, outputs):
            self._written = outputs
            return False
        unsent = bool(self._written) and self._same(held, self._written)
        self._adrift = not unsent or bool(bad_readings(self.controller.signals, self.reading))
        return not self._adrift

    def _same(self, held: Sequence[float], values: Sequence[float]) -> bool:
        return all(abs(h - v) <= step for h, v, step in zip(held, values, self.link.resolution, strict=True))

    def _realign(self) -> bool:
        if self.tally.tripped:
            return False
        held, outputs = self.link.read_back(), self.controller.outputs.tolist()
        self._give_way(held)
        # Within a register's resolution keep our own value, or frequent faults would round the integral away.
        values = zip(self._present(held), outputs, self.link.resolution, strict=True)
        present = [new if step < abs(new - old) < math.inf else old for new, old, step in values]
        self._adrift = False
        # A bumpless tick does not move the outputs. If every other tick fails, not all good ones may be such.
        if self._realigned and (present == outputs or self._same(held, outputs)):
            return False
        self.controller.start(present)
        return True

    def _give_way(self, held: Sequence[float]) -> None:
        """An old manual value must not pull an actuator back from where the device's watchdog has put it."""
        controller, ours = self.controller, [values for values in (self._written, self._sent) if values]
        for h, (value, step, mode) in enumerate(zip(held, self.link.resolution, controller.modes, strict=True)):
            if mode == "manual" and ours and all(abs(value - values[h]) > step for values in ours):
                controller.set_mode(h, mode, value)
                log.warning(
                    "%s was moved to %g on the device, and stays there", controller.signals.actuators[h].name, value
                )
        self._written = held

    def _write_safe(self) -> bool:
        self.controller.trip()
        self._sent = outputs = self.controller.step(self.setpoints, self._blank.measurements).tolist()
        try:
            self.link.write(outputs, _TRIPPED)
            self._confirm_safe(outputs)
        except LinkError as error:
            self.tally.link_error = str(error)
            return False
        return True

    def _confirm_safe(self, outputs: list[float]) -> None:
        actuators = self.controller.signals.actuators
        for actuator, held, safe, step in zip(
            actuators, self.link.read_back(), outputs, self.link.resolution, strict=True
        ):
            if not abs(held - safe) <= step:
                raise LinkError(f"{actuator.name} reads back {held:g} after its safe value, {safe:g}, was written")
        if self.safe_owed:
            self.safe_owed = False
            log.info("the safe values are written and read back")

    def _shut_down(self) -> None:
        self.tally.safe, deadline = False, time.monotonic() + self.shutdown_time
        for attempt in count(1):
            if self._write_safe():
                self.tally.safe = True
                return
            if attempt >= _SAFE_ATTEMPTS and time.monotonic() >= deadline:
                break
            time.sleep(self.shutdown_time / 40)
        log.critical("CHECK THE ACTUATORS: the safe values are not confirmed: %s", self.tally.link_error)
