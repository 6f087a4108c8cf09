"""A running loop in words. It is plain string formatting, which holds the interpreter for microseconds only."""

from pidnn_kernel.controller import Status
from pidnn_runtime.loop.events import printable
from pidnn_runtime.loop.loop import Loop


def headline(loop: Loop) -> str:
    row, tally = loop.row, loop.tally
    if tally.tripped:
        state = f"TRIPPED{', safe values NOT confirmed' if loop.safe_owed else ''} ({tally.tripped})"
    elif row and (row.link_fault or row.status & Status.BAD_SAMPLE):
        state = f"HOLDING ({'link fault' if row.link_fault else 'bad sample'})"
    else:
        state = "stopped" if tally.stopped_by else "running"
    return f"{'ARMED' if loop.armed else 'READ ONLY'}{'' if loop.controller.passed else ', UNCHECKED'}, {state}"


def describe(loop: Loop) -> list[str]:
    controller, row, tally = loop.controller, loop.row, loop.tally
    signals = controller.signals
    lines = [
        f"{controller.source}: {headline(loop)}",
        f"{tally.ticks} ticks of {controller.law.period:g} s, {tally.missed} missed, at most "
        f"{1e3 * tally.max_late:.2f} ms late; {tally.link_faults} link faults, {tally.bad_samples} bad samples",
    ]
    if row is None:
        return lines
    width = min(max(8, *(len(signal.name) for signal in signals.all)), 30)

    def line(name: str, first: float | str, second: float | str, note: str = "") -> str:
        cells = (f"{cell:>12}" if isinstance(cell, str) else f"{cell:12.6g}" for cell in (first, second))
        return f"{name:{width}.{width}} {' '.join(cells)}  {note}".rstrip()

    lines += ["", line("sensor", "value", "set point")]
    for sensor, value, setpoint in zip(signals.sensors, row.measurements, loop.setpoints, strict=True):
        lines.append(line(sensor.name, value, setpoint, sensor.unit))
    lines += [line(d.name, value, "", d.unit) for d, value in zip(signals.measured, row.disturbances, strict=True)]
    lines += ["", line("actuator", "output" if loop.armed else "would write", "mode")]
    for actuator, output, mode in zip(signals.actuators, row.outputs, controller.modes, strict=True):
        limit = "at max" if output >= actuator.max else "at min" if output <= actuator.min else ""
        lines.append(line(actuator.name, output, mode, f"{actuator.unit}  {limit}".strip()))
    return [printable(line) for line in lines]
