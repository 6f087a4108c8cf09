"""Tune a controller for a plant."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pidnn_kernel import __version__
from pidnn_kernel.errors import CheckError, InputError
from pidnn_kernel.files.controller_file import Origin
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.files.schema import convert, find_name, whole
from pidnn_kernel.law.law import Precision
from pidnn_tuner.analysis.diagnosis import diagnose
from pidnn_tuner.engine.series import with_disturbances
from pidnn_tuner.engine.sweeps import Sweeper
from pidnn_tuner.engine.threads import one_blas_thread
from pidnn_tuner.optimizers.driver import METHODS, Checkpoint
from pidnn_tuner.optimizers.executors import Pool, cluster, open_pool
from pidnn_tuner.plants.load import load_plant
from pidnn_tuner.plants.plant import LoadedPlant
from pidnn_tuner.scoring.scores import goal_loop
from pidnn_tuner.tuning.backprop import BACKPROP
from pidnn_tuner.tuning.paper import tune_as_paper
from pidnn_tuner.tuning.recipe import Recipe
from pidnn_tuner.tuning.restarts import MAX_RESTARTS, best_of
from pidnn_tuner.tuning.result import Settings, TuneProgress, TuneResult, silent
from pidnn_tuner.tuning.resume import open_journal

PRESETS = ("default", "paper")


def tune(
    plant: Any,
    *,
    seed: int = 0,
    preset: str | None = None,
    optimizer: str = "pso-de",
    disturbances: PathLike | None = None,
    precision: Precision = "float64",
    effort: float = 1.0,
    restarts: int = 1,
    workers: int | Pool | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    on_progress: Callable[[TuneProgress], None] | None = None,
) -> TuneResult:
    """Find the controller of least cost that meets the plant's goals, and check it.

    Ctrl-C ends the search and returns the best controller so far.

    Parameters
    ----------
    plant
        Anything that `load_plant` takes.
    seed
        One seed gives one controller, whatever the number of threads or workers.
    preset
        "paper" searches as Ye and Li (2016) do. Its controllers are for study: they all but always fail the verdict.
    optimizer
        The global search: any method of `minimize`, or "backprop".
    disturbances
        A table of disturbances over time to tune on, in place of the plant's own.
    precision
        Of the controller's arithmetic.
    effort
        A factor on the length of the search.
    restarts
        Tune this many times, with seeds from `seed` up, and keep the passed controller of least cost.
    workers, scheduler
        Processes to start or an executor to use, or the address of a Dask scheduler. Compiled plants already use
        every core of this machine without them. They take whole restarts, unless there is a checkpoint.
    checkpoint
        A file that keeps the search's progress, and resumes it if it exists, to the same controller.
    on_progress
        Called after each step of the search.

    Raises
    ------
    CheckError
        If no controller can do the job, as with a singular plant or a set point out of reach.

    Examples
    --------
    >>> result = pidnn.tune("wood-berry")
    >>> result.passed
    True
    >>> result.controller.save("column.json")
    """
    preset = find_name(preset or "default", PRESETS, "preset", "preset")
    optimizer = find_name(optimizer, (*METHODS, BACKPROP), "optimizer", "optimizer")
    precision = convert(precision, Precision, "precision")  # type: ignore[arg-type]
    seed = whole(seed, "seed", 0)
    if not 0.01 <= effort <= 1000:
        raise InputError(f"effort: {effort} must be from 0.01 to 1000")
    if (restarts := whole(restarts, "restarts", 1)) > MAX_RESTARTS:
        raise InputError(f"restarts: {restarts} is above the limit of {MAX_RESTARTS:,}")
    loaded = load_plant(plant)
    if disturbances is not None:
        loaded = with_disturbances(loaded, disturbances)
    settings = Settings(preset, optimizer, seed, precision, effort, on_progress=on_progress or silent)
    journal = None if checkpoint is None else open_journal(checkpoint, loaded, settings)

    with one_blas_thread(), cluster(scheduler) as client, open_pool(client or workers) as pool:
        try:
            return best_of(partial(_tune_once, loaded), replace(settings, pool=pool, journal=journal), restarts)
        finally:
            if journal is not None:
                journal.save()


def _tune_once(plant: LoadedPlant, settings: Settings) -> TuneResult:
    if settings.preset == "paper":
        result = tune_as_paper(plant, settings)
    else:
        Sweeper.compile_ahead(plant.signals)
        loop = goal_loop(plant)
        loop.compile_ahead()
        diagnosis = diagnose(plant)
        if failures := [check for check in diagnosis.checks if not check.passed]:
            raise CheckError(f"{plant.source}: cannot be tuned. " + " ".join(f"{check}." for check in failures))
        result = Recipe(loop, settings).run()
        result = replace(result, notes=(*diagnosis.notes, *result.verdict.notes))
    made_by = {name: getattr(settings, name) for name in ("seed", "optimizer", "preset")}
    result.controller.origin = Origin(version=__version__, plant=plant.name, plant_hash=plant.hash, **made_by)
    return result
