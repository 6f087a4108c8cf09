"""`export`: a controller for another machine."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pidnn_kernel.controller import Controller, as_controller
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike
from pidnn_kernel.files.schema import convert, find_name
from pidnn_kernel.law.law import Precision
from pidnn_runtime.exports.c import arduino_files, c_files, flash_bytes, state_bytes
from pidnn_runtime.exports.design import Design, Files
from pidnn_runtime.exports.firmware import FIRMWARE_NAME, firmware_files
from pidnn_runtime.exports.fmu import fmu_files
from pidnn_runtime.exports.folder import write_folder
from pidnn_runtime.exports.plc import plcopen_files, scl_files, st_files
from pidnn_runtime.exports.systemd import systemd_files

# What writes each target's files, and its precision if that is not the controller's own.
_TARGETS: dict[str, tuple[Callable[..., Files], Precision | None]] = {
    "c": (c_files, None),
    "arduino": (arduino_files, "float32"),
    "st": (st_files, "float32"),
    "plcopen": (plcopen_files, "float32"),
    "scl": (scl_files, "float32"),
    "fmu": (fmu_files, None),
    "systemd": (systemd_files, None),
    "firmware": (firmware_files, "float32"),
}


@dataclass(frozen=True)
class Export:
    """What `export` wrote."""

    target: str
    name: str
    folder: Path
    files: tuple[Path, ...]
    hash: str
    """The controller's, which every file of code carries."""
    precision: Precision
    converted: bool
    """The controller has another precision."""
    unchecked: bool
    """The controller has no passed verdict."""
    sample_seconds: float
    state_bytes: int
    constant_bytes: int
    flash_bytes: int | None
    """For `c` and `firmware`, the controller's size on a Cortex-M4F, if arm-none-eabi-gcc is installed."""

    def __str__(self) -> str:
        flash = f"; {self.flash_bytes:,} bytes of flash in all on a Cortex-M4F" if self.flash_bytes else ""
        lines = [
            *(f"wrote {path}" for path in self.files),
            f"\nController {self.hash[:12]} in {self.precision}, one sample every {self.sample_seconds:g} s.",
            f"The law has {self.state_bytes:,} bytes of state and {self.constant_bytes:,} of constants{flash}.",
        ]
        if self.converted:
            lines.append(f"It was converted to {self.precision}; --precision chooses.")
        if self.unchecked:
            lines.append("UNCHECKED: it has no passed verdict, and the files say so.")
        return "\n".join([*lines, f"Next: read {self.folder / 'README.md'}."])


def export(
    controller: Controller | PathLike,
    target: str,
    folder: PathLike,
    *,
    name: str | None = None,
    precision: Precision | None = None,
    link: PathLike | None = None,
    unchecked: bool = False,
) -> Export:
    """Write the whole law for another machine, with test vectors and a note on wiring it in.

    Parameters
    ----------
    controller : Controller or path
        It needs a passed verdict.
    target : {"c", "arduino", "st", "plcopen", "scl", "fmu", "systemd", "firmware"}
        "firmware" makes a board the controller of `pidnn hil`.
    folder : path
        Files of an earlier export are replaced. Files that were edited, or that no export wrote, never are.
    name : str, optional
        Names the files and prefixes the symbols. By default the name of the controller's file.
    precision : {"float32", "float64"}, optional
        By default float32 for PLCs, Arduino and firmware, and otherwise the controller's own.
    link : path, optional
        The link file, which `systemd` needs.
    unchecked : bool
        Accept a controller without a passed verdict. The files say so.

    Examples
    --------
    >>> export("column.json", "c", "column-c", precision="float32").state_bytes  # doctest: +SKIP
    92
    """
    target = find_name(target, _TARGETS, "--target", "target")
    if target == "systemd" and link is None:
        raise InputError("--target systemd: the service needs a link file. Give it with --link.")
    if target != "systemd" and link is not None:
        raise InputError(f"--link: only --target systemd uses a link file, not {target}. Leave it out.")
    write, usual = _TARGETS[target]
    loaded = as_controller(controller)
    loaded.require_deployable(unchecked=unchecked)
    if target == "firmware":
        if name not in (None, FIRMWARE_NAME):
            raise InputError(f"--name: the firmware calls its controller '{FIRMWARE_NAME}'. Leave this option out.")
        name = FIRMWARE_NAME
    chosen = convert(precision, Precision, "--precision") if precision else usual  # type: ignore[arg-type]
    design = Design.of(loaded, name or Path(loaded.source).stem, chosen)
    files = write(design) if link is None else write(design, link)
    return Export(
        target=target,
        name=design.name,
        folder=Path(folder),
        files=write_folder(files | design.vector_table(), Path(folder)),
        hash=loaded.hash,
        precision=design.law.precision,
        converted=design.law.precision != loaded.law.precision,
        unchecked=not loaded.passed,
        sample_seconds=design.law.period,
        state_bytes=state_bytes(design),
        constant_bytes=design.law.table().nbytes,
        flash_bytes=flash_bytes(design) if target in ("c", "firmware") else None,
    )
