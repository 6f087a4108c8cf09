"""The lanes beside the same closed loop in numba and JAX, and one step of the kernel beside simple-pid.

The loop is the first paper's: its law, its 3x3 plant and its J. The peers run that bare law. The lanes also work
out the scaling, the filters, the limits and the anti-windup, which they cannot leave out.
"""

import os
import timeit

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import jax
import numba
import numpy as np
import simple_pid
from table import best_time, row

import pidnn
from pidnn_tuner.tuning.paper import PaperObjective

jax.config.update("jax_enable_x64", True)
R = np.array([0.7, 0.5, 0.4])


def plant_step(y0, y1, y2, u0, u1, u2):
    return (
        0.3 * y0 + 0.4 * y1 + u0 / (1 + u0 * u0) + 0.4 * u0**3 + 0.4 * u1,
        0.4 * y1 + 0.4 * y2 + u1 / (1 + u1 * u1) + 0.3 * u1**3 + 0.2 * u0,
        0.2 * y2 + 0.3 * y0 + u2 / (1 + u2 * u2) + 0.2 * u2**3 + 0.3 * u1,
    )


compiled_step = numba.njit(plant_step, inline="always", fastmath=True, error_model="numpy")


@numba.njit(fastmath=True, error_model="numpy")
def with_numba(vectors, samples):
    costs = np.empty(len(vectors))
    y, u, total, last = np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    for n, w in enumerate(vectors):
        y[:], total[:], last[:], cost = 0, 0, 0, 0.0
        for _ in range(samples):
            u[0] = u[1] = u[2] = 0.0
            for s in range(3):
                p = w[6 * s] * R[s] + w[6 * s + 1] * y[s]
                total[s] += w[6 * s + 2] * R[s] + w[6 * s + 3] * y[s]
                now = w[6 * s + 4] * R[s] + w[6 * s + 5] * y[s]
                for h in range(3):
                    u[h] += w[18 + 9 * s + h] * p + w[21 + 9 * s + h] * total[s] + w[24 + 9 * s + h] * (now - last[s])
                last[s] = now
            y[0], y[1], y[2] = compiled_step(y[0], y[1], y[2], u[0], u[1], u[2])
            cost += (R[0] - y[0]) ** 2 + (R[1] - y[1]) ** 2 + (R[2] - y[2]) ** 2
        costs[n] = cost / samples
    return costs


def jax_costs(w, samples):
    """Candidates are the last axis, so that XLA can vectorise over them."""

    def step(carry, _):
        y, total, last, cost = carry
        p, i, now = ([w[6 * s + 2 * n] * R[s] + w[6 * s + 2 * n + 1] * y[s] for s in range(3)] for n in range(3))
        total = [a + b for a, b in zip(total, i, strict=True)]
        neurons = [x for s in range(3) for x in (p[s], total[s], now[s] - last[s])]
        y = list(plant_step(*y, *(sum(w[18 + 3 * k + h] * x for k, x in enumerate(neurons)) for h in range(3))))
        return (y, total, now, cost + sum((R[s] - y[s]) ** 2 for s in range(3))), None

    zero = 0 * w[0]
    return jax.lax.scan(step, ([zero] * 3, [zero] * 3, [zero] * 3, zero), length=samples)[0][3] / samples


def stable_vectors(count):
    """Near a working PID, so that no engine can stop early."""
    outputs = np.eye(3)[:, None] * np.array([[0.2], [0.1], [0.05]])
    return np.append([1, -1] * 9, outputs) + np.random.default_rng(0).uniform(-0.01, 0.01, (count, 45))


def lanes_for(samples):
    plant = pidnn.load_plant("coupled-3x3")
    return PaperObjective(plant.replace(scenarios={"step": pidnn.Scenario(duration=samples * plant.sample_time)}))


def compare(candidates, samples):
    vectors, lanes = stable_vectors(candidates), lanes_for(samples)
    columns, with_jax = jax.numpy.array(vectors.T), jax.jit(jax_costs, static_argnums=1)
    calls = {
        "lanes": lambda: lanes(vectors),
        "numba": lambda: with_numba(vectors, samples),
        "JAX": lambda: np.asarray(with_jax(columns, samples)),
    }
    for call in calls.values():
        np.testing.assert_allclose(call(), calls["lanes"](), rtol=1e-8)
    times = {name: best_time(call, 15) / candidates / samples * 1e9 for name, call in calls.items()}
    ours = times.pop("lanes")
    peers = ", ".join(f"{name} {time:.1f} ns" for name, time in times.items())
    what = f"Closed-loop step on one core, {candidates:,} candidates of {samples:,} samples"
    row(what, f"{ours:.2f} ns", peers, min(times.values()) / ours, "4x")


def second_core():
    vectors, lanes, times = stable_vectors(256), lanes_for(100_000), []
    for threads in "1", "2":
        os.environ["PIDNN_THREADS"] = threads
        times.append(best_time(lambda: lanes(vectors), 10))
    what = "Two threads, 256 candidates of 100,000 samples"
    row(what, f"{times[1] * 1e3:.0f} ms", f"one thread {times[0] * 1e3:.0f} ms", times[0] / times[1], "near 2x")


def controller_step():
    controller = pidnn.Controller.from_gains(np.eye(3), np.eye(3), np.eye(3), sample_time=0.1)
    a, b, c = (simple_pid.PID(1, 1, 1, sample_time=None) for _ in range(3))
    names = {"step": controller.step, "a": a, "b": b, "c": c, "array": R, "list": R.tolist()}

    def micros(code):
        return min(timeit.repeat(code, globals=names, number=20_000, repeat=15)) / 20_000 * 1e6

    peer = micros("a(0.7); b(0.5); c(0.4)")
    for kind in "array", "list":
        ours = micros(f"step({kind}, {kind})")
        row(f"`Controller.step`, 3 loops, {kind}s in", f"{ours:.2f} µs", f"simple-pid {peer:.2f} µs", peer / ours, "2x")


if __name__ == "__main__":
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    compare(32, 2000)
    compare(1024, 200)
    os.sched_setaffinity(0, cores)
    second_core()
    controller_step()
