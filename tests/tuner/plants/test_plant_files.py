import json

import numpy as np
import pytest

import needs
import pidnn


@pytest.mark.parametrize(
    "name", ["coupled-3x3", "paper-wastewater", "wood-berry", "quadruple-tank", "quadruple-tank-nmp"]
)
def test_a_saved_builtin_is_the_same_plant_and_rests(tmp_path, name):
    (tmp_path / "copy.toml").write_text(pidnn.builtin_text(name))
    plant = pidnn.load_plant(tmp_path / "copy.toml")
    assert plant.hash == pidnn.load_plant(name).hash
    assert plant.step(plant.points[0].actuators) == pytest.approx([sensor.nominal for sensor in plant.signals.sensors])


def test_the_papers_plant_matches_the_reference_vectors():
    case = json.loads(needs.shared("papers/vectors.json").read_text())["cases"][0]
    plant = pidnn.load_plant("coupled-3x3")
    assert np.array([plant.step(u) for u in case["u_0_to_9"]]) == pytest.approx(np.array(case["y_1_to_10"]), abs=1e-13)


@pytest.mark.parametrize(
    ("name", "relative_gain"),
    [("wood-berry", 2.009), ("paper-wastewater", 1.814), ("quadruple-tank", 1.4), ("quadruple-tank-nmp", -0.636)],
)
def test_builtins_have_their_known_relative_gain(name, relative_gain):
    gain = pidnn.load_plant(name).linearise().response(np.ones(1))[0, :, :2].real
    assert gain[0, 0] * np.linalg.inv(gain)[0, 0] == pytest.approx(relative_gain, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "wood-berry",
            "lags = [16.7]",
            "lag = [16.7]",
            "model.transfer.top.reflux.lag: unknown key. Did you mean 'lags'",
        ),
        ("wood-berry", "top.steam", "top.stem", "model.transfer.top.stem: unknown actuator"),
        ("wood-berry", "gain = 12.8", "gain = nan", "model.transfer.top.reflux.gain: nan"),
        ("wood-berry", "lags = [16.7]", "leads = [16.7]", "model.transfer.top.reflux: more zeros"),
        ("wood-berry", "lags = [16.7]", "lags = [1e-320]", "model: its numbers overflow"),
        ("wood-berry", "delay = 7", "delay = 1e300", "sample_time: the dead time"),
        ("wood-berry", "min = -5", "min = 6", "actuators.reflux: min"),
        ("wood-berry", "3.4 }", "3", "cut off"),
        ("wood-berry", "name =", "format = 2\nnew = 1\nname =", "format: 2 is newer"),
        ("wood-berry", "[sensors.top]", "[sensors.steam]", "two signals are named"),
        ("paper-wastewater", "[0, 0, 1, 0]]\n\n", "[0, 0, 1]]\n\n", "model.state_space.c: must have 2 row"),
        ("wood-berry", "3.4 }", "3.4 }\n[operating_points.a]\nreflux = 1\nReflux = 2", "given twice"),
        ("paper-wastewater", "sample_time = 15", "", "sample_time: missing"),
        ("paper-wastewater", "S_NO = 4", "S_N = 4", r"scenarios.paper.events\[0\].setpoint: unknown sensor"),
        ("quadruple-tank", "/ area1", "/ aera1", "model.derivatives.h1: unknown name 'aera1'"),
        ("quadruple-tank", "outlet1 * ", "drain1 * ", "model.equations.drain1: it depends on itself"),
        ("quadruple-tank", 'level2 = "0.5*h2"', "", "model.outputs.level2: missing"),
        ("quadruple-tank", "area1 = 28", "area1 = 0", "model.derivatives.h1: it is"),
        ("quadruple-tank", "g = 981", "h1 = 981", "model.states.h1: this name is also in model.parameters"),
        ("quadruple-tank", "+ drain3", "+ delay(h3, 1)", "model.derivatives.h1: delay.*only an actuator"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, name, old, new, message):
    (tmp_path / "mine.toml").write_text(pidnn.builtin_text(name).replace(old, new, 1))
    with pytest.raises(pidnn.InputError, match=f"mine.toml: .*{message}"):
        pidnn.load_plant(tmp_path / "mine.toml")


def test_names_in_another_case_are_put_right(tmp_path):
    (tmp_path / "mine.toml").write_text(pidnn.builtin_text("wood-berry") + "[Structure]\npairing = { Reflux = 'TOP' }")
    assert pidnn.load_plant(tmp_path / "mine.toml").structure.pairing == {"reflux": "top"}


def test_a_file_without_a_model_has_signals_but_is_no_plant(tmp_path):
    (tmp_path / "mine.toml").write_text(pidnn.builtin_text("wood-berry").split("[model")[0])
    assert pidnn.load_signals(tmp_path / "mine.toml").signals == pidnn.load_plant("wood-berry").signals
    with pytest.raises(pidnn.InputError, match="pidnn identify"):
        pidnn.load_plant(tmp_path / "mine.toml")


@pytest.mark.parametrize("actuators", [1.0, [1.0], [1, 2, 3], ["a", "b"]])
def test_step_needs_one_number_for_each_actuator(actuators):
    with pytest.raises(pidnn.InputError, match="expected 2"):
        pidnn.load_plant("wood-berry").step(actuators)


def test_the_command_lists_prints_and_suggests():
    assert "wood-berry" in [plant["name"] for plant in json.loads(needs.cli("plants", "--json").stdout)["plants"]]
    assert needs.cli("plants", "wood-berry").stdout == pidnn.builtin_text("wood-berry")
    wrong = needs.cli("plants", "woodberry")
    assert (wrong.returncode, "Did you mean 'wood-berry'" in wrong.stderr) == (2, True)
