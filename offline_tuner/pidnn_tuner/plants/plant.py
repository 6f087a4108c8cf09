"""The one small protocol that tuning and testing need of a plant, and the plant that `load_plant` returns."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import checked, find_name
from pidnn_kernel.signals import names, nominals
from pidnn_tuner.brief.goals import Goals, ModelError, Structure
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.plants import references
from pidnn_tuner.plants.blocks.block import sample
from pidnn_tuner.plants.blocks.timescales import choose_sample_time, dead_times
from pidnn_tuner.plants.graph import GraphPlant
from pidnn_tuner.plants.linear import LinearPlant
from pidnn_tuner.plants.models.model import Model, RunningPlant
from pidnn_tuner.plants.rest.point import OperatingPoint as OperatingPoint
from pidnn_tuner.plants.rest.point import Request, put
from pidnn_tuner.plants.rest.trim import as_point, trim, with_nominals

Point: TypeAlias = OperatingPoint | str | None
Keys: TypeAlias = dict[str, Any]
Parameters: TypeAlias = Mapping[str, float] | None


class Plant(Protocol):
    """Engineering units in and out. A plant never clips its inputs, and adds no sensor noise."""

    def reset(self) -> Floats:
        """Go to rest at the nominal point, and return the measurements."""

    def step(self, actuators: ArrayLike, disturbances: ArrayLike | None = None) -> Floats:
        """Hold the inputs for one sample, and return the measurements at its end."""


class LoadedPlant:
    """A model with its signals, trimmed and ready to run, and what the user asks of a controller for it.

    `load_plant` and `make_plant` build one.

    Examples
    --------
    >>> plant = pidnn.load_plant("quadruple-tank")
    >>> levels = plant.reset()
    >>> levels = plant.step([3.5, 3.0])
    >>> plant.linearise().stable
    True
    """

    def __init__(
        self,
        model: Model,
        *,
        name: str,
        hash: str,
        sample_time: float | None,
        nominal: Mapping[str, float],
        operating_points: Mapping[str, Mapping[str, float]],
        goals: Goals,
        model_error: ModelError,
        structure: Structure,
        scenarios: Mapping[str, Scenario],
        folder: Path | None = None,
    ) -> None:
        self.name, self.source, self.hash, self.folder = name, model.source, hash, folder
        self.output_names, self.parameters = model.output_names, dict(model.parameters)
        self.gain_errors = model.gain_errors
        """[sensor][actuator]: the share by which each gain may be off, and 0 where the model does not say."""
        self._model, self._declared = model, (nominal, operating_points)
        if any(key.casefold() == "nominal" for key in operating_points):
            raise InputError(f"{self.source}: operating_points.nominal: this name is taken. Use another.")
        if sample_time is None and model.discrete_blocks:
            raise InputError(f"{self.source}: sample_time: missing. A model of this kind needs it.")
        self.signals = model.signals
        self._adopt(goals, model_error, structure, scenarios)
        self._prepare(sample_time)
        if not model.merges_modes and self.linearise().hides_unstable_mode:
            raise InputError(
                f"{self.source}: model: it has an unstable state that no input moves or no sensor sees, "
                "so no controller can hold it. Check the model, or add a sensor or an actuator."
            )

    def _adopt(self, goals: Goals, error: ModelError, structure: Structure, scenarios: Mapping[str, Scenario]) -> None:
        self.scenarios = {
            name: references.check_scenario(
                scenario, self.signals, ("nominal", *self._declared[1]), f"{self.source}: scenarios.{name}"
            )
            for name, scenario in scenarios.items()
        }
        self.goals = references.check_goals(goals, self.signals, tuple(scenarios), self.source)
        self.model_error = references.check_model_error(error, self._model)
        self.structure = references.check_structure(structure, self.signals, self.source)

    def _prepare(self, sample_time: float | None) -> None:
        model, p, (nominal, others) = self._model, self._values(None), self._declared
        signals = model.signals
        if sample_time is not None and not 0 < sample_time < math.inf:
            raise InputError(f"{self.source}: sample_time: must be a positive number, not {sample_time}")
        if model.deviations:
            nominal = dict(zip(names(signals.all), nominals(signals.all), strict=True))
            inputs = nominals(signals.actuators), nominals(signals.disturbances)
            first = OperatingPoint("nominal", np.zeros(0), *inputs, nominals(signals.sensors))
        else:
            first = trim(model, "nominal", nominal, p, sample_time)
        sample_time = sample_time or choose_sample_time(model.blocks(first, p, None), model.shape, len(first.actuators))
        if sample_time is None:
            raise InputError(f"{self.source}: sample_time: missing, and the model has no dynamics to choose it from")
        if model.deviations:
            first = trim(model, "nominal", nominal, p, sample_time)
        self.sample_time = float(sample_time)
        self.signals = with_nominals(signals, first)
        self.points = (first, *(trim(model, name, values, p, sample_time, first) for name, values in others.items()))
        self.graph = model.graph(self.points, self.model_error.parameters, sample_time)
        """None for an opaque plant."""
        self._linear: dict[tuple[OperatingPoint, bytes, float], LinearPlant] = {}

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(names(group)) for group in (self.signals.actuators, self.signals.sensors))
        return f"<plant {self.name}: {inputs} -> {outputs}, every {self.sample_time:g} {self.signals.time_unit}>"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_running"}

    @cached_property
    def _running(self) -> RunningPlant:
        return self.start()

    def reset(self) -> Floats:
        """Go to rest at the nominal point, and return the measurements."""
        return self._running.reset()

    def step(self, actuators: ArrayLike, disturbances: ArrayLike | None = None) -> Floats:
        """Hold the inputs for one sample, and return the measurements. Disturbances default to nominal."""
        return self._running.step(actuators, disturbances)

    @property
    def outputs(self) -> Floats:
        """The unmeasured outputs after the last step, in the order of `output_names`."""
        return self._running.outputs

    def start(self, point: Point = None, parameters: Parameters = None, noise_seed: int | None = None) -> RunningPlant:
        """An independent copy, at rest at `point`. A `noise_seed` turns on the model's noise inputs."""
        rest, p = self.rest(point, parameters), self._values(parameters)
        if self.graph is None:
            return self._model.start(rest, p, self.sample_time)
        return GraphPlant(self.graph, rest, p, noise_seed)

    def rest(self, point: Point = None, parameters: Parameters = None) -> OperatingPoint:
        """An operating point, trimmed again for other `parameters`: at the same inputs if it can rest there."""
        if not isinstance(point, OperatingPoint):
            known = {known.name: known for known in self.points}
            point = known[find_name(point or "nominal", known, self.source, "operating point")]
        p = self._values(parameters)
        if np.array_equal(p, self._values(None)):
            return point
        for count in (0, len(point.actuators)):
            request = Request(point.inputs, np.arange(len(point.inputs)) < count, point.measurements, point.state)
            if found := self._model.rest(request, p, self.sample_time):
                return as_point(point.name, found, len(point.actuators))
        raise InputError(f"{self.source}: no rest point near '{point.name}' with {parameters}. Narrow the ranges.")

    def _values(self, parameters: Parameters) -> Floats:
        changed = {key: value for key, value in (parameters or {}).items() if self.parameters.get(key) != value}
        values = self.parameters | references.check_parameters(changed, self._model, f"{self.source}: parameters")
        return np.array(list(values.values()), dtype=np.float64)

    def linearise(
        self, point: Point = None, *, parameters: Parameters = None, gains: ArrayLike = 1.0, delays: float = 1.0
    ) -> LinearPlant:
        """The sampled linear model at `point`, in scaled units.

        `gains` is one factor on every actuator's gains, or one for each [sensor][actuator]. `delays` is a factor
        on every dead time.
        """
        p, model = self._values(parameters), self._model
        key = (self.rest(point), p.tobytes(), delays)
        if key not in self._linear:
            blocks = model.blocks(self.rest(point, parameters), p, self.sample_time)
            blocks = [replace(block, delays=block.delays * delays) for block in blocks]
            sampled = [sample(block, self.sample_time, discrete=model.discrete_blocks) for block in blocks]
            if len(self._linear) > 100:
                self._linear.clear()
            self._linear[key] = LinearPlant(sampled, self.sample_time, dead_times(blocks, model.shape))
        factors = np.broadcast_to(np.asarray(gains, dtype=np.float64), self.gain_errors.shape)
        return self._linear[key] if (factors == 1).all() else self._linear[key].with_gains(factors)

    def steady_state(self, actuators: ArrayLike, disturbances: ArrayLike | None = None) -> Floats | None:
        """The sensors at rest with these inputs, or None if the plant has no rest point there."""
        point = self.points[0]
        inputs, count = point.inputs, len(point.actuators)
        put(inputs[:count], actuators, "actuators")
        put(inputs[count:], point.disturbances if disturbances is None else disturbances, "disturbances")
        request = Request(inputs, np.zeros(len(inputs), dtype=bool), point.measurements, point.state)
        found = self._model.rest(request, self._values(None), self.sample_time)
        return None if found is None else found.sensors

    def rest_at(self, sensors: ArrayLike, near: ArrayLike | None = None) -> OperatingPoint | None:
        """The rest point nearest to these sensor values (NaN for any), whatever the actuators' limits.

        Spare actuators stay close to the values `near`, by default the nominal ones.
        """
        point, wanted = self.points[0], np.empty(len(self.signals.sensors))
        inputs, count = point.inputs, len(point.actuators)
        put(wanted, sensors, "sensors")
        put(inputs[:count], point.actuators if near is None else near, "near")
        request = Request(inputs, np.arange(len(inputs)) < count, wanted, point.state)
        found = self._model.rest(request, self._values(None), self.sample_time)
        return None if found is None else as_point("set points", found, len(point.actuators))

    @property
    def is_linear(self) -> bool:
        """Whether the model is a transfer matrix or a state-space model."""
        return self._model.deviations

    @property
    def discrete(self) -> bool:
        """Whether the model holds only at its own sample time."""
        return self._model.discrete

    def resampled(self, sample_time: float) -> Self:
        """The same plant at another sample time."""
        if math.isclose(sample_time, self.sample_time, rel_tol=1e-12):
            return self
        if self.discrete:
            raise InputError(
                f"{self.source}: the model is discrete and holds only at its sample_time of {self.sample_time:g}, "
                f"not at {sample_time:g}"
            )
        other = copy.copy(self)
        other._prepare(sample_time)
        return other

    def replace(
        self,
        *,
        goals: Goals | Keys | None = None,
        model_error: ModelError | Keys | None = None,
        structure: Structure | Keys | None = None,
        scenarios: Mapping[str, Scenario | Keys] | None = None,
    ) -> Self:
        """The same plant, with other demands on its controller.

        Each takes the place of that whole table of a plant file, and may be a dict of its keys.
        """
        other, source = copy.copy(self), self.source
        other._adopt(
            self.goals if goals is None else checked(goals, Goals, source, "goals"),
            self.model_error if model_error is None else checked(model_error, ModelError, source, "model_error"),
            self.structure if structure is None else checked(structure, Structure, source, "structure"),
            self.scenarios if scenarios is None else checked(scenarios, dict[str, Scenario], source, "scenarios"),
        )
        if other.model_error.parameters != self.model_error.parameters:
            other.graph = self._model.graph(self.points, other.model_error.parameters, self.sample_time)
        return other
