"""The kinds of file that have a JSON Schema. They come from three packages, which meet only here."""

from typing import Any

from pidnn_kernel.files.controller_file import ControllerFile
from pidnn_kernel.files.json_schema import json_schema
from pidnn_kernel.files.schema import Table, find_name
from pidnn_runtime.links.link_file import LinkKeys
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.plants.file import PlantFile

KINDS: dict[str, type[Table]] = {
    "plant": PlantFile,
    "link": LinkKeys,
    "scenario": Scenario,
    "controller": ControllerFile,
}


def schema(kind: str) -> dict[str, Any]:
    """The JSON Schema, of draft 7, of a kind of file.

    Parameters
    ----------
    kind
        "plant", "link", "scenario" or "controller".

    Examples
    --------
    >>> pidnn.schema("plant")["required"]
    ['actuators', 'sensors']
    """
    kind = find_name(kind, KINDS, "schema", "kind of file")
    return json_schema(KINDS[kind], f"pidnn {kind} file")
