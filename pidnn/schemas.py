"""JSON Schemas for editors, made from the very types that read the files."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

import msgspec

from pidnn_kernel.files.controller_file import ControllerFile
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
    _, definitions = msgspec.json.schema_components([KINDS[kind]], ref_template="#/definitions/{name}")
    for table in _subclasses(Table):
        for key, entry in definitions.get(table.__name__, {}).get("properties", {}).items():
            if text := _key_docstrings(table).get(key):
                entry["description"] = text
    root = definitions.pop(KINDS[kind].__name__)
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"pidnn {kind} file"}
    return dict(_as_draft_7({**root, **heading, "definitions": definitions}))


def _subclasses(table: type[Table]) -> list[type[Table]]:
    return [found for child in table.__subclasses__() for found in (child, *_subclasses(child))]


@cache
def _key_docstrings(table: type[Table]) -> dict[str, str]:
    """For an editor to show. Only the source holds them."""
    found = {}
    for base in table.__mro__[: table.__mro__.index(Table)]:
        source: Any = ast.parse(inspect.getsource(base)).body[0]
        for pair in pairwise(source.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    found[key] = " ".join(text.split())
    return found


def _as_draft_7(node: Any) -> Any:
    """msgspec writes a pair as draft 2020 does, which an editor that knows only draft 7 takes as 'no items'."""
    if isinstance(node, list):
        return [_as_draft_7(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "prefixItems" in node:
        node = {**node, "items": node["prefixItems"]}
    return {key: _as_draft_7(value) for key, value in node.items() if key != "prefixItems"}
