"""First guesses that a local search would not find: dead times, resonances, and the drift."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.fft import irfft, rfft
from numpy.lib.stride_tricks import sliding_window_view

from pidnn_kernel.arrays import Floats
from pidnn_tuner.identification.families import Mode
from pidnn_tuner.identification.fitting import solve
from pidnn_tuner.identification.problem import Pace, Run
from pidnn_tuner.identification.terms import Response

_HORIZON = 12


def grid_search(runs: Sequence[Run], longest: int, resting: bool) -> tuple[Pace, Floats]:
    """Each input's best lag and dead time, one input at a time, and the errors that are left."""
    lags = np.geomspace(0.7, longest, 9)
    sensor = np.concatenate([run.sensor for run in runs])
    length, reach = len(sensor), max(longest // 5, 1)
    responses = np.array(
        [
            np.hstack([[Response("lag", 0, [math.log(lag)], u).rows[0] for u in run.inputs] for run in runs])
            for lag in lags
        ]
    )
    if not resting:  # An integrator that is out of balance ramps, which the high-pass has turned into a constant.
        sensor -= sensor.mean()
        responses -= responses.mean(axis=-1, keepdims=True)
    size = -(-(length + reach) // 256) * 256
    spectra = rfft(responses, size).conj()
    energies = np.cumsum(responses**2, axis=-1)[..., : -reach - 1 : -1] + 1e-12
    # A long dead time must earn its place: among many, one fits by chance, or a period late.
    handicap, ridge = 1 + 0.1 * np.sqrt(np.arange(reach) / reach), 1e-9 * np.eye(len(runs[0].inputs))

    def left(columns: Floats) -> tuple[Floats, Floats]:
        weights = solve(columns @ columns.T + ridge, columns @ sensor)
        return weights, sensor - weights @ columns

    shared = int(np.argmin([np.var(left(columns)[1]) for columns in responses]))
    columns = responses[shared].copy()
    chosen, delays = np.full(len(columns), shared), np.zeros(len(columns))
    weights, errors = left(columns)
    settled = 0
    for j in list(range(len(columns))) * 3:
        own = errors + weights[j] * columns[j]
        unexplained = own @ own - irfft(spectra[:, j] * rfft(own, size), size)[:, :reach] ** 2 / energies[:, j]
        unexplained *= handicap
        lag, delay = divmod(int(unexplained.argmin()), reach)
        if unexplained[lag, delay] < (1 - min(20 / length, 0.1)) * (errors @ errors):
            chosen[j], delays[j], settled = lag, delay, 0
            columns[j] = np.append(np.zeros(delay), responses[lag, j, : length - delay])
            weights, errors = left(columns)
        elif (settled := settled + 1) == len(columns):
            break
    main = np.argmax(weights**2 * np.sum(columns**2, axis=1))
    return Pace(float(lags[chosen[main]]), lags[chosen], delays), errors


def drift_memory(errors: Floats, shortest: float) -> float:
    """The time constant of the high-pass that best whitens `errors`, taken as noise plus a random walk (Whittle).

    It is at least `shortest`, so that the fit never rests on the quickest changes alone.
    """
    power = np.abs(rfft(np.append(errors, errors[::-1]))[1:-1]) ** 2  # mirrored, so that the ends do not jump
    walk = 2 - 2 * np.cos(np.pi * np.arange(1, len(errors)) / len(errors))
    poles = np.exp(-1 / np.geomspace(min(shortest, len(errors) / 4), len(errors) / 4, 10))

    def misfit(pole: float) -> float:
        spectrum = pole + (1 - pole) ** 2 / walk
        return float(np.log((power / spectrum).sum() + 1e-300) + np.log(spectrum).sum() / len(walk))

    return -1 / math.log(min(poles, key=misfit))


def subspace_modes(run: Run, delays: Floats, stride: int) -> list[Mode] | None:
    """Two pairs of poles, from the states that best predict the sensor's future from the past (N4SID)."""
    length = len(run.sensor) // stride * stride
    inputs = [np.append(np.zeros(round(d)), u)[:length] for d, u in zip(delays, run.inputs, strict=True)]
    signals = np.array([*inputs, run.sensor[:length]]).reshape(len(inputs) + 1, -1, stride).mean(axis=2)
    if signals.shape[1] < 4 * _HORIZON * len(signals):
        return None
    windows = sliding_window_view(signals, 2 * _HORIZON, axis=1).transpose(0, 2, 1)
    past, future = np.concatenate(windows[:, :_HORIZON]), np.concatenate(windows[:, _HORIZON:])
    known = np.vstack((past, future[:-_HORIZON]))
    gram = known @ known.T
    predictor = np.linalg.solve(gram + 1e-9 * (1 + gram.trace()) * np.eye(len(gram)), known @ future[-_HORIZON:].T)
    predicted = predictor[: len(past)].T @ past
    observability = np.linalg.eigh(predicted @ predicted.T)[1][:, -4:]
    poles = np.linalg.eigvals(np.linalg.lstsq(observability[:-1], observability[1:])[0]).astype(complex)
    rates = (np.log(np.clip(np.abs(poles), 1e-3, 0.999)) + 1j * np.angle(poles) * (poles.imag != 0)) / stride
    real = np.sort(rates[rates.imag == 0])
    pairs = [(rate, rate.conjugate()) for rate in rates[rates.imag > 0]] + list(real.reshape(-1, 2))
    lags = [abs(p * q) ** -0.5 for p, q in pairs]
    return [Mode("lead", (lag, -(p + q).real * lag / 2)) for lag, (p, q) in zip(lags, pairs, strict=True)]
