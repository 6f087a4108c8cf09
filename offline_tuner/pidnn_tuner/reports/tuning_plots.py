"""The figures of the tuning report. The first contender is the subject, and is drawn on top."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pidnn_kernel.signals import names
from pidnn_tuner.analysis.loop import FrequencyGoals
from pidnn_tuner.analysis.plant_set import Case
from pidnn_tuner.analysis.response import Kind
from pidnn_tuner.reports.figures import BLUE, GREY, RED, legend, line, log_scale, panels, shorten, styled
from pidnn_tuner.reports.responses import Contender, linear_steps

_MOST_ROWS = 5
"""Above this many signals or trials, each trial gets one panel with all the signals in it."""
_COLUMNS = 4


def _style(contender: Contender, order: int) -> dict[str, Any]:
    return {"color": contender.colour, "label": contender.name, "zorder": 3 - order / 2, "linewidth": 1.3 - 0.3 * order}


def _window(contenders: Sequence[Contender], kind: str) -> float:
    """Long enough to see every contender settle, unless that would squeeze the subject into a corner."""
    holds = [max(response.hold for response in contender.of_kind(kind)) for contender in contenders]
    return min(max(holds), 2.5 * holds[0])


def _wrapped_panels(count: int, unit: str) -> tuple[Figure, list[Any]]:
    columns = min(count, _COLUMNS)
    figure, axes = panels(-(-count // columns), columns, height=2.4 if count <= columns else 1.7, share_y=True)
    for unused in axes.flat[count:]:
        unused.remove()
    for ax in axes.flat[count - columns : count]:
        ax.set_xlabel(f"time [{unit}]")
        ax.tick_params(labelbottom=True)
    return figure, list(axes.flat[:count])


@styled()
def response_grid(contenders: Sequence[Contender], kind: str, shown: Literal["sensors", "actuators"]) -> Figure:
    """A column for each trial of a kind, and a row for each signal."""
    signals, trials = contenders[0].controller.signals, [r.trial for r in contenders[0].of_kind(kind)]
    rows, window = names(getattr(signals, shown)), _window(contenders, kind)
    sources = names(signals.sensors if kind == "step" else signals.actuators + signals.disturbances)
    if max(len(rows), len(trials)) > _MOST_ROWS:
        figure, flat = _wrapped_panels(len(trials), signals.time_unit)
        axes = np.array([flat] * len(rows), dtype=object)
        for ax in flat[::_COLUMNS]:
            ax.set_ylabel(f"all {shown}")
    else:
        figure, axes = panels(len(rows), len(trials), height=1.7 if len(rows) > 1 else 2.4, share_y=True)
        for ax, name in zip(axes[:, 0], rows, strict=True):
            ax.set_ylabel(shorten(name))
        for ax in axes[-1]:
            ax.set_xlabel(f"time [{signals.time_unit}]")
    for order, contender in enumerate(contenders):
        for column, response in zip(axes.T, contender.of_kind(kind), strict=True):
            seen = response.time <= window
            for ax, values in zip(column, getattr(response, shown)[seen].T, strict=True):
                line(ax, response.time[seen], values, most=400, **_style(contender, order))
    for column, trial in zip(axes.T, trials, strict=True):
        column[0].set_title(f"{kind} on {shorten(sources[trial.index], 18)}")
        column[0].set_xlim(-0.02 * window, window)
        column[0].xaxis.set_major_locator(MaxNLocator(4))
        if (kind, shown) == ("step", "sensors"):
            column[trial.index].axhline(1, color=GREY, linestyle="--", linewidth=0.8)
    legend(figure)
    return figure


@styled()
def sensitivity_curves(contenders: Sequence[Contender], cases: Sequence[Case], goals: FrequencyGoals) -> Figure:
    law = contenders[0].controller.law
    figure, axes = panels(1, 3, height=2.6)
    curves: list[tuple[Kind, str, float]] = [
        ("S", "sensitivity", goals.sensitivity),
        ("T", "complementary sensitivity", goals.complementary),
        ("KS", "noise gain", goals.noise_gain),
    ]
    first = contenders[0].loops[0].closed
    rising = contenders[0].loops[0].gain("S", first.angles, first.matrices) > 0.03
    lowest = min(first.angles[rising].min(initial=np.pi), 0.01) / 2
    for ax, (kind, title, limit) in zip(axes[0], curves, strict=True):
        highest = limit
        for order, contender in enumerate(contenders):
            for loop in (loop for loop, case in zip(contender.loops, cases, strict=True) if case.nominal):
                seen = loop.closed.angles >= lowest
                angles = loop.closed.angles[seen]
                gains = loop.gain(kind, angles, loop.closed.matrices[seen])
                line(ax, angles / law.sample_time, gains, most=20_000, **_style(contender, order))
                highest = max(highest, gains.max())
        ax.axhline(limit, color=RED, linestyle=":", label="goal")
        log_scale(ax, "x")
        ax.set(title=title, xlabel=f"frequency [rad/{law.signals.time_unit}]", ylim=(0, 1.1 * min(highest, 5 * limit)))
    legend(figure)
    return figure


@styled()
def spread(contenders: Sequence[Contender]) -> Figure:
    """The band that holds each sensor's own step response on every stable plant of the set."""
    signals, window = contenders[0].controller.signals, _window(contenders, "step")
    stepped = [response.trial.index for response in contenders[0].of_kind("step")]
    figure, axes = _wrapped_panels(len(stepped), signals.time_unit)
    for order, contender in enumerate(contenders):
        runs = [linear_steps(loop, window) for loop in contender.loops if loop.closed.stable]
        for ax, s in zip(axes, stepped if runs else (), strict=False):
            time, steps = runs[0][0], np.array([steps[:, s] for _, steps in runs])
            style = _style(contender, order)
            ax.fill_between(time, steps.min(0), steps.max(0), alpha=0.3, **style | {"linewidth": 0})
            if contender.loops[0].closed.stable:
                ax.plot(time, steps[0], **style)
    for ax, s in zip(axes, stepped, strict=True):
        ax.axhline(1, color=GREY, linestyle="--", linewidth=0.8)
        ax.set_title(shorten(signals.sensors[s].name))
    legend(figure)
    return figure


@styled()
def convergence(history: Sequence[tuple[int, float]]) -> Figure:
    figure, axes = panels(1, height=1.8)
    evaluations, costs = np.array(history, dtype=np.float64).T
    line(axes[0, 0], evaluations, costs, color=BLUE, drawstyle="steps-post")
    axes[0, 0].set(xlabel="evaluations", ylabel="cost of the best so far")
    finite = costs[np.isfinite(costs)]
    if len(finite) and finite.min() > 0 and finite.max() > 100 * finite.min():
        log_scale(axes[0, 0], "y")
    return figure
