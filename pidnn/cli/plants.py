from typing import Annotated

import typer

import pidnn
from pidnn.cli.options import Json
from pidnn.cli.output import print_json, print_table


def plants(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The built-in plant to print.")] = None,
    json: Json = False,
) -> None:
    """List the built-in plants, or print one as a file to edit."""
    if name is not None and json:
        print_json({"name": name.casefold(), "file": pidnn.builtin_text(name)})
    elif name is not None:
        print(pidnn.builtin_text(name), end="")
    elif json:
        print_json({"plants": [plant._asdict() for plant in pidnn.builtin_plants()]})
    else:
        rows = [(p.name, f"{len(p.sensors)}x{len(p.actuators)}", p.description) for p in pidnn.builtin_plants()]
        print_table(("name", "size", "description"), rows)
