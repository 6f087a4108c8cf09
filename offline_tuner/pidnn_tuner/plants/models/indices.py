"""`[model.indices]`: write an equation once for a row of tanks, trays or layers."""

import math
import re
from collections.abc import Mapping
from itertools import product
from typing import TypeAlias, TypeVar

MAX_ENTRIES = 20_000
"""In one table, once its patterns are written out."""
MAX_TEXT = 1_000_000
"""Characters in all the formulas of a model."""

Indices: TypeAlias = dict[str, str | tuple[int | str, ...]]
T = TypeVar("T")
_PLACE = re.compile(r"\{\s*(\w+)\s*(?:([-+])\s*([0-9]{1,6})\s*)?\}")


def expand(table: Mapping[str, T], indices: Indices, where: str) -> dict[str, T]:
    """Repeat each entry whose name holds `{index}` for every value of that index. Raises ValueError.

    An entry that is written out in full takes the place of a pattern's.

    Examples
    --------
    >>> expand({"h{k}": "h{k-1} - h{k}", "h1": "feed - h1"}, {"k": "1..3"}, "derivatives")
    {'h1': 'feed - h1', 'h2': 'h1 - h2', 'h3': 'h2 - h3'}
    """
    expanded: dict[str, T] = {}
    size = 0
    for pattern, value in table.items():
        here = f"{where}.{pattern}"
        used = {match[1]: _values(match[1], indices, here) for match in _PLACE.finditer(pattern)}
        count = math.prod(map(len, used.values()))
        size += count * (len(pattern) + len(str(value)))
        if len(expanded) + count > MAX_ENTRIES or size > 2 * MAX_TEXT:
            raise ValueError(f"{here}: more than the limit of {MAX_ENTRIES:,} entries or {MAX_TEXT:,} characters")
        for values in product(*used.values()):
            chosen = dict(zip(used, values, strict=True))
            name = _fill(pattern, chosen, here)
            if used and name in expanded and name not in table:
                raise ValueError(f"{here}: it gives {name}, and so does another pattern. Change one index.")
            if name in table and used:
                expanded.setdefault(name, table[name])  # keeps its place in the row
            else:
                expanded[name] = _fill(value, chosen, here) if isinstance(value, str) else value  # type: ignore[assignment]
    return expanded


def _values(index: str, indices: Indices, where: str) -> range | tuple[int | str, ...]:
    if index not in indices:
        raise ValueError(f'{where}: unknown index {{{index}}}. Give it under [model.indices], such as {index} = "1..5"')
    values = indices[index]
    if not isinstance(values, str):
        if any(len(str(value)) > 100 for value in values):
            raise ValueError(f"indices.{index}: a value has more than the limit of 100 characters")
        return values
    ends = re.fullmatch(r"\s*([0-9]{1,6})\s*\.\.\s*([0-9]{1,6})\s*", values)
    if not ends or int(ends[1]) > int(ends[2]):
        raise ValueError(f'indices.{index}: give a list, or a rising range such as "1..5"')
    return range(int(ends[1]), int(ends[2]) + 1)


def _fill(text: str, chosen: Mapping[str, int | str], where: str) -> str:
    def value(match: re.Match[str]) -> str:
        index, sign, offset = match.groups()
        if index not in chosen:
            raise ValueError(f"{where}: the formula uses {{{index}}}, so the name must hold it too")
        if offset is None:
            return str(chosen[index])
        if isinstance(number := chosen[index], str):
            raise ValueError(f"{where}: {match[0]} needs an index of numbers, but {index} has '{number}'")
        return str(number + int(sign + offset))

    return _PLACE.sub(value, text)
