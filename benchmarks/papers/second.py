"""Tables I and II of Wu's EvoMLPNN paper, measured beside the printed figures.

With --full it follows the paper's protocol: 100 runs of every problem to its last generation, an hour of CPU.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from markdown_rows import line
from problems import COMPARED, PROBLEMS, PUBLISHED
from scipy.stats import mannwhitneyu

import pidnn

ACCURACY = 1e-4
REQUIRED_SHARE = 0.98
AS_PRINTED = {"max_input_weight": 0.5, "stagnation": 0, "scouts": 0, "pull_back": 0}
VARIANTS = {  # method, shifted, options
    "EvoMLPNN": ("evomlpnn", False, {}),
    "EvoMLPNN, shifted": ("evomlpnn", True, {}),
    "IQPSO": ("iqpso", False, {}),
    "EvoMLPNN as printed": ("evomlpnn", False, AS_PRINTED),
    "EvoMLPNN as printed, shifted": ("evomlpnn", True, AS_PRINTED),
}


def run(name, variant, quick, seed):
    """The final error of one run, and the evaluations that it took to reach ACCURACY."""
    problem = PROBLEMS[name]
    method, shifted, options = VARIANTS[variant]
    result = pidnn.minimize(
        problem.error,
        problem.bounds,
        args=(problem.shift(seed) * shifted,),
        method=method,
        seed=seed,
        population=100,
        generations=problem.generations,
        vectorized=True,
        target=ACCURACY if quick else None,
        options=options,
    )
    evaluations, errors = result.history.T
    return abs(result.fun), np.min(evaluations[errors <= ACCURACY], initial=np.inf)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help=f"do not stop a run at an error of {ACCURACY}")
    parser.add_argument("--runs", type=int, help="runs of each problem (5; with --full, 100)")
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--as-printed", action="store_true", help="also run without pidnn's changes")
    options = parser.parse_args()
    runs, quick = options.runs or (100 if options.full else 5), not options.full
    variants = list(VARIANTS)[: None if options.as_printed else 3]

    print(f"\nWu, Table I: {runs} runs. The paper prints 100 % success on every problem.\n")
    columns = ("Within 1e-4", "Best", "Mean", "Worst", "Printed mean", "Median evaluations to 1e-4")
    line("Problem", "Method", *columns, "p against EvoMLPNN", heading=True)
    mean_errors, missed = {}, []
    with ProcessPoolExecutor() as pool:
        for name in options.problems:
            for variant in variants:
                errors, costs = np.transpose(list(pool.map(partial(run, name, variant, quick), range(runs))))
                if variant == "EvoMLPNN":
                    mean_errors[name], reference = errors.mean(), costs
                solved = np.sum(errors <= ACCURACY)
                if variant in variants[:2] and solved < REQUIRED_SHARE * runs:
                    missed.append(f"{name} ({variant})")
                figures = [f"{error:.1e}" for error in (errors.min(), errors.mean(), errors.max())]
                line(
                    name,
                    variant,
                    f"{solved}/{runs}",
                    *(["-"] * 3 if quick else figures),
                    f"{PROBLEMS[name].printed_error:.4g}",
                    f"{np.median(costs):,.0f}",
                    f"{mannwhitneyu(reference, costs).pvalue:.2g}" if variant == "IQPSO" else "",
                )

    print("\nWu, Table II: mean errors" + (", ours stopped early at 1e-4.\n" if quick else ".\n"))
    line("Method", *COMPARED, heading=True)
    rows = {f"{method}, printed": errors for method, errors in PUBLISHED.items()}
    rows["EvoMLPNN, measured"] = [mean_errors.get(name) for name in COMPARED]
    for method, errors in rows.items():
        line(method, *("-" if error is None else f"{error:.4g}" for error in errors))
    if missed:
        sys.exit(f"Under {REQUIRED_SHARE:.0%} of runs succeeded on: {', '.join(missed)}")


if __name__ == "__main__":
    main()
