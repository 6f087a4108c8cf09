"""The benchmark's report: the controllers side by side, and their effluent against the limits."""

from collections.abc import Mapping
from itertools import cycle

from matplotlib.figure import Figure

from pidnn_kernel.files.disk import PathLike
from pidnn_tuner.reports.figures import BLUE, GREY, ORANGE, RED, legend, panels, shorten, styled
from pidnn_tuner.reports.page import Section, Table, write_page
from pidnn_tuner.wastewater.benchmark import BenchmarkResult
from pidnn_tuner.wastewater.scores import LIMITS


def write_report(path: PathLike, result: BenchmarkResult) -> None:
    first, *others = result.entries
    headline = f"{first.name}: EQI {first.scores.eqi:.0f}, OCI {first.scores.oci:.0f}."
    for other in others:
        eqi, oci = (100 * (getattr(first.scores, key) / getattr(other.scores, key) - 1) for key in ("eqi", "oci"))
        headline += f" Against {other.name}: EQI {eqi:+.1f} %, OCI {oci:+.2f} %."
    effluent = {f"{name}_effluent": (f"{name}\n[g/m3]", limit) for name, limit in LIMITS.items()}
    moves = {"Q_effluent": "effluent flow\n[m3/d]", "Qa_pumped": "Qa\n[m3/d]", "KLa5": "KLa5\n[1/d]"}
    sections = [
        Section("Scores", [Table(*result.table(), "Lower is better. Moves are those between 15-minute samples.")]),
        Section("Effluent", [_plot(result, effluent)]),
        Section("Flows and aeration", [_plot(result, {key: (label, None) for key, label in moves.items()})]),
    ]
    write_page(path, f"Benchmark of {result.plant}", sections, headline=headline, notes=result.notes)


@styled()
def _plot(result: BenchmarkResult, outputs: Mapping[str, tuple[str, float | None]]) -> Figure:
    figure, axes = panels(len(outputs))
    for (panel,), (name, (label, limit)) in zip(axes, outputs.items(), strict=True):
        for k, (entry, colour) in enumerate(zip(result.entries, cycle((BLUE, GREY, ORANGE)))):
            style = {"color": colour, "linewidth": 0.9 if k else 1.4, "zorder": 2 if k else 3}
            panel.plot(entry.trace.time, entry.trace.extras[name], label=shorten(entry.name, 30), **style)
        if limit is not None:
            panel.axhline(limit, color=RED, linestyle="--", linewidth=1, label="limit")
        panel.set_ylabel(label)
    axes[-1, 0].set_xlabel("time [d]")
    legend(figure)
    return figure
