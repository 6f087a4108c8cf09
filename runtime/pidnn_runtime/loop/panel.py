"""What an operator may change in a running loop, by command or through the link's registers."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from pidnn_kernel.controller import MODES, Mode
from pidnn_kernel.errors import InputError, LinkError
from pidnn_kernel.files.schema import find_name
from pidnn_kernel.signals import Signal, names
from pidnn_runtime.links.link import Key
from pidnn_runtime.links.registers import key_text
from pidnn_runtime.loop.events import log

if TYPE_CHECKING:
    from pidnn_runtime.loop.loop import Loop


class Panel:
    """A value that has a register belongs to the device, and commands cannot change it."""

    def __init__(self, loop: "Loop") -> None:
        self._loop = loop
        self._controls: Mapping[Key, float] = {}
        self.on_reload: Callable[[], object] = lambda: None

    def reserve(self, registers: Iterable[Key]) -> None:
        """Say, before the first sample, which values belong to the device."""
        self._controls = dict.fromkeys(registers, math.nan)

    def set_setpoint(self, sensor: str, value: float) -> None:
        index = self._find("sensor", sensor, "setpoints")
        self._loop.setpoints[index] = _within(self._loop.controller.signals.sensors[index], value)

    def set_mode(self, actuator: str, mode: Mode, value: float | None = None) -> None:
        """Without a value, manual keeps the present output."""
        index = self._find("actuator", actuator, "modes", *(() if value is None else ("manual",)))
        self._set_mode(index, mode, value)

    def start(self, controls: Mapping[Key, float]) -> None:
        """Take the registers' first values. Manual values and flags count only once they change."""
        self._controls = controls
        for key, value in controls.items():
            try:
                if key[0] in ("setpoints", "modes"):
                    self._apply(key, value)
            except InputError as error:
                raise LinkError(f"{key_text(key)}: {error} Nothing was written.") from None

    def follow(self, controls: Mapping[Key, float]) -> None:
        """Act on the registers that changed. A wrong value is reported, and the last good one stays."""
        before, self._controls = self._controls, controls
        for key, value in controls.items():
            old = before.get(key, math.nan)
            if key[0] != "readbacks" and (value == old or (value != value and old != old)):
                continue
            try:
                if key[1]:
                    self._apply(key, value)
                elif old == 0 and value == value:
                    log.info("%s, from its register", key[0])
                    self._loop.resume() if key[0] == "resume" else self.on_reload()
            except InputError as error:
                log.warning("%s is ignored: %s", key_text(key), error)

    def _apply(self, key: Key, value: float) -> None:
        (section, name), controller = key, self._loop.controller
        if section == "setpoints":
            index = names(controller.signals.sensors).index(name)
            self._loop.setpoints[index] = _within(controller.signals.sensors[index], value)
            return
        index = names(controller.signals.actuators).index(name)
        mode = controller.modes[index]
        if section == "modes":
            if value not in (0, 1, 2):
                raise InputError(f"{value:g} is not a mode: 0 is auto, 1 manual and 2 tracking.")
            self._set_mode(index, MODES[int(value)], None)
        elif (section, mode) in (("manual", "manual"), ("readbacks", "tracking")):
            self._set_mode(index, mode, value)

    def _set_mode(self, index: int, mode: Mode, value: float | None) -> None:
        controller = self._loop.controller
        actuator = controller.signals.actuators[index]
        if mode == "tracking":
            value = self._controls.get(("readbacks", actuator.name))
            if value is None:
                raise InputError(f"tracking needs [readbacks.{actuator.name}] in the link file.")
        elif value is not None:
            value = _within(actuator, value)
        controller.set_mode(index, mode, value)

    def _find(self, kind: str, word: str, *sections: str) -> int:
        known = names(getattr(self._loop.controller.signals, f"{kind}s"))
        name = find_name(word, known, self._loop.controller.source, kind)
        for section in sections:
            if (section, name) in self._controls:
                raise InputError(f"{section}.{name} is a register of the device. Change it there.")
        return known.index(name)


def _within(signal: Signal, value: float) -> float:
    # The slack lets through a limit that a float32 register has rounded outwards.
    slack = 1e-6 * max(abs(signal.min), abs(signal.max))
    if not signal.min - slack <= value <= signal.max + slack:
        raise InputError(f"{value:g} is outside the range of {signal.name}, {signal.min:g} to {signal.max:g}.")
    return min(max(value, signal.min), signal.max)
