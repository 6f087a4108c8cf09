"""What holds for every target."""

import json
import zipfile
from dataclasses import replace

import msgspec
import numpy as np
import pytest

import needs
import pidnn
from exported import AWKWARD_NAMES, approved, full_controller, run
from pidnn_runtime.exports.text import decimal, export_name, stems

TARGETS = ("c", "arduino", "st", "plcopen", "scl", "fmu", "systemd", "firmware")


def export(controller, target, folder, **options):
    if target == "fmu":
        needs.package("fmpy")
    if target == "systemd":
        options["link"] = folder.parent / "link.toml"
        options["link"].write_text('url = "serial:///dev/ttyUSB0"')
    return pidnn.export(controller, target, folder, **options)


@pytest.mark.parametrize("target", TARGETS)
def test_an_export_is_gated_records_an_override_and_is_the_same_bytes_each_time(tmp_path, target):
    controller = pidnn.Controller(full_controller(1, 1).law)
    with pytest.raises(pidnn.CheckError, match="no verdict"):
        export(controller, target, tmp_path / "refused")
    assert not (tmp_path / "refused").exists()

    first, second = (export(controller, target, tmp_path / name, unchecked=True) for name in ("first", "second"))
    assert first.unchecked
    assert [path.read_bytes() for path in first.files] == [path.read_bytes() for path in second.files]
    same_for_all = ("pidnn.", "pidnn_firmware.", "mps2", "link.toml", "controller.json", "controller_vectors.csv")
    for path in (path for path in first.files if not path.name.startswith(same_for_all)):
        text = zipfile.ZipFile(path).read("modelDescription.xml") if path.suffix == ".fmu" else path.read_bytes()
        assert controller.hash.encode() in text
        assert b"UNCHECKED" in text


def test_an_edited_controller_is_refused(tmp_path):
    good = full_controller()
    with pytest.raises(pidnn.CheckError, match="edited"):
        pidnn.export(pidnn.Controller(replace(good.law, sample_time=1.0), good.verdict), "st", tmp_path)


def test_it_replaces_its_own_files_but_never_a_persons(tmp_path):
    pidnn.export(full_controller(1, 1), "arduino", tmp_path)
    pidnn.export(full_controller(2, 2), "arduino", tmp_path)
    run(needs.tool("sha256sum"), "-c", "pidnn.sha256", cwd=tmp_path)
    (tmp_path / "examples/Control/Control.ino").write_text("my work")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(pidnn.InputError, match=r"Control\.ino: it was edited"):
        pidnn.export(full_controller(3, 2), "arduino", tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"min": 1e6, "nominal": 1e6, "max": 1e6 + 1, "safe": None}, "the range of u0"),
        ({"max_rate": 1e-5}, "rate limit of u0"),
    ],
)
def test_a_law_that_float32_would_spoil_is_not_converted(tmp_path, change, cause):
    law = full_controller(1, 1, "float64").law
    actuators = (msgspec.structs.replace(law.signals.actuators[0], **change),)
    controller = approved(replace(law, signals=msgspec.structs.replace(law.signals, actuators=actuators)))
    with pytest.raises(pidnn.CheckError, match=cause):
        pidnn.export(controller, "st", tmp_path)
    assert not pidnn.export(controller, "st", tmp_path, precision="float64").converted


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("ardino", {}, "Did you mean 'arduino'"),
        ("c", {"precision": "double"}, "--precision"),
        ("c", {"link": "link.toml"}, "only --target systemd"),
        ("systemd", {}, "needs a link file"),
        ("firmware", {"name": "mine"}, "--name"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, target, options, message):
    with pytest.raises(pidnn.InputError, match=message):
        pidnn.export(full_controller(), target, tmp_path, **options)


def test_names_stay_recognisable_and_distinct():
    assert stems(["Top", "top", "top_2", "débit d'eau", "ΔT", "1st", "*/"]) == [
        "Top", "top_3", "top_2", "debit_d_eau", "DT", "signal_1st", "signal",
    ]  # fmt: skip
    assert len({stem.lower() for stem in stems(AWKWARD_NAMES)}) == len(AWKWARD_NAMES)
    assert [export_name(name) for name in ("Wood-Berry", "pidnn", "math", "2")] == [
        "wood_berry", "my_pidnn", "my_math", "controller_2",
    ]  # fmt: skip


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_every_literal_reads_back_exactly(precision):
    random = np.random.default_rng(0)
    for value in (random.normal(size=500) * 10.0 ** random.integers(-40, 30, 500)).astype(precision):
        assert "." in decimal(value, precision)
        assert value.dtype.type(decimal(value, precision)) == value


def test_the_command_reports_what_it_wrote_and_its_size(tmp_path):
    full_controller(precision="float64").save(tmp_path / "my column.json")
    result = needs.cli("export", "my column.json", "--target", "ST", "-o", "plc", cwd=tmp_path)
    assert "plc/my_column.st" in result.stdout
    assert "converted to float32" in result.stdout
    result = needs.cli("export", "my column.json", "--target", "c", "-o", "c", "--json", cwd=tmp_path)
    summary = json.loads(result.stdout)
    assert (summary["precision"], summary["state_bytes"]) == ("float64", 192)
    assert all((tmp_path / path).is_file() for path in summary["files"])
