"""The record of the checks that a controller went through."""

from pidnn_kernel.files.schema import Table


class Check(Table, frozen=True, kw_only=True):
    """One goal or test, beside its value. `value` is None where there is no finite figure."""

    name: str
    passed: bool
    value: float | None = None
    limit: float | None = None
    detail: str = ""

    def __str__(self) -> str:
        # A near miss must not print as its limit.
        digits = 8 if not self.passed and f"{self.value or 0:.4g}" == f"{self.limit or 0:.4g}" else 4
        value = "" if self.value is None else f" is {self.value:.{digits}g}"
        limit = "" if self.limit is None else f" (limit {self.limit:.{digits}g})"
        return f"{self.name}{value}{limit}" + (f": {self.detail}" if self.detail else "")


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
