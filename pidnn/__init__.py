"""From plant data to a running multivariable PID neural network controller.

Names load on first use, so a program that only steps a controller imports none of the tuner.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pidnn_kernel import __version__ as __version__

if TYPE_CHECKING:
    from pidnn_runtime.loop.control import tell as tell
    from pidnn_runtime.loop.run import RunResult as RunResult
    from pidnn_runtime.loop.run import run as run
    from pidnn_hil.firmware.remote import RemoteController as RemoteController
    from pidnn_hil.firmware.qemu import emulate as emulate
    from pidnn.exporting import Export as Export
    from pidnn.exporting import export as export
    from pidnn_tuner.reports.trace_plot import plot_trace as plot_trace
    from pidnn_kernel.controller import Controller as Controller
    from pidnn_kernel.controller import Status as Status
    from pidnn_kernel.errors import CheckError as CheckError
    from pidnn_kernel.errors import InputError as InputError
    from pidnn_kernel.errors import LinkError as LinkError
    from pidnn_kernel.errors import PidnnError as PidnnError
    from pidnn_kernel.trace import Trace as Trace
    from pidnn_kernel.verdict import Check as Check
    from pidnn_kernel.verdict import Verdict as Verdict
    from pidnn_tuner.optimizers.checkpoint import Checkpoint as Checkpoint
    from pidnn_tuner.optimizers.minimize import minimize as minimize
else:
    _HOMES = {
        "tell": "pidnn_runtime.loop.control",
        "RunResult": "pidnn_runtime.loop.run",
        "run": "pidnn_runtime.loop.run",
        "RemoteController": "pidnn_hil.firmware.remote",
        "emulate": "pidnn_hil.firmware.qemu",
        "Export": "pidnn.exporting",
        "export": "pidnn.exporting",
        "plot_trace": "pidnn_tuner.reports.trace_plot",
        "Check": "pidnn_kernel.verdict",
        "Verdict": "pidnn_kernel.verdict",
        "Trace": "pidnn_kernel.trace",
        "Status": "pidnn_kernel.controller",
        "Controller": "pidnn_kernel.controller",
        "Checkpoint": "pidnn_tuner.optimizers.checkpoint",
        "minimize": "pidnn_tuner.optimizers.minimize",
        "CheckError": "pidnn_kernel.errors",
        "InputError": "pidnn_kernel.errors",
        "LinkError": "pidnn_kernel.errors",
        "PidnnError": "pidnn_kernel.errors",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'pidnn' has no attribute '{name}'")
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
