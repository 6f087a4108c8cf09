from pathlib import Path
from typing import Annotated

import typer

import pidnn
from pidnn.cli.options import Json
from pidnn.cli.output import print_json


def tell(
    control: Annotated[Path, typer.Argument(metavar="SOCKET", help="As given to `pidnn run --control`.")],
    words: Annotated[list[str], typer.Argument(metavar="COMMAND")],
    json: Json = False,
) -> None:
    """Give a command to a running controller.

    COMMAND is set SENSOR=VALUE, manual ACTUATOR[=VALUE], auto ACTUATOR, track ACTUATOR, load [FILE], trip, resume,
    status or stop.
    """
    answer = pidnn.tell(control, " ".join(words))
    print_json({"answer": answer}) if json else print(answer)
