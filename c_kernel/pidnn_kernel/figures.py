"""Numbers as people read them, in the terminal and in reports."""


def figure(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits. Below ten million, the whole part is written out."""
    return f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e7 else f"{value:.{digits}g}"
