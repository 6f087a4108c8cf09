"""Do the stated gain ranges hold, and is a controller tuned on an accepted model stable on the true plant?

Fifty seeded plants with noise and drift. They are simulated with SciPy, on a grid four times as fine as the log.
`--plants N` and `--first SEED` choose others, and `--no-tune` leaves out the controllers.
"""

import argparse
from collections import Counter

import numpy as np
from scipy import signal
from table import row

import pidnn

FINE = 4


def true_plant(rng):
    """[sensor][actuator] of (gain, num, den, delay), and the longest lag. One time unit is one sample."""
    size, pace = rng.choice([1, 2, 2, 2, 3]), np.exp(rng.uniform(np.log(6), np.log(40)))
    rows = []
    for i in range(size):
        form = rng.choice(["first", "first", "second", "second", "third", "ringing", "lead"])
        scale, elements = 10 ** rng.uniform(-1, 1), []
        for j in range(size):
            gain = scale * rng.choice([-1, 1]) * (rng.uniform(0.8, 1.5) if i == j else rng.uniform(0.05, 0.5))
            lag = pace * rng.uniform(0.6, 1.6)
            lags = lag * np.array([1, *rng.uniform(0.1, 0.6, 2)])[: {"first": 1, "third": 3}.get(form, 2)]
            den = np.poly(-1 / lags) * lags.prod()
            if form == "ringing":
                den = np.array([(lag / 2) ** 2, rng.uniform(0.3, 0.8) * lag, 1])
            num = np.array([lag * rng.uniform(-0.3, 0.6), 1] if form == "lead" else [1.0])
            elements.append((gain, gain * num, den, round(FINE * pace * rng.uniform(0, 0.6)) / FINE))
        rows.append(elements)
    return rows, pace


def respond(element, moves):
    _, num, den, delay = element
    b, a, _ = signal.cont2discrete((num, den), 1 / FINE)
    late = np.append(np.zeros(round(FINE * delay)), np.repeat(moves, FINE))[: FINE * len(moves)]
    return signal.lfilter(b[0], a, late)[::FINE]


def logged(rng, rows, pace):
    """A random binary test that may start in motion, with white and coloured noise, a random walk and a trend."""
    length, hold = int(pace * rng.uniform(25, 50) * len(rows)), max(2, int(pace * rng.uniform(0.4, 2)))
    moves = np.repeat(rng.choice([-1.0, 1.0], (len(rows), 2 * length // hold + 1)), hold, axis=1)[:, : 2 * length]
    if rng.random() < 0.5:
        moves[:, : length + hold] = 0
    log = {f"u{j}": 50 + 5 * u[length:] for j, u in enumerate(moves)}
    for i, elements in enumerate(rows):
        clean = sum(respond(element, 5 * u) for element, u in zip(elements, moves, strict=True))[length:]
        white, coloured, walk = rng.normal(size=(3, length))
        parts = white, signal.lfilter([1], [1, -0.9], coloured), np.cumsum(walk), np.arange(length) * rng.normal()
        sizes = rng.uniform([0.02, 0, 0.02, 0], [0.2, 0.1, 0.25, 0.25])
        log[f"y{i}"] = 20 + clean + clean.std() * sum(s * p / p.std() for s, p in zip(sizes, parts, strict=True))
    return log


def stable_on_truth(rows, controller):
    """Knock the true loop with a load on every actuator, and see that it comes to rest again."""
    systems = []
    for i, elements in enumerate(rows):
        for j, (_, num, den, delay) in enumerate(elements):
            a, b, c, *_ = signal.cont2discrete(signal.tf2ss(num, den), 1 / FINE)
            systems.append((i, j, a, b[:, 0], c[0], round(FINE * delay), np.zeros(len(a))))
    steps = round(FINE * controller.law.sample_time)
    centre, targets = (
        np.array([s.nominal for s in side]) for side in (controller.signals.actuators, controller.signals.sensors)
    )
    longest = max(delay + den[-2] for elements in rows for _, _, den, delay in elements)
    ticks = int(120 * longest / controller.law.sample_time)
    moves, errors = np.zeros((ticks * steps, len(rows))), np.zeros((ticks, len(rows)))
    controller.reset()
    for tick in range(ticks):
        for i, _, _, _, c, _, state in systems:
            errors[tick, i] += c @ state
        moves[tick * steps : (tick + 1) * steps] = controller.step(targets, targets + errors[tick]) - centre + 0.1
        for _, j, a, b, _, delay, state in systems:
            for k in range(tick * steps - delay, (tick + 1) * steps - delay):
                state[:] = a @ state + b * (moves[k, j] if k >= 0 else 0.0)
    return np.abs(errors[-ticks // 10 :]).max() < 0.1 * np.abs(errors).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=50)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--no-tune", action="store_true")
    options = parser.parse_args()
    count, widths = Counter(), []
    for seed in range(options.first, options.first + options.plants):
        rng = np.random.default_rng(seed)
        rows, pace = true_plant(rng)
        names = [[f"{letter}{k}" for k in range(len(rows))] for letter in "uy"]
        result = pidnn.identify(logged(rng, rows, pace), *names, sample_time=1)
        found = [element for elements in result.elements.values() for element in elements.values()]
        gains = [element[0] for elements in rows for element in elements]
        inside = [abs(e.gain - gain) <= e.margin and not e.integrating for e, gain in zip(found, gains, strict=True)]
        count.update(gains=len(inside), inside=sum(inside), whole=all(inside), accepted=result.passed)
        widths += [e.margin / abs(e.gain) for e in found[:: len(rows) + 1]]
        if result.passed and not options.no_tune:
            tuned = pidnn.tune(result.plant, seed=0)
            count.update(stable=int(stable_on_truth(rows, tuned.controller)), goals=int(tuned.passed))
    share = f"{count['inside']} of {count['gains']}, {100 * count['inside'] / count['gains']:.0f} %"
    row(f"identify, {options.plants} noisy plants: true gains inside their ranges", share, target="90 %")
    row("plants with every gain inside", f"{count['whole']} of {options.plants}")
    row("median range of a direct gain", f"±{100 * np.median(widths):.0f} %")
    row("models accepted", f"{count['accepted']} of {options.plants}")
    if not options.no_tune:
        row("controllers tuned on them that meet their goals", f"{count['goals']} of {count['accepted']}")
        row("of all those tuned, stable on the true plant", f"{count['stable']} of {count['accepted']}", target="all")


if __name__ == "__main__":
    main()
