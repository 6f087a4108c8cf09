"""The whole chain on a built-in plant, with nothing to prepare."""

from dataclasses import dataclass
from pathlib import Path

from pidnn_hil.harness.hil import hil
from pidnn_hil.harness.report import plot
from pidnn_hil.harness.result import HilResult
from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, check_writable
from pidnn_tuner.reports.figures import save_figure
from pidnn_tuner.tuning.result import TuneResult
from pidnn_tuner.tuning.tune import tune

PLANT = "wood-berry"
FILES = ("controller.json", "trace.csv", "trace.png", "report.html")


@dataclass(frozen=True, eq=False)
class DemoResult:
    tuned: TuneResult
    tested: HilResult
    files: tuple[Path, ...]

    @property
    def passed(self) -> bool:
        return self.tuned.passed and self.tested.passed


def demo(folder: PathLike = "pidnn-demo") -> DemoResult:
    """Tune the Wood-Berry distillation column, then control it over Modbus TCP on loopback.

    Parameters
    ----------
    folder
        Gets the controller, the trace, its plot and the report.

    Examples
    --------
    >>> pidnn.demo("demo").passed
    True
    """
    files = controller, trace, picture, report = tuple(Path(folder, name) for name in FILES)
    for path in files:
        check_writable(path)
    _refuse_to_replace(controller)
    tuned = tune(PLANT)
    tuned.controller.save(controller)
    tested = hil(PLANT, controller, via="modbus-tcp")
    tested.trace.save(trace)
    save_figure(plot(tested), picture)
    tested.save_report(report)
    return DemoResult(tuned, tested, files)


def _refuse_to_replace(path: Path) -> None:
    """The names are ours, so the user has not agreed to lose a controller of their own."""
    if path.exists() and Controller.load(path).origin.plant != PLANT:
        raise InputError(f"{path}: is the controller of another plant. Give the demo a folder of its own with -o.")
