"""The report of an identification: the model over the data, and its step responses."""

import numpy as np
from matplotlib.figure import Figure

from pidnn_kernel.files.disk import PathLike
from pidnn_tuner.identification.result import Comparison, Identification
from pidnn_tuner.reports.figures import BLUE, GREY, ORANGE, label, legend, line, panels, shorten, styled
from pidnn_tuner.reports.page import Block, Section, Table, write_page

_MOST_LOGS, _MOST_STRETCHES, _MOST_SIGNALS = 6, 50, 8


def write_report(result: Identification, path: PathLike) -> None:
    logs: dict[tuple[bool, str], list[Comparison]] = {}
    for comparison in sorted(result.comparisons, key=lambda comparison: not comparison.validation):
        logs.setdefault((comparison.validation, comparison.record.source), []).append(comparison)
    data: list[Block] = []
    for (validation, source), stretches in list(logs.items())[:_MOST_LOGS]:
        how = "used only to score the model" if validation else "each part simulated by a fit that left it out"
        data += [f"{source}: {how}.", _over_data(result, stretches[:_MOST_STRETCHES])]
    paths = [
        (sensor, name, element.gain, element.gain - element.margin, element.gain + element.margin, element.delay)
        for sensor, row in result.elements.items()
        for name, element in row.items()
    ]
    scores = [
        (sensor.name, family, score, "chosen" if family == model.family.name else "")
        for sensor, model in zip(result.signals.sensors, result.models, strict=True)
        for family, score in model.scores.items()
    ]
    steps = "To a step of one unit. The band is the gain's range."
    header = ("sensor", "input", "gain", "at least", "at most", f"dead time [{result.signals.time_unit}]")
    sections = [
        Section("Model over data", data),
        Section("Step responses", [steps, _steps(result), Table(header, paths)]),
        Section("Models compared", [Table(("sensor", "family", "relative held-out error", ""), scores)]),
    ]
    if result.repairs:
        sections.append(Section("Repairs to the data", result.repairs))
    write_page(
        path,
        f"Identification of {result.name}",
        sections,
        passed=result.passed,
        headline="The model is accepted." if result.passed else "The model is refused.",
        checks=result.checks,
        notes=[note for note in (result.next_test, *result.notes) if note],
    )


@styled()
def _over_data(result: Identification, stretches: list[Comparison]) -> Figure:
    sensors, inputs = result.signals.sensors, result.inputs
    figure, axes = panels(len(sensors) + len(inputs), height=1.4)
    for stretch in stretches:
        time, most = stretch.record.time, max(100, 1500 // len(stretches))
        for row, measured, modelled in zip(axes, stretch.record.sensors, stretch.modelled, strict=False):
            line(row[0], time, measured, most, color=GREY, label="logged")
            line(row[0], time, modelled, most, color=BLUE, label="model, running free")
        for row, values in zip(axes[len(sensors) :], stretch.record.inputs, strict=True):
            line(row[0], time, values, most, color=ORANGE, drawstyle="steps-post", label="input")
    for row, signal in zip(axes, (*sensors, *inputs), strict=True):
        row[0].set_ylabel(label(signal))
    axes[-1, 0].set_xlabel(f"time [{result.signals.time_unit}]")
    legend(figure)
    return figure


@styled()
def _steps(result: Identification) -> Figure:
    models = result.models[:_MOST_SIGNALS]
    inputs = result.inputs
    figure, axes = panels(len(models), min(len(inputs), _MOST_SIGNALS))
    ends = [4 * m.lag + m.parameters[: len(inputs)].max() for m in models]
    time = np.linspace(0, max(ends) * models[0].sample_time, 300)
    for row, model, sensor in zip(axes, models, result.signals.sensors, strict=False):
        row[0].set_ylabel(label(sensor))
        for j, (panel, element) in enumerate(zip(row, model.elements, strict=False)):
            response = model.from_rest(np.outer(np.arange(len(inputs)) == j, np.ones(len(time))), time[1])
            band = response * element.margin / (abs(element.gain) or 1.0)
            panel.fill_between(time, response - band, response + band, color=BLUE, alpha=0.15, linewidth=0)
            panel.plot(time, response, color=BLUE)
    for top, bottom, signal in zip(axes[0], axes[-1], inputs, strict=False):
        top.set_title(shorten(signal.name))
        bottom.set_xlabel(f"time [{result.signals.time_unit}]")
    return figure
