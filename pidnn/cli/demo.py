from pathlib import Path
from typing import Annotated

import typer

import pidnn
from pidnn.cli.hil import print_verdict
from pidnn.cli.options import Json
from pidnn.cli.output import console, finish, print_json
from pidnn.cli.tune import print_gains


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")] = Path(
        "pidnn-demo"
    ),
    json: Json = False,
) -> None:
    """Tune a distillation column, and control it over Modbus TCP on loopback."""
    if not json:
        print("Tuning the Wood-Berry distillation column, then running it over Modbus TCP on 127.0.0.1.", flush=True)
    result = pidnn.demo(output)
    tuned, tested = result.tuned, result.tested
    if json:
        tuning = {name: getattr(tuned, name) for name in ("passed", "cost", "evaluations", "verdict")}
        print_json({"passed": result.passed, "tune": tuning, "hil": tested.summary(), "files": result.files})
    else:
        print_gains(tuned.controller)
        console().print(f"\n{tuned.conclusion}\n")
        print_verdict(tested, list(result.files))
        print("\nFor your own plant, start from `pidnn plants wood-berry`, or from a log with `pidnn identify`.")
    finish(result.passed)
