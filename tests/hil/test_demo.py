import json

import pytest

import needs
import pidnn


def test_the_demo_tunes_runs_over_modbus_and_writes_its_files(tmp_path):
    done = needs.cli("demo", "--json", cwd=tmp_path)
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["passed"], summary["hil"]["via"]) == (0, True, "modbus-tcp")
    assert all((tmp_path / name).stat().st_size > 1000 for name in summary["files"])
    assert pidnn.Controller.load(tmp_path / "pidnn-demo/controller.json").passed


def test_it_never_replaces_a_users_controller(pi, tmp_path):
    pi.save(tmp_path / "controller.json")
    with pytest.raises(pidnn.InputError, match="folder of its own"):
        pidnn.demo(tmp_path)
    assert pidnn.Controller.load(tmp_path / "controller.json").hash == pi.hash
