"""The look of every plot, and how plots are saved. Only matplotlib's object API is used, so no window opens."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, as_path, write_file
from pidnn_kernel.signals import Signal

BLUE, ORANGE, GREY, RED = "#0b62a4", "#d9822b", "#7b8794", "#c0392b"
WIDTH = 10.0
"""Of every figure, in inches."""
_FORMATS = ("png", "svg", "pdf")
_STYLE: Any = {
    "text.parse_math": False,  # A name with dollar signs is a name.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pidnn",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.grid": True,
    "axes.xmargin": 0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ed",
    "lines.linewidth": 1.3,
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this, as `with styled():` or `@styled()`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # Text stays text in SVG, so the browser finds the glyphs that matplotlib's own font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class NotebookFigure(Figure):
    """A notebook shows a plain figure only after pyplot has made one."""

    def _repr_png_(self) -> bytes:
        return render(self, "png")


def panels(rows: int, columns: int = 1, *, height: float = 1.7, share_y: bool = False) -> tuple[Figure, Any]:
    """A figure and its [row][column] axes, with room for titles and a legend. `height` is a row's, in inches."""
    total = rows * height + 1.1
    figure = NotebookFigure(figsize=(WIDTH, total))
    # Fixed margins: a layout engine would take longer than all the drawing.
    margins = {"left": 0.09, "right": 0.98, "top": 1 - 0.6 / total, "bottom": 0.5 / total, "hspace": 0.22}
    gap = {"wspace": 0.1 if share_y else 0.28}
    axes = figure.subplots(
        rows, columns, sharex="col", sharey="row" if share_y else "none", squeeze=False, gridspec_kw=margins | gap
    )
    return figure, axes


def line(axes: Axes, x: Floats, y: Floats, most: int = 1500, **style: Any) -> None:
    """Plot a series of any length with about `most` points, keeping every spike."""
    if len(x) > most:
        size = -(-2 * len(x) // most)
        blocks = np.pad(y, (0, -len(y) % size), "edge").reshape(-1, size)
        extremes = np.concatenate([blocks.argmin(1), blocks.argmax(1)]) + np.tile(size * np.arange(len(blocks)), 2)
        keep = np.unique(np.clip([0, *extremes, len(x)], 0, len(x) - 1))
        x, y = x[keep], y[keep]
    axes.plot(x, y, **style)


def legend(figure: Figure) -> None:
    """One legend, on top, of every distinct label in the figure."""
    handles = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles.keys(), loc="upper center", ncols=6, borderaxespad=0.2)


def log_scale(axes: Axes, which: str) -> None:
    """Make "x", "y" or "xy" logarithmic. matplotlib's own labels for that would need mathtext."""
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())


def shorten(name: str, width: int = 22) -> str:
    """Keeps both ends, since tags often differ only in their last part."""
    return name if len(name) <= width else f"{name[: width // 2 - 1]}…{name[-(width // 2) :]}"


def label(signal: Signal) -> str:
    """A signal's name and unit, for an axis."""
    return shorten(signal.name) + (f"\n[{shorten(signal.unit)}]" if signal.unit else "")


def render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a PNG, SVG or PDF file, by the ending of `path`, atomically."""
    kind = as_path(path).suffix[1:].lower()
    if kind not in _FORMATS:
        raise InputError(f"{path}: cannot tell the picture's format. End the name in .png, .svg or .pdf.")
    write_file(path, render(figure, kind))
