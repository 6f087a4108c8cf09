"""The search space: a vector in which a change of 1 in any direction changes the loop by about its own size."""

from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from pidnn_kernel.arrays import Bools, Complexes, Floats
from pidnn_kernel.law.antiwindup import Pairing, tracking_matrix
from pidnn_kernel.law.law import Law, Precision
from pidnn_kernel.law.weights import D, I, P, Weights
from pidnn_kernel.signals import Signals, names
from pidnn_tuner.plants.linear import LinearPlant
from pidnn_tuner.plants.plant import LoadedPlant

_LARGEST_SETPOINT_WEIGHT = 2.0


@dataclass(frozen=True, eq=False)
class Group:
    """Values of one kind. Those that are not free keep their start."""

    start: Floats
    free: Bools
    low: float = -np.inf
    high: float = np.inf


@dataclass(eq=False)
class Space:
    """Gains are `centre` plus a step along directions that the plant's inverse has made equally strong."""

    signals: Signals
    sample_time: float
    centre: Floats
    directions: Floats
    """[sensor][neuron][actuator][direction]."""
    feedforward_directions: Floats
    longest_filter: float
    bias_ranges: Floats
    groups: dict[str, Group]
    pairing: Pairing
    low: Floats = field(init=False)
    high: Floats = field(init=False)

    def __post_init__(self) -> None:
        groups = self.groups.values()
        counts = [group.free.sum() for group in groups]
        self.low = np.repeat([group.low for group in groups], counts)
        self.high = np.repeat([group.high for group in groups], counts)

    @property
    def gain_count(self) -> int:
        """The first this many entries of a vector are gains."""
        return int(self.groups["gains"].free.sum())

    def with_quick_derivatives(self, speed: float) -> Floats:
        """Upper bounds that keep the derivative filters well above a crossover of `speed` radians per sample."""
        groups = self.groups
        filters = np.repeat([name == "derivative filter" for name in groups], [g.free.sum() for g in groups.values()])
        return np.where(filters, min(np.log1p(0.04 / speed) / self.longest_filter, 1), self.high)

    def laws(self, vectors: Floats) -> tuple[Law, Floats]:
        """A batch of laws, and how far each moves the set points."""
        values, first = {}, 0
        for name, group in self.groups.items():
            values[name] = np.repeat(group.start[None], len(vectors), axis=0)
            values[name][:, group.free] = vectors[:, first : (first := first + group.free.sum())]
        inputs = np.empty((*values["gains"].shape[:3], 2))
        inputs[..., 1], inputs[:, :, I, 0] = -1, 1
        inputs[:, :, P, 0], inputs[:, :, D, 0] = np.moveaxis(values["setpoint weights"], -1, 0)
        # Not a matrix product: BLAS would round a row differently in batches of different sizes.
        output = self.centre + (self.directions * values["gains"][..., None, :]).sum(-1)
        feedforward = (self.feedforward_directions * values["feedforward"][..., None, :]).sum(-1)
        weights = Weights(
            inputs,
            output,
            feedforward,
            tracking_matrix(np.moveaxis(output, 1, -1), self.pairing),
            *(self.sample_time * np.expm1(values[f"{kind} filter"] * self.longest_filter) for kind in _FILTERS),
        )
        low, high = self.bias_ranges
        shifts = np.where(self.groups["biases"].free, low + values["biases"] * (high - low) - self.signals.setpoints, 0)
        return Law(self.signals, self.sample_time, weights, tuple(self.pairing.loops.tolist())), shifts

    def vectors(self, outputs: Floats, lags: Floats) -> Floats:
        """Where these output weights lie, with these derivative filters in samples."""
        gains = (np.linalg.pinv(self.directions) @ (outputs - self.centre)[..., None])[..., 0]
        filters = np.minimum(np.log1p(lags) / self.longest_filter, 1)[:, None]
        given = {"gains": gains, "derivative filter": filters}
        parts = [
            np.broadcast_to(given.get(name, group.start), (len(lags), *group.free.shape))[:, group.free]
            for name, group in self.groups.items()
        ]
        return np.concatenate(parts, axis=1)

    def rows(self, vectors: Floats, sample_time: float | None = None) -> Floats:
        """As the engine takes them. At another `sample_time` they have the same Kp, Ki, Kd and filters."""
        laws, shifts = self.laws(vectors)
        if sample_time and sample_time != self.sample_time:
            ratio, weights = sample_time / self.sample_time, laws.weights
            output = weights.output * np.array([[1], [ratio], [1 / ratio]])
            weights = replace(weights, output=output, tracking=weights.tracking * ratio)
            laws = replace(laws, sample_time=sample_time, weights=weights)
        return np.concatenate([laws.table(), shifts], axis=1)

    def law(self, vector: Floats, precision: Precision = "float64") -> Law:
        laws, shifts = self.laws(vector[None])
        biased = self.groups["biases"].free
        sensors = tuple(
            msgspec.structs.replace(s, setpoint=float(np.clip(s.target + shift, s.min, s.max))) if bias else s
            for s, shift, bias in zip(self.signals.sensors, shifts[0], biased, strict=True)
        )
        biases = tuple(name for name, bias in zip(names(sensors), biased, strict=True) if bias)
        signals = msgspec.structs.replace(self.signals, sensors=sensors)
        return Law(signals, self.sample_time, laws.weights[0], laws.pairing, precision, biases=biases)


_FILTERS = ("sensor", "derivative", "disturbance")


def make_space(
    plant: LoadedPlant, linear: LinearPlant, free: Bools, centre: Floats, speed: float, pairing: Pairing
) -> Space:
    """Around the output weights `centre`, for a loop that crosses over at `speed` radians per sample."""
    signals, structure = plant.signals, plant.structure
    sensors, _, actuators = free.shape
    angles = np.minimum(speed * np.array([1, 0.5, 3]), 2)
    responses = linear.response(np.exp(1j * angles))
    # For each neuron, the weight that gives a loop gain of the usual size at its own frequency on a unit plant.
    sizes = np.array([1, speed, 0.4 / angles[D]])
    directions, moving = np.zeros((sensors, 3, actuators, actuators)), np.zeros_like(free)
    for s, n in zip(*np.nonzero(free.any(-1)), strict=True):
        count = free[s, n].sum()
        directions[s, n, free[s, n], :count] = _inverse(responses[n][:, :actuators][:, free[s, n]]) * sizes[n]
        moving[s, n, :count] = True

    measured = [actuators + k for k, disturbance in enumerate(signals.disturbances) if disturbance.measured]
    effects = np.linalg.norm(responses[I][:, measured], axis=0)
    # On steps, a filter slower than the loop only leads the search astray. A user's scenario may want one.
    longest = np.log1p((10 if plant.goals.scenarios else 0.25) / speed)
    biases = np.array([structure.biases.get(s.name, (s.target, s.target)) for s in signals.sensors]).T
    bias_start = np.clip((signals.setpoints - biases[0]) / np.maximum(biases[1] - biases[0], 1e-300), 0, 1)
    acts, differentiates = free.sum((1, 2)) > 0, free[:, D].sum(-1) > 0
    weighted = np.column_stack([free[:, P].any(-1), differentiates]) & structure.setpoint_weights
    fed = np.full(len(measured), structure.feedforward)
    groups = {
        "gains": Group(np.zeros(free.shape), moving),
        "feedforward": Group(np.zeros((len(measured), actuators)), np.repeat(fed[:, None], actuators, axis=1)),
        "setpoint weights": Group(np.where(weighted, [0.8, 0.3], 1), weighted, 0, _LARGEST_SETPOINT_WEIGHT),
        "sensor filter": Group(np.zeros(sensors), acts & structure.filters, 0, 1),
        "derivative filter": Group(np.zeros(sensors), differentiates & structure.filters, 0, 1),
        "disturbance filter": Group(np.zeros(len(measured)), fed & structure.filters, 0, 1),
        "biases": Group(bias_start, biases[0] < biases[1], 0, 1),
    }
    feedforward_directions = _inverse(responses[I][:, :actuators]) * effects[:, None, None]
    return Space(
        signals, plant.sample_time, centre, directions, feedforward_directions, longest, biases, groups, pairing
    )


def _inverse(response: Complexes) -> Floats:
    """Columns of actuator moves that each move the sensors by 1, at right angles to one another.

    A move that the sensors barely see is given the size of the weakest useful one.
    """
    _, strengths, moves = np.linalg.svd(np.vstack([response.real, response.imag]))
    floor = max(strengths[min(response.shape) - 1], 1e-6 * strengths[0]) or 1.0
    strengths = np.maximum(np.append(strengths, np.zeros(len(moves) - len(strengths))), floor)
    # The decomposition's signs are arbitrary; this product is not, so neither is the search.
    return np.asarray(moves.T / strengths @ moves)
