"""The FMU, validated and run by FMPy."""

import csv
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest

import needs
import pidnn
from exported import AWKWARD_NAMES, STRICT, approved, each_weight_changed, full_controller, run

CONTROLLER = full_controller(precision="float64")
STEADY = {"y0_pv": 55, "y1_pv": 20, "d0_pv": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    needs.package("fmpy")
    return pidnn.export(CONTROLLER, "fmu", tmp_path_factory.mktemp("fmu")).folder


@contextmanager
def running(path, scratch, **parameters):
    """Yield a function that sets inputs, takes a step of some length, and returns outputs and status."""
    fmpy = needs.package("fmpy")
    description = fmpy.read_model_description(path)
    variables = {variable.name: variable for variable in description.modelVariables}
    unit = fmpy.instantiate_fmu(fmpy.extract(path, scratch / "unit"), description)
    time = 1000.0

    def assign(values):
        for name, value in values.items():
            kind = variables[name].type
            getattr(unit, f"set{kind}")([variables[name].valueReference], [(float if kind == "Real" else int)(value)])

    def step(length, **inputs):
        nonlocal time
        assign(inputs)
        unit.doStep(time, length)
        time += length
        outputs = (variable for variable in variables.values() if variable.causality == "output")
        return [getattr(unit, f"get{output.type}")([output.valueReference])[0] for output in outputs]

    assign(parameters)
    unit.setupExperiment(startTime=time)
    unit.enterInitializationMode()
    unit.exitInitializationMode()
    step.unit = unit
    yield step
    unit.terminate()
    unit.freeInstance()


def matches(path, vectors, scratch):
    with running(path, scratch) as step:
        for row in csv.DictReader(vectors.read_text().splitlines()):
            wanted = [float(row.pop(name)) for name in ("u0_mv", "u1_mv", "status")]
            del row["time"]
            if step(0.1, **row) != wanted:
                return False
    return True


def test_it_reproduces_its_vectors_and_a_corrupted_one_does_not(folder, tmp_path):
    vectors = folder / "controller_vectors.csv"
    assert matches(folder / "controller.fmu", vectors, tmp_path / "good")
    pidnn.export(approved(next(each_weight_changed(CONTROLLER.law, 1.001))), "fmu", tmp_path)
    assert not matches(tmp_path / "controller.fmu", vectors, tmp_path / "bad")


def test_fmpy_validates_and_simulates_it_with_awkward_names(tmp_path):
    fmpy = needs.package("fmpy")
    from fmpy.validation import validate_fmu

    pidnn.export(full_controller(8, 8, names=AWKWARD_NAMES, unit='<"&\x01>'), "fmu", tmp_path)
    assert validate_fmu(str(tmp_path / "controller.fmu")) == []
    result = fmpy.simulate_fmu(tmp_path / "controller.fmu")
    assert len(result) > 100
    assert not result["status"].any()


def test_its_sources_compile_without_a_warning(folder, tmp_path):
    zipfile.ZipFile(folder / "controller.fmu").extractall(tmp_path)
    headers = f"{needs.package('fmpy').__path__[0]}/c-code"
    run(needs.tool("gcc"), "-std=c99", *STRICT, "-isystem", headers, "-fsyntax-only", tmp_path / "sources/pidnn_unit.c")


@pytest.mark.parametrize(("length", "steps"), [(0.1, 10), (0.01, 100), (0.25, 4), (1.0, 1)])
def test_it_keeps_its_sample_time_whatever_the_communication_step(folder, tmp_path, length, steps):
    controller = pidnn.Controller(CONTROLLER.law)
    expected = [controller.step([30, 40], [31, 39], [0.1]) for _ in range(10)][-1]
    with running(folder / "controller.fmu", tmp_path, bumpless=False) as step:
        outputs = [step(length, y0_pv=31, y1_pv=39) for _ in range(steps)][-1]
    np.testing.assert_array_equal(outputs[:2], expected)


def test_it_starts_without_a_bump_and_an_old_manual_value_does_not_return_after_a_trip(folder, tmp_path):
    with running(folder / "controller.fmu", tmp_path) as step:
        assert step(0.1, u0_value=21.5, u1_value=-3, **STEADY) == [21.5, -3, 0]
        assert step(0.1, u0_mode=1, u0_value=20)[0] == 20
        assert step(0.1, trip=True)[0] == 0
        assert step(0.1, trip=False, resume=True, u0_value=20)[::2] == [0, 0]
        assert step(0.1, u0_value=2)[0] == 2


def test_a_master_can_roll_it_back(folder, tmp_path):
    with running(folder / "controller.fmu", tmp_path) as step:
        before = step(0.1, **STEADY)
        saved = step.unit.getFMUstate()
        assert step(0.5) != before
        step.unit.setFMUstate(saved)
        step.unit.freeFMUstate(saved)
        assert step.unit.getReal([7, 8]) == before[:2]
