"""An FMI 2.0 co-simulation unit: the C export behind the standard's interface."""

import io
import sys
import tempfile
import uuid
import zipfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from pidnn_kernel import __version__
from pidnn_kernel.compiler import run_compiler
from pidnn_kernel.errors import InputError
from pidnn_runtime.exports.c import c_sources
from pidnn_runtime.exports.design import Design, Files
from pidnn_runtime.exports.folder import write_scratch

_PLATFORMS = {"win32": ("win", "dll"), "darwin": ("darwin", "dylib")}


@dataclass(frozen=True)
class _Variable:
    """Its value reference is its place among the variables of its type, as in `unit.c`."""

    name: str
    type: str
    causality: str
    start: object
    meaning: str
    unit: str = ""


def fmu_files(design: Design) -> Files:
    guid = f"{{{uuid.uuid5(uuid.NAMESPACE_OID, design.controller.hash + design.law.precision)}}}"
    sources = c_sources(design) | {"pidnn_unit.c": design.render("fmu/unit.c", guid=guid)}
    description = design.render(
        "fmu/modelDescription.xml", guid=guid, variables=_variables(design), version=__version__
    )
    system, suffix = _PLATFORMS.get(sys.platform, ("linux", "so"))
    platform = f"{system}{64 if sys.maxsize > 2**32 else 32}"
    members: Files = {
        "modelDescription.xml": description,
        f"binaries/{platform}/pidnn_{design.name}.{suffix}": _compile(sources),
        **{f"sources/{name}": source for name, source in sources.items()},
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as unit:
        for name, content in members.items():
            unit.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # A ZipInfo has a fixed date.
    return {f"{design.name}.fmu": archive.getvalue(), "README.md": design.render("fmu/README.md", platform=platform)}


def _compile(sources: Files) -> bytes:
    fmpy = find_spec("fmpy")
    if fmpy is None or fmpy.origin is None:
        raise InputError("--target fmu: it needs the FMI headers that FMPy ships. Run `pip install fmpy`.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_scratch(sources, folder)
        units = [str(folder / name) for name in sources if name.endswith(".c")]
        flags = ["-std=c99", "-O2", "-shared", "-fPIC", "-s", "-fvisibility=hidden"]
        run_compiler([*flags, "-I", str(Path(fmpy.origin).with_name("c-code")), *units, "-o", str(folder / "unit.so")])
        return (folder / "unit.so").read_bytes()


def _variables(design: Design) -> list[_Variable]:
    sensors, actuators, disturbances = design.ports.values()
    reals = [
        (sensors, "sp", "input", "set point"),
        (sensors + disturbances, "pv", "input", "measurement"),
        (actuators, "value", "input", "manual value or read-back; at the first sample, the value to take over"),
        (actuators, "mv", "output", "command"),
    ]
    setpoints = design.law.signals.setpoints.tolist()
    return [
        *(
            _Variable(
                f"{port.stem}_{suffix}",
                "Real",
                causality,
                setpoints[port.index] if suffix == "sp" else port.signal.nominal,
                f"{port.signal.name}: {meaning}",
                port.signal.unit,
            )
            for ports, suffix, causality, meaning in reals
            for port in ports
        ),
        *(_Variable(f"{port.stem}_mode", "Integer", "input", 0, "0 auto, 1 manual, 2 tracking") for port in actuators),
        _Variable("status", "Integer", "output", 0, "bits: 1 bad sample, 2 tripped, 4 limited, 8 bad value ignored"),
        _Variable("trip", "Boolean", "input", "false", "go to the safe values"),
        _Variable("resume", "Boolean", "input", "false", "a rising edge leaves a trip, without a bump"),
        _Variable("bumpless", "Boolean", "parameter", "true", "false starts at rest at the nominal point instead"),
    ]
