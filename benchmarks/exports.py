"""The size, the instructions and the time of the exported step. Needs gcc, arm-none-eabi-gcc and unicorn."""

import sys
import tempfile
from pathlib import Path

from table import best_time, row

import pidnn
from pidnn_runtime.exports.vectors import make_vectors

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from cortex_m4 import count_instructions
from exported import full_controller, run

# Sensors, actuators, measured disturbances. Every weight, filter and limit is in use.
SHAPES = ((1, 1, 0), (2, 2, 0), (2, 2, 1), (3, 2, 0), (8, 8, 0))


def measure(folder, sensors, actuators, disturbances):
    controller = full_controller(sensors, actuators, disturbances=disturbances)
    result = pidnn.export(controller, "c", folder)
    _, counts = count_instructions(folder, make_vectors(controller.law))
    name = f"{sensors}x{actuators}" + (" with feedforward" if disturbances else "")
    budget = ("2,048 bytes, 128 bytes", "400") if name == "2x2" else ("", "")
    row(
        f"{name} on Cortex-M4F: flash, state",
        f"{result.flash_bytes:,} bytes, {result.state_bytes} bytes",
        target=budget[0],
    )
    row(f"{name} on Cortex-M4F: instructions, worst test vector", f"{counts.max():,}", target=budget[1])
    if not disturbances:
        run(
            "gcc",
            "-O2",
            "-I.",
            Path(__file__).resolve().with_name("exported_step.c"),
            "controller.c",
            "-o",
            "timed",
            cwd=folder,
        )
        row(f"{name} on this machine: a step", f"{min(float(run(folder / 'timed')) for _ in range(3)):.1f} ns")


with tempfile.TemporaryDirectory() as scratch:
    for shape in SHAPES:
        measure(Path(scratch, "-".join(map(str, shape))), *shape)
    for size in (2, 64):
        wide = full_controller(size, size)
        for target in ("c", "plcopen"):
            seconds = best_time(lambda: pidnn.export(wide, target, Path(scratch, f"{target}{size}")), 2)  # noqa: B023
            row(f"export a {size}x{size} as {target}", f"{seconds:.2f} s")
    with pidnn.emulate(full_controller()) as chip:
        seconds = best_time(lambda: [chip.step([31, 41], [30, 40]) for _ in range(200)])
        row("2x2 in QEMU, over the serial protocol", f"{200 / seconds:,.0f} steps/s")
