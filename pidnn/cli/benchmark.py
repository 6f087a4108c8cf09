from pathlib import Path
from typing import Annotated

import typer

import pidnn
from pidnn.cli.options import Json, check_files
from pidnn.cli.output import console, print_json, print_table


def benchmark(
    plant: Annotated[str, typer.Argument(metavar="PLANT", help="bsm1, or a changed copy of its plant file.")],
    controller: Annotated[
        Path | None, typer.Argument(metavar="[CONTROLLER]", help="A controller file. By default, the default PI pair.")
    ] = None,
    dry: Annotated[str | None, typer.Option(metavar="FILE", help="Dry-weather influent. By default generated.")] = None,
    weather: Annotated[
        str | None, typer.Option(metavar="FILE", help="The influent under test, or `rain`. By default the dry one.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report to this file.")] = None,
    seed: Annotated[int, typer.Option(help="Of the noise.")] = 100,
    json: Json = False,
) -> None:
    """Score a controller on the IWA wastewater benchmark, by its official protocol."""
    check_files([plant, controller, dry, weather], html=report)
    result = pidnn.benchmark(plant, controller, dry=dry, weather=weather, seed=seed)
    if report:
        result.save_report(report)
    if json:
        print_json({**result.summary(), "report": report})
        return
    print_table(*result.table())
    console().print("", *result.notes, *([f"Wrote {report}."] if report else []), sep="\n")
