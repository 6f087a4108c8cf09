"""The `[scenarios]` tables of a plant file: what happens to the loop, and when."""

from typing import Literal, TypeAlias

from pidnn_kernel.files.schema import NonNegative, Positive, Table

SignalFault: TypeAlias = Literal["noise", "stuck", "dead", "delay"]
LinkFault: TypeAlias = Literal["lost_frames", "corrupt_frames", "dropped_link"]


class Event(Table, frozen=True, kw_only=True):
    """Values that hold from time `at` on, in engineering units."""

    at: NonNegative = 0.0
    setpoint: dict[str, float] = {}
    load: dict[str, float] = {}
    """Added to an actuator's value on its way into the plant."""
    disturbance: dict[str, float] = {}


class Fault(Table, frozen=True, kw_only=True):
    """A fault that `pidnn hil` injects from `at` to `until`."""

    kind: Literal[SignalFault, LinkFault]
    at: NonNegative = 0.0
    until: Positive | None = None
    signal: str | None = None
    size: Positive | None = None
    """The noise's standard deviation, the delay's length, or the share of frames hit."""


class Scenario(Table, frozen=True, kw_only=True):
    """One run, from rest at an operating point. Times are in the plant's time unit."""

    duration: Positive
    events: tuple[Event, ...] = ()
    faults: tuple[Fault, ...] = ()
    operating_point: str | None = None
    noise: bool = True
    """Whether the noise that the plant declares is on."""
    score_from: NonNegative = 0.0
    disturbances: str | None = None
    """A table of disturbances over time, relative to the plant file."""

    def __post_init__(self) -> None:
        starts = [self.score_from, *(event.at for event in self.events), *(fault.at for fault in self.faults)]
        if max(starts) >= self.duration:
            raise ValueError(f"the time {max(starts):g} is not before the duration ({self.duration:g})")
