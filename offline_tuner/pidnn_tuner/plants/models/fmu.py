"""A co-simulation FMU, of FMI 2 or 3, as the model. FMPy runs it."""

import hashlib
import os
import shutil
import weakref
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import read_bytes
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import Signals, names
from pidnn_tuner.plants.models.opaque import Advance, OpaqueModel

CONSENT = "PIDNN_ALLOW_FMU"
MAX_FMU_BYTES = 512 * 2**20


def fmu_model(
    path: Path, parameters: Mapping[str, float], signals: Signals, source: str, *, allowed: bool
) -> "FmuModel":
    """An FMU is native code, so a plant file alone is never enough to run one."""
    trusted = [os.path.realpath(entry) for entry in os.environ.get(CONSENT, "").split(os.pathsep) if entry]
    if not allowed and os.path.realpath(path) not in trusted:
        raise InputError(
            f"{source}: model.fmu: an FMU is a program, and runs with your rights. If you trust {path}, set the "
            f"environment variable {CONSENT} to that path. In Python, pass allow_fmu=True to load_plant."
        )
    return FmuModel(path, parameters, signals, source)


class FmuModel(OpaqueModel):
    """Signals and parameters have the names of the FMU's variables. Its time is in seconds."""

    def __init__(self, path: Path, parameters: Mapping[str, float], signals: Signals, source: str) -> None:
        super().__init__(signals, source)
        self._path, self._where = path, f"{source}: model.fmu"
        self.parameters = dict(parameters)
        self.digest = hashlib.sha256(read_bytes(path, MAX_FMU_BYTES)).digest()
        try:
            import fmpy
        except ImportError:
            raise InputError(f"{self._where}: needs FMPy. Install it with: pip install 'pidnn[fmu]'") from None
        try:
            self._description = fmpy.read_model_description(path, validate=False)
        except Exception as error:
            raise InputError(f"{self._where}: {path} is not a readable FMU: {error}") from error
        if self._description.coSimulation is None or self._description.fmiVersion.startswith("1"):
            raise InputError(f"{self._where}: {path} must be a co-simulation FMU of FMI 2 or 3. Export it as one.")
        self._inputs = self._references(names((*signals.actuators, *signals.disturbances)), "input", ("input",))
        self._sensors = self._references(names(signals.sensors), "output", ("output", "local"))
        self._parameters = self._references(tuple(parameters), "parameter", ("parameter",))

    def _references(self, wanted: tuple[str, ...], what: str, causalities: tuple[str, ...]) -> list[int]:
        known = {
            variable.name: variable.valueReference
            for variable in self._description.modelVariables
            if variable.causality in causalities and variable.type in ("Real", "Float64") and not variable.dimensions
        }
        return [known[find_name(name, known, self._where, f"real {what} of the FMU")] for name in wanted]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_folder"}

    @cached_property
    def _folder(self) -> str:
        import fmpy

        folder: str = fmpy.extract(self._path)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def begin(self, inputs: Floats, p: Floats, sample_time: float) -> Advance:
        import fmpy

        older = self._description.fmiVersion.startswith("2")
        try:
            unit = fmpy.instantiate_fmu(self._folder, self._description, "CoSimulation")
            read, write = (unit.getReal, unit.setReal) if older else (unit.getFloat64, unit.setFloat64)
            write(self._parameters + self._inputs, [*p, *inputs])
            if older:
                unit.setupExperiment(startTime=0.0)
            unit.enterInitializationMode()
            unit.exitInitializationMode()
        except Exception as error:
            raise InputError(f"{self._where}: {self._path} does not start on this computer: {error}") from error
        seconds, done = sample_time * self.signals.seconds, 0

        def advance(inputs: Floats) -> Floats:
            nonlocal done
            try:
                write(self._inputs, inputs.tolist())
                unit.doStep(done * seconds, seconds)
                done += 1
                return np.array(read(self._sensors), dtype=np.float64)
            except fmpy.fmi1.FMICallException:  # Its solver gave up, as it may when a loop diverges.
                return np.full(len(self._sensors), np.nan)

        weakref.finalize(advance, unit.freeInstance)
        return advance
