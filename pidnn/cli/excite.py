from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pidnn
from pidnn.cli.options import Json, PlantArgument, by_name, check_files
from pidnn.cli.output import console, print_json, print_table, unless_unread

if TYPE_CHECKING:
    from pidnn import Excitation


def excite(
    plant: PlantArgument,
    link: Annotated[Path, typer.Option(metavar="FILE", help="The link file.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="LOG", help="The CSV file to write.")] = None,
    arm: Annotated[bool, typer.Option("--arm", help="Write to the device. Without this it shows the plan.")] = False,
    kind: Annotated[str, typer.Option(help="prbs moves all actuators at once, step each in turn.")] = "prbs",
    amplitude: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="An actuator's move either way. Default: a tenth of its span."),
    ] = None,
    around: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="The centre of its moves. Default: its present value."),
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LOW:HIGH", help="Abort outside this. Default: the sensor's range.")
    ] = None,
    duration: Annotated[float | None, typer.Option(metavar="SECONDS", help="The length of the test.")] = None,
    hold: Annotated[float | None, typer.Option(metavar="SECONDS", help="The shortest time between moves.")] = None,
    sample_time: Annotated[float | None, typer.Option(metavar="SECONDS", help="Default: the plant's, or 1.")] = None,
    speed: Annotated[float, typer.Option(help="For a simulator that runs this many times faster.")] = 1.0,
    json: Json = False,
) -> None:
    """Run a step or PRBS test on a device, and write a log for `pidnn identify`.

    PLANT needs signals, but no model. However the test ends, the actuators go to their safe values.
    """
    check_files([plant, link], csv=output)
    result = pidnn.excite(
        plant, link, output, arm=arm, kind=kind, amplitudes=by_name(amplitude, "--amplitude NAME=VALUE", float),
        around=by_name(around, "--around NAME=VALUE", float), limits=by_name(limit, "--limit NAME=LOW:HIGH", _pair),
        duration=duration, hold=hold, sample_time=sample_time, speed=speed, on_start=None if json else _print_plan,
    )  # fmt: skip
    with unless_unread():
        if json:
            print_json(result)
        else:
            if result.tally is None:
                _print_plan(result)
            console().print(result.conclusion, soft_wrap=True)
    raise typer.Exit(result.exit_status)


def _print_plan(plan: "Excitation") -> None:
    for header, ranges in (
        (("actuator", "now", "low", "high"), plan.levels),
        (("sensor", "now", "abort below", "above"), plan.limits),
    ):
        print_table(header, ((name, plan.present[name], *map(float, ends)) for name, ends in ranges.items()))
        print()
    length = timedelta(seconds=round(plan.duration))
    print(f"A {plan.kind} test of {length}, with at least {plan.hold:g} s between moves.", flush=True)


def _pair(text: str) -> tuple[float, float]:
    low, high = text.split(":")
    return float(low), float(high)
