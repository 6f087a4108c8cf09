"""Tune seeded random plants with no options, and check each passed controller by eigenvalues."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from table import row

import pidnn

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from random_plants import random_plant

CORNERS = ((1, 1), (1.2, 1.2), (0.8, 0.8))


def main(seeds):
    posed = passed = wrong = 0
    times = []
    for seed in seeds:
        plant = random_plant(seed)
        start = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            try:
                result = pidnn.tune(plant.write(Path(folder) / "plant.toml"))
            except pidnn.CheckError as error:
                result = error
        times.append(time.process_time() - start)
        good = getattr(result, "passed", False)
        posed += plant.well_posed
        passed += good and plant.well_posed
        print(f"seed {seed}, well posed: {plant.well_posed}, {times[-1]:.1f} s: {result}", file=sys.stderr)
        if good:
            radius = max(plant.spectral_radius(result.controller, *corner) for corner in CORNERS)
            wrong += radius >= 1
            print(f"    spectral radius {radius:.9f}", file=sys.stderr)
    row(f"Random plants: well-posed ones that pass, of {len(seeds)} drawn", f"{passed} of {posed}", target="95 %")
    row("Random plants: passed, but unstable by eigenvalues", wrong, target="0")
    row("Random plants: CPU time to tune, median and longest", f"{np.median(times):.1f} s, {max(times):.0f} s")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or range(100))
