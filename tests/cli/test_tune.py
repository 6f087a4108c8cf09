import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import needs
import pidnn


def test_tunes_and_simulates_a_built_in_plant(tmp_path):
    tuned = needs.cli("tune", "wood-berry", "-o", "c.json", "--effort", 0.2, "--json", cwd=tmp_path)
    assert (tuned.returncode, tuned.stderr) == (0, "")
    assert json.loads(tuned.stdout)["kp"] == pidnn.Controller.load(tmp_path / "c.json").kp.tolist()
    run = needs.cli("simulate", "wood-berry", "c.json", "-o", "t.csv", "--json", cwd=tmp_path)
    rows = list(csv.DictReader((tmp_path / "t.csv").open()))
    assert json.loads(run.stdout)["samples"] == len(rows)
    assert float(rows[-1]["top"]) == pytest.approx(float(rows[-1]["top.setpoint"]), abs=0.05)


def test_a_failed_tune_exits_with_1_and_marks_its_controller(tmp_path):
    text = pidnn.builtin_text("wood-berry") + "\n[goals]\nmax_settling_time = 0.5\n"
    (tmp_path / "p.toml").write_text(text)
    result = needs.cli("tune", "p.toml", "-o", "c.json", "--effort", 0.1, cwd=tmp_path)
    assert result.returncode == 1
    assert "settling time" in result.stdout
    assert not pidnn.Controller.load(tmp_path / "c.json").passed


def test_refuses_to_write_over_its_own_plant(tmp_path):
    (tmp_path / "p.toml").write_text(pidnn.builtin_text("wood-berry"))
    assert needs.cli("tune", "p.toml", "-o", "p.toml", cwd=tmp_path).returncode == 2
    assert (tmp_path / "p.toml").read_text() == pidnn.builtin_text("wood-berry")


def test_a_missing_compiler_gets_the_cure(tmp_path):
    result = needs.cli("tune", "wood-berry", "-o", "c.json", cwd=tmp_path, env={**os.environ, "CC": "no-such-cc"})
    assert result.returncode == 2
    assert "pip install ziglang" in result.stderr and "Traceback" not in result.stderr


def test_tunes_with_ziglang_as_the_only_compiler(tmp_path):
    needs.package("ziglang")
    environment = {**os.environ, "PATH": str(Path(sys.executable).parent), "CC": "", "PIDNN_CACHE": str(tmp_path)}
    result = needs.cli("tune", "quadruple-tank", "-o", "c.json", "--effort", 0.2, cwd=tmp_path, env=environment)
    assert (result.returncode, result.stderr) == (0, "")


def test_help_and_a_controller_import_none_of_the_tuners_libraries():
    code = """if True:
        import sys, pidnn, pidnn.cli
        for name in pidnn.cli.COMMANDS:
            __import__(f"pidnn.cli.{name}")
        assert "numpy" not in sys.modules
        pidnn.Controller.from_gains(1, 1).step([1], [0]), pidnn.run
        assert not {"scipy", "casadi", "pandas", "matplotlib", "pidnn_tuner"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
