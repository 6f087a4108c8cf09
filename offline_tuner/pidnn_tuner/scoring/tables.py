"""An analysis as tables, for the terminal and the report alike."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import Signal, names
from pidnn_tuner.scoring.analyze import Analysis


class Listing(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str


def matrix_table(title: str, rows: Sequence[Signal], columns: Sequence[Signal], matrix: Floats) -> Listing:
    lines = [(name, *values) for name, values in zip(names(rows), matrix.tolist(), strict=True)]
    return Listing(("", *names(columns)), lines, title)


def plant_tables(analysis: Analysis) -> list[Listing]:
    found, signals = analysis.diagnosis, analysis.plant.signals
    unit = signals.time_unit
    title = f"Gains near crossover, {found.frequency:.3g} rad/{unit}" if found.frequency else "Steady-state gains"
    zeros = ", ".join(f"{z.real:.3g}" + (f" ± {z.imag:.3g}j" if z.imag else "") for z in found.zeros)
    facts = [
        ("pairing", ", ".join(f"{actuator} -> {sensor}" for actuator, sensor in found.pairing.items())),
        ("singular values, scaled", ", ".join(f"{value:.3g}" for value in found.singular_values)),
        ("condition number", f"{found.condition_number:.3g}"),
        (f"right-half-plane zeros [1/{unit}]", zeros or "none found"),
        ("integrators", str(found.integrators)),
        ("unstable poles", str(found.unstable_poles)),
        (f"sample time [{unit}]", f"{analysis.plant.sample_time:g}"),
    ]
    return [
        matrix_table(title, signals.sensors, signals.actuators, found.gains),
        matrix_table("Relative gains", signals.sensors, signals.actuators, found.relative_gains.round(10) + 0.0),
        Listing(("property", "value"), facts, "At the nominal point"),
    ]


def margin_tables(analysis: Analysis) -> list[Listing]:
    unit = analysis.plant.signals.time_unit
    header = ("actuator", "gain up", "gain down", "phase [deg]", f"delay [{unit}]", f"crossover [rad/{unit}]")
    rows = [astuple(margins) for margins in analysis.margins]
    return [Listing(header, rows, "Margins, one loop at a time (blank: no limit)")] if rows else []
