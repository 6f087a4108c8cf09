"""Where the header and the data are in a table's first rows, and which column a name means."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import suggest
from pidnn_tuner.tables.numbers import is_moment, is_value, tidy

MAX_COLUMNS = 20_000
_WITH_UNIT = re.compile(r"(.+?)\s*(?:\[([^\[\]]*)\]|\(([^()]*)\))", re.S)
_UNIT = re.compile(
    r"[\[(].*[\])]|.{0,6}[%°/].{0,12}|-|units?|deg ?[cfk]?|"
    r"[mk]?(?:s|m|g|l|v|a|w|pa|bar|hz)|[cfkhd]|sec|min|rpm|psi",
    re.I,
)


@dataclass(frozen=True)
class Heading:
    """A column's label, such as `Heater 1 (%)`, and the name and unit in it."""

    label: str
    name: str
    unit: str = ""

    @staticmethod
    def parse(cell: str, unit: str = "") -> "Heading":
        # The apostrophe is the guard that a trace puts before a name that looks like a formula.
        label = re.sub(r"^'(?=\s*[=+@-])", "", " ".join(tidy(cell).split()))
        if match := _WITH_UNIT.fullmatch(label[:400]):
            return Heading(label, match[1], (match[2] or match[3] or "").strip())
        return Heading(label, label, tidy(unit).strip("[]() "))


@dataclass(frozen=True)
class Layout:
    headings: tuple[Heading, ...]
    named: bool
    start: int
    """The number of rows above the data."""
    usual: int
    """The number of cells in most rows, which may end with empty ones."""
    body: list[list[str]]
    """The first rows of data."""

    def sample(self, column: int) -> list[str]:
        return [row[column] for row in self.body if column < len(row) and row[column].strip()]

    def mostly(self, column: int, test: Callable[[str], object]) -> bool:
        cells = self.sample(column)[:40]
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    def called(self, pattern: str) -> list[int]:
        return [i for i, heading in enumerate(self.headings) if re.fullmatch(pattern, heading.name, re.I)]


def matches(key: str | int, headings: Sequence[Heading]) -> list[int]:
    """The columns that `key` may mean: by label, by name without the unit, in any case, or by number."""
    if isinstance(key, str):
        wanted = Heading.parse(key).label
        for fold in (str, str.casefold):
            for texts in ([h.label for h in headings], [h.name for h in headings]):
                if found := [i for i, text in enumerate(texts) if fold(text) == fold(wanted)]:
                    return found
        bare = Heading.parse(key).name.casefold()
        if found := [i for i, heading in enumerate(headings) if not heading.unit and heading.name.casefold() == bare]:
            return found
    number = str(key).strip()
    return [int(number) - 1] if re.fullmatch("[0-9]{1,9}", number) and 0 < int(number) <= len(headings) else []


def find_column(key: str | int, headings: Sequence[Heading], source: str, named: bool = True) -> int:
    found = matches(key, headings)
    if len(found) > 1:
        numbers = " and ".join(str(i + 1) for i in found[:5])
        raise InputError(f"{source}: columns {numbers} are both called '{key}'. Give the number of one.")
    if not found and (not named or str(key).isdigit()):
        cause = "" if named else "the file has no header, so "
        raise InputError(f"{source}: no column '{key}': {cause}give a number from 1 to {len(headings)}.")
    if not found:
        raise InputError(f"{source}: no column '{key}'. {suggest(str(key), [h.name for h in headings[:60]])}")
    return found[0]


def filled(row: Sequence[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_layout(head: list[list[str]], wanted: Sequence[str | int], source: str) -> Layout:
    if any(len(row) > MAX_COLUMNS for row in head):
        raise InputError(f"{source}: more than the limit of {MAX_COLUMNS} columns. Export fewer.")
    rows = [row for row in head if any(map(is_value, row))]
    if not rows:
        raise InputError(f"{source}: no rows of numbers in it. Is it the right file, and complete?")
    typical = rows[len(rows) // 2 :][:40]
    usual = Counter(map(len, typical)).most_common(1)[0][0]
    typical = [row for row in typical if len(row) == usual]
    numeric = [i for i in range(usual) if 2 * sum(is_value(row[i]) for row in typical) >= len(typical)] or [0]

    def is_data(row: list[str]) -> bool:
        values = [is_value(row[i]) for i in numeric if i < len(row)]
        titled = filled(row) < min(2, len(numeric))
        return bool(values) and not titled and (values[0] or 2 * sum(values) > len(numeric))

    start = next((i for i, row in enumerate(head) if is_data(row)), 0)
    body = [row for row in head[start:] if filled(row)]
    width = max(filled(row) for row in body if len(row) == usual)
    headings = _headings([row for row in head[:start] if 2 * filled(row) > width], wanted)
    if not headings:
        numbered = tuple(Heading(f"column {i + 1}", f"column {i + 1}") for i in range(width))
        return Layout(numbered, False, start, usual, body)
    if len(headings) == width - 1 and all(map(is_moment, typical[0][:2])):
        headings.insert(1, Heading("", ""))  # spaces split the time stamp in two
    if not width <= len(headings) <= max(map(len, body)):
        raise InputError(
            f"{source}: the header names {len(headings)} columns but line {start + 1} has {width}, so names "
            "and values cannot be matched. Name every column, and save the file with a separator that is in "
            "no name or number."
        )
    return Layout(tuple(headings), True, start, usual, body)


def _headings(above: list[list[str]], wanted: Sequence[str | int]) -> list[Heading]:
    """Of the rows above the data, the one with the wanted names, or else the fullest that is not units."""
    if not above:
        return []
    above = [_rejoined(row) for row in above]

    def is_units(row: list[str]) -> bool:
        cells = [tidy(cell) for cell in row if cell.strip()]
        return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)

    def merit(i: int) -> tuple[int, bool, int, int, int]:
        headings = [Heading.parse(cell) for cell in above[i]]
        known = sum(bool(matches(key, headings)) for key in wanted if not str(key).isdigit())
        labels = {heading.label for heading in headings} - {""}
        return known, not is_units(above[i]), len(labels), -sum(map(is_value, labels)), i

    best = max(range(len(above)), key=merit)
    units = next((row for row in above[best + 1 :] if is_units(row)), [])
    row = above[best][: filled(above[best])]
    return [Heading.parse(cell, units[i] if i < len(units) else "") for i, cell in enumerate(row)]


def _rejoined(row: list[str]) -> list[str]:
    """Without a comment sign, and with `time [s]` whole again where spaces split it."""
    cells = [row[0].lstrip("#% "), *row[1:]] if row[0].strip() not in ("#", "%") or len(row) < 3 else row
    joined: list[str] = []
    for cell in cells:
        if joined and re.fullmatch(r"[\[(]\S*[\])]", cell) and re.fullmatch(r"\w[^\s\[(]*", joined[-1]):
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return joined
