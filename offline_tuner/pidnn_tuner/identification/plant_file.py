"""An identified model as the text of a plant file."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from pidnn_tuner.identification.model import Element

if TYPE_CHECKING:
    from pidnn_tuner.identification.result import Identification

_CONFIRM = """\
# The limits marked `guessed` come from the logged data. Put in each signal's real min and max, give each
# actuator its `safe` value, and delete the `guessed` lines. Until then you can tune and simulate, but a
# controller for this plant cannot be armed or exported.
"""


def plant_text(result: "Identification") -> str:
    signals = result.signals
    lines = ["# Fitted to logged data by `pidnn identify`.", ""]
    lines += _pairs({"name": result.name, "time_unit": signals.time_unit, "sample_time": result.sample_time})
    if any(signal.guessed for signal in signals.all):
        lines += ["", _CONFIRM.rstrip()]
    for section in ("actuators", "sensors", "disturbances"):
        for signal in getattr(signals, section):
            keys = msgspec.to_builtins(signal)
            lines += ["", f"[{section}.{_key(keys.pop('name'))}]", *_pairs(keys)]
    lines += ["", "# gain_error is how far the gain may be off, as a share of it. `pidnn tune` allows for that."]
    lines += ["[model.transfer]"]
    for sensor, row in result.elements.items():
        lines += [f"# {result.families[sensor].capitalize()}; held-out fit {result.fit[sensor]:.1f} %."]
        for name, element in row.items():
            lines += [f"{_key(sensor)}.{_key(name)} = {{ {', '.join(_pairs(element_keys(element)))} }}"]
    return "\n".join(lines) + "\n"


def element_keys(element: Element) -> dict[str, object]:
    """With gain, lags and leads where the element has that form, and otherwise with num and den."""
    poles, zeros = np.roots(np.trim_zeros(element.den, "b")), np.roots(element.num)
    keys: dict[str, object]
    if len(poles) > 2 or np.iscomplex(poles).any() or not zeros.all():
        keys = {"num": _digits(element.num, 8), "den": _digits(element.den, 8)}
    else:
        lags, leads = (sorted(_digits(-1 / roots.real), reverse=True) or None for roots in (poles, zeros))
        (gain,) = _digits([element.gain])
        keys = {"gain": gain, "integrating": element.integrating or None, "lags": lags, "leads": leads}
    (error,) = _digits([element.margin / abs(element.gain) if element.gain else 0.0], 3)
    return keys | {"delay": _digits([element.delay], 4)[0] or None, "gain_error": error}


def _digits(values: "np.typing.ArrayLike", digits: int = 5) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in np.asarray(values)]


def _pairs(keys: Mapping[str, object]) -> list[str]:
    # For these values JSON and TOML are spelled alike. A TOML writer could not place the comments.
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value is not None]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
