"""The firmware's image for the board that QEMU emulates."""

import shutil
import subprocess
from pathlib import Path

from pidnn_kernel.controller import Controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.law.law import Precision
from pidnn_runtime.exports.c import CORTEX_M4_COMPILER, CORTEX_M4_FLAGS, c_sources
from pidnn_runtime.exports.design import Design
from pidnn_runtime.exports.firmware import FIRMWARE_NAME, LINK_FLAGS, firmware_sources
from pidnn_runtime.exports.folder import write_scratch


def build_image(controller: Controller, folder: Path, precision: Precision = "float32") -> Path:
    """Build in an empty `folder`, and return the ELF file. No verdict is needed: an emulator drives no device."""
    require_program(CORTEX_M4_COMPILER, "gcc-arm-none-eabi")
    write_scratch(c_sources(Design.of(controller, FIRMWARE_NAME, precision)) | firmware_sources(), folder)
    command = [CORTEX_M4_COMPILER, *CORTEX_M4_FLAGS, *LINK_FLAGS, "-o", "firmware.elf"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if built.returncode:
        raise InputError(f"{CORTEX_M4_COMPILER} failed. Is its installation complete?\n{built.stderr[:2000]}")
    return folder / "firmware.elf"


def require_program(program: str, package: str) -> None:
    if shutil.which(program) is None:
        raise InputError(f"the emulated Cortex-M4 needs {program}. Install it (on Debian: `apt install {package}`).")
