"""A running controller: the C kernel with its parameters and its state."""

import os
import struct
from collections.abc import Mapping, Sequence
from enum import IntFlag
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from pidnn_kernel import __version__
from pidnn_kernel._law import ffi, lib
from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import CheckError, InputError
from pidnn_kernel.files.controller_file import Origin, law_hash, read_controller, write_controller
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.files.schema import checked, find_name
from pidnn_kernel.law.bare import law_from_weights, weights_from_gains
from pidnn_kernel.law.law import Law, Precision
from pidnn_kernel.law.weights import D, I, P
from pidnn_kernel.signals import Signal, Signals, names, nominals, spans
from pidnn_kernel.verdict import Verdict

Mode: TypeAlias = Literal["auto", "manual", "tracking"]
MODES: tuple[Mode, ...] = get_args(Mode)


class Status(IntFlag):
    """What happened in the last step. The values are those of `pidnn.h`."""

    BAD_SAMPLE = 1
    TRIPPED = 2
    LIMITED = 4
    IGNORED = 8


class Controller:
    """A PID neural network, executed by the C kernel. It starts at rest at the nominal point.

    Attributes
    ----------
    law : Law
        Its parameters.
    verdict : Verdict or None
        The result of its checks, from `tune` or `analyze`.
    origin : Origin
        What produced it.

    Examples
    --------
    >>> controller = Controller.from_gains(2.0, 0.5, sample_time=0.1)
    >>> controller.step([1.0], [0.0])
    array([2.05])
    """

    def __init__(
        self,
        law: Law,
        verdict: Verdict | None = None,
        origin: Origin | None = None,
        source: str = "controller",
    ) -> None:
        if not isinstance(law, Law):
            raise InputError("make a Controller with Controller.load, from_gains or from_weights, or with pidnn.tune")
        law.check()
        signals = law.signals
        sensors, actuators, measured = len(signals.sensors), len(signals.actuators), len(signals.measured)
        self.binding = binding = ffi.new("pidnn_binding *")
        binding.sensors, binding.actuators, binding.disturbances = sensors, actuators, measured
        self._setpoints = np.frombuffer(ffi.buffer(binding.setpoints), count=sensors)
        self._measurements = np.frombuffer(ffi.buffer(binding.measurements), count=sensors)
        self._measured = np.frombuffer(ffi.buffer(binding.measured), count=measured)
        self._outputs = np.frombuffer(ffi.buffer(binding.outputs), count=actuators)
        self._measured_signals = signals.measured
        self._views: tuple[Any, Any] = (self._setpoints.data, self._measurements.data)
        self._pack = struct.Struct(f"{sensors}d").pack_into
        self._install(law, verdict, origin or Origin(version=__version__), source)
        self.reset()

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a controller file."""
        return cls(*read_controller(path), source=str(path))

    def save(self, path: PathLike) -> None:
        """Write a controller file, atomically. It holds the parameters, not the state."""
        write_controller(path, self.law, self.verdict, self.origin)

    @classmethod
    def from_weights(
        cls,
        input_weights: ArrayLike,
        output_weights: ArrayLike,
        *,
        sample_time: float = 1.0,
        precision: Precision = "float64",
    ) -> Self:
        """The law of Ye and Li (2016), without filters, limits or scaling.

        `input_weights` is [sensor][P, I, D][set point, measurement], and `output_weights` is
        [sensor][P, I, D][actuator].
        """
        return cls(law_from_weights(input_weights, output_weights, sample_time, precision))

    @classmethod
    def from_gains(
        cls,
        kp: ArrayLike,
        ki: ArrayLike,
        kd: ArrayLike = 0.0,
        sample_time: float = 1.0,
        *,
        derivative_filter: ArrayLike = 0.0,
        sensor_filter: ArrayLike = 0.0,
        p_setpoint_weight: ArrayLike = 1.0,
        d_setpoint_weight: ArrayLike = 1.0,
        signals: Signals | None = None,
        precision: Precision = "float64",
    ) -> Self:
        """An existing PID, `kp + ki / s + kd s / (1 + derivative_filter s)`, by backward differences.

        Gains are [actuator][sensor], in engineering units and the plant's time unit. Without `signals`
        it has no limits, until it meets a plant in `simulate` or `analyze` and takes that plant's.
        """
        weights = weights_from_gains(kp, ki, kd, sample_time, p_setpoint_weight, d_setpoint_weight)
        law = law_from_weights(*weights, sample_time, precision, sensor_filter, derivative_filter)
        return cls(law if signals is None else law.on(checked(signals, Signals, "signals")))

    def step(self, setpoints: Any, measurements: Any, disturbances: Any = None) -> Floats:
        """Take one sample and return the outputs, as a new array. All are in engineering units.

        `disturbances` are the measured ones. They keep their last values, at first nominal, if left out.
        Each is in the order of the signals, or a dict or pandas Series with their names.
        """
        r, y = self._views
        try:
            # The quickest exact copies: anything of another length or type raises.
            if type(setpoints) is np.ndarray:
                r[:] = setpoints
            elif type(setpoints) is list or type(setpoints) is tuple:
                self._pack(r, 0, *setpoints)
            else:
                _fill(self._setpoints, setpoints, "setpoints", self.signals.sensors)
            if type(measurements) is np.ndarray:
                y[:] = measurements
            elif type(measurements) is list or type(measurements) is tuple:
                self._pack(y, 0, *measurements)
            else:
                _fill(self._measurements, measurements, "measurements", self.signals.sensors)
        except (TypeError, ValueError, struct.error):
            _fill(self._setpoints, setpoints, "setpoints", self.signals.sensors)
            _fill(self._measurements, measurements, "measurements", self.signals.sensors)
        if disturbances is not None:
            _fill(self._measured, disturbances, "disturbances", self._measured_signals)
        self.kernel_step(self.binding)
        return self._outputs.copy()

    def reset(self) -> None:
        """Go to rest at the nominal point, all in auto. On a running plant, follow it with `start`."""
        self.binding.modes = bytes(len(self._outputs))
        self._measured[:] = nominals(self.signals.measured)
        self._command(self.binding, lib.PIDNN_DO_RESET)

    def start(self, outputs: ArrayLike | Mapping[str, float]) -> None:
        """Take over without a bump: the next good sample returns the actuators' present `outputs`."""
        present = np.empty_like(self._outputs)
        _fill(present, outputs, "outputs", self.signals.actuators)
        if not np.isfinite(present).all():
            raise InputError(f"outputs: cannot start from {present.tolist()}. Give finite values.")
        self._outputs[:] = present
        self._command(self.binding, lib.PIDNN_DO_START)

    def set_mode(self, actuator: str | int, mode: Mode, value: float | None = None) -> None:
        """Set an actuator's mode. `value` is the manual value or the read-back; by default its output."""
        known = names(self.signals.actuators)
        if isinstance(actuator, str):
            actuator = known.index(find_name(actuator, known, self.source, "actuator"))
        if not 0 <= actuator < len(known):
            raise InputError(f"{self.source}: no actuator {actuator}; there are {len(known)}, counted from 0")
        self.binding.modes[actuator] = MODES.index(find_name(mode, MODES, self.source, "mode"))
        self.binding.values[actuator] = self._outputs[actuator] if value is None else value

    def trip(self) -> None:
        """Go to the safe values at the next step, and stay there until `resume`."""
        self._command(self.binding, lib.PIDNN_DO_TRIP)

    def resume(self) -> None:
        """Leave a trip, from the safe values and without a bump."""
        if self.status & Status.TRIPPED:
            # An old manual value must not pull an actuator back from its safe value.
            self.binding.values[0 : len(self._outputs)] = self._outputs.tolist()
        self._command(self.binding, lib.PIDNN_DO_RESUME)

    def swap(self, other: "Controller | PathLike", *, unchecked: bool = False) -> None:
        """Take on the parameters of `other` without a bump. Modes and a trip are kept."""
        other = as_controller(other)
        other.require_deployable(unchecked=unchecked)
        self.law.check_fits(other.signals)
        other.law.check_fits(self.signals)
        ours, theirs = (", ".join(names(controller.signals.measured)) for controller in (self, other))
        if ours != theirs:
            raise InputError(f"{other.source}: it reads the disturbances {theirs}, but {ours} come in that order")
        if not np.isclose(other.law.period, self.law.period, rtol=1e-9, atol=0):
            raise InputError(f"{other.source}: its sample time is not that of the running controller")
        self._install(other.law, other.verdict, other.origin, other.source, self._state)
        self._command(self.binding, lib.PIDNN_DO_START)

    def require_deployable(self, *, unchecked: bool = False) -> None:
        """Refuse a controller that may not drive a device. `unchecked` waives the verdict only."""
        if guessed := [signal.name for signal in self.signals.all if signal.guessed]:
            raise CheckError(
                f"{self.source}: the limits of {', '.join(guessed)} were guessed. Check them in the plant file and "
                "remove `guessed = true`, or in Python give `load_plant` the `signals`. Then run `pidnn tune` or "
                "`pidnn analyze -o` again."
            )
        if unchecked or self.passed:
            return
        if self.verdict is None:
            cause = "it has no verdict"
        elif self.verdict.hash != self.hash:
            cause = "it was edited after its verdict"
        else:
            cause = f"it failed its checks: {'; '.join(map(str, self.verdict.failures))}"
        raise CheckError(
            f"{self.source}: refused, because {cause}. Check it with `pidnn analyze PLANT CONTROLLER -o "
            "CONTROLLER`, tune it again, or override this with --unchecked."
        )

    def to_control(self) -> Any:
        """The linear law as a discrete python-control system, in deviations from the nominal values.

        Its inputs are `SENSOR_setpoint`, the sensors and the measured disturbances, and its outputs the actuators.
        The minus sign of the feedback is inside it, so `control.interconnect` closes the loop by name.
        """
        from pidnn_kernel.law.linear import to_control

        return to_control(self.law)

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the parameters."""
        return law_hash(self.law)

    @property
    def passed(self) -> bool:
        """Whether it has a passed verdict on these very parameters."""
        return self.verdict is not None and self.verdict.passed and self.verdict.hash == self.hash

    @property
    def signals(self) -> Signals:
        return self.law.signals

    @property
    def sample_time(self) -> float:
        return self.law.sample_time

    @property
    def setpoints(self) -> Floats:
        """The stored set points."""
        return self.signals.setpoints

    @property
    def outputs(self) -> Floats:
        return self._outputs.copy()

    @property
    def state(self) -> Floats:
        """A copy of the kernel's memory, in the order of `pidnn_open`."""
        return self._state.astype(np.float64)

    @property
    def modes(self) -> tuple[Mode, ...]:
        return tuple(MODES[self.binding.modes[h]] for h in range(len(self._outputs)))

    @property
    def status(self) -> Status:
        return Status(self.binding.status)

    @property
    def kp(self) -> Floats:
        """Proportional gain, [actuator][sensor], in engineering units."""
        return self._gain(P)

    @property
    def ki(self) -> Floats:
        """Integral gain, per time unit."""
        return self._gain(I) / self.sample_time

    @property
    def kd(self) -> Floats:
        """Derivative gain, times the time unit."""
        return self._gain(D) * self.sample_time

    def __repr__(self) -> str:
        sensors, actuators = (", ".join(names(s)) for s in (self.signals.sensors, self.signals.actuators))
        verdict = "passed" if self.passed else "not passed"
        return f"<Controller {sensors} -> {actuators}, every {self.sample_time:g} {self.signals.time_unit}, {verdict}>"

    def __reduce__(self) -> tuple[Any, ...]:
        memory = (
            self._state,
            self._measured,
            self._outputs,
            list(self.binding.values),
            self.modes,
            self.status,
        )
        return type(self), (self.law, self.verdict, self.origin, self.source), memory

    def __setstate__(self, memory: tuple[Any, ...]) -> None:
        self._state[:], self._measured[:], self._outputs[:], self.binding.values, modes, status = memory
        self.binding.modes, self.binding.status = bytes(map(MODES.index, modes)), status

    def _gain(self, neuron: int) -> Floats:
        ratio = spans(self.signals.actuators)[:, None] / spans(self.signals.sensors)
        return self.law.weights.feedback_gains()[neuron] * ratio + 0.0  # type: ignore[no-any-return]

    def _install(self, law: Law, verdict: Verdict | None, origin: Origin, source: str, state: Any = None) -> None:
        self.law, self.verdict, self.origin, self.source = law, verdict, origin, source
        self.__dict__.pop("hash", None)
        binding = self.binding
        size = 5 * binding.sensors + 5 * binding.actuators + binding.disturbances + 3
        self._table = law.table()
        self._state: Floats = np.array(np.zeros(size) if state is None else state, dtype=law.precision)
        binding.table, binding.state = ffi.from_buffer(self._table), ffi.from_buffer(self._state)
        binding.pairing, binding.has_safe = bytes(law.pairing), bytes(law.has_safe)
        binding.trip_samples = law.trip_samples
        self.kernel_step = getattr(lib, f"pidnn_step_{law.precision}")
        self._command = getattr(lib, f"pidnn_command_{law.precision}")


def as_controller(controller: Controller | PathLike) -> Controller:
    """The controller itself, or the one in this file."""
    if isinstance(controller, Controller):
        return controller
    if not isinstance(controller, str | os.PathLike):
        cure = "Pass its .controller." if hasattr(controller, "controller") else "For a PID, use Controller.from_gains."
        raise InputError(f"controller: expected a Controller or its file, not a {type(controller).__name__}. {cure}")
    return Controller.load(controller)


def _fill(target: Floats, values: Any, name: str, signals: Sequence[Signal]) -> None:
    # A Series is a sequence too, but its order need not be ours.
    if hasattr(values, "keys") and any(signal.name in values for signal in signals):
        if missing := [signal.name for signal in signals if signal.name not in values]:
            raise InputError(f"{name}: has no value for {', '.join(missing)}")
        values = [values[signal.name] for signal in signals]
    try:
        if hasattr(values, "filled"):  # A masked element is a bad sample, and `asarray` would unmask it.
            values = values.astype(np.float64).filled(np.nan)
        target[:] = np.asarray(values, dtype=np.float64).reshape(len(target))
    except (TypeError, ValueError):
        raise InputError(f"{name}: needs {len(target)} numbers, one for each signal, not {values!r}") from None
