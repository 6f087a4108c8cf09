"""An operator's commands, from the terminal or the control socket, to a running loop."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Self

from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError, PidnnError
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import Signal, Signals, names
from pidnn_runtime.loop.arming import require_armable
from pidnn_runtime.loop.events import log
from pidnn_runtime.loop.loop import Loop
from pidnn_runtime.loop.view import describe

USAGE = {
    "set": "set SENSOR=VALUE",
    "manual": "manual ACTUATOR[=VALUE]",
    "auto": "auto ACTUATOR",
    "track": "track ACTUATOR",
    "load": "load [FILE]",
    "trip": "trip",
    "resume": "resume",
    "status": "status",
    "stop": "stop",
}
BY_OPERATOR = "the operator asked for it"
PATIENCE = 30.0
"""Seconds for which a command waits for the loop."""


@dataclass(frozen=True)
class Deployed:
    """A controller that a run used, from `tick` on."""

    source: str
    hash: str
    passed: bool
    tick: int

    @classmethod
    def of(cls, controller: Controller, tick: int) -> Self:
        return cls(controller.source, controller.hash, controller.passed, tick)


def _number(text: str, where: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{where}: '{text}' is not a number. Write it as 1.5 or -2e-3.") from None


class Commands:
    """Other threads read and check a command. The loop carries it out between two ticks."""

    def __init__(self, loop: Loop, *, unchecked: bool) -> None:
        self._loop, self._unchecked = loop, unchecked
        self._queue: deque[tuple[Callable[[], object], Future[object]]] = deque()
        self.deployed = [Deployed.of(loop.controller, 0)]

    def execute(self, line: str) -> str:
        """Carry out a command and return the answer. Not for the loop's own thread."""
        done: Future[object] = Future()
        verb, action = self._parse(line)
        self._queue.append((action, done))
        try:
            answer = done.result(PATIENCE)
        except TimeoutError:
            if done.cancel():
                raise InputError(f"{line}: the loop did not take it in {PATIENCE:g} s. Nothing changed.") from None
            answer = done.result()
        if verb == "status":
            return str(answer)
        log.info("done: %s", line)
        return f"done: {line}"

    def attempt(self, line: str) -> None:
        """`execute`, for a sender that gets no answer but the log."""
        try:
            self.execute(line)
        except PidnnError as error:
            log.warning("%s", error)

    def apply(self) -> None:
        while self._queue:
            action, done = self._queue.popleft()
            if done.set_running_or_notify_cancel():
                try:
                    done.set_result(action())
                except PidnnError as error:
                    done.set_exception(error)

    def _parse(self, line: str) -> tuple[str, Callable[[], object]]:
        loop, panel = self._loop, self._loop.panel
        word, _, rest = line.strip().partition(" ")
        verb, rest = find_name(word, USAGE, line, "command"), rest.strip()
        match verb, bool(rest):
            case "trip", False:
                return verb, lambda: loop.trip(BY_OPERATOR)
            case "resume", False:
                return verb, loop.resume
            case "stop", False:
                return verb, lambda: loop.stop("the operator")
            case "status", False:
                return verb, lambda: "\n".join(describe(loop))
            case "load", _:
                other = self._load(_unquoted(rest) or loop.controller.source)
                return verb, lambda: self._swap(other)
            case "auto" | "track", True:
                return verb, lambda: panel.set_mode(_unquoted(rest), "auto" if verb == "auto" else "tracking")
            case "set" | "manual", True:
                name, value = self._name_and_value(rest, line)
                if verb == "manual":
                    return verb, lambda: self._manual(name, value)
                if value is not None:
                    return verb, lambda: panel.set_setpoint(name, value)
        raise InputError(f"{line}: write it as `{USAGE[verb]}`")

    def _manual(self, actuator: str, value: float | None) -> None:
        if value is not None and self._loop.tally.tripped:
            raise InputError(f"{actuator}: a trip holds it at its safe value. Resume first, then give the value.")
        self._loop.panel.set_mode(actuator, "manual", value)

    def _name_and_value(self, text: str, line: str) -> tuple[str, float | None]:
        name, separator, value = text.rpartition("=" if "=" in text else " ")
        if not separator or _unquoted(text).casefold() in map(str.casefold, names(self._loop.controller.signals.all)):
            return _unquoted(text), None
        return _unquoted(name.strip()), _number(value, line)

    def _load(self, path: str) -> Controller:
        other, running = Controller.load(path), self._loop.controller.signals
        if self._loop.armed:
            require_armable(other, unchecked=self._unchecked)
        other.law.check_fits(running)
        # The link's scaling and the present set points were checked against these ranges.
        if _ranges(running) != _ranges(other.signals):
            raise InputError(f"{path}: its signals or their ranges differ from the running ones. Stop, and start it.")
        _ = other.hash  # Worked out here, to spare the loop's thread.
        return other

    def _swap(self, other: Controller) -> None:
        self._loop.controller.swap(other, unchecked=self._unchecked or not self._loop.armed)
        self.deployed.append(Deployed.of(other, self._loop.tick + 1))
        log.info("now running %s (%.12s%s)", other.source, other.hash, "" if other.passed else ", UNCHECKED")


def _ranges(signals: Signals) -> list[tuple[str, float, float]]:
    used: tuple[Signal, ...] = (*signals.sensors, *signals.actuators, *signals.measured)
    return [(signal.name, signal.min, signal.max) for signal in used]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
