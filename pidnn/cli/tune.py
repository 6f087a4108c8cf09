import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pidnn
from pidnn.cli.options import Json, PlantArgument, check_files
from pidnn.cli.output import console, finish, print_checks, print_json, print_table

if TYPE_CHECKING:
    from pidnn import Controller, TuneResult


def tune(
    plant: PlantArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CONTROLLER", help="The controller file to write.")],
    optimizer: Annotated[
        str, typer.Option(help="pso-de, pso, de, qpso, iqpso, evomlpnn, cma-es or backprop.")
    ] = "pso-de",
    preset: Annotated[str, typer.Option(help="default, or paper for the set-up of Ye and Li (2016).")] = "default",
    seed: Annotated[int, typer.Option(help="One seed gives one controller.")] = 0,
    disturbances: Annotated[Path | None, typer.Option(help="Tune on this table of disturbances over time.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report to this file.")] = None,
    precision: Annotated[str, typer.Option(help="float64 or float32.")] = "float64",
    effort: Annotated[float, typer.Option(help="A factor on the length of the search.")] = 1.0,
    restarts: Annotated[int, typer.Option(help="Tune with this many seeds, and keep the best that passes.")] = 1,
    checkpoint: Annotated[Path | None, typer.Option(help="Keep progress in this file, and resume from it.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes, for restarts or opaque plants.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster.")] = None,
    json: Json = False,
) -> None:
    """Tune a controller for a plant, and check it. Ctrl-C keeps the best so far."""
    check_files([plant, disturbances], checkpoint, json=output, html=report)
    result = tune_with_progress(
        plant, seed=seed, preset=preset, optimizer=optimizer, disturbances=disturbances, precision=precision,
        effort=effort, restarts=restarts, checkpoint=checkpoint, workers=workers, scheduler=scheduler,
    )  # fmt: skip
    controller = result.controller
    controller.save(output)
    if report:
        pidnn.write_report(report, result.plant, controller, result.history)
    if json:
        keys = ("passed", "cost", "evaluations", "interrupted", "verdict", "notes", "conclusion")
        figures = {name: getattr(result, name) for name in keys}
        gains = {name: getattr(controller, name) for name in ("kp", "ki", "kd", "setpoints", "sample_time")}
        print_json({"plant": result.plant.name, **figures, **gains, "controller": output, "report": report})
    else:
        print_gains(controller)
        print_checks(result.verdict.checks)
        console().print("", *result.notes, result.conclusion, sep="\n")
        console().print("".join(f"Wrote {path}. " for path in (output, report) if path))
    finish(result.passed)


def tune_with_progress(plant: str, **options: Any) -> "TuneResult":
    """With a progress bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        return pidnn.tune(plant, **options)
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description:<9}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[best]}"))
    with Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("preparing", total=1, best="")

        def show(progress: "pidnn.TuneProgress") -> None:
            best = f"cost {progress.cost:.5g} after {progress.evaluations:,} evaluations"
            bar.update(task, description=progress.stage, completed=progress.done, best=best)

        return pidnn.tune(plant, on_progress=show, **options)


def print_gains(controller: "Controller") -> None:
    signals = controller.signals
    unit = signals.time_unit
    for title, gains in (("Kp", controller.kp), (f"Ki (1/{unit})", controller.ki), (f"Kd ({unit})", controller.kd)):
        if gains.any():
            rows = ((actuator.name, *row) for actuator, row in zip(signals.actuators, gains.tolist(), strict=True))
            console().print()
            print_table((title, *(sensor.name for sensor in signals.sensors)), rows)
