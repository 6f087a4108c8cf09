from pathlib import Path
from typing import Annotated, Any

import typer

import pidnn
from pidnn.cli.options import Json, Unchecked
from pidnn.cli.output import print_json


def export(
    controller: Annotated[Path, typer.Argument(metavar="CONTROLLER", help="A controller file.")],
    target: Annotated[
        str, typer.Option(metavar="TARGET", help="c, arduino, st, plcopen, scl, fmu, systemd or firmware.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    link: Annotated[Path | None, typer.Option(metavar="FILE", help="The link file, for systemd.")] = None,
    name: Annotated[str | None, typer.Option(help="Names files and symbols. Default: the file's name.")] = None,
    precision: Annotated[
        Any,
        typer.Option(
            metavar="float32|float64",
            parser=str,
            help="Default: float32 for PLCs, arduino and firmware; otherwise the controller's own.",
        ),
    ] = None,
    unchecked: Unchecked = False,
    json: Json = False,
) -> None:
    """Write a controller for a PLC, a microcontroller, a simulator or a Linux board."""
    result = pidnn.export(controller, target, output, name=name, precision=precision, link=link, unchecked=unchecked)
    if json:
        print_json(result)
    else:
        print(result)
