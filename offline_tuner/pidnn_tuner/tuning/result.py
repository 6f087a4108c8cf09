"""What a tune is asked to do, what it reports on the way, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from functools import partial
from typing import NamedTuple

from pidnn_kernel.controller import Controller
from pidnn_kernel.law.law import Precision
from pidnn_kernel.verdict import Check, Verdict
from pidnn_tuner.brief.goals import PEAK_GOALS, STEP_GOALS
from pidnn_tuner.optimizers.checkpoint import Journal
from pidnn_tuner.optimizers.driver import Evaluate
from pidnn_tuner.optimizers.executors import Pool, spread
from pidnn_tuner.plants.plant import LoadedPlant

_GOAL_KEYS = PEAK_GOALS | STEP_GOALS


class TuneProgress(NamedTuple):
    """`done` is a rough share of the whole tune. `cost` is that of the best controller so far."""

    stage: str
    done: float
    evaluations: int
    cost: float


def silent(progress: TuneProgress) -> None:
    """The listener when there is none."""


@dataclass(frozen=True)
class Settings:
    """See `tune`."""

    preset: str = "default"
    optimizer: str = "pso-de"
    seed: int = 0
    precision: Precision = "float64"
    effort: float = 1.0
    pool: Pool | None = None
    journal: Journal | None = None
    on_progress: Callable[[TuneProgress], None] = silent

    def delegate(self, evaluate: Evaluate) -> Evaluate:
        """`evaluate`, answered by the checkpoint as far as that goes, and from there on by the workers."""
        # Threads must not share an opaque plant, which may be one object with one state.
        shared = spread(evaluate, self.pool, copies=True)
        return shared if self.journal is None else partial(self.journal, shared)


@dataclass(frozen=True, eq=False)
class TuneResult:
    """The best controller found, with its verdict.

    Attributes
    ----------
    cost : float
        On the training runs, as the deployed kernel has it.
    evaluations : int
        Every candidate that was scored, those for finite differences included.
    history : list of (int, float)
        Evaluations, and the cost of the best controller so far.
    interrupted : bool
        Whether Ctrl-C ended the search early.
    notes : tuple of str
        What the user should know of the plant and of the controller.
    """

    plant: LoadedPlant
    controller: Controller
    verdict: Verdict
    cost: float
    evaluations: int
    history: list[tuple[int, float]]
    interrupted: bool = False
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.verdict.passed

    @property
    def conclusion(self) -> str:
        """The outcome in a sentence or two."""
        effort = f"{'interrupted at ' * self.interrupted}cost {self.cost:.5g} after {self.evaluations:,} evaluations"
        if self.passed:
            return f"PASSED: {effort}."
        if self.controller.origin.preset == "paper":
            return (
                f"FAILED the checks: {effort}. The paper's set-up seeks a low J and nothing else, so this is its usual "
                "outcome. You can simulate this controller, but `run` and `export` refuse it. For one to deploy, tune "
                "without the preset."
            )
        failures = self.verdict.failures
        # Every other check fails with stability.
        causes = "; ".join(map(str, failures[:1] if failures[0].name == "stability" else failures))
        cure = "" if self.interrupted else f" {_cure(failures)}"
        return f"FAILED: {effort}. The best attempt is marked as failed. In the way: {causes}.{cure}"

    def __repr__(self) -> str:
        return f"<TuneResult of {self.plant.name}. {self.conclusion}>"


def _cure(failures: Sequence[Check]) -> str:
    if failures[0].name == "stability":
        return "Check the model, shorten sample_time, or allow less [model_error] or a freer [structure]."
    if failures[0].name in ("stability with limited actuators", "anti-windup"):
        return "Change the mask or pairing under [structure], or make fewer sensors exact."
    cure = "Relax what is in the way, or a goal that competes with it, under [goals] or [model_error]."
    round_up = Context(prec=3, rounding=ROUND_CEILING).create_decimal
    met = [f"{_GOAL_KEYS[c.name]} = {round_up(c.value):f}" for c in failures if c.name in _GOAL_KEYS and c.value]
    return f"{cure} This attempt meets {', '.join(met)}." if len(met) == len(failures) else cure
