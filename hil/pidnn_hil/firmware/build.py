"""The firmware's sources, and its image for the board that QEMU emulates."""

import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.law.law import Precision
from pidnn_runtime.exports.c import CORTEX_M4_COMPILER, CORTEX_M4_FLAGS, c_files, c_sources
from pidnn_runtime.exports.design import Design, Files
from pidnn_runtime.exports.folder import write_scratch

FIRMWARE_NAME = "controller"  # pidnn_firmware.c calls it so.
_LINK_FLAGS = ("-T", "mps2_an386.ld", "pidnn_firmware.c", "mps2_an386.c", f"{FIRMWARE_NAME}.c", "-lgcc")


def firmware_files(design: Design) -> Files:
    """The sources that make a board the controller of `pidnn hil`. The board supplies two UART functions."""
    build = " ".join((CORTEX_M4_COMPILER, *CORTEX_M4_FLAGS, "\\\n       ", *_LINK_FLAGS))
    return c_files(design) | _loop() | {"README.md": design.render("c/firmware.md", build=build)}


def build_image(controller: Controller, folder: Path, precision: Precision = "float32") -> Path:
    """Build in an empty `folder`, and return the ELF file. No verdict is needed: an emulator drives no device."""
    require_program(CORTEX_M4_COMPILER, "gcc-arm-none-eabi")
    write_scratch(c_sources(Design.of(controller, FIRMWARE_NAME, precision)) | _loop(), folder)
    command = [CORTEX_M4_COMPILER, *CORTEX_M4_FLAGS, *_LINK_FLAGS, "-o", "firmware.elf"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if built.returncode:
        raise InputError(f"{CORTEX_M4_COMPILER} failed. Is its installation complete?\n{built.stderr[:2000]}")
    return folder / "firmware.elf"


def require_program(program: str, package: str) -> None:
    if shutil.which(program) is None:
        raise InputError(f"the emulated Cortex-M4 needs {program}. Install it (on Debian: `apt install {package}`).")


def _loop() -> Files:
    return {source.name: source.read_text("utf-8") for source in files(__package__).joinpath("c").iterdir()}
