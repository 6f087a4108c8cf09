"""The plot and the report's sections for a test."""

from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from pidnn_kernel.controller import Status
from pidnn_tuner.reports.figures import RED, label, legend, line, styled
from pidnn_tuner.reports.page import Section, Table
from pidnn_tuner.reports.trace_plot import plot_trace, sensor_line

if TYPE_CHECKING:
    from pidnn_hil.harness.result import HilResult

_MOST_ROWS = 200
_TRUE: dict[str, Any] = {"color": "black", "linewidth": 0.8, "zorder": 1.9, "label": "true value"}


@styled()
def plot(result: "HilResult") -> Figure:
    """The trace, with the true values where faults hid them, and the times of faults and trips shaded."""
    trace, scenario = result.trace, result.scenario
    figure = plot_trace(trace)
    if not (scenario.faults or result.tally.trips):
        return figure
    truths = {label(signal): trace.extras.get(f"{signal.name}.true") for signal in trace.signals.all}
    sensors = {label(sensor): sensor for sensor in trace.signals.sensors}
    tripped = (trace.status & Status.TRIPPED) != 0
    edges = trace.time[1:][tripped[1:] != tripped[:-1]].tolist()
    edges = [*trace.time[:1][tripped[:1]], *edges, trace.time[-1]]
    for axes in figure.axes:
        if (truth := truths.get(axes.get_ylabel())) is not None:
            if sensor := sensors.get(axes.get_ylabel()):
                sensor_line(axes, trace.time, truth, sensor, **_TRUE)
            else:
                line(axes, trace.time, truth, **_TRUE)
        for fault in scenario.faults[:_MOST_ROWS]:
            end = min(fault.until or scenario.duration, trace.time[-1])
            axes.axvspan(min(fault.at, end), end, color="#f2c94c", alpha=0.2, linewidth=0, label="fault")
        for start, end in zip(edges[0 : 2 * _MOST_ROWS : 2], edges[1::2], strict=False):
            axes.axvspan(start, end, color=RED, alpha=0.12, linewidth=0, label="tripped")
    figure.legends.clear()
    legend(figure)
    return figure


def sections(result: "HilResult") -> list[Section]:
    scenario, tally, time = result.scenario, result.tally, f"time [{result.trace.signals.time_unit}]"
    rows: list[tuple[float, str]] = []
    for event in scenario.events:
        changes = {"set point of": event.setpoint, "load on": event.load, "disturbance": event.disturbance}
        words = [f"{what} {name} = {value:g}" for what, values in changes.items() for name, value in values.items()]
        rows.append((event.at, ", ".join(words + ["resume"] * event.resume)))
    for fault in scenario.faults:
        details = (f"on {fault.signal}" if fault.signal else "", f"of size {fault.size:g}" if fault.size else "")
        until = "to the end" if fault.until is None else f"until {fault.until:g}"
        rows.append((fault.at, " ".join(["fault:", fault.kind.replace("_", " "), *filter(None, details), until])))
    counts = [
        ("ticks", tally.ticks),
        ("missed ticks", tally.missed),
        ("ticks with a link fault", tally.link_faults),
        ("ticks with a bad sample", tally.bad_samples),
        ("trips", tally.trips),
        ("seed", result.seed),
        ("controller's SHA-256", result.controller_hash[:16]),
    ]
    events = [Table((time, "event"), result.events)] if result.events else []
    return [
        Section("Trace", [plot(result) if tally.ticks else "No sample was taken."]),
        Section("Scenario", [Table((time, "change"), sorted(rows)[:_MOST_ROWS]) if rows else "Nothing changes."]),
        Section("Loop", [Table(("", ""), counts), *events]),
    ]
