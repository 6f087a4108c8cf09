"""The firmware on a Cortex-M4F that QEMU emulates."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pidnn_hil.firmware.build import build_image, require_program
from pidnn_hil.firmware.remote import RemoteController
from pidnn_kernel.controller import Controller, as_controller
from pidnn_kernel.errors import LinkError
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.law.law import Precision

QEMU = ("qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-monitor", "none", "-nic", "none")
# Nothing is lost on this line, so only a stalled machine makes a reply late.
_TIMEOUT = 30.0


@contextmanager
def emulate(controller: Controller | PathLike, precision: Precision = "float32") -> Iterator[RemoteController]:
    """Build `controller` into firmware, run it in QEMU, and yield a controller whose steps happen there.

    Examples
    --------
    >>> with emulate(Controller.from_gains(2.0, 0.5)) as chip:  # doctest: +SKIP
    ...     chip.step([1.0], [0.0])
    array([2.5])
    """
    controller = as_controller(controller)
    with tempfile.TemporaryDirectory() as scratch:
        image = build_image(controller, Path(scratch), precision)
        with boot(image) as url, RemoteController.open(controller, url, timeout=_TIMEOUT, start_time=0) as remote:
            yield remote


@contextmanager
def boot(image: Path) -> Iterator[str]:
    """Run `image`, and yield the URL of its serial port."""
    require_program(QEMU[0], "qemu-system-arm")
    command = [*QEMU, "-serial", "pty", "-kernel", str(image)]
    # Its own session keeps Ctrl-C from it, so that it still answers while the host winds down.
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        start_new_session=True,
    ) as qemu:  # fmt: skip
        try:
            said = ""
            for line in qemu.stdout or ():
                if port := re.search(r"redirected to (\S+)", line):
                    break
                said += line
            else:
                raise LinkError(f"{QEMU[0]} did not start. It needs version 5.2 or later, and a pty.\n{said}".strip())
            yield f"serial://{port[1]}"
        finally:
            qemu.kill()
