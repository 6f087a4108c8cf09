"""The `[scenarios]` tables of a plant file: what happens to the loop, and when."""

from typing import Literal, TypeAlias, get_args

from pidnn_kernel.files.schema import NonNegative, Positive, Table

SignalFault: TypeAlias = Literal["noise", "stuck", "dead", "delay"]
LinkFault: TypeAlias = Literal["lost_frames", "corrupt_frames", "late_frames", "dropped_link"]


class Event(Table, frozen=True, kw_only=True):
    """Values that hold from time `at` on, in engineering units."""

    at: NonNegative = 0.0
    setpoint: dict[str, float] = {}
    load: dict[str, float] = {}
    """Added to an actuator's value on its way into the plant."""
    disturbance: dict[str, float] = {}
    resume: bool = False
    """The operator leaves a trip, under `pidnn hil`."""


class Fault(Table, frozen=True, kw_only=True):
    """A fault that `pidnn hil` injects from `at` to `until`."""

    kind: Literal[SignalFault, LinkFault]
    at: NonNegative = 0.0
    until: Positive | None = None
    signal: str | None = None
    size: Positive | None = None
    """The noise's standard deviation, the delay's length, or the share of frames hit."""

    def __post_init__(self) -> None:
        if self.until is not None and self.until <= self.at:
            raise ValueError(f"until ({self.until:g}) must be after at ({self.at:g})")
        if self.signal is not None and self.kind in get_args(LinkFault):
            raise ValueError(f"{self.kind} hits the whole link. Remove `signal`.")
        if self.size is None and self.kind in ("noise", "delay"):
            raise ValueError(f"{self.kind} needs a size: {'a time' if self.kind == 'delay' else 'its deviation'}")
        if self.size is not None and self.kind in ("stuck", "dead", "dropped_link"):
            raise ValueError(f"{self.kind} has no size. Remove it; `until` ends the fault.")
        if self.kind.endswith("frames") and (self.size or 1) > 1:
            raise ValueError(f"size ({self.size:g}) is the share of frames hit, so at most 1")


class Expect(Table, frozen=True, kw_only=True):
    """What `pidnn hil` requires of a run."""

    trip: bool = False
    settled: Literal["end", "each_event", "never"] | None = None
    """By default at the end, unless the run ends in a trip or follows a table of disturbances."""
    band: dict[str, Positive] = {}
    """The error within which a sensor has settled. By default 5 % of its largest since the last change."""
    max_error: dict[str, Positive] = {}
    """From `score_from` on."""
    max_missed: NonNegative = 0.01
    """The share of ticks that may be missed, and that a real link may fail in."""


class Scenario(Table, frozen=True, kw_only=True):
    """One run, from rest at an operating point. Times are in the plant's time unit."""

    duration: Positive
    events: tuple[Event, ...] = ()
    faults: tuple[Fault, ...] = ()
    operating_point: str | None = None
    noise: bool = True
    """Whether the noise that the plant declares is on."""
    score_from: NonNegative = 0.0
    disturbances: str | dict[str, str | float] | None = None
    """A table of disturbances over time, relative to the plant file; or formulas of `time` and of those above."""
    disturbances_from: str | None = None
    """Another scenario, whose disturbances this one starts from."""
    repeat: bool = False
    """Whether a table that is shorter than the run starts again."""
    columns: tuple[str, ...] = ()
    """What follows the time in a table without a header; "" skips one. By default, every disturbance in order."""
    expect: Expect = Expect()

    def __post_init__(self) -> None:
        starts = [self.score_from, *(event.at for event in self.events), *(fault.at for fault in self.faults)]
        if max(starts) >= self.duration:
            raise ValueError(f"the time {max(starts):g} is not before the duration ({self.duration:g})")

    @property
    def varies(self) -> bool:
        """Whether disturbances follow a table or formulas."""
        return bool(self.disturbances or self.disturbances_from)
