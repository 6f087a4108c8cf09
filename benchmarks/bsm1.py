"""BSM1 under its default PI pair, per simulated day and candidate on one core, beside numba and bsm2-python."""

import os
import time

os.environ["PIDNN_THREADS"] = "1"

import msgspec
import numba
import numpy as np
from bsm1_peer import PeerPlant
from table import best_time, row

import pidnn
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.scoring.baselines import make_baseline
from pidnn_tuner.scoring.scores import goal_loop

DAYS, CANDIDATES = 7, 32
VOLUMES = np.array([1000.0, 1000, 1333, 1333, 1333])
SOLUBLES, PARTICULATES = np.array([0, 1, 7, 8, 9, 10, 12]), np.array([2, 3, 4, 5, 6, 11])
jit = numba.njit(fastmath=True, error_model="numpy")


@jit
def rates(x, influent, flow, qa, noise, dx, work):
    """The same 167 states, in the plant file's order, written as one would for numba."""
    inflow, settling, flux = work[:13], work[13:23], work[23:34]
    total, rise, sink = flow + x[166] + 18446, (flow - 385) / 600, 18831 / 600
    feed = 0.75 * (x[14] + x[19] + x[24] + x[29] + x[34])
    for j in range(7):
        inflow[SOLUBLES[j]] = x[74 + 10 * j]
    for z in PARTICULATES:
        inflow[z] = x[5 * z + 4] * x[144] / feed
    for z in range(13):
        dx[5 * z] = (flow * influent[z] + x[166] * x[5 * z + 4] + 18446 * inflow[z] - total * x[5 * z]) / 1000
        for k in range(1, 5):
            dx[5 * z + k] = total / VOLUMES[k] * (x[5 * z + k - 1] - x[5 * z + k])
    for k in range(5):
        ss, so, sno, snh = max(x[5 + k], 0.0), max(x[35 + k], 0.0), max(x[40 + k], 0.0), max(x[45 + k], 0.0)
        xs, xbh, xba = x[15 + k], x[20 + k], x[25 + k]
        aerobic = so / (0.2 + so)
        anoxic, growth = (1 - aerobic) * sno / (0.5 + sno), 4 * ss / (10 + ss) * xbh
        p1, p2, p3 = growth * aerobic, 0.8 * growth * anoxic, 0.5 * snh * so / ((1 + snh) * (0.4 + so)) * xba
        decay, p6 = 0.3 * xbh + 0.05 * xba, 0.05 * x[50 + k] * xbh
        hydrolysis = 3 * xbh / (0.1 * xbh + xs) * (aerobic + 0.8 * anoxic)
        nitrate, ammonia = p3 / 0.24 - 0.33 / (2.86 * 0.67) * p2, p6 - 0.08 * (p1 + p2) - (0.08 + 1 / 0.24) * p3
        kla = x[165] if k == 4 else 240.0 * (k >= 2)
        dx[5 + k] += hydrolysis * xs - (p1 + p2) / 0.67
        dx[15 + k] += 0.92 * decay - hydrolysis * xs
        dx[20 + k] += p1 + p2 - 0.3 * xbh
        dx[25 + k] += p3 - 0.05 * xba
        dx[30 + k] += 0.08 * decay
        dx[35 + k] += kla * (8 - x[35 + k]) - 0.33 / 0.67 * p1 - 4.33 / 0.24 * p3
        dx[40 + k] += nitrate
        dx[45 + k] += ammonia
        dx[50 + k] += hydrolysis * x[55 + k] - p6
        dx[55 + k] += 0.0752 * decay - hydrolysis * x[55 + k]
        dx[60 + k] += (ammonia - nitrate) / 14
    for j in range(8):
        top = 65 + 10 * j
        for m in range(4):
            dx[top + m] = rise * (x[top + m + 1] - x[top + m])
        dx[top + 4] = (rise + sink) * ((x[5 * SOLUBLES[j] + 4] if j < 7 else feed) - x[top + 4])
        for m in range(5, 10):
            dx[top + m] = sink * (x[top + m - 1] - x[top + m])
    for m in range(10):
        excess = x[135 + m] - 0.00228 * feed
        settling[m] = x[135 + m] * min(max(474 * (np.exp(-0.000576 * excess) - np.exp(-0.00286 * excess)), 0.0), 250.0)
    for m in range(9):
        flux[m + 1] = settling[m] if m < 4 and x[136 + m] <= 3000 else min(settling[m], settling[m + 1])
    for m in range(10):
        dx[135 + m] += (flux[m] - flux[m + 1]) / 0.4
    for i in range(8):
        dx[145 + i] = 1695.2256 * (x[144 + i if i else 49] - x[145 + i])
        dx[153 + i] = 1695.2256 * (x[152 + i if i else 41] - x[153 + i])
    error = 2 - min(max(x[162] + 0.25 * noise, 0.0), 10.0)
    wanted = 144 + 25 * error + x[163]
    asked = min(max(wanted, 0.0), 360.0)
    dx[161], dx[162] = 5601.6 * (x[39] - x[161]), 5601.6 * (x[161] - x[162])
    dx[163] = 12500 * error + 1000 * (asked - wanted)
    dx[164], dx[165], dx[166] = 1400.4 * (asked - x[164]), 1400.4 * (x[164] - x[165]), 1000 * (qa - x[166])


@jit
def effluent_quality(start, influents, flows, noise):
    """Heun steps of 15 s, the longest that are stable, under the default PI."""
    x, trial, first, second, work = start.copy(), np.empty(167), np.empty(167), np.empty(167), np.zeros(34)
    integral, total, step = 18500.0, 0.0, 1 / 5760
    for k in range(len(flows)):
        error = 1 - min(max(x[160] + 0.5 * noise[k, 0], 0.0), 20.0)
        integral += 10000 * error / (0.025 * 1440)
        qa = min(max(integral + 10000 * error, 0.0), 92230.0)
        integral += (qa - integral - 10000 * error) / (0.015 * 1440)
        for _ in range(4):
            rates(x, influents[k], flows[k], qa, noise[k, 1], first, work)
            for i in range(167):
                trial[i] = x[i] + step * first[i]
            rates(trial, influents[k], flows[k], qa, noise[k, 1], second, work)
            for i in range(167):
                x[i] += step / 2 * (first[i] + second[i])
        share = x[135] / (0.75 * (x[14] + x[19] + x[24] + x[29] + x[34]))
        biomass, inert, slow = share * (x[24] + x[29]), share * (x[14] + x[34]), x[75] + share * x[19]
        kjeldahl = x[105] + x[115] + share * x[59] + 0.08 * biomass + 0.06 * inert
        organic = x[65] + slow + biomass + inert + 0.5 * (slow + 0.92 * biomass)
        total += (2 * x[135] + organic + 30 * kjeldahl + 10 * x[95]) * (flows[k] - 385) / 1000
    return total / len(flows)


def main():
    plant = pidnn.load_plant("bsm1")
    loop, baseline = goal_loop(plant), make_baseline(plant, "default PI")
    week = msgspec.structs.replace(plant.scenarios["dry"], duration=DAYS, score_from=0)
    run = baseline.start(Run.of(plant, week, baseline.controller.setpoints))
    rows, prepared = np.tile(np.append(baseline.controller.law.table(), [0, 0]), (CANDIDATES, 1)), loop.prepare([run])
    eqi = loop.score(rows, prepared)[0, 0, loop.tally.column("cost")]
    ours = best_time(lambda: loop.score(rows, prepared), 10) / CANDIDATES / DAYS

    disturbances = run.channels()[:, 4:]
    influents = np.tile([0.0] * 12 + [7], (run.samples, 1))
    influents[:, [1, 4, 3, 2, 9, 0, 10, 11]] = disturbances[:, :8]
    arguments = (
        run.point.state,
        influents,
        disturbances[:, 8].copy(),
        np.random.default_rng(0).normal(size=(run.samples, 2)),
    )
    if abs((theirs := effluent_quality(*arguments)) / eqi - 1) > 0.002:
        raise SystemExit(f"the numba version scores an EQI of {theirs:.0f}, and ours {eqi:.0f}")
    jitted = best_time(lambda: effluent_quality(*arguments), 20) / DAYS
    what = "BSM1, one candidate, one simulated day"
    row(what, f"{ours * 1e3:.2f} ms", f"numba {jitted * 1e3:.2f} ms", jitted / ours, "5x")

    peer = PeerPlant(days=1)
    peer.advance(144, 30000, disturbances[0])  # it compiles on first use
    hours = [best_time(lambda: [peer.advance(144, 30000, d) for d in disturbances[:60]], 1) for _ in range(20)]
    row(what, f"{ours * 1e3:.2f} ms", f"bsm2-python {24 * min(hours):.2f} s", 24 * min(hours) / ours, "1,000x")

    pidnn.benchmark(plant)
    start = time.perf_counter()
    pidnn.benchmark("bsm1", baseline.controller)
    row("`pidnn.benchmark`: three controllers, 128 days each", f"{time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
