"""Run a case against a real device, by the clock."""

import math
from array import array
from contextlib import closing

import numpy as np

from pidnn_hil.harness.case import Case
from pidnn_hil.harness.record import Record, noting_events
from pidnn_hil.rig.faults import Spoiler
from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import names, nominals
from pidnn_kernel.trace import Trace
from pidnn_runtime.links.connect import connect
from pidnn_runtime.links.link_file import LinkFile
from pidnn_runtime.loop.clock import WallClock
from pidnn_runtime.loop.events import printing, recording
from pidnn_runtime.loop.host import real_time
from pidnn_runtime.loop.loop import Loop, Row

_UNARMED_TICKS, _UNARMED_PERIOD = 3, 0.1


def on_device(case: Case, link: LinkFile, *, armed: bool, speed: float) -> Record:
    """The caller has checked that the controller may be armed. Unarmed, it only takes a few readings."""
    _refuse_what_needs_a_model(case, link)
    controller, signals = Controller(case.controller.law, source=case.controller.source), case.controller.signals
    period, operator = controller.law.period / speed, _Operator(case, link)
    with (
        recording() as reported,
        printing(reported),
        closing(connect(link, period)) as device,
        noting_events(lambda: max(loop.tick, 0) * controller.sample_time, quiet=False) as events,
        real_time(),
    ):
        clock = WallClock(period if armed else _UNARMED_PERIOD)
        loop = Loop(controller, device, armed=armed, unchecked=True, clock=clock, schedule=operator, sink=operator.note)
        tally = loop.run(case.run.samples if armed else min(_UNARMED_TICKS, case.run.samples))

    sensors = len(signals.sensors)
    widths = [sensors, sensors, sensors, len(signals.actuators), len(signals.measured), 3]
    table = np.frombuffer(operator.rows).reshape(-1, sum(widths))
    setpoints, measurements, truth, outputs, measured, rest = np.split(table, np.cumsum(widths)[:-1], axis=1)
    ticks, status, failed = rest.astype(np.int64).T
    disturbances = np.full((len(table), len(signals.disturbances)), np.nan)
    disturbances[:, [disturbance.measured for disturbance in signals.disturbances]] = measured
    extras = {"pidnn.link_fault": rest[:, 2]}
    if case.faults.readings:
        extras |= {f"{name}.true": column for name, column in zip(names(signals.sensors), truth.T, strict=True)}
    trace = Trace(
        signals, ticks * controller.sample_time, setpoints, measurements, outputs, disturbances, status, extras
    )
    return Record(trace, ticks, truth, outputs, tally, link_faults=ticks[failed != 0], events=events, real=True)


class _Operator:
    """Changes the set points, and spoils the readings on their way from the link to the controller."""

    def __init__(self, case: Case, link: LinkFile) -> None:
        signals = case.controller.signals
        self.rows = array("d")
        self._run, self._sensors = case.run, signals.sensors
        self._ours = [s for s, name in enumerate(names(signals.sensors)) if ("setpoints", name) not in link.registers]
        self._resumes = sorted(case.resumes)
        self._faults, self._seed = case.faults.readings, case.seed
        self._spoil: Spoiler | None = None
        self._truth = nominals(signals.sensors).tolist()

    def __call__(self, loop: Loop) -> None:
        run, count, reading = self._run, len(self._sensors), loop.reading
        scheduled = run.values[np.searchsorted(run.starts, loop.tick, side="right") - 1].tolist()
        for s in self._ours:
            loop.setpoints[s] = scheduled[s]
        if self._resumes and loop.tick >= self._resumes[0]:
            del self._resumes[0]
            loop.resume()
        self._truth = reading.measurements
        if not self._faults:
            return
        true = [*reading.measurements, *reading.disturbances]
        self._spoil = self._spoil or Spoiler(self._faults, true, 3 * self._seed)
        # A fault must not hide a real one: a held or delayed value would pass for a good sample.
        seen = [v if math.isfinite(t) else t for v, t in zip(self._spoil(loop.tick, true), true, strict=True)]
        loop.reading = reading._replace(measurements=seen[:count], disturbances=seen[count:])
        for sensor, value in zip(self._sensors, self._truth, strict=True):
            if value < sensor.min or value > sensor.max:  # The controller may be blind to this.
                loop.stop(f"{sensor.name} at {value:g}, outside its range")

    def note(self, row: Row) -> None:
        self.rows.extend([
            *row.setpoints, *row.measurements, *self._truth, *row.outputs, *row.disturbances,
            row.tick, row.status, row.link_fault,
        ])  # fmt: skip


def _refuse_what_needs_a_model(case: Case, link: LinkFile) -> None:
    scenario = case.scenario
    found = {
        "loads": any(event.load for event in scenario.events),
        "disturbances": scenario.varies or any(event.disturbance for event in scenario.events),
        "actuator faults": case.faults.actuators,
        "link faults": case.faults.link,
    }
    if impossible := [what for what, present in found.items() if present]:
        raise InputError(
            f"{case.name}: has {' and '.join(impossible)}, but on a real device a scenario can only change set "
            "points and spoil readings. Give another --scenario, or run this one with --via."
        )
    if any(section == "setpoints" for section, _ in link.registers) and any(e.setpoint for e in scenario.events):
        raise InputError(
            f"{link.source}: setpoints: these registers make the set points the device's, but {case.name} changes "
            "them. Use a link file without them for this test."
        )
