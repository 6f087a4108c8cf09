"""A JSON Schema for editors, made from the very type that reads a file."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

import msgspec

from pidnn_kernel.files.schema import Table


def json_schema(kind: type[Table], title: str) -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([kind], ref_template="#/definitions/{name}")
    for table in _subclasses(Table):
        for key, entry in definitions.get(table.__name__, {}).get("properties", {}).items():
            if text := _key_docstrings(table).get(key):
                entry["description"] = text
    root = definitions.pop(kind.__name__)
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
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
