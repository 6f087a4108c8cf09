"""The reasons to refuse a model, each with the test that would cure it."""

from collections.abc import Iterator, Sequence

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.signals import Signals, names
from pidnn_kernel.verdict import Check
from pidnn_tuner.identification.logs import Record
from pidnn_tuner.identification.model import SensorModel

MIN_FIT = 50.0
LEAST_MOVE = 1.0
"""In percent of the actuator's span."""
MAX_CORRELATION = 0.98
MAX_FEEDBACK = 0.6
MAX_CLIPPED = 5.0
"""In percent of the samples."""
_PAST = 4


def judge(
    signals: Signals, records: Sequence[Record], models: Sequence[SensorModel], fit: dict[str, float], min_fit: float
) -> tuple[tuple[Check, ...], str]:
    """The checks, and the test to run if one failed."""
    count = len(signals.actuators)
    gains, margins = np.array([[(e.gain, e.margin) for e in m.elements[:count]] for m in models]).transpose(2, 0, 1)
    moves = np.max([np.ptp(record.inputs, axis=1) for record in records], axis=0)
    checks = [
        *(_fit(name, value, min_fit) for name, value in fit.items()),
        *(
            _movement(actuator.name, 100 * moves[j] / actuator.span, (margins < np.abs(gains))[:, j].any())
            for j, actuator in enumerate(signals.actuators)
        ),
    ]
    for sensor, model in zip(signals.sensors, models, strict=True):
        checks += _clipping(sensor.name, model, records)
    if len(moves) > 1:
        centred = np.hstack([record.inputs - record.inputs.mean(axis=1, keepdims=True) for record in records])
        moved = moves > 0
        checks.append(
            _independence(np.array(names((*signals.actuators, *signals.disturbances)))[moved], centred[moved])
        )
    checks += _feedback(signals, max(records, key=lambda record: record.inputs.shape[1]))
    # An integrating sensor's gain is a rate, so each row is scaled by its own size.
    sizes = np.linalg.norm(np.hypot(gains, margins) * models[0].input_scales[:count], axis=1, keepdims=True)
    scales = models[0].input_scales[:count] / (sizes + 1e-300)
    checks.append(_signs(signals, gains * scales, margins * scales))
    return tuple(checks), "" if all(check.passed for check in checks) else _next_test(signals, records, models)


def remarks(signals: Signals, records: Sequence[Record]) -> list[str]:
    """Readings that may be faults. Only the user can tell, so they refuse nothing."""
    notes = []
    for sensor, values in zip(signals.sensors, np.hstack([record.sensors for record in records]), strict=True):
        low, middle, high = np.quantile(values[:: len(values) // 5000 + 1], [0.05, 0.5, 0.95])
        if abs((wild := values[np.abs(values - middle).argmax()]) - middle) > 5 * (high - low) > 0:
            notes.append(
                f"{sensor.name} reads {wild:g}, far from its other values. If that is a fault, give --fault-codes"
            )
    return notes


def _clipping(sensor: str, model: SensorModel, records: Sequence[Record]) -> Iterator[Check]:
    """A sensor at the end of its range makes its gains too low. A plant that merely rests there fits its model."""
    values = np.concatenate([record.sensors[model.index] for record in records])
    for end in (values.min(), values.max()):
        if (share := 100 * float(np.mean(there := values == end))) > MAX_CLIPPED and _hits(values, end):
            errors = np.concatenate([model.follow(record) for record in records])[there] - end
            if np.sqrt(np.mean(errors**2)) > 0.01 * np.ptp(values):
                detail = f"it stops dead at {end:g}, so its gains come out too low. Keep it inside its range"
                name = f"time that {sensor} is clipped, %"
                yield Check(name=name, passed=False, value=share, limit=MAX_CLIPPED, detail=detail)


def _hits(values: Floats, end: float) -> bool:
    """Whether a sensor reaches `end` abruptly. One that settles there creeps in by its finest steps."""
    steps = np.abs(np.diff(values))
    arrivals = steps[(values[1:] == end) & (steps > 0)]
    return bool(len(arrivals) and np.median(arrivals) > max(2.5 * steps[steps > 0].min(), np.ptp(values) / 1000))


def _fit(sensor: str, fit: float, least: float) -> Check:
    detail = "" if fit >= least else "the inputs explain too little of it: noise, drift or something unlogged moves it"
    return Check(name=f"held-out fit of {sensor}, %", passed=fit >= least, value=fit, limit=least, detail=detail)


def _movement(actuator: str, move: float, seen: bool) -> Check:
    detail = "" if seen else "it barely moved beside the noise, or moves no sensor: none of its gains has a sure sign"
    detail = "it barely moved" if move < LEAST_MOVE else detail
    name = f"movement of {actuator}, % of span"
    return Check(name=name, passed=not detail, value=float(move), limit=LEAST_MOVE, detail=detail)


def _independence(inputs: Sequence[str], centred: Floats) -> Check:
    """The largest multiple correlation of one input with the others."""
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    inflation = np.diag(np.linalg.inv(unit @ unit.T + 1e-9 * np.eye(len(unit))))
    correlations = np.sqrt(np.clip(1 - 1 / inflation, 0, 1))
    together = [name for name, value in zip(inputs, correlations, strict=True) if value > MAX_CORRELATION]
    detail = f"{' and '.join(together)} moved together, so their effects cannot be told apart" if together else ""
    value = float(correlations.max(initial=0))
    return Check(name="correlation of inputs", passed=not together, value=value, limit=MAX_CORRELATION, detail=detail)


def _feedback(signals: Signals, record: Record) -> list[Check]:
    """With a loop in auto and a still set point, the best fit is the controller's inverse, with the wrong sign.

    So the sensors must not explain most of those changes in an actuator that the inputs' own past leaves open.
    An actuator that mostly stands still is not in auto.
    """
    moves, changes = np.diff(record.inputs[:, :20_000]), np.diff(record.sensors[:, :20_000])
    busy = np.flatnonzero(np.mean(moves[: len(signals.actuators)] != 0, axis=1) > 0.3)
    if not len(busy) or moves.shape[1] < 5 * _PAST * (len(moves) + len(changes)):
        return []

    def unexplained(*known: Floats) -> Floats:
        rows = np.vstack([*known, np.ones(moves.shape[1] - _PAST)])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
        own = moves[busy, _PAST:]
        errors = own - np.linalg.lstsq(rows @ rows.T, rows @ own.T)[0].T @ rows
        left: Floats = np.mean(errors**2 + 1e-9 * own**2, axis=1)
        return left

    past = [moves[:, _PAST - k : -k] for k in range(1, _PAST + 1)]
    seen = [changes[:, _PAST - k : -k or None] for k in range(_PAST + 1)]
    shares = (1 - unexplained(*past, *seen) / unexplained(*past)).clip(0)
    led = [signals.actuators[j].name for j in busy[shares > MAX_FEEDBACK]]
    cause = "so the log shows a controller, not the plant; or it acts within a sample, which looks the same"
    detail = f"{' and '.join(led)} followed the sensors, {cause}" if led else ""
    name = "share of moves due to feedback"
    return [Check(name=name, passed=not led, value=float(shares.max()), limit=MAX_FEEDBACK, detail=detail)]


def _signs(signals: Signals, gains: Floats, margins: Floats) -> Check:
    """Whether every gain matrix within the ranges has full rank: if not, integral action may push the wrong way.

    The spectral radius of |inverse| times the margins below 1 proves it. A weak cross gain may be of either sign.
    """
    left, sizes, right = np.linalg.svd(gains, full_matrices=False)
    inverse = np.abs((right.T / np.maximum(sizes, 1e-9)) @ left.T)
    doubt = float(np.abs(np.linalg.eigvals(inverse @ margins)).max())
    detail = ""
    if doubt >= 1:
        i, j = np.unravel_index((inverse.T * margins).argmax(), gains.shape)
        path = f"the gain from {signals.actuators[j].name} to {signals.sensors[i].name}"
        detail = f"the sign of {path} is uncertain"
        if margins[i, j] < abs(gains[i, j]):
            detail = f"the sign of a loop's gain with the others closed is uncertain, most through {path}"
    return Check(name="doubt in the gains' signs", passed=doubt < 1, value=doubt, limit=1.0, detail=detail)


def _next_test(signals: Signals, records: Sequence[Record], models: Sequence[SensorModel]) -> str:
    logged = sum(record.inputs.shape[1] for record in records)
    lag = min(max(model.lag + model.parameters[: len(model.margins)].min() for model in models), logged / 2)
    hold = max(lag, 5) * records[0].sample_time
    duration = max(12 * hold * len(signals.actuators), logged * records[0].sample_time)
    return (
        f"With the loops in manual, start from rest and move {', '.join(names(signals.actuators))} "
        f"independently, as far as is safe. Hold each level for about {float(f'{hold:.2g}'):g} {signals.time_unit}, "
        "and log for "
        f"{float(f'{duration:.2g}'):g} {signals.time_unit} or more. `pidnn excite` runs such a test. Log whatever "
        "else moves the sensors, and name it with --disturbances."
    )
