"""The report on a controller: its verdict, then its responses beside those of a decentralised PI or another one."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import CheckError, InputError
from pidnn_kernel.files.disk import PathLike, check_writable
from pidnn_kernel.law.weights import D, P
from pidnn_kernel.signals import spans
from pidnn_tuner.analysis.gains import exact_sensors
from pidnn_tuner.analysis.loop import frequency_goals
from pidnn_tuner.analysis.plant_set import Case, plant_set
from pidnn_tuner.analysis.response import Kind, Loop
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.engine.threads import one_blas_thread
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.reports import tuning_plots as plots
from pidnn_tuner.reports.figures import BLUE, ORANGE
from pidnn_tuner.reports.page import Block, Section, Table, write_page
from pidnn_tuner.reports.responses import Contender, Response
from pidnn_tuner.reports.trace_plot import plot_trace
from pidnn_tuner.scoring.analyze import Analysis, analyze
from pidnn_tuner.scoring.scores import goal_loop
from pidnn_tuner.scoring.tables import margin_tables, matrix_table, plant_tables
from pidnn_tuner.scoring.trials import shown_trials
from pidnn_tuner.tuning.tune import tune

History = Sequence[tuple[int, float]]
Rival = bool | Controller | PathLike


def write_report(
    path: PathLike,
    plant: Any,
    controller: Controller | PathLike | None = None,
    history: History | None = None,
    *,
    compare: Rival = True,
) -> None:
    """Write one self-contained HTML page on a plant and its controller.

    Parameters
    ----------
    path
        The file to write.
    plant
        Anything that `load_plant` takes.
    controller
        A controller or its file. It is checked afresh. Without one, the page covers the plant alone.
    history
        A `TuneResult.history`, to show the convergence.
    compare
        A controller, or its file, to show alongside. True tunes a decentralised PI under the same goals for that.

    Examples
    --------
    >>> result = pidnn.tune("wood-berry")
    >>> pidnn.write_report("column.html", result.plant, result.controller, result.history)
    """
    check_writable(path)
    write_analysis(path, analyze(plant, controller), history, compare=compare)


def write_analysis(
    path: PathLike, analysis: Analysis, history: History | None = None, *, compare: Rival = True
) -> None:
    """The same, for an analysis that is at hand."""
    subject = "controller" if analysis.controller else "plant"
    failed = [check.name for check in analysis.checks if not check.passed]
    headline = f"In the way: {', '.join(failed)}." if failed else f"The {subject} meets every check below."
    with one_blas_thread():
        sections = list(_sections(analysis, analysis.controller, history, compare)) if analysis.controller else []
    sections.append(Section("The plant", [Table(*table) for table in plant_tables(analysis)]))
    title = f"{analysis.plant.name}: {subject} report"
    write_page(
        path, title, sections, passed=analysis.passed, headline=headline, checks=analysis.checks, notes=analysis.notes
    )


def _sections(analysis: Analysis, controller: Controller, history: History | None, compare: Rival) -> Iterator[Section]:
    plant = analysis.plant
    cases, loop = plant_set(plant), goal_loop(plant)
    trials = [trial for trial in shown_trials(plant, cases) if trial.kind != "start"]
    contenders = [Contender.of("this controller", BLUE, controller, loop, cases, trials)]
    if isinstance(compare, bool):
        rival, (baseline, remark) = "decentralised PI", _baseline(plant) if compare else (None, "")
    else:
        rival, (baseline, remark) = "other controller", _other(plant, compare)
    if baseline:
        contenders.append(Contender.of(rival, ORANGE, baseline, loop, cases, trials))

    yield Section("Summary", [remark, _summary(plant, contenders), *(Table(*t) for t in margin_tables(analysis))])
    if contenders[0].of_kind("step"):
        point = "the nominal point" if trials[0].case is cases[0] else trials[0].case.name
        text = f"A step on each set point, from rest at {point}. Signals are in spans, per span of the step."
        yield Section("Set-point steps", [text, plots.response_grid(contenders, "step", "sensors")])
        text = "What the actuators do in those steps, in the same units."
        yield Section("Actuator moves", [text, plots.response_grid(contenders, "step", "actuators")])
    if contenders[0].of_kind("load"):
        text = "A step added to each actuator, and a step in each disturbance. Sensors are in spans, per span of load."
        yield Section("Load responses", [text, plots.response_grid(contenders, "load", "sensors")])
    for name, outcome in contenders[0].scenarios.items():
        yield Section(f"Scenario {name}", [_scenario_table(loop, name, contenders), plot_trace(outcome.trace)])
    if contenders[0].loops[0].closed.stable:
        text = "Largest singular values in scaled units, on the nominal plant at each operating point."
        yield Section("Sensitivity", [text, plots.sensitivity_curves(contenders, cases, frequency_goals(plant))])
    yield Section("Model error", list(_model_error(contenders, cases)))
    if history:
        text = "Meeting the goals comes first, so the cost can rise on the way."
        yield Section("Convergence", [text, plots.convergence(history)])
    text = f"From each sensor's error to each actuator, in engineering units, with time in {plant.signals.time_unit}."
    yield Section("Gains", [text, *_gain_tables(controller)])
    if baseline:
        yield Section(f"Gains of the {rival}", list(_gain_tables(baseline)))


def _other(plant: LoadedPlant, controller: Controller | PathLike) -> tuple[Controller | None, str]:
    other = analyze(plant, controller)
    source = controller.source if isinstance(controller, Controller) else controller
    if not math.isclose(other.plant.sample_time, plant.sample_time):
        raise InputError(
            f"{source}: its sample time is {other.plant.sample_time:g}. To compare it, give it {plant.sample_time:g}."
        )
    missed = ", ".join(check.name for check in other.checks if not check.passed)
    return other.controller, f"The other controller is {source}." + f" It fails these checks: {missed}." * bool(missed)


def _baseline(plant: LoadedPlant) -> tuple[Controller | None, str]:
    structure = msgspec.structs.replace(plant.structure, coupling="diagonal", terms="pi", mask={}, feedforward=False)
    try:
        result = tune(plant.replace(structure=structure))
    except (CheckError, InputError) as error:
        return None, f"There is no decentralised PI to compare with: {error}"
    if not Loop(plant.linearise(), result.controller.law).closed.stable:
        return None, "There is no decentralised PI to compare with: the search found no stable one."
    remark = "The decentralised PI has one loop for each actuator, tuned for the same cost under the same goals."
    if missed := ", ".join(check.name for check in result.verdict.failures):
        remark += f" The best one found fails these checks: {missed}."
    return result.controller, remark


def _summary(plant: LoadedPlant, contenders: Sequence[Contender]) -> Table:
    exact, actuators, unit = exact_sensors(plant), len(plant.signals.actuators), plant.signals.time_unit

    def iae(responses: list[Response]) -> float | None:
        return (
            sum(float(np.abs(r.errors[:, exact]).sum()) for r in responses) * plant.sample_time if responses else None
        )

    def figures(contender: Contender) -> dict[str, object]:
        steps, loads, nominal = contender.of_kind("step"), contender.of_kind("load"), contender.loops[0]
        in_time = {
            f"IAE of set-point steps [{unit}]": iae(steps),
            f"IAE of actuator loads [{unit}]": iae([r for r in loads if r.trial.index < actuators]),
            f"IAE of disturbances [{unit}]": iae([r for r in loads if r.trial.index >= actuators]),
            "largest actuator move": max((float(np.abs(r.actuators).max()) for r in steps), default=None),
        }
        return {
            "verdict": "passed" if contender.controller.passed else "failed",
            **{
                name: value if nominal.closed.stable else "unstable"
                for name, value in in_time.items()
                if value is not None
            },
            "peak sensitivity": _peak(nominal, "S"),
            "peak complementary sensitivity": _peak(nominal, "T"),
            "noise gain": _peak(nominal, "KS"),
        }

    columns = [figures(contender) for contender in contenders]
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    return Table(("", *(contender.name for contender in contenders)), rows, "Nominal plant, scaled, per unit step")


def _scenario_table(loop: ClosedLoop, name: str, contenders: Sequence[Contender]) -> Table:
    runs = [contender.scenarios[name].figures for contender in contenders]
    rows = [
        (figure, *(float(run[loop.tally.column(figure)]) if run[0] == 1 else "diverges" for run in runs))
        for figure in ("cost", *(f"limit {limit}" for limit in loop.plant.goals.limits))
    ]
    return Table(("", *(contender.name for contender in contenders)), rows)


def _peak(loop: Loop, kind: Kind) -> float | str:
    return loop.peak(kind)[0] if loop.closed.stable else "unstable"


def _model_error(contenders: Sequence[Contender], cases: Sequence[Case]) -> Iterator[Block]:
    if contenders[0].of_kind("step") and contenders[0].loops[0].closed.stable:
        yield "Each sensor's response to its own set point. The band covers the stable loops of the linear set."
        yield plots.spread(contenders)
    rows = [(case.name, *(_peak(c.loops[k], "S") for c in contenders)) for k, case in enumerate(cases)]
    yield Table(("plant", *(contender.name for contender in contenders)), rows, "Peak sensitivity")


def _gain_tables(controller: Controller) -> Iterator[Table]:
    signals, weights = controller.signals, controller.law.weights
    for title, gains in (("Kp", controller.kp), ("Ki", controller.ki), ("Kd", controller.kd)):
        if gains.any():
            yield Table(*matrix_table(title, signals.actuators, signals.sensors, gains))
    if weights.feedforward.any():
        gains = weights.feedforward.T * spans(signals.actuators)[:, None] / spans(signals.measured)
        lagged = matrix_table("Feedforward", signals.actuators, signals.measured, gains)
        yield Table(lagged.header, [*lagged.rows, ("filter", *weights.disturbance_filter.tolist())], lagged.title)
    a, b = np.moveaxis(weights.input, -1, 0)
    shares = np.divide(-a, b, out=np.full_like(a, np.nan), where=(b != 0) & weights.output.any(-1))
    derivative = np.where(weights.output[:, D].any(-1), weights.derivative_filter, np.nan)
    columns = np.column_stack([signals.setpoints, shares[:, [P, D]], weights.sensor_filter, derivative]) + 0.0
    header = ("", "set point", "its weight in P", "its weight in D", "sensor filter", "derivative filter")
    labels = [s.name + " (bias)" * (s.name in controller.law.biases) for s in signals.sensors]
    yield Table(header, [(name, *row) for name, row in zip(labels, columns.tolist(), strict=True)], "Each sensor")
