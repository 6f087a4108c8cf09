"""Cells as numbers, whichever decimal mark they use."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError

Cells: TypeAlias = NDArray[Any]
DecimalMark: TypeAlias = Literal[".", ","]

_GROUPING: dict[DecimalMark, str] = {".": ",", ",": "."}
_NUMBER: dict[DecimalMark, re.Pattern[str]] = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?",
        re.I,
    )
    for mark, group in _GROUPING.items()
}
_DATE = r"(?:\d{1,4}([-/. ])(?:\d\d?|[^\W\d]{3,9})\1\d{1,4}|[a-z]{3,9} \d\d?,? \d{4})"
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AP]M)?(?: ?Z| UTC| ?[+-]\d\d(?::?\d\d)?)?"
_MOMENT = re.compile(
    rf"(?:[a-z]{{3,9}},? )?{_DATE}(?:,?[ T]+{_CLOCK})?|{_CLOCK}|\d{{8}}T\d{{6}}Z?",
    re.I,
)
_NEGATIVE = re.compile(r"^(?:\((.+)\)|(.+)-)$")
"""As a spreadsheet's accounting format writes it, or with the sign last."""
_SWITCH = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip(" \t\n\0")


def readings(cell: str) -> dict[DecimalMark, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = _NEGATIVE.sub(r"-\1\2", tidy(cell)).removesuffix("%").rstrip()
    if text.lower() in _SWITCH:
        return dict.fromkeys(_NUMBER, _SWITCH[text.lower()])
    return {
        mark: float(re.sub(f"[{_GROUPING[mark]} ']", "", text).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def is_moment(cell: str) -> bool:
    """Whether the cell is spelled like a date or a time of day."""
    return len(cell) < 60 and bool(_MOMENT.fullmatch(tidy(cell))) and not readings(cell)


def is_value(cell: str) -> bool:
    return bool(readings(cell)) or is_moment(cell)


def proven_marks(cells: Iterable[str]) -> set[DecimalMark]:
    """The decimal marks that some cell cannot be read without."""
    return {mark for found in map(readings, cells) if len(found) == 1 for mark in found}


def parse_numbers(cells: Cells, where: str, declared: DecimalMark | None, marks: set[DecimalMark]) -> Floats:
    """NaN where a cell is no number. `marks` are those proven elsewhere in the file."""
    points = declared == "." or (declared is None and "," not in marks)
    if points or not (np.strings.find(cells, ".") >= 0).any():
        text = cells if points else np.strings.replace(cells, ",", ".")
        if points or declared or marks == {","}:
            try:
                return text.astype(np.float64)
            except ValueError:
                pass
    texts = cells.tolist()
    found = {text: readings(text) for text in dict.fromkeys(texts)}
    own = {declared} if declared else {mark for both in found.values() if len(both) == 1 for mark in both}

    def number(text: str) -> float:
        both = found[text]
        if declared:
            return both.get(declared, math.nan)
        if len(set(both.values())) < 2:
            return next(iter(both.values()), math.nan)
        if len(own) == 1:
            return both[next(iter(own))]
        # Other columns may vouch for a decimal mark, but not for a factor of a thousand.
        mark: DecimalMark = "." if "." in text else ","
        if not own and mark in (marks or {"."}):
            return both[mark]
        raise InputError(f"{where}: '{text}' could be {both['.']:g} or {both[',']:g}. Give --decimal '.' or ','.")

    values = {text: number(text) for text in found}
    return np.fromiter(map(values.__getitem__, texts), np.float64, len(texts))
