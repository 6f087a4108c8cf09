"""The function block, executed by pyplcopen's Structured Text compiler in each of its three forms."""

import re
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import needs
import pidnn
from exported import (
    AWKWARD_NAMES,
    SIZES,
    approved,
    closed_loop,
    each_weight_changed,
    full_controller,
    input_table,
    output_table,
    run,
)  # fmt: skip

TOOLS = needs.ROOT / ".ci/tools"
FLAGS = ("badSample", "tripped", "limited", "ignored")
SECTIONS = {"inputVars": "VAR_INPUT", "outputVars": "VAR_OUTPUT", "inOutVars": "VAR_IN_OUT", "localVars": "VAR"}


def ci_tool(name):
    return TOOLS / name if (TOOLS / name).exists() else needs.missing(f"needs {name}: run .ci/install-targets")


def execute(folder, source, scans, inputs, outputs):
    """`inputs` maps LREAL variables of the program to their value at each scan."""
    (folder / "program.st").write_text(source)
    table = np.array(list(inputs.values()), dtype=np.float64).T.tobytes()
    printed = run(ci_tool("st_host"), folder / "program.st", scans, *inputs, "--", *outputs, input=table)
    return np.frombuffer(printed).reshape(scans, -1)


def drive(folder, controller, signals, precision=None):
    """Call the block once for each row of `signals`. A `_mv` that is NaN keeps what the block wrote."""
    pidnn.export(controller, "st", folder, precision=precision)
    block = (folder / "controller.st").read_text()
    real = "LREAL" if precision == "float64" else "REAL"
    declared = re.findall(
        r"(\w+) : (\w+)(?: := (.*))?;", re.sub(r"(?s)VAR_OUTPUT.*?END_VAR", "", block.split("\nVAR\n")[0])
    )
    commands = [name for name, _, _ in declared if name.endswith("_mv")]

    def given(name, kind):
        return {"BOOL": "in_{} > 0.5", "INT": "LREAL_TO_INT(in_{})", "REAL": "LREAL_TO_REAL(in_{})"}.get(
            kind, "in_{}"
        ).format(name)

    arguments = (
        f"{name} := " + (f"tag_{name}" if name in commands else given(name, kind) if name in signals else initial)
        for name, kind, initial in declared
    )
    lines = [
        "PROGRAM driver VAR fb_instance : PIDNN_controller;",
        *(f"in_{name} : LREAL;" for name in signals),
        *(f"tag_{name} : {real}; out_{name} : LREAL;" for name in commands),
        *(f"out_{flag} : BOOL;" for flag in FLAGS),
        "END_VAR",
        *(f"IF in_{n} = in_{n} THEN tag_{n} := {given(n, real)}; END_IF;" for n in commands if n in signals),
        f"fb_instance({', '.join(arguments)});",
        *(f"out_{name} := tag_{name};" for name in commands),
        *(f"out_{flag} := fb_instance.{flag};" for flag in FLAGS),
        "END_PROGRAM",
    ]
    scans = len(next(iter(signals.values())))
    inputs = {f"in_{name}": values for name, values in signals.items()}
    table = execute(folder, block + "\n".join(lines), scans, inputs, [f"out_{name}" for name in (*commands, *FLAGS)])
    return np.column_stack([table[:, :-4], table[:, -4:] @ [1, 2, 4, 8]])


def passes(folder, source):
    passed, failed_at = execute(folder, source, 40, {}, ["testPassed", "failedAt"])[-1]
    assert bool(passed) != bool(failed_at)
    return bool(passed)


def from_st(folder):
    return (folder / "controller.st").read_text() + (folder / "controller_selftest.st").read_text()


def from_plcopen(folder):
    """What an editor makes of the XML."""
    lines = []
    for pou in ElementTree.parse(folder / "controller.xml").iterfind(".//{*}pou"):
        keyword = {"functionBlock": "FUNCTION_BLOCK", "program": "PROGRAM"}[pou.get("pouType")]
        lines.append(f"{keyword} {pou.get('name')}")
        for section in pou.find("{*}interface"):
            lines.append(SECTIONS[section.tag.partition("}")[2]])
            for variable in section:
                kind, initial = variable.find("{*}type")[0], variable.find(".//{*}simpleValue")
                value = "" if initial is None else f" := {initial.get('value')}"
                lines.append(f"{variable.get('name')} : {kind.get('name', kind.tag.partition('}')[2])}{value};")
            lines.append("END_VAR")
        lines += ["".join(pou.find(".//{*}ST").itertext()), f"END_{keyword}"]
    return "\n".join(lines)


def from_scl(folder):
    """Undo Siemens' spelling, so that the logic can run."""
    test = (folder / "controller_selftest.scl").read_text().replace("FUNCTION_BLOCK", "PROGRAM")
    source = (folder / "controller.scl").read_text() + test.replace("VAR_OUTPUT", "VAR")
    assert "LIMIT(MN := " in source
    return re.sub(r'(?m)^(\{ S7.*|VERSION.*|BEGIN)$|//.*|[#"]|\b(MN|IN|MX) := ', "", source)


READERS = {"st": from_st, "plcopen": from_plcopen, "scl": from_scl}


@pytest.mark.parametrize(
    ("sensors", "actuators", "precision"), [*((*size, "float32") for size in SIZES), (2, 2, "float64")]
)
def test_long_closed_loop_runs_equal_python_exactly(tmp_path, sensors, actuators, precision):
    vectors = closed_loop(sensors, actuators, precision)
    ys, us = [f"y{s}" for s in range(sensors)], [f"u{h}" for h in range(actuators)]
    columns = ((ys, "sp"), ([*ys, "d0"], "pv"), (us, "value"), (us, "mode"))
    names = [*(f"{stem}_{suffix}" for stems, suffix in columns for stem in stems), "trip", "resume"]
    signals = dict(zip(names, input_table(vectors).T, strict=True))
    signals |= {f"{u}_mv": [12.5] + [np.nan] * (len(vectors) - 1) for u in us}
    outputs = drive(tmp_path, full_controller(sensors, actuators, precision), signals, precision)
    np.testing.assert_array_equal(outputs, output_table(vectors))


@pytest.mark.parametrize("target", READERS)
def test_the_selftest_passes_with_awkward_names(tmp_path, target):
    pidnn.export(full_controller(8, 8, names=AWKWARD_NAMES, unit="(*) </p>&\n// #x"), target, tmp_path)
    source = READERS[target](tmp_path)
    assert source.isascii()
    assert re.fullmatch(r"(\(\*\*\))+", "".join(re.findall(r"\(\*|\*\)", source)))
    assert passes(tmp_path, source)


@pytest.mark.parametrize("target", READERS)
def test_a_corrupted_weight_fails_the_selftest(tmp_path, target):
    controller = full_controller()
    pidnn.export(controller, target, tmp_path)
    source = READERS[target](tmp_path)
    weight = controller.law.constants()["weights"][1, 1, 1]
    assert passes(tmp_path, source)
    assert not passes(tmp_path, source.replace(str(weight), str(np.float32(1.01) * weight)))


def test_the_selftest_notices_one_percent_on_any_weight(tmp_path):
    controller = full_controller()
    pidnn.export(controller, "st", tmp_path / "good")
    selftest = (tmp_path / "good/controller_selftest.st").read_text()
    for law in each_weight_changed(controller.law, 1.01):
        pidnn.export(approved(law), "st", tmp_path)
        assert not passes(tmp_path, (tmp_path / "controller.st").read_text() + selftest)


def test_a_law_of_zeros_ones_and_no_limits_is_written_correctly(tmp_path):
    pidnn.export(pidnn.Controller.from_gains(np.diag([-1.0, 0.0]), np.diag([0.0, 1.0])), "st", tmp_path, unchecked=True)
    assert passes(tmp_path, from_st(tmp_path))


def test_the_xml_validates_against_the_plcopen_schema(tmp_path):
    pidnn.export(full_controller(names=AWKWARD_NAMES, unit="<&\x01>"), "plcopen", tmp_path)
    check = (needs.tool("xmllint"), "--noout", "--schema", ci_tool("tc6_xml_v201.xsd"), tmp_path / "controller.xml")
    run(*check)
    check[-1].write_text(check[-1].read_text().replace("<REAL/>", "<FLOAT/>"))
    assert subprocess.run(check, capture_output=True, check=False).returncode


def test_it_takes_over_from_the_command_it_finds_and_again_on_restart(tmp_path):
    nan = np.nan
    signals = {"y0_pv": [55] * 4, "u0_mv": [21.5, nan, 40, nan], "restart": [0, 0, 1, 0]}
    first, second, third, fourth = drive(tmp_path, full_controller(1, 1, disturbances=0), signals)[:, 0]
    assert (first, third) == (21.5, 40)
    assert second < first
    assert fourth < third


def test_a_sensor_that_is_not_wired_trips_it(tmp_path):
    law = replace(full_controller(1, 1, disturbances=0).law, trip_time=0.2)
    assert drive(tmp_path, approved(law), {"u0_mv": [21.5, np.nan]}).tolist() == [[21.5, 1], [0, 3]]


def test_after_a_trip_neither_an_old_manual_value_nor_a_stuck_resume_moves_it(tmp_path):
    signals = {
        "y0_pv": [30] * 7,
        "u0_mode": [1] * 7,
        "u0_value": [3, 3, 3, 3, 2, 2, 2],
        "trip": [0, 1, 0, 0, 0, 1, 0],
        "resume": [0, 0, 1, 1, 1, 1, 1],
    }
    outputs = drive(tmp_path, full_controller(1, 1, disturbances=0), signals)
    assert outputs.T.tolist() == [[3, 0, 0, 0, 2, 0, 0], [0, 2, 0, 0, 0, 2, 2]]
