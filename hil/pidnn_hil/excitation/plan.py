"""The moves of a plant test."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError

Kind: TypeAlias = Literal["prbs", "step"]
DEFAULT_HOLD: dict[str, int] = {"prbs": 30, "step": 300}
"""In samples, where there is no model to go by."""
MAX_HOLDS = 2**20 - 1
_HOLDS_EACH = 31
_FEWEST_EACH = 3


@dataclass(frozen=True, eq=False)
class Plan:
    pattern: Floats
    """[hold][actuator] of -1, 0 and 1."""
    hold: int
    """In samples, as is `samples`."""
    samples: int

    def at(self, tick: int) -> Floats:
        return self.pattern[min(tick // self.hold, len(self.pattern) - 1)]  # type: ignore[no-any-return]


def make_plan(kind: str, moving: list[bool], samples: int | None, hold: int | None, default_hold: int) -> Plan:
    """Either of `samples` and `hold` gives the other. The test starts with one hold at rest."""
    count = sum(moving)
    usual = 1 + 3 * count if kind == "step" else 2 ** (_HOLDS_EACH * count).bit_length()
    if hold is None and samples is not None:
        hold = samples // usual if kind == "step" else min(default_hold, 2 * samples // usual)
    hold = max(default_hold if hold is None else hold, 1)
    samples = usual * hold if samples is None else samples
    holds = -(-samples // hold)
    if not 1 + _FEWEST_EACH * count <= holds <= MAX_HOLDS:
        raise InputError(
            f"--duration: is {holds} times --hold, but a test of {count} actuators takes from "
            f"{1 + _FEWEST_EACH * count} to {MAX_HOLDS:,} holds. Change one of them."
        )
    pattern = np.zeros((holds, len(moving)))
    pattern[1:, moving] = _steps(holds - 1, count) if kind == "step" else _prbs(holds - 1, count)
    return Plan(pattern, hold, samples)


def _steps(holds: int, count: int) -> Floats:
    """Each actuator in turn goes up, down and back, so that a drift cancels and an integrating plant returns."""
    return np.resize(np.kron(np.eye(count), [[1], [-1], [0]]), (holds, count))


def _prbs(holds: int, count: int) -> Floats:
    """Copies of one maximum-length sequence, as far apart as they can be. Such copies are almost uncorrelated."""
    from scipy.signal import max_len_seq

    sequence = 2.0 * max_len_seq(max(holds.bit_length(), 3))[0] - 1
    # The sequence opens with its longest run. The second quarter is more typical of it.
    shifts = len(sequence) // 4 + np.arange(count) * len(sequence) // count
    return np.column_stack([np.roll(sequence, -shift)[:holds] for shift in shifts])
