"""A trace as a picture."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.signals import Sensor
from pidnn_kernel.trace import Trace
from pidnn_tuner.reports.figures import BLUE, GREY, ORANGE, RED, label, legend, line, panels, save_figure, styled


@styled()
def plot_trace(trace: Trace, path: PathLike | None = None) -> Figure:
    """Plot sensors beside their set points on the left, actuators on the right, and disturbances that move below.

    Parameters
    ----------
    trace : Trace
    path : path, optional
        Also save the picture there, as PNG, SVG or PDF.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = pidnn.plot_trace(trace, "trace.png")  # doctest: +SKIP
    """
    if not isinstance(trace, Trace):
        raise InputError(f"trace: expected what pidnn.simulate returns, or a result's .trace, not {trace!r:.80}")
    signals, time = trace.signals, trace.time
    moving = [k for k, values in enumerate(trace.disturbances.T) if (values != values[:1]).any()]
    counts, places = [len(signals.sensors), len(signals.actuators)], []
    for _ in moving:
        side = int(counts[1] <= counts[0])
        places.append((counts[side], side))
        counts[side] += 1
    figure, axes = panels(max(counts), 2)
    for ax, sensor, wanted, values in zip(
        axes[:, 0], signals.sensors, trace.setpoints.T, trace.measurements.T, strict=False
    ):
        line(ax, time, wanted, color=GREY, linestyle="--", drawstyle="steps-post", label="set point")
        sensor_line(ax, time, values, sensor, color=BLUE, label="sensor")
        ax.set_ylabel(label(sensor))
    for ax, actuator, values in zip(axes[:, 1], signals.actuators, trace.outputs.T, strict=False):
        line(ax, time, values, color=ORANGE, drawstyle="steps-post", label="actuator")
        for limit in (actuator.min, actuator.max):
            if (abs(values - limit) < 0.02 * actuator.span).any():
                ax.axhline(limit, color=RED, linestyle=":", linewidth=1, label="limit")
        ax.set_ylabel(label(actuator))
    for place, k in zip(places, moving, strict=True):
        line(axes[place], time, trace.disturbances[:, k], color=GREY, label="disturbance")
        axes[place].set_ylabel(label(signals.disturbances[k]))
    for column, count in zip(axes.T, counts, strict=True):
        column[count - 1].set_xlabel(f"time [{signals.time_unit}]")
        column[count - 1].tick_params(labelbottom=True)
        for unused in column[count:]:
            unused.remove()
    legend(figure)
    if path is not None:
        save_figure(figure, path)
    return figure


def sensor_line(axes: Axes, time: Floats, values: Floats, sensor: Sensor, **style: Any) -> None:
    """A sensor that runs away leaves the picture at its valid range, rather than flatten it or overflow its axis."""
    low, high = sensor.valid_range
    line(axes, time, values.clip(low - sensor.span, high + sensor.span), **style)
    if (values < low).any() or (values > high).any():
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, low), min(top, high))
