"""BSM1 against the official result sheets (Jeppsson, 2009)."""

import json
from functools import cache

import msgspec
import numpy as np
import pytest

import needs
import pidnn

TANKS = {
    "SS": [2.8082, 1.4588, 1.1495, 0.99532, 0.88949],
    "XI": [1149.1252] * 5,
    "XS": [82.1349, 76.3862, 64.8549, 55.6940, 49.3056],
    "XBH": [2551.7658, 2553.3851, 2557.1314, 2559.18, 2559.3437],
    "XBA": [148.3894, 148.3091, 148.9413, 149.5271, 149.7971],
    "XP": [448.8519, 449.5227, 450.4184, 451.3147, 452.2111],
    "SO": [0.0042984, 6.3132e-5, 1.7184, 2.4289, 0.49094],
    "SNO": [5.3699, 3.6620, 6.5409, 9.2990, 10.4152],
    "SNH": [7.9179, 8.3444, 5.5479, 2.9674, 1.7333],
    "SND": [1.2166, 0.88206, 0.82889, 0.76679, 0.68828],
    "XND": [5.2849, 5.0291, 4.3924, 3.8790, 3.5272],
    "SALK": [4.9277, 5.0802, 4.6748, 4.2935, 4.1256],
    "TSS_layer": [12.4969, 18.1132, 29.5402, 68.9781, *[356.0747] * 5, 6393.9844],
}
CLOSED_LOOP = {
    "SO": [0.0076964, 6.0271e-5, 1.635, 2.4745, 2],
    "SNO": [3.5133, 1, 6.2289, 11.0693, 13.5243],
    "SNH": [11.8312, 12.5482, 7.3197, 2.7825, 0.67193],
    "TSS_layer": [12.5016],
}
OPEN_LOOP = {"KLa5_min = 0": "KLa5_min = 84", "KLa5_max = 360": "KLa5_max = 84", "nominal = 30000": "nominal = 55338"}


def edited(folder, changes):
    text = pidnn.builtin_text("bsm1")
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (folder / "works.toml").write_text(text)
    return pidnn.load_plant(folder / "works.toml")


def only(plant, *baselines):
    kept = {name: plant.goals.baselines[name] for name in baselines}
    return plant.replace(goals=pidnn.Goals(baselines=kept))


@cache
def bsm1():
    return pidnn.load_plant("bsm1")


@pytest.fixture(scope="module")
def open_loop(tmp_path_factory):
    return only(edited(tmp_path_factory.mktemp("open"), OPEN_LOOP))


def official(weather):
    return {
        "dry": needs.shared("data/bsm1/dryinfluent.ascii"),
        "weather": needs.shared(f"data/bsm1/{weather}influent.ascii"),
    }


def assert_rests_at(plant, point, expected):
    state = dict(zip(plant._model.state_names, point.state, strict=True))
    for name, values in expected.items():
        assert [state[f"{name}{k + 1}"] for k in range(len(values))] == pytest.approx(values, rel=1e-4), name


def test_the_open_loop_rests_at_the_official_values(open_loop):
    assert_rests_at(open_loop, open_loop.points[0], TANKS)


def test_the_closed_loop_rests_at_the_official_values():
    point = bsm1().rest("default_pi")
    assert point.actuators[1] == pytest.approx(16485.6075, rel=1e-4)
    assert_rests_at(bsm1(), point, CLOSED_LOOP)


@pytest.mark.parametrize(("weather", "eqi", "oci"), [("dry", 6690.10, 16148.01), ("rain", 8935.20, 15731.79)])
def test_the_open_loop_has_the_official_scores(open_loop, weather, eqi, oci):
    still = pidnn.Controller.from_gains(np.zeros((2, 2)), 0.0, sample_time=1 / 1440)
    scores = pidnn.benchmark(open_loop, still, **official(weather)).scores
    assert (scores.eqi, scores.oci) == pytest.approx((eqi, oci), rel=0.002)


@pytest.mark.parametrize(
    ("weather", "indices", "violations", "percentiles", "nitrate_iae"),
    [
        ("dry", (6123.02, 16382.40, 3698.34, 2440.61), (17.11, 18.30), (7.39, 20.27), 1.4348),
        ("rain", (8184.73, 15984.55, 3671.35, 2357.59), (27.08, 11.01), (8.04, 19.14), 1.7349),
    ],
)
def test_the_default_pi_has_the_official_scores(weather, indices, violations, percentiles, nitrate_iae):
    result = pidnn.benchmark(only(bsm1(), "default PI"), **official(weather))
    scores, outputs = result.scores, result.entries[0].trace.extras
    assert (scores.eqi, scores.oci, scores.aeration, scores.sludge) == pytest.approx(indices, rel=0.002)
    assert [scores.violations[name].percent for name in ("SNH", "TN")] == pytest.approx(violations, abs=0.6)
    assert [scores.percentiles[name] for name in ("SNH", "TN")] == pytest.approx(percentiles, rel=0.01)
    assert 7 * np.abs(outputs["SNO2_true"] - 1).mean() == pytest.approx(nitrate_iae, rel=0.06)


def test_analyze_finds_that_the_recycles_gain_on_outlet_nitrate_changes_sign(tmp_path):
    def about_sign(plant):
        diagnosis = pidnn.analyze(plant).diagnosis
        return [
            text for text in (*diagnosis.notes, *(str(c) for c in diagnosis.checks if not c.passed)) if "sign" in text
        ]

    outlet = edited(tmp_path, {'SNO_lag0 = "SNO2"': 'SNO_lag0 = "SNO5"'})
    assert any("Qa" in text and "SNO2" in text for text in about_sign(outlet))
    assert not about_sign(bsm1())


def test_the_generated_week_has_the_load_of_the_constant_influent():
    from pidnn_tuner.engine.series import scenario_series

    series = scenario_series(bsm1(), msgspec.structs.replace(bsm1().scenarios["dry"], duration=7, score_from=0))
    flow = series.pop("Q")[1]
    means = [*(np.average(values, weights=flow) for _, values in series.values()), flow.mean()]
    nominal = {signal.name: signal.nominal for signal in bsm1().signals.disturbances}
    assert means == pytest.approx([nominal[name] for name in (*series, "Q")], rel=0.01)


def test_the_command_prints_scores_and_writes_a_report_that_says_the_influent_is_generated(tmp_path):
    done = needs.cli("benchmark", "bsm1", "--weather", "rain", "--report", tmp_path / "r.html", "--json")
    summary = json.loads(done.stdout)
    assert summary["controller"] == "default PI"
    assert summary["oci"] == pytest.approx(summary["aeration"] + summary["pumping"] + 240 + 5 * summary["sludge"])
    assert summary["baselines"]["ammonia cascade"]["travel"]["Qa"]["per_day"] < 1 < summary["travel"]["Qa"]["per_day"]
    assert summary["baselines"]["ammonia cascade"]["eqi"] < summary["eqi"]
    page = (tmp_path / "r.html").read_text()
    assert "generated by formula" in page
    assert f"{summary['eqi']:.0f}" in page


def test_flows_in_cubic_metres_an_hour_are_refused(tmp_path):
    (tmp_path / "works.csv").write_text("time,Q\n0,770\n7,900\n14,770\n")
    with pytest.raises(pidnn.InputError, match=r"line 2: Q is 770.*another unit"):
        pidnn.benchmark(bsm1(), dry=tmp_path / "works.csv")


def test_the_official_file_of_sixteen_columns_is_read():
    from pidnn_tuner.engine.series import scenario_for, scenario_series

    series = scenario_series(bsm1(), scenario_for(bsm1(), needs.shared("data/bsm1/constinfluent.ascii")))
    assert {name: values[0] for name, (_, values) in series.items()} == {
        signal.name: signal.nominal for signal in bsm1().signals.disturbances
    }


def test_another_plant_or_sample_time_is_refused():
    with pytest.raises(pidnn.InputError, match="scores bsm1, or a copy"):
        pidnn.benchmark("wood-berry")
    with pytest.raises(pidnn.InputError, match="sample time of 1/1440 d"):
        pidnn.benchmark(bsm1(), pidnn.Controller.from_gains(np.zeros((2, 2)), 0.0, sample_time=2 / 1440))
