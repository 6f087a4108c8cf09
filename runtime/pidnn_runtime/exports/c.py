"""The C export, and the Arduino library made of it."""

import math
import subprocess
import tempfile
from collections.abc import Iterable
from functools import partial
from importlib.resources import files
from pathlib import Path

from pidnn_kernel import __version__
from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_runtime.exports.design import Design, Files, Port
from pidnn_runtime.exports.folder import write_scratch
from pidnn_runtime.exports.text import decimal

CORTEX_M4_COMPILER = "arm-none-eabi-gcc"
CORTEX_M4_FLAGS = (
    *("-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"),
    *("-O2", "-ffreestanding", "-nostdlib"),
)


def c_sources(design: Design) -> Files:
    """What a program needs: the kernel as it is, and this controller's constants and interface."""
    return {
        "pidnn.h": files("pidnn_kernel").joinpath("law/c/pidnn.h").read_text("utf-8"),
        f"{design.name}.h": _render(design, "c/controller.h"),
        f"{design.name}.c": _render(design, "c/controller.c"),
    }


def c_files(design: Design) -> Files:
    return c_sources(design) | {
        f"{design.name}_selftest.c": _render(design, "c/selftest.c", with_main=True),
        "README.md": _render(design, "c/README.md"),
    }


def arduino_files(design: Design) -> Files:
    microseconds = round(design.law.period * 1e6)
    # micros() wraps after 71 minutes, and millis() cannot count a fraction of a millisecond.
    clock, ticks = ("micros", microseconds) if microseconds < 2**31 else ("millis", microseconds // 1000)
    if not math.isclose(microseconds, design.law.period * 1e6, rel_tol=0.01) or ticks >= 2**31:
        raise InputError(
            f"{design.controller.source}: an Arduino's clock cannot keep a sample time of {design.law.period:g} s. "
            "Use --target c with a timer of your own."
        )
    return {f"src/{path}": source for path, source in c_sources(design).items()} | {
        "library.properties": design.render("arduino/library.properties", version=__version__),
        "examples/Control/Control.ino": _render(design, "arduino/Control.ino", clock=clock, ticks=ticks),
        "examples/SelfTest/SelfTest.ino": design.render("arduino/SelfTest.ino"),
        "examples/SelfTest/vectors.c": _render(design, "c/selftest.c", with_main=False),
        "README.md": _render(design, "arduino/README.md"),
    }


def state_bytes(design: Design) -> int:
    return len(Controller(design.law).state) * design.law.table().itemsize


def flash_bytes(design: Design) -> int | None:
    """Code and constants on a Cortex-M4F, with any routines of libgcc. None without a working cross compiler."""
    with tempfile.TemporaryDirectory() as scratch:
        write_scratch(c_sources(design), Path(scratch))
        link = [CORTEX_M4_COMPILER, *CORTEX_M4_FLAGS, "-Wl,--entry=0", f"{design.name}.c", "-lgcc", "-o", "image"]
        run = partial(subprocess.run, cwd=scratch, capture_output=True, check=True)
        try:
            run(link)
            code, data = run(["arm-none-eabi-size", "image"]).stdout.splitlines()[1].split()[:2]
        except (OSError, subprocess.CalledProcessError):
            return None
    return int(code) + int(data)


def _render(design: Design, template: str, **extra: object) -> str:
    precision = design.law.precision
    real, suffix = ("float", "f") if precision == "float32" else ("double", "")

    def literal(value: float) -> str:
        return "NAN" if math.isnan(value) else decimal(value, precision) + suffix

    def row(values: Iterable[float]) -> str:
        return ", ".join(map(literal, values))

    def index(kind: str, port: Port) -> str:
        return f"{design.name}_{kind}_{port.stem}".upper()

    context = {"real": real, "literal": literal, "row": row, "index": index, "state_bytes": state_bytes(design)}
    return design.render(template, **context, **extra)
