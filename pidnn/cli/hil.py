from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pidnn
from pidnn.cli.options import Json, PlantArgument, Unchecked, check_files
from pidnn.cli.output import console, print_checks, print_json, unless_unread

if TYPE_CHECKING:
    from pidnn import HilResult


def hil(
    plant: PlantArgument,
    controller: Annotated[Path, typer.Argument(metavar="CONTROLLER", help="A controller file.")],
    via: Annotated[
        str | None,
        typer.Option(metavar="ROUTE", help="sim (the default), modbus-tcp, modbus-rtu, serial or cortex-m4."),
    ] = None,
    link: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A real device. With a Modbus --via, only its registers are used."),
    ] = None,
    arm: Annotated[bool, typer.Option("--arm", help="Write to the real device. Without this it is only read.")] = False,
    scenario: Annotated[str | None, typer.Option(help="A scenario of the plant file, or a scenario file.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="TRACE", help="Write the trace as CSV.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the checks as JUnit XML.")] = None,
    speed: Annotated[float, typer.Option(help="For a --link to a simulator that runs this many times faster.")] = 1.0,
    seed: Annotated[int, typer.Option(help="Of the noise and the faults.")] = 0,
    unchecked: Unchecked = False,
    json: Json = False,
) -> None:
    """Test a controller against a simulated or real plant, with faults, and give a verdict."""
    check_files([plant, controller, link, scenario], csv=output, html=report, xml=junit)
    result = pidnn.hil(
        plant, controller, scenario, via=via, link=link, arm=arm, unchecked=unchecked, speed=speed, seed=seed
    )
    for path, save in ((output, result.trace.save), (junit, result.save_junit), (report, result.save_report)):
        if path:
            save(path)
    with unless_unread():
        if json:
            print_json({**result.summary(), "trace": output, "report": report, "junit": junit})
        else:
            print_verdict(result, [path for path in (output, report, junit) if path])
    raise typer.Exit(result.exit_status)


def print_verdict(result: "HilResult", written: list[Path]) -> None:
    print_checks(result.checks)
    lines = ["", *result.notes, f"{'PASSED' if result.passed else 'FAILED'}: {result.headline}."]
    console().print(*lines, *([f"Wrote {', '.join(map(str, written))}."] if written else []), sep="\n", soft_wrap=True)
