"""A trace as a picture."""

from matplotlib.figure import Figure

from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.trace import Trace
from pidnn_tuner.reports.figures import BLUE, GREY, ORANGE, RED, label, legend, line, panels, save_figure, styled


@styled()
def plot_trace(trace: Trace, path: PathLike | None = None) -> Figure:
    """Plot sensors beside their set points on the left; actuators, and disturbances that move, on the right.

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
    signals, time = trace.signals, trace.time
    moving = [k for k, values in enumerate(trace.disturbances.T) if (values != values[:1]).any()]
    counts = len(signals.sensors), len(signals.actuators) + len(moving)
    figure, axes = panels(max(counts), 2)
    for ax, sensor, wanted, values in zip(
        axes[:, 0], signals.sensors, trace.setpoints.T, trace.measurements.T, strict=False
    ):
        line(ax, time, wanted, color=GREY, linestyle="--", drawstyle="steps-post", label="set point")
        line(ax, time, values, color=BLUE, label="sensor")
        ax.set_ylabel(label(sensor))
    for ax, actuator, values in zip(axes[:, 1], signals.actuators, trace.outputs.T, strict=False):
        line(ax, time, values, color=ORANGE, drawstyle="steps-post", label="actuator")
        for limit in (actuator.min, actuator.max):
            if (abs(values - limit) < 0.02 * actuator.span).any():
                ax.axhline(limit, color=RED, linestyle=":", linewidth=1, label="limit")
        ax.set_ylabel(label(actuator))
    for ax, k in zip(axes[len(signals.actuators) :, 1], moving, strict=False):
        line(ax, time, trace.disturbances[:, k], color=GREY, label="disturbance")
        ax.set_ylabel(label(signals.disturbances[k]))
    for column, count in zip(axes.T, counts, strict=True):
        column[count - 1].set_xlabel(f"time [{signals.time_unit}]")
        column[count - 1].tick_params(labelbottom=True)
        for unused in column[count:]:
            unused.remove()
    legend(figure)
    if path is not None:
        save_figure(figure, path)
    return figure
