"""The Arduino library, built by arduino-builder and run on an ATmega328P in simavr."""

import re
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest

import needs
import pidnn
from exported import AWKWARD_NAMES, approved, corrupt, full_controller, run

HARDWARE = ("/usr/share/arduino/hardware", "/usr/share/arduino-builder")
# Debian's core uses DECIMAL_DIG, which Debian's avr-gcc does not define for C++.
DEBIAN = ("-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__")


def first_lines(folder, sketch, count=1):
    """What the sketch prints on its serial port."""
    needs.tool("simavr")
    if not Path(HARDWARE[0]).exists():
        needs.missing("needs Debian's arduino-core-avr")
    build = folder / "build"
    build.mkdir(exist_ok=True)
    places = (
        "-hardware",
        HARDWARE[0],
        "-hardware",
        HARDWARE[1],
        "-tools",
        "/usr/bin",
        "-libraries",
        folder / "libraries",
    )
    source = folder / f"libraries/column/examples/{sketch}/{sketch}.ino"
    run(needs.tool("arduino-builder"), *places, *DEBIAN, "-fqbn", "arduino:avr:uno", "-build-path", build, source)
    command = ["simavr", "-m", "atmega328p", "-f", "16000000", build / f"{sketch}.ino.elf"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as chip:
        deadline = threading.Timer(60, chip.kill)
        deadline.start()
        lines = [re.sub(r"\x1b\[\d*m", "", chip.stderr.readline()).strip(".\n") for _ in range(count)]
        deadline.cancel()
        chip.kill()
    return lines


def test_on_an_atmega328p_the_selftest_passes_until_a_weight_is_corrupted(tmp_path):
    controller = full_controller(names=AWKWARD_NAMES)
    pidnn.export(controller, "arduino", tmp_path / "libraries/column", name="column")
    assert first_lines(tmp_path, "SelfTest") == ["passed"]
    corrupt(tmp_path / "libraries/column/src/column.c", controller)
    assert first_lines(tmp_path, "SelfTest")[0].startswith("FAILED at vector")


def test_the_sketch_stays_at_the_safe_values_and_trips_until_its_sensors_are_filled_in(tmp_path):
    pidnn.export(full_controller(names=AWKWARD_NAMES), "arduino", tmp_path / "libraries/column", name="column")
    rows = [[float(word) for word in line[len("status:") :].split()] for line in first_lines(tmp_path, "Control", 10)]
    assert rows == [[1, 0, 7.3]] * 9 + [[3, 0, 7.3]]


def test_a_sample_time_that_the_clock_cannot_keep_is_refused(tmp_path):
    with pytest.raises(pidnn.InputError, match="cannot keep a sample time"):
        pidnn.export(approved(replace(full_controller().law, sample_time=2.5e-6)), "arduino", tmp_path)
