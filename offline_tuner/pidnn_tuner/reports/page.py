"""The layout that every report shares: a verdict, its checks, then sections. The page is one file with no script."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import jinja2
from matplotlib.figure import Figure

from pidnn_kernel import __version__
from pidnn_kernel.figures import figure
from pidnn_kernel.files.disk import PathLike, write_file
from pidnn_kernel.verdict import Check
from pidnn_tuner.reports.figures import render


@dataclass(frozen=True)
class Table:
    """Floats are shown with four digits, None as nothing, and anything else as text."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""

    @property
    def column_kinds(self) -> list[str]:
        numeric = {k for row in self.rows for k, value in enumerate(row) if isinstance(value, Real)}
        return ["number" if k in numeric else "text" for k in range(len(self.header))]


@dataclass(frozen=True)
class Checks:
    checks: Sequence[Check]


Block: TypeAlias = str | Table | Checks | Figure
"""A string is a paragraph of plain text."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def write_page(
    path: PathLike,
    title: str,
    sections: Sequence[Section],
    *,
    passed: bool | None = None,
    headline: str = "",
    checks: Sequence[Check] = (),
    notes: Sequence[str] = (),
) -> None:
    """Write a report, atomically. `passed` colours the headline; None is neutral. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=_cell, picture=_picture)
    page = environment.get_template("page.html.j2").render(
        title=title,
        sections=sections,
        passed=passed,
        headline=headline,
        checks=checks,
        notes=notes,
        version=__version__,
    )
    write_file(path, page)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else figure(value)
    return "" if value is None else str(value)


def _picture(plot: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(plot, "svg")).decode()
