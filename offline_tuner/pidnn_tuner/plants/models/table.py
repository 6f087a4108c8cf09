"""The `[model]` table of a plant file."""

from typing import TypeAlias

from msgspec.structs import force_setattr

from pidnn_kernel.files.schema import Table
from pidnn_tuner.plants.models.indices import MAX_TEXT, Indices, expand
from pidnn_tuner.plants.models.matrices import Element, StateSpace
from pidnn_tuner.plants.models.model import MAX_STATES

Formulas: TypeAlias = dict[str, str | float]


class ModelTable(Table, frozen=True, kw_only=True):
    transfer: dict[str, dict[str, Element]] | None = None
    state_space: StateSpace | None = None
    derivatives: Formulas | None = None
    next: Formulas | None = None
    fmu: str | None = None
    parameters: dict[str, float] = {}
    states: dict[str, float] = {}
    equations: Formulas = {}
    outputs: Formulas = {}
    noise: tuple[str, ...] = ()
    indices: Indices = {}

    def __post_init__(self) -> None:
        kinds = ("transfer", "state_space", "derivatives", "next", "fmu")
        given = [kind for kind in kinds if getattr(self, kind) is not None]
        if len(given) != 1:
            raise ValueError(f"give exactly one of {', '.join(kinds)}; found {' and '.join(given) or 'none'}")
        if given[0] not in ("derivatives", "next"):
            for key in ("parameters", "states", "equations", "outputs", "noise", "indices")[given[0] == "fmu" :]:
                if getattr(self, key):
                    raise ValueError(f"{key} goes with derivatives or next, not with {given[0]}")
        for key in ("parameters", "states", "equations", "outputs", given[0]) if self.indices else ():
            force_setattr(self, key, expand(getattr(self, key), self.indices, key))
        if len(self.states) > MAX_STATES:
            raise ValueError(f"more than the limit of {MAX_STATES} states. Reduce the model.")
        formulas = (self.derivatives or self.next or {}, self.equations, self.outputs)
        if sum(len(str(text)) for table in formulas for text in table.values()) > MAX_TEXT:
            raise ValueError(f"the formulas have more than the limit of {MAX_TEXT:,} characters")
