"""From plant data to a running multivariable PID neural network controller.

Names load on first use, so a program that only steps a controller imports none of the tuner.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pidnn_kernel import __version__ as __version__

if TYPE_CHECKING:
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
