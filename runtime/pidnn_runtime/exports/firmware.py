"""The C export behind the serial protocol, which makes a board the controller of `pidnn hil`."""

from importlib.resources import files

from pidnn_runtime.exports.c import CORTEX_M4_COMPILER, CORTEX_M4_FLAGS, c_files
from pidnn_runtime.exports.design import Design, Files

FIRMWARE_NAME = "controller"  # pidnn_firmware.c calls it so.
LINK_FLAGS = ("-T", "mps2_an386.ld", "pidnn_firmware.c", "mps2_an386.c", f"{FIRMWARE_NAME}.c", "-lgcc")


def firmware_files(design: Design) -> Files:
    """The board supplies two UART functions."""
    build = " ".join((CORTEX_M4_COMPILER, *CORTEX_M4_FLAGS, "\\\n       ", *LINK_FLAGS))
    return c_files(design) | firmware_sources() | {"README.md": design.render("firmware/README.md", build=build)}


def firmware_sources() -> Files:
    """The part that is the same for every controller."""
    folder = files(__package__).joinpath("templates/firmware")
    return {source.name: source.read_text("utf-8") for source in folder.iterdir() if not source.name.endswith(".j2")}
