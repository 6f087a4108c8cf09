"""Units that are often mixed up. A label that is not known here is never compared."""

import math
import re
import unicodedata

from pidnn_kernel.signals import SECONDS

_UNITS: dict[str, tuple[str, float]] = {
    **{str(name): ("time", size) for name, size in SECONDS.items()},
    **{name: ("time", size) for name, size in {"sec": 1, "hr": 3600, "hour": 3600, "day": 86400}.items()},
    **{name: ("volume", size) for name, size in {"l": 1e-3, "m3": 1, "ft3": 0.0283168, "gal": 3.78541e-3}.items()},
    **{name: ("mass", size) for name, size in {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "lb": 453.592}.items()},
    **{name: ("pressure", size) for name, size in {"pa": 1, "kpa": 1e3, "bar": 1e5, "psi": 6894.76}.items()},
    **{name: ("power", size) for name, size in {"w": 1, "kw": 1e3}.items()},
    "mgal": ("volume", 3785.41),
    **{name: (name, 1) for name in "cfk"},
}
_SHORT = {"mgd": "mgal/d", "gpm": "gal/min", "cfs": "ft3/s"}


def conversion(given: str, wanted: str) -> str:
    """What to do to a column in the `given` unit, or "" if nothing shows that it differs from the `wanted` one."""
    theirs, ours = _size(given), _size(wanted)
    if not (theirs and ours):
        return ""
    if theirs[0] != ours[0]:
        return "Convert it"
    return "" if math.isclose(theirs[1], ours[1], rel_tol=1e-5) else f"Multiply it by {theirs[1] / ours[1]:.6g}"


def _size(unit: str) -> tuple[list[str], float] | None:
    """What a unit measures and how large it is."""
    text = re.sub(r"[\s^°]|deg", "", unicodedata.normalize("NFKC", unit).casefold())
    parts = [_UNITS.get(re.sub("(?<=g)(cod|n|o2)$", "", part)) for part in _SHORT.get(text, text).split("/")]
    known = [part for part in parts if part]
    if len(known) < len(parts):
        return None
    return [kind for kind, _ in known], known[0][1] / math.prod(size for _, size in known[1:])
