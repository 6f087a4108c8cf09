"""Starting points: PID gains fitted by least squares to invert the plant, at a range of speeds."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pidnn_kernel.arrays import Bools, Complexes, Floats, Ints
from pidnn_kernel.law.antiwindup import Pairing, choose_pairing
from pidnn_kernel.law.weights import D, I
from pidnn_tuner.analysis.gains import response_time, typical_frequency, user_pairing
from pidnn_tuner.plants.linear import LinearPlant
from pidnn_tuner.tuning.margins import Margins
from pidnn_tuner.tuning.regulators import imitate_regulators
from pidnn_tuner.tuning.space import Space, make_space
from pidnn_tuner.tuning.structure import free_gains, paired_gains

_DERIVATIVE_FILTER = 0.1
"""Of a start, in units of one over its crossover frequency."""


@dataclass(frozen=True, eq=False)
class Start:
    space: Space
    """Centred on the fastest start that meets the frequency goals, and scaled for its speed."""
    vectors: Floats
    """That start, then the others that are most like it."""
    speed: float
    """In radians per sample."""
    miss: tuple[int, float]
    """The first vector's unstable loops, and how far it is from the frequency goals."""
    time: float
    """How long it takes to follow a set point."""


def choose_start(margins: Margins) -> Start:
    plant, linear = margins.plant, margins.cases[0].linear
    free = free_gains(plant, linear)
    start, paired = _fitted_start(margins, free, free), free & paired_gains(plant, linear)
    if (paired == free).all() or (paired[:, I].any(-1) != free[:, I].any(-1)).any():
        return start
    # The inverse of an ill-conditioned plant bears no gain error. Single loops do, and may then be far faster.
    loops = _fitted_start(margins, free, paired)
    better = loops.miss <= start.miss and (loops.time < start.time or start.miss[0] > 0)
    return loops if better and not loops.miss[0] else start


def _fitted_start(margins: Margins, free: Bools, used: Bools) -> Start:
    """The best of the fits with only the gains `used`, in the space of all that are `free`."""
    plant, linear = margins.plant, margins.cases[0].linear
    actuators = free.shape[-1]
    outputs, speeds = _fit(margins, used)
    if linear.unstable_poles and not used[:, I].any(-1).all():
        more, their_speeds = imitate_regulators(linear, used, np.unique(speeds))
        outputs, speeds = np.concatenate([outputs, more]), np.concatenate([speeds, their_speeds])
    if linear.unstable_poles:
        # The gains that hold an unstable plant lie in a narrow window, which integral action narrows further.
        factors = np.array([[gain, gain * reset, gain] for gain in (1, 0.6, 0.8, 1.25, 1.6) for reset in (1, 0.1)])
        outputs, speeds = np.concatenate(outputs * factors[:, None, None, :, None]), np.tile(speeds, len(factors))
    lags = _DERIVATIVE_FILTER / speeds
    diagonal = Pairing(np.zeros(actuators, dtype=np.int64), np.zeros(actuators, dtype=bool))
    space = make_space(plant, linear, free, np.zeros(free.shape), speeds.min(), diagonal)
    rows = space.rows(space.vectors(outputs, lags))
    unstable, worst = margins.worst(rows)
    order = np.lexsort((np.maximum(worst, 0), unstable))
    good = order[: max(1, ((unstable == 0) & (worst <= 0)).sum())]
    times = np.concatenate([margins.response_times(part) for part in np.array_split(rows[good], len(good) // 8 + 1)])
    chosen = good[times.argmin()]
    speed = min(max(plant.sample_time / times.min(), speeds[chosen] / 3), 0.7)
    if unstable[chosen]:
        speed = typical_frequency(linear, actuators) * plant.sample_time

    pairing = choose_pairing(np.moveaxis(outputs[chosen], 0, -1), user_pairing(plant), margin=0.1)
    space = make_space(plant, linear, free, outputs[chosen], speed, pairing)
    distance = np.abs(np.log(speeds / speeds[chosen])) + 3 * np.maximum(worst, 0) + 10 * unstable
    distance[chosen] = -1
    nearest = np.argsort(distance, kind="stable")
    miss = int(unstable[chosen]), max(float(worst[chosen]), 0)
    return Start(space, space.vectors(outputs[nearest], lags[nearest]), float(speed), miss, float(times.min()))


def _fit(margins: Margins, free: Bools) -> tuple[Floats, Floats]:
    """Output weights, [start][sensor][P, I, D][actuator], and each start's crossover in radians per sample.

    Each aims at the same loop for every sensor, an integrator behind that sensor's dead time, with no coupling.
    A second integrator suits plants that are slow or integrate. For an unstable plant there are also loops that
    keep its unstable poles, since a controller that cancels one cannot hold it.
    """
    plant, linear = margins.plant, margins.cases[0].linear
    sensors, _, actuators = free.shape
    rows = np.flatnonzero(free[:, I].any(-1))
    delays = linear.delays[rows, :actuators].mean(1) / plant.sample_time + 0.5
    slowest = 0.02 * plant.sample_time / response_time(linear, actuators)
    fastest = min(0.7, 2 / max(linear.delays[:, :actuators].min(1).max() / plant.sample_time, 1e-9))
    speeds = np.geomspace(slowest, fastest, round(5 * np.log10(fastest / slowest)) + 2)
    nominal = [index for index, case in enumerate(margins.cases) if case.nominal]
    groups: dict[bytes, list[int]] = {}
    for s in rows.tolist():
        groups.setdefault(free[s].tobytes(), []).append(s)

    starts, crossovers = [], []
    mixes = [np.broadcast_to(np.eye(len(rows)), (len(nominal), len(margins.angles), len(rows), len(rows)))]
    if any(margins.cases[case].linear.unstable_poles for case in nominal):
        mixes.append(np.stack([_all_pass(margins.cases[c].linear, rows, actuators, margins.angles) for c in nominal]))
    shapes = product(speeds, ((0, 30), (0.25, 30), (0.2, 3)), sorted({False, bool(free[:, D].any())}), mixes)
    for speed, (second, width), derivative, mix in shapes:
        band = np.flatnonzero((margins.angles > speed / width) & (margins.angles < 3 * speed))[::2]
        s_values = 1j * margins.angles[band]
        change = -np.expm1(-s_values)
        pole = _DERIVATIVE_FILTER / (_DERIVATIVE_FILTER + speed)
        neurons = np.column_stack([change**0, 1 / change, derivative * change * (1 - pole) / (1 - pole * (1 - change))])
        wanted = (speed / s_values * (1 + second * speed / s_values))[:, None] * np.exp(-np.outer(s_values, delays))
        weight = 1 / (1 + np.abs(wanted[:, :1]))
        responses = np.stack([margins.responses(case)[band][:, rows] for case in nominal])
        # [case][frequency][row][neuron][actuator]
        design = responses[..., None, :] * (neurons * weight)[:, None, :, None]
        start = np.zeros((sensors, 3, actuators))
        for members in groups.values():
            own = rows[:, None] == members
            # A controller that cannot decouple should not be slowed down by the attempt.
            heed = np.where(own.any(1) | free[members[0], I].all(), 1, 0.2)
            matrix = (design * heed[:, None, None])[..., free[members[0]]]
            target = (mix[:, band] * (wanted * weight)[:, None]) @ own
            solution = _solve(matrix.reshape(-1, matrix.shape[-1]), target.reshape(-1, len(members)), free[members[0]])
            for s, column in zip(members, solution.T, strict=True):
                start[s][free[s]] = column
        starts.append(start)
        crossovers.append(speed)
    return np.array(starts), np.array(crossovers)


def _all_pass(linear: LinearPlant, rows: Ints, actuators: int, angles: Floats) -> Complexes:
    """The factor of the plant that has unit gain and all its unstable poles: [angle][row][row].

    Each pole p adds (s + conj p) / (s - p) in the direction of the sensors in which it shows.
    """
    poles = np.log(linear.poles[np.argsort(-np.abs(linear.poles))[: linear.unstable_poles]])
    # Beside each pole, the response is all but that pole's residue.
    s_values = np.concatenate([poles * (1 + 1e-4), 1j * angles])[:, None, None]
    residues = linear.response(np.exp(s_values[: len(poles)]))[:, rows, :actuators]
    factor = np.tile(np.eye(len(rows), dtype=np.complex128), (len(s_values), 1, 1))
    for k, pole in enumerate(poles):
        direction = np.linalg.svd(np.linalg.solve(factor[k], residues[k]))[0][:, :1]
        factor += 2 * pole.real / (s_values - pole) * factor @ (direction * direction.conj().T)
    return factor[len(poles) :]


def _solve(matrix: Complexes, target: Complexes, free: Bools) -> Floats:
    """Real least squares. One scale for each neuron makes redundant actuators share the work evenly."""
    neuron = np.nonzero(free)[0]
    sizes = np.sqrt(np.bincount(neuron, (np.abs(matrix) ** 2).sum(0)))[neuron]
    scaled = matrix / np.maximum(sizes, 1e-300)
    solution = np.linalg.lstsq(np.vstack([scaled.real, scaled.imag]), np.vstack([target.real, target.imag]), 1e-7)[0]
    return np.asarray(solution / np.where(sizes > 0, sizes, np.inf)[:, None])
