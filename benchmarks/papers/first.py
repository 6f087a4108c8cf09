"""Both test problems of Ye and Li's paper: responses, convergence, and PSO against PSO-DE.

The paper shows one run of each. Here every figure is over many seeds, and the responses are those of the median run.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from markdown_rows import line
from scipy.stats import mannwhitneyu, wilcoxon

import pidnn
from pidnn_tuner.reports import figures

PROBLEMS = {"coupled-3x3": 40, "paper-wastewater": 288}  # and the samples worth showing
COLOURS = {"pso-de": figures.BLUE, "pso": figures.ORANGE, "backprop": figures.GREY}
BACKPROP_EFFORT = 6  # 15,005 evaluations, against a swarm's 15,030
OUTCOMES = ((np.less, "wins"), (np.greater, "losses"), (np.equal, "ties"))
load = cache(pidnn.load_plant)


def run(name, optimizer, seed):
    """The controller, and [generation][evaluations, J]."""
    effort = BACKPROP_EFFORT if optimizer == "backprop" else 1
    result = pidnn.tune(load(name), preset="paper", optimizer=optimizer, seed=seed, effort=effort)
    return result.controller, np.array(result.history)


def final_costs(runs):
    return np.array([history[-1, 1] for _, history in runs])


@figures.styled()
def plot_responses(name, results):
    plant, shown = load(name), PROBLEMS[name]
    figure, axes = figures.panels(len(plant.signals.sensors), 2)
    for (optimizer, runs), dashes in zip(results.items(), ("-", "--", "-"), strict=True):
        costs = final_costs(runs)
        median = np.argsort(costs)[len(runs) // 2]
        trace = pidnn.simulate(plant, runs[median][0], "paper")
        style = {"color": COLOURS[optimizer], "linestyle": dashes, "label": f"{optimizer}, J = {costs[median]:.1e}"}
        for k, (left, right) in enumerate(axes):
            left.plot(trace.time[:shown], trace.measurements[:shown, k], **style)
            right.step(trace.time[:shown], trace.outputs[:shown, k], where="post", **style)
    for k, (left, right) in enumerate(axes):
        left.step(trace.time[:shown], trace.setpoints[:shown, k], "k:", where="post", linewidth=1, label="set point")
        left.set_ylabel(figures.label(plant.signals.sensors[k]))
        right.set_ylabel(figures.label(plant.signals.actuators[k]))
    for column, title in zip(axes.T, ("sensors", "actuators"), strict=True):
        column[0].set_title(f"{name}: {title}")
        column[-1].set_xlabel(f"time [{plant.signals.time_unit}]")
    figures.legend(figure)
    return figure


@figures.styled()
def plot_convergence(name, results):
    figure, ((axes,),) = figures.panels(1, height=4)
    for optimizer, runs in results.items():
        evaluations = runs[0][1][:, 0]
        low, median, high = np.percentile([history[:, 1] for _, history in runs], [25, 50, 75], axis=0)
        dashes = "--" if optimizer == "pso" else "-"
        axes.plot(evaluations, median, dashes, color=COLOURS[optimizer], label=f"{optimizer}, n = {len(runs)}")
        axes.fill_between(evaluations, low, high, color=COLOURS[optimizer], alpha=0.15, linewidth=0)
    figures.log_scale(axes, "y")
    # Above this is only the penalty for diverging.
    lowest = min(np.percentile(final_costs(runs), 25) for runs in results.values())
    axes.set(
        title=f"{name}: median and quartiles", xlabel="evaluations", ylabel="best J so far", ylim=(lowest / 3, 100)
    )
    figures.legend(figure)
    return figure


def compare(hybrid, plain):
    """A seed gives both the same swarm until the first DE step, so the paired test is the sharper one."""
    counts = ", ".join(f"{test(hybrid, plain).sum()} {word}" for test, word in OUTCOMES)
    paired = wilcoxon(np.log(hybrid / plain)).pvalue if (hybrid != plain).any() else 1.0
    unpaired = mannwhitneyu(hybrid, plain).pvalue
    return f"PSO-DE against PSO: {counts}. Wilcoxon signed-rank p = {paired:.2g}; Mann-Whitney p = {unpaired:.2g}."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="200 seeds, and 10 of backprop (default: 30 and 1)")
    parser.add_argument("-o", "--output", type=Path, default=Path("paper-figures"), help="the folder for the figures")
    options = parser.parse_args()
    swarms, learners = (200, 10) if options.full else (30, 1)

    with ProcessPoolExecutor() as pool:
        for name in PROBLEMS:
            started = {
                optimizer: pool.map(
                    partial(run, name, optimizer), range(learners if optimizer == "backprop" else swarms)
                )
                for optimizer in reversed(COLOURS)
            }
            results = {optimizer: list(started[optimizer]) for optimizer in COLOURS}
            print(f"\nYe and Li, {name}: J after about 15,000 evaluations. The paper prints no value.\n")
            line("Optimizer", "Seeds", "Median", "Best", "Worst", heading=True)
            for optimizer, runs in results.items():
                line(optimizer, str(len(runs)), *(f"{j:.1e}" for j in np.percentile(final_costs(runs), [50, 0, 100])))
            print("\n" + compare(final_costs(results["pso-de"]), final_costs(results["pso"])))
            for kind, plot in (("responses", plot_responses), ("convergence", plot_convergence)):
                figures.save_figure(plot(name, results), path := options.output / f"{name}-{kind}.png")
                print(f"Wrote {path}", flush=True)


if __name__ == "__main__":
    main()
