"""The record of the checks that a controller went through."""

from pidnn_kernel.figures import figure
from pidnn_kernel.files.schema import Table


class Check(Table, frozen=True, kw_only=True):
    """One goal or test, beside its value. `value` is None where there is no finite figure."""

    name: str
    passed: bool
    value: float | None = None
    limit: float | None = None
    detail: str = ""

    @property
    def figures(self) -> tuple[str, ...]:
        """The value and the limit as text. A near miss does not print as its limit."""
        digits = 8 if not self.passed and figure(self.value or 0) == figure(self.limit or 0) else 4
        return tuple("" if number is None else figure(number, digits) for number in (self.value, self.limit))

    def __str__(self) -> str:
        value, limit = self.figures
        parts = (self.name, value and f" is {value}", limit and f" (limit {limit})", self.detail and f": {self.detail}")
        return "".join(parts)


class Verdict(Table, frozen=True, kw_only=True):
    """The checks of the controller whose parameters have `hash`."""

    passed: bool
    hash: str
    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.passed and (self.failures or not self.checks):
            raise ValueError("passed is true, but the checks do not say so. Run `pidnn analyze -o` again.")

    def __repr__(self) -> str:
        lines = (f"{'ok' if check.passed else 'FAILED':7}{check}" for check in self.checks)
        return "\n  ".join((f"Verdict: {'passed' if self.passed else 'FAILED'}", *lines, *self.notes))

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.passed)
