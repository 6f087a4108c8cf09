"""`pidnn.run`: a controller, a link file and a clock, put together."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass

from pidnn_kernel.controller import Controller, as_controller
from pidnn_kernel.errors import CheckError, InputError
from pidnn_kernel.files.disk import PathLike, check_writable
from pidnn_kernel.signals import names
from pidnn_runtime.links.connect import connect
from pidnn_runtime.links.link_file import LinkFile, load_link
from pidnn_runtime.loop.arming import require_armable
from pidnn_runtime.loop.commands import BY_OPERATOR, Commands, Deployed
from pidnn_runtime.loop.control import listening
from pidnn_runtime.loop.events import recording
from pidnn_runtime.loop.host import ServiceManager, in_background, real_time
from pidnn_runtime.loop.loop import Loop, Schedule, Tally
from pidnn_runtime.loop.terminal import showing
from pidnn_runtime.loop.trace_writer import TraceWriter
from pidnn_runtime.loop.view import headline


@dataclass(kw_only=True)
class RunResult(Tally):
    """How a run went. `ok` is false after a lasting trip by a fault, unconfirmed safe values, or `doubts`."""

    ok: bool
    armed: bool
    unchecked: bool
    real_time: bool
    controllers: list[Deployed]
    setpoints: dict[str, float]
    measurements: dict[str, float]
    found: dict[str, float]
    """The actuators' values at the start."""
    outputs: dict[str, float]
    """Of the last tick, before the safe values."""
    lost_rows: int
    refusal: str
    """For a run that only reads, why an armed one would be refused."""
    events: list[str]


def run(
    controller: Controller | PathLike,
    link: LinkFile | PathLike,
    *,
    arm: bool = False,
    setpoints: Mapping[str, float] | None = None,
    duration: float | None = None,
    log: PathLike | None = None,
    unchecked: bool = False,
    control: PathLike | None = None,
    live: bool = False,
    on_tick: Schedule | None = None,
) -> RunResult:
    """Run a controller on a device at its sample time, until `duration` is over or a signal comes.

    Parameters
    ----------
    controller, link
        A controller or its file, and the link file.
    arm
        Write to the device, starting from the actuators' present values and ending at their safe values.
        Otherwise it only reads. Outside the main thread it needs `supervise`.
    setpoints
        By sensor, in place of the controller's.
    duration
        In seconds.
    log
        A CSV file for the trace. An earlier file of that name is renamed.
    unchecked
        Arm or load a controller without a passed verdict. The result and the trace record this.
    control
        The path of a socket for `tell`.
    live
        On a terminal, show the live view and take commands.
    on_tick
        Called with the loop in each tick, after the read. It may use `loop.tick`, `loop.reading`,
        `loop.panel.set_setpoint`, `loop.panel.set_mode`, `loop.trip`, `loop.resume` and `loop.stop`.

    Raises
    ------
    CheckError, InputError, LinkError
        Only before anything is written. Later faults are in the result.

    Examples
    --------
    >>> result = pidnn.run("column.json", "plc.toml", arm=True, setpoints={"top": 0.5}, duration=60)  # doctest: +SKIP
    >>> result.ok, result.safe  # doctest: +SKIP
    (True, True)
    """
    given = as_controller(controller)
    controller = Controller(given.law, given.verdict, given.origin, given.source)
    law = controller.law
    if duration is not None and not 0 < duration / law.period < math.inf:
        raise InputError(f"duration: must be a number of seconds above 0, not {duration}")
    refusal = ""
    try:
        require_armable(controller, unchecked=unchecked)
    except (CheckError, InputError) as error:
        if arm:
            raise
        refusal = str(error)
    if log is not None:
        check_writable(log)
    if not isinstance(link, LinkFile):
        link = load_link(link, law.signals)

    ticks = None if duration is None else math.ceil(duration / law.period * (1 - 1e-12))
    service = ServiceManager()
    with ExitStack() as stack:
        events = stack.enter_context(recording())
        device = stack.enter_context(closing(connect(link, law.period)))
        loop = Loop(controller, device, armed=arm, unchecked=unchecked, schedule=on_tick)
        loop.panel.reserve(link.registers)
        for name, value in (setpoints or {}).items():
            loop.panel.set_setpoint(name, value)
        commands = Commands(loop, unchecked=unchecked)
        loop.panel.on_reload = lambda: in_background(lambda: commands.attempt("load"))
        flags = {"pidnn.armed": float(arm), "pidnn.unchecked": float(unchecked), "pidnn.swaps": 0.0}

        def idle(loop: Loop) -> None:
            # The last period is cut short, or a slow controller would overstay its duration.
            if duration and loop.tick + 1 == ticks and time.monotonic() >= started + duration:
                loop.stop("duration")
            commands.apply()
            flags["pidnn.swaps"] = len(commands.deployed) - 1
            service.alive(lambda: headline(loop))

        loop.idle = idle
        if control is not None:
            stack.enter_context(listening(control, commands.execute))
        stack.enter_context(showing(loop, commands, events, live=live))
        if link.endpoint.modbus and ("heartbeat", "") not in link.registers:
            logging.getLogger("pidnn.run").warning(
                "%s has no [heartbeat]: if pidnn is killed, the actuators stay as they are", link.source
            )
        writer = loop.sink = None if log is None else TraceWriter(log, law, flags)
        try:
            with real_time() as prioritised:
                started = time.monotonic()
                tally = loop.run(ticks)
        finally:
            service.notify("STOPPING=1")
            lost_rows = writer.close() if writer else 0

    sensors, row = names(law.signals.sensors), loop.row
    return RunResult(
        **asdict(tally),
        ok=tally.safe is not False and tally.tripped in ("", BY_OPERATOR) and not tally.doubts,
        armed=arm,
        unchecked=unchecked,
        real_time=prioritised,
        controllers=commands.deployed,
        setpoints=dict(zip(sensors, loop.setpoints, strict=True)),
        measurements=dict(zip(sensors, row.measurements, strict=True)) if row else {},
        outputs=dict(zip(names(law.signals.actuators), row.outputs, strict=True)) if row else {},
        found=dict(zip(names(law.signals.actuators), loop.found, strict=True)),
        lost_rows=lost_rows,
        refusal=refusal or tally.doubts,
        events=[str(event) for event in events.latest],
    )
