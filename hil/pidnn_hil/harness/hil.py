"""Test a controller against a plant, through the runtime's loop."""

import time
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

from pidnn_hil.harness.case import Case
from pidnn_hil.harness.checks import link_checks, model_checks, run_checks
from pidnn_hil.harness.real import on_device
from pidnn_hil.harness.record import Record
from pidnn_hil.harness.result import HilResult
from pidnn_hil.harness.simulated import in_lock_step, on_engine
from pidnn_hil.options import require_positive
from pidnn_kernel.controller import Controller, as_controller
from pidnn_kernel.errors import CheckError, InputError
from pidnn_kernel.figures import figure
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import names
from pidnn_kernel.verdict import Check
from pidnn_runtime.links.link_file import default_link, load_link
from pidnn_runtime.loop.arming import require_armable
from pidnn_tuner.scoring.simulate import ScenarioLike

Via: TypeAlias = Literal["sim", "modbus-tcp", "modbus-rtu", "serial", "cortex-m4"]


def hil(
    plant: Any,
    controller: Controller | PathLike,
    scenario: ScenarioLike = None,
    *,
    via: Via | str | None = None,
    link: PathLike | None = None,
    arm: bool = False,
    unchecked: bool = False,
    speed: float = 1.0,
    seed: int = 0,
) -> HilResult:
    """Run a controller through a scenario with its faults, and judge the run.

    Parameters
    ----------
    plant
        Anything that `load_plant` takes.
    controller
        A controller or its file. It is not changed.
    scenario
        The name of one in the plant file, a file that holds one, or a dict with the same keys. By default the
        plant's first, or else a tour of set-point steps and loads.
    via
        How the simulated plant is reached, in lock step: "sim" (the default), "modbus-tcp", "modbus-rtu" or
        "serial". With "cortex-m4" the controller runs as firmware on an emulated chip.
    link
        Without `via`, the link file of a real plant. With a Modbus `via`, only its registers are used. With
        "cortex-m4", the port of a real board.
    arm
        Allow writes to a real device. Without it the device is only read, and the test does not pass.
    unchecked
        Arm a controller that has no passed verdict.
    speed
        For a `link` to a simulator that runs this many times faster than real time.
    seed
        Of the noise and the faults.

    Examples
    --------
    >>> controller = pidnn.tune("wood-berry").controller
    >>> pidnn.hil("wood-berry", controller, via="modbus-tcp").passed
    True
    """
    started, real = time.perf_counter(), link is not None and via is None
    route = "link" if real else find_name(via or "sim", get_args(Via), "--via", "route")
    _refuse_mixed_options(route, link, arm=arm, speed=speed)
    original = as_controller(controller)
    if real and arm:
        original.require_deployable(unchecked=unchecked)
    case = Case.of(plant, original, scenario, seed, real=real)
    checks, notes = list(model_checks(case)), []
    if real and link is not None:
        if arm:
            require_armable(case.controller, unchecked=unchecked)
        if arm and not unchecked and not checks[0].passed:
            raise CheckError(f"{original.source}: refused, because it is unstable on {case.plant.source}")
        file = load_link(link, case.controller.signals)
        record, route = on_device(case, file, armed=arm, speed=speed), file.keys.url
        if speed != 1:
            notes.append(f"The loop ran {speed:g} times faster than its sample time, for a simulator.")
        if arm and not case.controller.passed:
            notes.append("The controller was armed with --unchecked.")
    else:
        record = _simulate(case, route, link)
        if link is not None and route != "cortex-m4":
            notes.append(f"The plant was simulated. Only the registers of {link} were used, not its URL.")
    checks += _unarmed(case, record) if real and not arm else run_checks(case, record)
    return HilResult(
        case.plant.name, original.source, original.hash, case.name, case.scenario, route, seed, tuple(checks),
        tuple(notes), record.trace, record.tally, record.injected, tuple(record.events), time.perf_counter() - started,
    )  # fmt: skip


def _refuse_mixed_options(route: str, link: PathLike | None, *, arm: bool, speed: float) -> None:
    require_positive(speed=speed)
    board = route == "cortex-m4" and link is not None
    if route != "link" and speed != 1:
        raise InputError("--speed is for a --link to a simulator. A run with --via is always as fast as it can be.")
    if arm and not (board or route == "link"):
        raise InputError("--arm is for a real device. Give --link without --via, or leave --arm out.")
    if board and not arm:
        raise InputError(f"{link}: this test writes to the port of a real board. Check the port, and add --arm.")
    if link is not None and route in ("sim", "serial"):
        raise InputError(f"--via {route} has no registers, so it takes no --link. Leave --via out for a real device.")


def _simulate(case: Case, route: str, link: PathLike | None) -> Record:
    signals = case.controller.signals
    if route == "sim":
        return in_lock_step(case, None) if case.scenario.faults or case.resumes else on_engine(case)
    if route == "cortex-m4":
        from pidnn_hil.firmware.qemu import emulate
        from pidnn_hil.firmware.remote import RemoteController

        url = None if link is None else load_link(link, signals).keys.url
        with RemoteController.open(case.controller, url) if url else emulate(case.controller) as chip:
            return in_lock_step(case, None, chip)
    file = default_link(signals, f"{route}://unused")
    if link is not None:
        own = load_link(link, signals)
        if not own.endpoint.modbus:
            raise InputError(f"{link}: url: is not Modbus, so this file has no registers for --via {route}")
        file = replace(own, endpoint=file.endpoint)
    return in_lock_step(case, file)


def _unarmed(case: Case, record: Record) -> list[Check]:
    """A forgotten --arm must not look like a passed test."""
    trace, detail = record.trace, "nothing was written, so nothing was tested"
    if len(trace.time):
        values = zip(
            names((*trace.signals.sensors, *trace.signals.actuators)),
            (*record.truth[0], *trace.outputs[0]),
            strict=True,
        )
        detail += f". Now: {', '.join(f'{name} = {figure(value, 5)}' for name, value in values)}"
    length = f"{case.scenario.duration:g} {trace.signals.time_unit}"
    armed = Check(name="armed", passed=False, detail=f"{detail}. Add --arm to run for {length}")
    return [*(check for check in link_checks(case, record) if check.name == "link faults"), armed]
