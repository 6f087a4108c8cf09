"""The scores of BSM1's 2008 edition, from one week of 15-minute samples."""

from dataclasses import dataclass

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import names
from pidnn_kernel.trace import Trace

LIMITS = {"SNH": 4.0, "TN": 18.0, "TSS": 30.0, "COD": 100.0, "BOD5": 10.0}
"""On the effluent, in g/m3."""
OUTPUTS = (
    *(f"{name}_effluent" for name in ("Q", *LIMITS)),
    *("pollution", "aeration", "pumping", "mixing", "sludge_wasted", "sludge_held", "Qa_pumped", "KLa5"),
)
"""What the scores need of a plant's `[model.outputs]`."""


@dataclass(frozen=True)
class Violation:
    """The percentage of the time above `limit`, and how often the effluent went above it."""

    limit: float
    percent: float
    count: int


@dataclass(frozen=True)
class Travel:
    """An actuator's mean, the sum of its 15-minute moves in a day, and the standard deviation of those moves."""

    mean: float
    per_day: float
    move_std: float


@dataclass(frozen=True)
class Scores:
    """`eqi` and `sludge` are in kg/d, the energies in kWh/d, and concentrations in g/m3."""

    eqi: float
    """The effluent quality index."""
    oci: float
    """The overall cost index."""
    aeration: float
    pumping: float
    mixing: float
    sludge: float
    means: dict[str, float]
    """Weighted by flow."""
    percentiles: dict[str, float]
    """The 95th."""
    violations: dict[str, Violation]
    travel: dict[str, Travel]
    """Of each actuator. That of Qa is the pump's flow, and KLa5 is what the oxygen loop makes of its set point."""


def score(week: Trace) -> Scores:
    """`week` has a row at each end. Averages leave out the last, by the rectangle rule."""
    outputs = {name: values[:-1] for name, values in week.extras.items()}
    days, held = week.time[-1] - week.time[0], week.extras["sludge_held"]
    aeration, pumping, mixing = (float(outputs[name].mean()) for name in ("aeration", "pumping", "mixing"))
    sludge = float((held[-1] - held[0]) / days + outputs["sludge_wasted"].mean())
    effluent = {name: outputs[f"{name}_effluent"] for name in LIMITS}
    moved = dict(zip(names(week.signals.actuators), week.outputs.T, strict=True))
    moved |= {"Qa": week.extras["Qa_pumped"], "KLa5": week.extras["KLa5"]}
    return Scores(
        eqi=float(outputs["pollution"].mean()),
        oci=aeration + pumping + mixing + 5 * sludge,
        aeration=aeration,
        pumping=pumping,
        mixing=mixing,
        sludge=sludge,
        means={name: float(np.average(values, weights=outputs["Q_effluent"])) for name, values in effluent.items()},
        percentiles={name: float(np.percentile(values, 95)) for name, values in effluent.items()},
        violations={name: _violation(values, LIMITS[name]) for name, values in effluent.items()},
        travel={
            name: Travel(float(x[:-1].mean()), float(np.abs(np.diff(x)).sum() / days), float(np.diff(x).std()))
            for name, x in moved.items()
        },
    )


def _violation(values: Floats, limit: float) -> Violation:
    above = values > limit
    return Violation(limit, float(100 * above.mean()), int((np.diff(above.astype(int), prepend=0) == 1).sum()))
