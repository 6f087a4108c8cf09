import json
from pathlib import Path

import pytest

from laws import pid
from pidnn import Check, CheckError, Controller, InputError, Verdict
from pidnn_kernel.files.disk import read_text


def passed(controller):
    verdict = Verdict(passed=True, hash=controller.hash, checks=(Check(name="stability", passed=True),))
    return Controller(controller.law, verdict)


@pytest.fixture
def path(tmp_path):
    passed(pid(2, 2, measured=1)).save(tmp_path / "c.json")
    return tmp_path / "c.json"


def edit(path, keys, value):
    data = table = json.loads(path.read_text())
    *parents, last = keys
    for key in parents:
        table = table[key]
    table[last] = value
    path.write_text(json.dumps(data))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_controller_computes_the_same_and_keeps_its_verdict(path, encoding):
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    loaded, original = Controller.load(path), pid(2, 2, measured=1)
    assert loaded.passed
    for y in (0.1, -0.3, 0.2):
        assert (loaded.step([1, 0], [y, y], [y]) == original.step([1, 0], [y, y], [y])).all()


def test_a_stored_file_of_format_1_still_opens_with_its_verdict():
    controller = Controller.load(Path(__file__).with_name("format_1.json"))
    assert controller.passed
    assert controller.signals.time_unit == "min"


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (("format",), 2, "format: 2 is newer"),
        (("law", "sample_tme"), 1, "law.sample_tme: unknown key. Did you mean 'sample_time'"),
        (("law", "sample_time"), float("nan"), "law.sample_time: nan is not allowed"),
        (("law", "weights", "tracking"), [[1.0]], r"law.weights.tracking: has shape \(1, 1\)"),
        (("law", "weights", "tracking"), [[1.0], [1.0, 2.0]], "law.weights.tracking: its rows differ"),
        (("law", "weights", "output", 0, 0, 0), float("inf"), "law.weights.output: inf"),
        (("law", "pairing"), [0, 2], "law.pairing"),
        (("law", "pairing"), "\ud800", "law.pairing"),
        (("law", "signals", "actuators", 1, "min"), 9, r"law.signals.actuators\[1\]: min \(9\) must be below max"),
        (("verdict", "checks", 0, "passed"), False, "verdict: passed is true, but"),
    ],
)
def test_a_mistake_is_named_by_file_and_key(path, keys, value, message):
    edit(path, keys, value)
    with pytest.raises(InputError, match=f"c.json: {message}"):
        Controller.load(path)


@pytest.mark.parametrize("content", ["", "[1]", '{"format": 1, "law": {', "[" * 100_000])
def test_a_broken_file_is_refused(path, content):
    path.write_text(content)
    with pytest.raises(InputError, match=r"c\.json"):
        Controller.load(path)


@pytest.mark.parametrize("keys", [("law", "weights", "output", 0, 0, 0), ("law", "signals", "actuators", 0, "max")])
def test_an_edit_voids_the_verdict(path, keys):
    edit(path, keys, 3.0)
    edited = Controller.load(path)
    with pytest.raises(CheckError, match="edited after its verdict"):
        pid(2, 2, measured=1).swap(edited)
    edited.require_deployable(unchecked=True)


def test_guessed_limits_are_refused_even_unchecked(path):
    edit(path, ("law", "signals", "actuators", 0, "guessed"), True)
    with pytest.raises(CheckError, match="limits of u0 were guessed"):
        Controller.load(path).require_deployable(unchecked=True)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device")))
    with pytest.raises(InputError, match="No space left"):
        pid(1, 1).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("ΔT", "utf-8"), ("ΔT", "utf-8-sig"), ("ΔT", "utf-16"), ("Ü", "utf-8"), ("°C", "cp1252"), ("é", "cp1252")],
)
def test_a_name_is_read_as_it_was_written(tmp_path, name, encoding):
    (tmp_path / "few.toml").write_text(text := f"# {name}\n" * 3 + "duration = 10\n", encoding)
    assert read_text(tmp_path / "few.toml") == text


def test_a_trip_time_of_more_samples_than_can_be_counted_is_cut(path):
    edit(path, ("law", "trip_time"), 1e308)
    assert Controller.load(path).law.trip_samples == 2**24
