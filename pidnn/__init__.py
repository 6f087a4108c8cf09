"""From plant data to a running multivariable PID neural network controller.

Names load on first use, so a program that only steps a controller imports none of the tuner.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pidnn_kernel import __version__ as __version__

if TYPE_CHECKING:
    from pidnn.schemas import schema as schema
    from pidnn_hil.demo import demo as demo
    from pidnn_hil.devices.serve import Device as Device
    from pidnn_hil.devices.serve import serve as serve
    from pidnn_hil.excitation.excite import Excitation as Excitation
    from pidnn_hil.excitation.excite import excite as excite
    from pidnn_hil.firmware.qemu import emulate as emulate
    from pidnn_hil.firmware.remote import RemoteController as RemoteController
    from pidnn_hil.harness.hil import hil as hil
    from pidnn_hil.harness.result import HilResult as HilResult
    from pidnn_kernel.controller import Controller as Controller
    from pidnn_kernel.controller import Status as Status
    from pidnn_kernel.errors import CheckError as CheckError
    from pidnn_kernel.errors import InputError as InputError
    from pidnn_kernel.errors import LinkError as LinkError
    from pidnn_kernel.errors import PidnnError as PidnnError
    from pidnn_kernel.signals import Actuator as Actuator
    from pidnn_kernel.signals import Disturbance as Disturbance
    from pidnn_kernel.signals import Sensor as Sensor
    from pidnn_kernel.signals import Signals as Signals
    from pidnn_kernel.trace import Trace as Trace
    from pidnn_kernel.verdict import Check as Check
    from pidnn_kernel.verdict import Verdict as Verdict
    from pidnn_runtime.exports.export import Export as Export
    from pidnn_runtime.exports.export import export as export
    from pidnn_runtime.loop.control import tell as tell
    from pidnn_runtime.loop.run import RunResult as RunResult
    from pidnn_runtime.loop.run import run as run
    from pidnn_runtime.loop.stopping import supervise as supervise
    from pidnn_tuner.brief.goals import Goals as Goals
    from pidnn_tuner.brief.goals import Limit as Limit
    from pidnn_tuner.brief.goals import ModelError as ModelError
    from pidnn_tuner.brief.goals import Structure as Structure
    from pidnn_tuner.brief.scenarios import Event as Event
    from pidnn_tuner.brief.scenarios import Expect as Expect
    from pidnn_tuner.brief.scenarios import Fault as Fault
    from pidnn_tuner.brief.scenarios import Scenario as Scenario
    from pidnn_tuner.identification.identify import identify as identify
    from pidnn_tuner.identification.result import Identification as Identification
    from pidnn_tuner.optimizers.checkpoint import Checkpoint as Checkpoint
    from pidnn_tuner.optimizers.minimize import minimize as minimize
    from pidnn_tuner.plants.catalogue import builtin_plants as builtin_plants
    from pidnn_tuner.plants.catalogue import builtin_text as builtin_text
    from pidnn_tuner.plants.load import load_plant as load_plant
    from pidnn_tuner.plants.load import load_signals as load_signals
    from pidnn_tuner.plants.plant import LoadedPlant as LoadedPlant
    from pidnn_tuner.plants.plant import Plant as Plant
    from pidnn_tuner.plants.python import make_plant as make_plant
    from pidnn_tuner.reports.trace_plot import plot_trace as plot_trace
    from pidnn_tuner.reports.tuning_report import write_report as write_report
    from pidnn_tuner.scoring.analyze import Analysis as Analysis
    from pidnn_tuner.scoring.analyze import analyze as analyze
    from pidnn_tuner.scoring.simulate import simulate as simulate
    from pidnn_tuner.tables.table import read_table as read_table
    from pidnn_tuner.tuning.result import TuneProgress as TuneProgress
    from pidnn_tuner.tuning.result import TuneResult as TuneResult
    from pidnn_tuner.tuning.tune import tune as tune
    from pidnn_tuner.wastewater.benchmark import BenchmarkResult as BenchmarkResult
    from pidnn_tuner.wastewater.benchmark import benchmark as benchmark
else:
    _HOMES = {
        "Expect": "pidnn_tuner.brief.scenarios",
        "Analysis": "pidnn_tuner.scoring.analyze",
        "schema": "pidnn.schemas",
        "BenchmarkResult": "pidnn_tuner.wastewater.benchmark",
        "benchmark": "pidnn_tuner.wastewater.benchmark",
        "make_plant": "pidnn_tuner.plants.python",
        "read_table": "pidnn_tuner.tables.table",
        "Identification": "pidnn_tuner.identification.result",
        "identify": "pidnn_tuner.identification.identify",
        "write_report": "pidnn_tuner.reports.tuning_report",
        "analyze": "pidnn_tuner.scoring.analyze",
        "demo": "pidnn_hil.demo",
        "Excitation": "pidnn_hil.excitation.excite",
        "excite": "pidnn_hil.excitation.excite",
        "Device": "pidnn_hil.devices.serve",
        "serve": "pidnn_hil.devices.serve",
        "HilResult": "pidnn_hil.harness.result",
        "hil": "pidnn_hil.harness.hil",
        "TuneProgress": "pidnn_tuner.tuning.result",
        "TuneResult": "pidnn_tuner.tuning.result",
        "simulate": "pidnn_tuner.scoring.simulate",
        "tune": "pidnn_tuner.tuning.tune",
        "Fault": "pidnn_tuner.brief.scenarios",
        "Event": "pidnn_tuner.brief.scenarios",
        "Scenario": "pidnn_tuner.brief.scenarios",
        "Structure": "pidnn_tuner.brief.goals",
        "ModelError": "pidnn_tuner.brief.goals",
        "Limit": "pidnn_tuner.brief.goals",
        "Goals": "pidnn_tuner.brief.goals",
        "Signals": "pidnn_kernel.signals",
        "Disturbance": "pidnn_kernel.signals",
        "Actuator": "pidnn_kernel.signals",
        "Sensor": "pidnn_kernel.signals",
        "builtin_text": "pidnn_tuner.plants.catalogue",
        "builtin_plants": "pidnn_tuner.plants.catalogue",
        "LoadedPlant": "pidnn_tuner.plants.plant",
        "Plant": "pidnn_tuner.plants.plant",
        "load_signals": "pidnn_tuner.plants.load",
        "load_plant": "pidnn_tuner.plants.load",
        "tell": "pidnn_runtime.loop.control",
        "RunResult": "pidnn_runtime.loop.run",
        "run": "pidnn_runtime.loop.run",
        "supervise": "pidnn_runtime.loop.stopping",
        "RemoteController": "pidnn_hil.firmware.remote",
        "emulate": "pidnn_hil.firmware.qemu",
        "Export": "pidnn_runtime.exports.export",
        "export": "pidnn_runtime.exports.export",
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
