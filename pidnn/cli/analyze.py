from pathlib import Path
from typing import Annotated

import typer

import pidnn
from pidnn.cli.options import Json, PlantArgument, check_files
from pidnn.cli.output import console, finish, print_checks, print_json, print_table


def analyze(
    plant: PlantArgument,
    controller: Annotated[Path | None, typer.Argument(metavar="[CONTROLLER]", help="A controller file.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="CONTROLLER", help="Save it with the plant's limits and its verdict."),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")] = None,
    compare: Annotated[
        Path | None, typer.Option(metavar="CONTROLLER", help="Show this one alongside, in the report.")
    ] = None,
    disturbances: Annotated[Path | None, typer.Option(help="Check on this table of disturbances over time.")] = None,
    json: Json = False,
) -> None:
    """Show a plant's gains, pairing and zeros, and a controller's margins and verdict."""
    from pidnn_tuner.scoring.tables import margin_tables, plant_tables

    if output and not controller:
        raise pidnn.InputError(
            "-o saves a controller with its verdict. Give one: pidnn analyze PLANT CONTROLLER -o FILE"
        )
    if compare and not (controller and report):
        raise pidnn.InputError("--compare needs a controller and a report: PLANT CONTROLLER --report FILE")
    check_files([plant, compare, disturbances], json=output, html=report)
    check_files([controller], report)  # -o may be the controller's own file
    analysis = pidnn.analyze(plant, controller, disturbances=disturbances)
    if output and analysis.controller:
        analysis.controller.save(output)
    if report:
        from pidnn_tuner.reports.tuning_report import write_analysis

        write_analysis(report, analysis, compare=compare or True)
    if json:
        print_json(analysis.summary() | {"output": output, "report": report})
    else:
        for table in (*plant_tables(analysis), *margin_tables(analysis)):
            print_table(*table)
        console().print()
        print_checks(analysis.checks)
        written = (f"Wrote {path}." for path in (output, report) if path)
        outcome = f"{analysis.plant.name}: {'passed' if analysis.passed else 'FAILED'}."
        console().print("", *analysis.notes, " ".join((outcome, *written)), sep="\n")
    finish(analysis.passed)
