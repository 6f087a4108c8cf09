"""Analyse a plant and, if there is one, a controller on it."""

from dataclasses import dataclass
from typing import Any

from pidnn_kernel.controller import Controller
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.signals import names
from pidnn_kernel.verdict import Check, Verdict
from pidnn_tuner.analysis.diagnosis import Diagnosis, diagnose
from pidnn_tuner.analysis.margins import Margins, margins
from pidnn_tuner.analysis.response import Loop
from pidnn_tuner.engine.series import with_disturbances
from pidnn_tuner.engine.threads import one_blas_thread
from pidnn_tuner.plants.load import load_plant
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.scoring.judge import judge
from pidnn_tuner.scoring.simulate import pair


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyze` found.

    Attributes
    ----------
    plant : LoadedPlant
        At the controller's sample time, if there is a controller.
    diagnosis : Diagnosis
        The plant's gains, relative gains, pairing, conditioning and zeros.
    controller : Controller or None
        The same gains with the plant's limits and the new verdict, ready to save.
    margins : tuple of Margins
        At each actuator, on the nominal plant. Empty for an unstable loop.
    """

    plant: LoadedPlant
    diagnosis: Diagnosis
    controller: Controller | None = None
    margins: tuple[Margins, ...] = ()

    @property
    def verdict(self) -> Verdict | None:
        return self.controller.verdict if self.controller else None

    @property
    def checks(self) -> tuple[Check, ...]:
        """The verdict's, or without a controller the plant's."""
        return (self.verdict or self.diagnosis).checks

    @property
    def notes(self) -> tuple[str, ...]:
        return self.diagnosis.notes + (self.verdict.notes if self.verdict else ())

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def summary(self) -> dict[str, Any]:
        """What `--json` prints. A zero is its real and its imaginary part."""
        signals = self.plant.signals
        return {
            "plant": self.plant.name,
            "sensors": names(signals.sensors),
            "actuators": names(signals.actuators),
            **vars(self.diagnosis),
            "zeros": [(zero.real, zero.imag) for zero in self.diagnosis.zeros.tolist()],
            "margins": self.margins,
            "passed": self.passed,
            "checks": self.checks,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        failures = "; ".join(str(check) for check in self.checks if not check.passed)
        return f"<Analysis {self.plant.name}: {f'FAILED: {failures}' if failures else 'passed'}>"


def analyze(
    plant: Any, controller: Controller | PathLike | None = None, *, disturbances: PathLike | None = None
) -> Analysis:
    """Say what a plant allows and, given a controller, work out its margins and its verdict.

    Parameters
    ----------
    plant
        Anything that `load_plant` takes.
    controller
        A controller or its file, such as a present PID from `Controller.from_gains`. It is not changed.
    disturbances
        A table of disturbances over time to check the cost's limits on, in place of the plant's own.

    Examples
    --------
    >>> pidnn.analyze("wood-berry").diagnosis.relative_gains.round(2)
    array([[ 2.01, -1.01],
           [-1.01,  2.01]])
    """
    with one_blas_thread():
        loaded = load_plant(plant)
        if disturbances is not None:
            loaded = with_disturbances(loaded, disturbances)
        if controller is None:
            return Analysis(loaded, diagnose(loaded))
        loaded, controller = pair(loaded, controller)
        diagnosis, judged = diagnose(loaded), judge(loaded, controller)
        controller = judged.controller
        if failures := tuple(check for check in diagnosis.checks if not check.passed):
            checks = failures + judged.verdict.checks
            controller.verdict = Verdict(passed=False, hash=controller.hash, checks=checks, notes=judged.verdict.notes)
        return Analysis(loaded, diagnosis, controller, margins(Loop(loaded.linearise(), controller.law)))
