"""Tune BSM1 on the official dry influent, score it on other noise and on rain, and let it hold a model of others.

    python benchmarks/bsm1_tuning.py [FOLDER]

FOLDER holds dryinfluent.ascii and raininfluent.ascii, which we may not distribute. It takes about eight minutes.
"""

import copy
import sys
import time
from pathlib import Path

import msgspec
import numpy as np
from bsm1_peer import PeerPlant
from table import row

import pidnn
from pidnn_tuner.scoring.baselines import make_baseline

SEEDS = (101, 102, 103, 104, 105)
TUNES, PEER_DAYS = 5, 14


def protocol(plant, controller, dry):
    runs = [pidnn.benchmark(plant, controller, dry=dry, seed=seed).entries for seed in SEEDS]
    figures = {
        "EQI": (lambda s: s.eqi, "{:.0f}", "5840; aim 5790"),
        "OCI": (lambda s: s.oci, "{:.0f}", "16400"),
        "ammonia above 4, % of the time": (lambda s: s.violations["SNH"].percent, "{:.1f}", "default PI"),
        "nitrogen above 18, % of the time": (lambda s: s.violations["TN"].percent, "{:.1f}", "default PI"),
        "sd of Qa's moves": (lambda s: s.travel["Qa"].move_std, "{:.0f}", "default PI + 5 %"),
        "Qa's travel in a day": (lambda s: s.travel["Qa"].per_day, "{:.0f}", "default PI + 5 %"),
    }
    for name, (figure, form, target) in figures.items():
        ours, pi, cascade = map(form.format, np.max([[figure(entry.scores) for entry in run] for run in runs], axis=0))
        what = f"BSM1 tuned, dry, worst of {len(SEEDS)} other seeds: {name}"
        row(what, ours, f"default PI {pi}, cascade {cascade}", None, target)


def over_seeds(plant, controllers, dry, rain):
    """Controllers that score alike on the tuning data can differ in weather that they never saw."""
    for name, weather, target in (("dry", dry, "5840; aim 5790"), ("rain", rain, "cascade")):
        runs = [pidnn.benchmark(plant, controller, dry=dry, weather=weather).entries for controller in controllers]
        ours, (_, pi, cascade) = ", ".join(f"{run[0].scores.eqi:.0f}" for run in runs), runs[0]
        peers = f"default PI {pi.scores.eqi:.0f}, cascade {cascade.scores.eqi:.0f}"
        row(f"BSM1 tuned from seeds 0 to {TUNES - 1}, {name}: EQI", ours, peers, None, target)


def on_peer(plant, controller, dry):
    """`pidnn.hil` over Modbus TCP, with bsm2-python's model behind the server in place of ours."""
    peer = PeerPlant(PEER_DAYS)
    served = copy.copy(plant.replace(goals=pidnn.Goals()))
    served.graph, served.output_names, served.start = None, (), lambda *_: peer
    result = pidnn.hil(served, controller, {"duration": PEER_DAYS, "disturbances": str(dry)}, via="modbus-tcp")
    eqi, energy, violation = peer.scores(7)
    verdict = "passed" if result.passed else "FAILED"
    return f"{verdict}, EQI {eqi:.0f}, {energy:.0f} kWh/d, ammonia above 4 for {violation:.1f} %"


def main():
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared" / "data" / "bsm1"
    dry, rain = (folder.absolute() / f"{name}influent.ascii" for name in ("dry", "rain"))
    if not dry.exists():
        raise SystemExit(__doc__)
    start = time.perf_counter()
    result = pidnn.tune("bsm1", disturbances=dry)
    seconds, verdict = time.perf_counter() - start, "passed" if result.passed else "FAILED"
    row("BSM1, a whole tune", f"{seconds:.0f} s, {result.evaluations:,} evaluations, {verdict}", target="120 s")
    plant = pidnn.load_plant("bsm1")
    protocol(plant, result.controller, dry)
    others = [pidnn.tune(plant, disturbances=dry, seed=seed).controller for seed in range(1, TUNES)]
    over_seeds(plant, [result.controller, *others], dry, rain)
    ours, pi = (on_peer(plant, c, dry) for c in (result.controller, default_pi(plant)))
    row("BSM1 tuned, on bsm2-python's model over Modbus TCP", ours, f"default PI {pi}", None, "holds")


def default_pi(plant):
    """Started from the nominal point, its oxygen set point would stay at 1.5, so that is moved to 2."""
    controller = make_baseline(plant, "default PI").controller
    oxygen, recycle = controller.signals.actuators
    fixed = msgspec.structs.replace(oxygen, min=2 - 1e-6, max=2.0, nominal=2.0)
    return pidnn.Controller(controller.law.on(msgspec.structs.replace(controller.signals, actuators=(fixed, recycle))))


if __name__ == "__main__":
    main()
