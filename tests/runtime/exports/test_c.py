"""The C export, built by real compilers and run on four processors."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import needs
import pidnn
from cortex_m4 import count_instructions
from exported import (
    AWKWARD_NAMES,
    SAMPLES,
    SIZES,
    STRICT,
    closed_loop,
    corrupt,
    each_weight_changed,
    full_controller,
    input_table,
    output_table,
    run,
)  # fmt: skip
from pidnn_hil.firmware.qemu import QEMU
from pidnn_runtime.exports.c import CORTEX_M4_FLAGS
from pidnn_runtime.exports.vectors import make_vectors

BOARD = needs.ROOT / "runtime/pidnn_runtime/exports/templates/firmware"
BOARD_FLAGS = ("-I", BOARD, "-T", BOARD / "mps2_an386.ld", BOARD / "mps2_an386.c")
CASES = {f"s{s}x{a}_{precision}": (s, a, precision) for s, a in SIZES for precision in ("float32", "float64")}
# Each can fuse a multiplication and an addition, and is left to its compiler's default, which does.
PROCESSORS = {
    "host": (("gcc", "-O2", "-march=native"), ()),
    "aarch64": (("aarch64-linux-gnu-gcc", "-O2", "-flto", "-static"), ("qemu-aarch64",)),
    "armhf": (("arm-linux-gnueabihf-gcc", "-Os", "-mfpu=vfpv4", "-static"), ("qemu-arm",)),
    "cortex-m4": (
        ("arm-none-eabi-gcc", *CORTEX_M4_FLAGS, *BOARD_FLAGS, "-Wl,--section-start=.rows=0x21000000"),
        (*QEMU, "-serial", "file:/dev/stdout", "-no-reboot", "-kernel"),
    ),
    "sanitizers": (("gcc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"), ()),
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Controllers of every size and precision in one folder, each with its closed-loop run as C structs."""
    folder = tmp_path_factory.mktemp("recorded")
    for name, (sensors, actuators, precision) in CASES.items():
        export_c(full_controller(sensors, actuators, precision), folder, name)
        vectors = closed_loop(sensors, actuators, precision)
        given, wanted, reals = input_table(vectors), output_table(vectors), 2 * sensors + 1 + actuators
        inputs = np.dtype([("reals", precision, (reals,)), ("modes", "u1", (actuators,))], align=True)
        row = np.dtype([("in", inputs), ("outputs", precision, (actuators,)), ("flags", "u1", (3,))], align=True)
        rows = np.zeros(SAMPLES, row)
        rows["in"]["reals"], rows["in"]["modes"] = given[:, :reals], given[:, reals:-2]
        rows["outputs"], rows["flags"] = wanted[:, :-1], np.column_stack([given[:, -2:], wanted[:, -1]])
        rows.tofile(folder / f"{name}.bin")
    includes = "".join(f'#include "{name}.h"\n' for name in CASES)
    each = " ".join(f"X({name})" for name in CASES)
    (folder / "controllers.h").write_text(f"{includes}#define SAMPLES {SAMPLES}\n#define CONTROLLERS(X) {each}\n")
    return folder


def export_c(controller, folder, name="controller"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")  # Without a cross compiler it skips the size, which takes the longest.
        pidnn.export(controller, "c", folder, name=name)


def selftest(folder, *flags, compiler="gcc", emulator=()):
    run(needs.tool(compiler), *flags, *folder.glob("*.c"), "-o", folder / "selftest")
    return subprocess.run([*map(needs.tool, emulator), folder / "selftest"], timeout=60, check=False).returncode


@pytest.mark.parametrize("processor", PROCESSORS)
def test_long_closed_loop_runs_are_bit_identical_to_python(recorded, processor):
    (compiler, *flags), emulator = PROCESSORS[processor]
    for tool in (compiler, *emulator[:1]):
        needs.tool(tool)
    sources = (Path(__file__).with_name("replay.c"), *(f"{name}.c" for name in CASES))
    run(compiler, *flags, "-I.", *sources, "-lgcc", "-o", processor, cwd=recorded)
    assert int(run(*emulator, recorded / processor)) == SAMPLES * len(CASES)


def test_without_its_pragma_the_same_build_rounds_differently(tmp_path):
    export_c(full_controller(), tmp_path)
    source = tmp_path / "controller.c"
    source.write_text(source.read_text().replace('#pragma GCC optimize("fp-contract=off")', ""))
    assert selftest(tmp_path, "-O2", "-static", compiler="aarch64-linux-gnu-gcc", emulator=["qemu-aarch64"]) > 0


def test_clang_keeps_the_rounding_too(tmp_path):
    needs.package("ziglang")
    export_c(full_controller(), tmp_path)
    flags = ("-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp", "-O2", "-g0", "-S", "-o", "out.s")
    quiet = "-Wno-unused-command-line-argument"
    run(sys.executable, "-m", "ziglang", "cc", *flags, *STRICT, quiet, "controller.c", cwd=tmp_path)
    assembly = (tmp_path / "out.s").read_text()
    assert "vmul.f32" in assembly
    assert "vfm" not in assembly


@pytest.mark.parametrize(
    "controller",
    [
        full_controller(1, 1, disturbances=0),
        full_controller(3, 2, "float64"),
        full_controller(8, 8, names=AWKWARD_NAMES, unit="*/ ??/\n#error /*\\"),
    ],
    ids=["1x1", "3x2", "awkward names"],
)
def test_it_compiles_without_a_warning_and_passes_its_selftest(tmp_path, controller):
    export_c(controller, tmp_path, "int")
    assert selftest(tmp_path, "-std=c99", "-O1", *STRICT) == 0


def test_it_needs_no_library_and_no_header(tmp_path):
    export_c(full_controller(), tmp_path)
    run(needs.tool("gcc"), "-O3", "-nostdinc", "-fno-stack-protector", "-c", "controller.c", cwd=tmp_path)
    assert run("nm", "--undefined-only", tmp_path / "controller.o") == b""


def test_fast_math_is_refused(tmp_path):
    export_c(full_controller(), tmp_path)
    with pytest.raises(AssertionError, match="without -ffast-math"):
        selftest(tmp_path, "-Ofast")


def test_a_corrupted_weight_fails_the_selftest(tmp_path):
    controller = full_controller()
    export_c(controller, tmp_path)
    corrupt(tmp_path / "controller.c", controller)
    assert selftest(tmp_path) > 0


@pytest.mark.parametrize("size", [(2, 2), (3, 2), (2, 3)])
def test_the_vectors_notice_every_weight(size):
    law = full_controller(*size).law
    digests = [vector.digest for vector in make_vectors(law)]
    for changed in each_weight_changed(law, 1.001):
        assert [vector.digest for vector in make_vectors(changed)] != digests


def test_two_controllers_in_a_cpp_program_start_without_a_bump_and_resume_safely(tmp_path):
    export_c(full_controller(names=["top", "bottom", "reflux", "steam", "feed"]), tmp_path, "column")
    export_c(full_controller(1, 1, "float64", ["level", "pump"], disturbances=0), tmp_path, "tank")
    run(needs.tool("gcc"), "-c", "column.c", "tank.c", cwd=tmp_path)
    user = Path(__file__).with_name("two_controllers.cpp")
    run(needs.tool("g++"), "-std=c++11", *STRICT, "-I.", user, "column.o", "tank.o", "-o", "user", cwd=tmp_path)
    run(tmp_path / "user")


def test_a_full_2x2_fits_its_budget_on_a_cortex_m4(tmp_path):
    needs.tool("arm-none-eabi-gcc"), needs.package("unicorn")
    controller = full_controller(disturbances=0)
    result = pidnn.export(controller, "c", tmp_path)
    flash, instructions = count_instructions(tmp_path, make_vectors(controller.law))
    assert result.flash_bytes == pytest.approx(flash, abs=4)
    assert result.flash_bytes <= 2048
    assert result.state_bytes <= 128
    assert instructions.max() <= 400


def test_a_float64_controller_exported_as_float32_says_so_and_computes_in_float32(tmp_path):
    controller = full_controller(precision="float64")
    result = pidnn.export(controller, "c", tmp_path, precision="float32")
    header = (tmp_path / "controller.h").read_text()
    assert result.converted
    assert "converted to float32" in header
    assert controller.hash in header
    expected = make_vectors(replace(controller.law, precision="float32"))
    assert f"0x{expected[-1].digest:08X}" in (tmp_path / "controller_selftest.c").read_text()
    assert selftest(tmp_path) == 0
