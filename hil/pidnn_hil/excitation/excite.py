"""Move a real plant's actuators in a known way, and log what its sensors do."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from pidnn_hil.excitation.plan import DEFAULT_HOLD, Kind, Plan, make_plan
from pidnn_hil.options import require_positive
from pidnn_hil.rig.manual import manual_station
from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError, LinkError
from pidnn_kernel.figures import figure
from pidnn_kernel.files.disk import PathLike, check_writable
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import Signal, Signals, names, ranges
from pidnn_runtime.links.connect import connect
from pidnn_runtime.links.link_file import load_link
from pidnn_runtime.loop.arming import check_first_sample, require_armable
from pidnn_runtime.loop.clock import WallClock
from pidnn_runtime.loop.events import printing, recording
from pidnn_runtime.loop.host import real_time
from pidnn_runtime.loop.loop import Loop, Tally
from pidnn_runtime.loop.trace_writer import TraceWriter
from pidnn_tuner.plants.load import load_signals

T = TypeVar("T")
DEFAULT_AMPLITUDE = 0.1
"""Of an actuator's span."""


@dataclass(frozen=True)
class Excitation:
    """A plant test: what was planned and, if it was armed, how it went. Times are in seconds."""

    kind: str
    sample_time: float
    hold: float
    duration: float
    present: dict[str, float]
    """Every sensor and actuator, before the test."""
    levels: dict[str, tuple[float, float]]
    limits: dict[str, tuple[float, float]]
    aborted: str = ""
    """Why it ended early."""
    tally: Tally | None = None
    """None unless it was armed."""
    log: str | None = None
    lost_rows: int = 0

    @property
    def exit_status(self) -> int:
        """3 if the link ended the test or the safe values are not confirmed, 1 if anything else went wrong."""
        if self.tally and (self.tally.safe is False or (self.aborted and self.aborted in self.tally.link_error)):
            return LinkError.exit_status
        return int(bool(self.aborted or self.lost_rows))

    @property
    def conclusion(self) -> str:
        if self.tally is None:
            return f"REFUSED: {self.aborted}." if self.aborted else "Nothing was written. Add --arm to run this test."
        tally = self.tally
        words = [
            f"ABORTED: {self.aborted.rstrip('.')}." if self.aborted else "Done.",
            f"Wrote {tally.ticks - self.lost_rows:,} rows to {self.log}.",
            f"{self.lost_rows} could not be written." * bool(self.lost_rows),
            f"{tally.missed} ticks were missed, and {tally.link_faults} had a link fault."
            * bool(tally.missed or tally.link_faults),
            "The safe values were written and read back." * (tally.safe is True),
            f"The safe values are NOT confirmed: {tally.link_error}" * (tally.safe is False),
        ]
        return " ".join(filter(None, words))


def excite(
    plant: Any,
    link: PathLike,
    log: PathLike | None = None,
    *,
    arm: bool = False,
    kind: Kind | str = "prbs",
    amplitudes: Mapping[str, float] | None = None,
    around: Mapping[str, float] | None = None,
    limits: Mapping[str, tuple[float, float]] | None = None,
    duration: float | None = None,
    hold: float | None = None,
    sample_time: float | None = None,
    speed: float = 1.0,
    on_start: Callable[[Excitation], None] | None = None,
) -> Excitation:
    """Run a step or PRBS test on a device, and write a log that `identify` reads.

    However it ends, the actuators go to their safe values.

    Parameters
    ----------
    plant
        A plant's name or file. It needs signals, but no model.
    link
        The device's link file.
    log
        The CSV file to write. An earlier one is renamed.
    arm
        Write to the device. Otherwise it is only read, and the plan is returned.
    kind
        "prbs" moves all actuators at once. "step" moves each in turn up, down and back.
    amplitudes
        How far each actuator moves either way; by default a tenth of its span. 0 keeps it still.
    around
        The value that each actuator moves around; by default its present one.
    limits
        For each sensor, the (low, high) outside which the test is aborted; by default its range.
    duration, hold, sample_time
        In seconds: the whole test, the shortest time between moves, and the time between rows.
    speed
        For a simulator that runs this many times faster than real time.
    on_start
        Called with the plan, just before the first write.

    Examples
    --------
    >>> pidnn.excite("tclab", "board.toml", "log.csv", arm=True, amplitudes={"Q1": 20, "Q2": 20})  # doctest: +SKIP
    """
    require_positive(duration=duration, hold=hold, sample_time=sample_time, speed=speed)
    kind = find_name(kind, get_args(Kind), "--kind", "test")
    name, signals, declared = load_signals(plant)
    period = sample_time or (declared * signals.seconds if declared else 1.0)
    station = manual_station(signals, period / signals.seconds, str(plant) if isinstance(plant, str | Path) else name)
    sizes = _by_signal(amplitudes, signals.actuators, "--amplitude", lambda a: DEFAULT_AMPLITUDE * a.span)
    centres = _by_signal(around, signals.actuators, "--around", lambda _: math.inf)
    bounds = _by_signal(limits, signals.sensors, "--limit", lambda sensor: (sensor.min, sensor.max))
    _check_values(signals, sizes, centres, bounds)
    samples, held = (None if time is None else round(min(time / period, 2.0**53)) for time in (duration, hold))
    plan = make_plan(kind, [size > 0 for size in sizes], samples, held, DEFAULT_HOLD[kind])
    file = load_link(link, signals)
    if arm:
        if log is None:
            raise InputError("-o: an armed test needs a file for its log")
        check_writable(log)
        require_armable(station, unchecked=True)

    with ExitStack() as stack:
        stack.enter_context(printing(stack.enter_context(recording())))
        device = stack.enter_context(closing(connect(file, period / speed)))
        reading, outputs = device.read(), device.read_back()
        check_first_sample(signals, reading, outputs, armed=arm)
        wanted = [now if centre == math.inf else centre for centre, now in zip(centres, outputs, strict=True)]
        if not np.isfinite(wanted).all():
            raise InputError(f"{link}: the actuators' present values cannot be read. Give --around for each.")
        centre, sensors = np.clip(wanted, *ranges(signals.actuators)), names(signals.sensors)
        levels = np.clip([centre - sizes, centre, centre + sizes], *ranges(signals.actuators))
        result = Excitation(
            kind, period, plan.hold * period, plan.samples * period,
            dict(zip(sensors + names(signals.actuators), (*reading.measurements, *outputs), strict=True)),
            {a.name: (low, high) for a, (low, _, high) in zip(signals.actuators, levels.T.tolist(), strict=True)},
            dict(zip(sensors, bounds, strict=True)),
        )  # fmt: skip
        script = _Script(signals, plan, levels, bounds)
        if cause := script.breach(reading.measurements, reading.controls):
            return replace(result, aborted=f"{cause}, so nothing was written")
        if not arm or log is None:
            return result
        if on_start:
            on_start(result)
        writer = TraceWriter(log, station.law)
        try:
            stack.enter_context(real_time())
            clock = WallClock(period / speed)
            loop = Loop(station, device, armed=True, unchecked=True, clock=clock, schedule=script, sink=writer)
            tally = loop.run(plan.samples)
        finally:
            lost = writer.close()
    aborted = tally.tripped or ("" if tally.stopped_by == "duration" else tally.stopped_by)
    return replace(result, aborted=aborted, tally=tally, log=str(log), lost_rows=lost)


class _Script:
    """Sets each tick's manual values, and stops the loop at the first reason not to go on."""

    def __init__(self, signals: Signals, plan: Plan, levels: Floats, bounds: Sequence[tuple[float, float]]) -> None:
        self._signals, self._plan, self._levels, self._bounds = signals, plan, levels.T.tolist(), bounds
        self._last_seen = -1

    def __call__(self, loop: Loop) -> None:
        measurements, _, controls = loop.reading
        if not any(map(math.isnan, measurements)):
            self._last_seen = loop.tick
        # In manual the kernel ignores a bad sensor, but a limit that cannot be watched protects nothing.
        blind = loop.tick - self._last_seen >= loop.controller.law.trip_samples
        cause = loop.tally.tripped or self.breach(measurements, controls, nan_counts=blind)
        if cause:
            link_down = loop.row is not None and loop.row.link_fault
            loop.stop(loop.tally.link_error if link_down and blind else cause)
        elif self._last_seen == loop.tick:
            for h, (levels, side) in enumerate(zip(self._levels, self._plan.at(loop.tick), strict=True)):
                loop.controller.set_mode(h, "manual", levels[int(side) + 1])

    def breach(self, measurements: Sequence[float], controls: Mapping[Any, float], *, nan_counts: bool = True) -> str:
        for sensor, value, (low, high) in zip(self._signals.sensors, measurements, self._bounds, strict=True):
            if value < low or value > high:
                return f"{sensor.name} is at {figure(value, 5)}, outside {low:g} to {high:g}"
            if nan_counts and math.isnan(value):
                return f"{sensor.name} gives no reading"
        taken = [name for (section, name), mode in controls.items() if section == "modes" and mode != 0]
        return f"the device's operator has {taken[0]} out of auto" if taken else ""


def _by_signal(
    given: Mapping[str, T] | None, signals: Sequence[Signal], option: str, default: Callable[[Signal], T]
) -> list[T]:
    kind = type(signals[0]).__name__.lower()
    values = {find_name(name, names(signals), option, kind): value for name, value in (given or {}).items()}
    return [values.get(signal.name, default(signal)) for signal in signals]


def _check_values(
    signals: Signals, sizes: list[float], centres: list[float], bounds: list[tuple[float, float]]
) -> None:
    for actuator, size, centre in zip(signals.actuators, sizes, centres, strict=True):
        if not 0 <= size <= actuator.span:
            raise InputError(f"--amplitude: {actuator.name}={size:g} must be from 0 to its span, {actuator.span:g}")
        if centre != math.inf and not actuator.min <= centre <= actuator.max:
            raise InputError(f"--around: {actuator.name}={centre:g} is outside {actuator.min:g} to {actuator.max:g}")
    if not any(sizes):
        raise InputError("--amplitude: all are 0, so nothing would move")
    for sensor, (low, high) in zip(signals.sensors, bounds, strict=True):
        if not low < high:
            raise InputError(f"--limit: {sensor.name}={low:g}:{high:g} must be LOW:HIGH, with LOW below HIGH")
