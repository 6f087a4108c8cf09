"""A check of the times and speeds that `serve`, `hil` and `excite` take."""

import math

from pidnn_kernel.errors import InputError


def require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{name.replace('_', '-')}: must be a number above 0, not {value}")
