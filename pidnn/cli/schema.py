import json as json_text
from typing import Annotated

import typer

import pidnn
from pidnn.cli.options import Json


def schema(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="plant, link, scenario or controller.")],
    json: Json = False,
) -> None:
    """Print the JSON Schema of a kind of file, for an editor."""
    print(json_text.dumps(pidnn.schema(kind), indent=None if json else 2))
