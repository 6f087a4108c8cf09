"""What must hold before a controller writes to a device."""

import math
from collections.abc import Sequence

from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError, LinkError
from pidnn_kernel.signals import Signals
from pidnn_runtime.links.link import Reading
from pidnn_runtime.loop.events import log


def require_armable(controller: Controller, *, unchecked: bool = False) -> None:
    """Refuse a controller that failed its checks, or that has nowhere to go on a fault."""
    controller.require_deployable(unchecked=unchecked)
    if unsafe := [actuator.name for actuator in controller.signals.actuators if actuator.safe is None]:
        raise InputError(
            f'{controller.source}: {", ".join(unsafe)}: no safe value. Add `safe = VALUE` or `safe = "hold"` to each '
            "actuator in the plant file, then run `pidnn tune` or `pidnn analyze -o` again."
        )


def bad_readings(signals: Signals, reading: Reading) -> list[str]:
    """The readings that are outside their valid range, in words."""
    return [
        f"{signal.name} gives no reading"
        if math.isnan(value)
        else f"{signal.name} reads {value:g}, outside {signal.valid_range[0]:g} to {signal.valid_range[1]:g}"
        for signal, value in zip(signals.readings, (*reading.measurements, *reading.disturbances), strict=True)
        if not signal.valid_range[0] <= value <= signal.valid_range[1]
    ]


def check_first_sample(signals: Signals, reading: Reading, present: Sequence[float], *, armed: bool) -> str:
    """Values far out of range mostly mean a wrong link file, with which a write would do harm. Names them."""
    doubts = bad_readings(signals, reading)
    for actuator, value in zip(signals.actuators, present, strict=True):
        outside = f"{actuator.name} stands at {value:g}, outside {actuator.min:g} to {actuator.max:g}"
        # A device that has just been switched on holds 0, wherever the range lies.
        if value != 0 and not actuator.min - actuator.span <= value <= actuator.max + actuator.span:
            doubts.append(outside)
        elif not -1e-6 <= (value - actuator.min) / actuator.span <= 1 + 1e-6:
            log.warning("%s, so it starts from the nearest limit", outside)
    if doubts:
        message = f"{'; '.join(doubts)}. Check the instrument, and its address, type, order and scale in the link file."
        if armed:
            raise LinkError(f"{message} Nothing was written.")
        log.warning("%s", message)
    return "; ".join(doubts)
