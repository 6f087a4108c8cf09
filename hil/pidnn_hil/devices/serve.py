"""A plant as a device that keeps its own time."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from pidnn_hil.devices.server import Server
from pidnn_hil.options import require_positive
from pidnn_hil.rig.faults import Faults, Weather
from pidnn_hil.rig.manual import manual_station
from pidnn_hil.rig.process import Process
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, write_file
from pidnn_kernel.signals import names
from pidnn_runtime.links.link_file import default_link_text, load_link, parse_link
from pidnn_runtime.loop.loop import Row
from pidnn_runtime.loop.stopping import stopping_on_signals
from pidnn_runtime.loop.trace_writer import TraceWriter
from pidnn_tuner.brief.scenarios import Scenario
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.plants.load import load_plant
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.scoring.simulate import choose_scenario

DEFAULT_URL = "modbus-tcp://127.0.0.1:5020"


@dataclass(frozen=True)
class DeviceState:
    url: str
    time: float
    """In the plant's time unit."""
    samples: int
    requests: int
    behind: float
    """Seconds by which the plant lags the clock. It never skips a sample."""
    watchdog_trips: int
    readings: dict[str, float]
    outputs: dict[str, float]


def serve(
    plant: Any,
    link: PathLike = DEFAULT_URL,
    *,
    scenario: Scenario | PathLike | None = None,
    speed: float = 1.0,
    lock_step: bool = False,
    pty: bool = False,
    watchdog: float | None = None,
    log: PathLike | None = None,
    seed: int = 0,
) -> "Device":
    """Serve a plant as a Modbus TCP, Modbus RTU, serial or TCLab device, in the background.

    Parameters
    ----------
    plant
        Anything that `load_plant` takes. It starts at rest.
    link
        A link file. Or a URL, for float32 readings from input register 0 and actuators from holding register 0.
    scenario
        Its loads, disturbances and faults happen to the plant, and its set points appear in their registers.
    speed
        How many times faster than real time the plant runs.
    lock_step
        Ignore the clock: one sample passes each time that all actuators have been written.
    pty
        Make a virtual serial port at the URL's path.
    watchdog
        Go to the safe values when the heartbeat, or without one every write, stops for this many seconds.
    log
        Where to write the trace.
    seed
        Of the noise and the faults.

    Returns
    -------
    Device
        Already answering. Use it in a `with` block.

    Examples
    --------
    >>> with pidnn.serve("wood-berry", "modbus-tcp://127.0.0.1:0", speed=60) as device:
    ...     device.save_link("link.toml")
    ...     state = device.wait(0.2)
    """
    require_positive(speed=speed, watchdog=watchdog)
    if lock_step and speed != 1:
        raise InputError("--lock-step follows the client's writes, so it has no --speed. Give one of them.")
    loaded = load_plant(plant)
    station = manual_station(loaded.signals, loaded.sample_time, loaded.source)
    if watchdog and not any(station.law.has_safe):
        raise InputError(f"{loaded.source}: --watchdog needs an actuator with `safe = VALUE`. Add one.")
    chosen = Scenario(duration=loaded.sample_time) if scenario is None else choose_scenario(loaded, station, scenario)
    return Device(loaded, link, chosen, None if lock_step else station.law.period / speed, pty, watchdog, log, seed)


class Device:
    """A plant that is being served. See `serve`."""

    def __init__(
        self,
        plant: LoadedPlant,
        link: PathLike,
        scenario: Scenario,
        period: float | None,
        pty: bool,
        watchdog: float | None,
        log: PathLike | None,
        seed: int,
    ) -> None:
        signals, self.plant = plant.signals, plant
        self._own_map = "://" not in str(link)
        file = load_link(link, signals) if self._own_map else parse_link(default_link_text(signals, str(link)), signals)
        faults = Faults.of(plant, scenario)
        self.process = process = Process(plant, Run.of(plant, scenario, seed=seed), faults, seed)
        weather = Weather(faults.link, 3 * seed + 2)
        self._behind, self._watchdog_trips, self._period = 0.0, 0, period
        self._writer: TraceWriter | None = None
        self._server = server = Server(
            file, process, pty=pty, latching=period is not None,
            fault=lambda: weather.draw(process.sample.tick), answered=self._follow_client,
        )  # fmt: skip
        self.link = server.link
        try:
            if log is not None:
                self._writer = TraceWriter(log, manual_station(signals, plant.sample_time, plant.source).law)
        except BaseException:
            self.close()
            raise
        if period is not None:
            server.spawn(self._keep_time, period)
        if watchdog:
            server.spawn(self._watch, watchdog)

    @property
    def url(self) -> str:
        """With the port that was chosen, if the link's was 0."""
        url, endpoint = self.link.keys.url, self.link.endpoint
        return f"{url.rpartition(':')[0]}:{endpoint.port}" if url.endswith(":0") else url

    @property
    def state(self) -> DeviceState:
        signals, sample = self.plant.signals, self.process.sample
        return DeviceState(
            self.url,
            sample.tick * self.plant.sample_time,
            sample.tick,
            self._server.requests,
            self._behind,
            self._watchdog_trips,
            dict(zip(names(signals.readings), sample.readings, strict=True)),
            dict(zip(names(signals.actuators), self.process.outputs, strict=True)),
        )

    def save_link(self, path: PathLike) -> None:
        """Write the link file with which `run`, `hil` and `excite` reach a device that was started from a URL."""
        if self._own_map:
            raise InputError(f"{path}: not written, because clients can use {self.link.source} itself")
        write_file(path, default_link_text(self.plant.signals, self.url))

    def wait(self, duration: float | None = None, ready: Callable[[], None] = lambda: None) -> DeviceState:
        """Serve for `duration` seconds, or until a signal such as Ctrl-C comes. `ready` is called once one can."""
        require_positive(duration=duration)
        end, signals = time.monotonic() + (duration or math.inf), list[str]()
        with stopping_on_signals(signals.append):
            ready()
            while not (signals or self._server.stopping.is_set()) and (left := end - time.monotonic()) > 0:
                time.sleep(min(left, 0.05))
        if self._server.failure:
            raise self._server.failure
        return self.state

    def close(self) -> None:
        self._server.close()
        if self._writer:
            self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close()
        if self._server.failure and not error:
            raise self._server.failure

    def _advance(self) -> None:
        if self._writer:
            sample, sensors = self.process.sample, len(self.plant.signals.sensors)
            measurements, measured = sample.readings[:sensors], sample.readings[sensors:]
            outputs = self.process.outputs
            self._writer(Row(sample.tick, sample.setpoints, measurements, outputs, measured, 0, False, self._behind))
        self.process.advance()

    def _follow_client(self) -> None:
        if self._period is None and len(self.process.written) == len(self.process.outputs):
            self._advance()

    def _keep_time(self, period: float) -> None:
        origin = time.monotonic()
        while True:
            late = time.monotonic() - origin - (self.process.sample.tick + 1) * period
            # Even when it is behind it sleeps, or the requests would get no turn.
            if self._server.stopping.wait(min(max(-late, 1e-6), threading.TIMEOUT_MAX)):
                return
            self._behind = max(late, 0.0)
            self._advance()

    def _watch(self, limit: float) -> None:
        process = self.process
        safe = {h: a.safe for h, a in enumerate(process.signals.actuators) if isinstance(a.safe, int | float)}
        while not self._server.stopping.wait(min(limit / 10, 0.1)):
            with self._server.lock:
                if process.last_beat is not None and time.monotonic() - process.last_beat > limit:
                    process.command(safe, beat=False)
                    process.last_beat = None
                    self._watchdog_trips += 1
