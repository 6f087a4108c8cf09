import json

import pytest

import needs
from loops import transfer_text
from pidnn import Controller


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "plant.toml").write_text(transfer_text([["gain = 1, lags = [10], delay = 2"]]))
    return tmp_path


@pytest.mark.parametrize(("kp", "status"), [(1.0, 0), (4.0, 1)])
def test_a_present_pid_gets_the_plants_limits_and_a_stored_verdict(folder, kp, status):
    Controller.from_gains(kp, 0.1).save(folder / "pid.json")
    done = needs.cli("analyze", "plant.toml", "pid.json", "-o", "pid.json", "--json", cwd=folder)
    printed, saved = json.loads(done.stdout), Controller.load(folder / "pid.json")
    assert (done.returncode, printed["passed"], saved.passed) == (status, not status, not status)
    assert (saved.kp.item(), saved.signals.actuators[0].max) == (pytest.approx(kp), 5)
    assert printed["margins"][0]["gain"] > 1


def test_a_singular_plant_exits_with_1_and_says_why(folder):
    (folder / "plant.toml").write_text(transfer_text([["gain = 1, lags = [10]"] * 2] * 2))
    done = needs.cli("analyze", "plant.toml", "--report", "plant.html", cwd=folder)
    assert done.returncode == 1
    assert "singular:" in done.stdout
    assert "the plant is singular" in (folder / "plant.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [("-o", "out.json"), ("--report", "plant.toml")])
def test_an_output_that_makes_no_sense_is_refused(folder, options):
    before = (folder / "plant.toml").read_text()
    assert needs.cli("analyze", "plant.toml", *options, cwd=folder).returncode == 2
    assert (folder / "plant.toml").read_text() == before


def test_the_report_compares_with_the_controller_that_it_is_given(folder):
    Controller.from_gains(1.0, 0.1).save(folder / "new.json")
    Controller.from_gains(0.4321, 0.02).save(folder / "old.json")
    command = ("analyze", "plant.toml", "new.json", "--compare", "old.json", "--report", "r.html")
    assert needs.cli(*command, cwd=folder).returncode == 0
    page = (folder / "r.html").read_text(encoding="utf-8")
    assert "0.4321" in page.partition("<h2>Gains of the other controller")[2]
    assert "decentralised" not in page
    Controller.from_gains(0.4321, 0.02, sample_time=2).save(folder / "old.json")
    assert "old.json: its sample time is 2" in needs.cli(*command, cwd=folder).stderr
