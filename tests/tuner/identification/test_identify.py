import json
import runpy
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import needs
import pidnn

FINE = 4


def prbs(seed, length=800, hold=20):
    return np.repeat(np.random.default_rng(seed).choice([-1.0, 1.0], length // hold + 1), hold)[:length]


def respond(num, den, delay, moves):
    """By SciPy, on a finer grid, with time in samples."""
    b, a, _ = signal.cont2discrete((num, den), 1 / FINE)
    late = np.append(np.zeros(round(FINE * delay)), np.repeat(moves, FINE))[: FINE * len(moves)]
    return signal.lfilter(b[0], a, late)[::FINE]


def noise(seed, size, length=800):
    return np.random.default_rng(1000 + seed).normal(0, size, length)


def column(a=None, b=None, seed=0):
    a, b = (prbs(seed + k) if moves is None else moves for k, moves in ((1, a), (50, b)))
    top = respond([12.8], [16.7, 1], 1, a) + respond([-8], [21, 1], 3, b) + noise(seed, 0.3)
    bottom = respond([6.6], [10.9, 1], 7, a) + respond([-19.4], [14.4, 1], 3, b) + noise(seed + 99, 0.3)
    return {"time": 2.0 * np.arange(800), "a": 50 + a, "b": 30 + b, "top": 90 + top, "bottom": 10 + bottom}


def save(log, path, time="time [min]"):
    np.savetxt(path, np.column_stack([*log.values()]), delimiter=",", header=",".join([time, *[*log][1:]]), comments="")
    return path


def failures(result):
    return " ".join(str(check) for check in result.checks if not check.passed)


PLANTS = {
    "first order": ([2], [20, 1], 3.25),
    "second order": ([2], [100, 25, 1], 6),
    "second order, ringing": ([2], [25, 1, 1], 2),
    "second order with a lead": ([-20, 2], [100, 25, 1], 0),
    "integrating": ([0.1], [1, 0], 4),
    "integrating with a lag": ([0.1], [10, 1, 0], 4),
    "state space": ([1], np.polymul([4, 0.4, 1], [100, 12, 1]), 2),
    "first order, far away": ([2], [10, 1], 120),
}


@pytest.mark.parametrize("kind", PLANTS)
def test_each_kind_of_plant_is_recognised_and_its_file_behaves_like_it(kind):
    num, den, delay = PLANTS[kind]
    moves, fresh = prbs(0, 1200, 4 if kind == "state space" else 20), prbs(7, 400)
    log = {"u": 30 + moves, "y": 5 + respond(num, den, delay, moves) + noise(0, 0.01, 1200)}
    result = pidnn.identify(log, "u", "y", sample_time=0.5)
    element = result.elements["y"]["u"]
    assert result.families == {"y": kind.split(",")[0]}
    assert abs(element.gain - num[-1] / (0.5 if den[-1] == 0 else 1)) <= element.margin <= 0.15 * element.gain

    plant = result.plant.start()
    rest = plant.reset()[0]
    written = np.array([plant.step(np.array([result.signals.actuators[0].nominal + u]))[0] - rest for u in fresh])
    truth = respond(num, den, delay, fresh)
    assert np.abs(written[:-1] - truth[1:]).max() < 0.04 * np.abs(truth).max()
    np.testing.assert_allclose(result.simulate(fresh[:, None], 0.5)[1:, 0], written[:-1], atol=5e-3)


def test_the_nominal_point_is_a_point_of_rest():
    signals = pidnn.identify(column(), "a,b", "top,bottom").signals
    a, b = signals.actuators[0].nominal - 50, signals.actuators[1].nominal - 30
    expected = [90 + 12.8 * a - 8 * b, 10 + 6.6 * a - 19.4 * b]
    assert [sensor.nominal for sensor in signals.sensors] == pytest.approx(expected, abs=0.15)
    assert [sensor.noise for sensor in signals.sensors] == pytest.approx([0.3, 0.3], rel=0.15)


def test_an_integrating_plant_is_balanced_at_its_nominal_point():
    moves = prbs(0) + 0.4
    log = {"u": 30 + moves, "y": respond([0.1], [1, 0], 2, moves) + noise(0, 0.05)}
    assert pidnn.identify(log, "u", "y", sample_time=1).signals.actuators[0].nominal == pytest.approx(30, abs=0.01)


def test_a_single_bump_from_rest_is_enough():
    bump = 1.0 * (np.arange(400) >= 30)
    result = pidnn.identify(
        {"u": bump, "y": respond([2], [30, 1], 6, bump) + noise(0, 0.03, 400)}, "u", "y", sample_time=1
    )
    element = result.elements["y"]["u"]
    assert result.passed
    assert (element.gain, element.lag, element.delay) == pytest.approx((2, 30, 6), rel=0.1)


def test_logs_with_gaps_other_rates_and_other_units_of_time_are_fitted_together(tmp_path):
    first = {name: np.delete(values, slice(300, 380)) for name, values in column().items()}
    second = {name: values[200::2] for name, values in column(seed=3).items()}
    second |= {"time": 60 * second["time"], "top": second["top"] + 25}
    result = pidnn.identify([save(first, tmp_path / "1.csv"), save(second, tmp_path / "2.csv", "t_s")], "a,b", "top")
    element = result.elements["top"]["a"]
    assert (result.signals.time_unit, result.sample_time, len(result.comparisons)) == ("min", 2, 3)
    assert (element.gain, element.lag) == pytest.approx((12.8, 33.4), rel=0.05)
    assert any("long gaps" in repair for repair in result.repairs)


def test_a_long_log_is_searched_coarsely_and_fitted_finely():
    moves = prbs(0, 60_000, 1500)
    log = {"u": moves, "y": respond([2], [400, 1], 50, moves) + noise(0, 0.1, 60_000)}
    element = pidnn.identify(log, "u", "y", sample_time=1).elements["y"]["u"]
    assert (element.gain, element.lag, element.delay) == pytest.approx((2, 400, 50), rel=0.03)


def test_a_logged_disturbance_gets_its_own_path():
    result = pidnn.identify(column(), "a", "top", disturbances="b")
    assert result.elements["top"]["b"].gain == pytest.approx(-8, rel=0.05)
    assert result.plant.signals.disturbances[0].measured


def test_the_validation_log_scores_the_model_and_does_not_shape_it():
    alone = pidnn.identify(column(), "a,b", "top,bottom")
    other = column(seed=5) | {"top": column(seed=9)["top"]}
    scored = pidnn.identify(column(), "a,b", "top,bottom", validate=other)
    assert scored.elements["top"]["a"].gain == alone.elements["top"]["a"].gain
    assert scored.fit["top"] < 20 < 90 < scored.fit["bottom"]
    assert not scored.passed


def nearly_singular():
    a, b = prbs(1), prbs(2)
    both = [respond([1], [15, 1], 2, a + share * b) + noise(k, 0.05) for k, share in enumerate((1.0, 1.01))]
    return column() | {"a": a, "b": b, "top": both[0], "bottom": both[1]}


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (column() | {"top": np.cumsum(noise(0, 1))}, "held-out fit of top"),
        (column() | {"top": np.full(800, 888.8)}, "held-out fit of top"),
        (column(b=np.zeros(800)), "movement of b, % of span is 0 (limit 1): it barely moved"),
        (column(b=1e-4 * prbs(2)), "barely moved beside the noise"),
        (column(a=prbs(1), b=-2 * prbs(1)), "a and b moved together"),
        (nearly_singular(), "the sign of a loop's gain with the others closed is uncertain"),
    ],
)
def test_a_useless_model_is_refused_with_the_reason_and_the_next_test(log, reason, tmp_path):
    result = pidnn.identify(log, "a,b", "top,bottom")
    assert reason in failures(result)
    with pytest.raises(pidnn.CheckError, match="pidnn excite"):
        result.save(tmp_path / "plant.toml")
    assert not list(tmp_path.iterdir())


def in_auto(setpoints, upset):
    log, level, total = {"u": [], "y": []}, 0.0, 0.0
    for setpoint, error in zip(setpoints, np.cumsum(noise(0, upset)) + noise(1, 0.01), strict=True):
        total += 0.05 * (setpoint - level - error)
        log["y"].append(level + error)
        log["u"].append(total + setpoint - level - error)
        level += 0.05 * (2 * log["u"][-1] - level)
    return pidnn.identify(log, "u", "y", sample_time=1)


def test_a_loop_in_auto_is_refused_unless_its_set_point_moved():
    assert "u followed the sensors" in failures(in_auto(np.zeros(800), 0.1))
    moved = in_auto(prbs(0, hold=50), 0.005)
    assert moved.passed
    assert moved.elements["y"]["u"].gain == pytest.approx(2, rel=0.05)


def test_a_weak_cross_gain_may_be_of_either_sign():
    log = column() | {"top": respond([12.8], [16.7, 1], 1, prbs(1)) + noise(0, 0.3)}
    result = pidnn.identify(log, "a,b", "top,bottom")
    assert result.passed
    assert result.plant.gain_errors[0, 1] > 1 > 10 * result.plant.gain_errors[0, 0] > 0


def test_the_ranges_hold_the_true_gains_under_drift():
    inside = []
    for seed in range(10):
        log = column(seed=seed)
        log["top"] += np.cumsum(noise(seed + 7, 0.4)) + np.linspace(0, 8, 800)
        row = pidnn.identify(log, "a,b", "top").elements["top"]
        inside += [
            abs(row[name].gain - gain) <= row[name].margin < abs(gain) for name, gain in (("a", 12.8), ("b", -8))
        ]
    assert sum(inside) >= 18


def test_a_plant_file_gives_limits_and_safe_values_and_default_columns(tmp_path):
    (tmp_path / "rig.toml").write_text(
        'time_unit = "h"\n[actuators.A]\nmin = 0\nmax = 100\nsafe = 0\n'
        '[sensors.Bottom]\nmin = -50\nmax = 50\nunit = "%"'
    )
    log = save(column(b=np.zeros(800)), tmp_path / "log.csv")
    plant = pidnn.identify(log, signals=tmp_path / "rig.toml").plant
    (actuator,), (sensor,) = plant.signals.actuators, plant.signals.sensors
    assert (actuator.name, actuator.max, actuator.safe, sensor.unit) == ("A", 100, 0, "%")
    assert not (actuator.guessed or sensor.guessed)
    assert plant.sample_time == pytest.approx(2 / 60, rel=0.02)
    with pytest.raises(pidnn.InputError, match="far outside its declared range"):
        pidnn.identify(log, "A=time", signals=tmp_path / "rig.toml", sample_time=1)


@pytest.mark.parametrize(
    ("log", "sensors", "cause"),
    [
        (column(), "a", "used twice"),
        (column(), "", "--sensors"),
        (column(), "middle", "no column 'middle'"),
        (np.zeros((800, 3)), "top", "named columns"),
        ({name: np.c_[values, values] for name, values in column().items()}, "top", "not a matrix"),
        ({name: values[:12] for name, values in column().items()}, "top", "only 12 good samples"),
    ],
)
def test_bad_input_is_named(log, sensors, cause):
    with pytest.raises(pidnn.InputError, match=cause):
        pidnn.identify(log, "a", sensors)


@pytest.mark.parametrize("start", [pd.Timestamp("2024-03-01"), pd.Timestamp("2024-03-01", tz="UTC"), pd.Timedelta(0)])
def test_the_dates_of_a_data_frame_count_as_time(start):
    frame = pd.DataFrame(column() | {"time": start + pd.to_timedelta(column()["time"], "min")})
    for unit, lag in ((None, 60 * 33.4), ("min", 33.4)):
        result = pidnn.identify(frame, "a,b", "top", time_unit=unit)
        assert result.elements["top"]["a"].lag == pytest.approx(lag, rel=0.05)


def test_a_column_in_another_unit_than_the_plants_or_an_earlier_logs_is_refused(tmp_path):
    def flow(unit):
        return save({{"a": f"a [{unit}]"}.get(name, name): x for name, x in column().items()}, tmp_path / unit[0])

    (tmp_path / "s.toml").write_text('actuators.a = {min=0, max=99, unit="l/min"}\nsensors.top = {min=0, max=200}')
    assert pidnn.identify(flow("L/min"), signals=tmp_path / "s.toml").signals.actuators[0].unit == "l/min"
    with pytest.raises(
        pidnn.InputError, match=r"a is in m3/h, but the plant has it in l/min\. Multiply it by 16\.6667"
    ):
        pidnn.identify(flow("m3/h"), signals=tmp_path / "s.toml")
    with pytest.raises(pidnn.InputError, match="a is in m3/h"):
        pidnn.identify(flow("L/min"), "a,b", "top", validate=flow("m3/h"))


def test_a_sensor_at_the_end_of_its_range_is_refused_but_one_at_rest_is_not():
    def failures(moves, sensor):
        checks = pidnn.identify({"u": moves, "y": sensor}, "u", "y", sample_time=1).checks
        return [check.detail for check in checks if not check.passed]

    (detail,) = failures(prbs(0), np.minimum(respond([2], [10, 1], 2, prbs(0)) + noise(0, 0.02), 1.5))
    assert "stops dead at 1.5" in detail
    bump = 1.0 * (np.arange(400) >= 100)
    assert not failures(bump, respond([2], [30, 1], 6, bump).round(2))
    assert not failures(prbs(0), respond([2], [0.2, 1], 2, prbs(0)).round(2))


def test_the_command_writes_a_file_with_guessed_limits_and_a_report_in_which_names_stay_text(tmp_path):
    save(column(), tmp_path / "log.csv")
    names = ("--actuators", "a,b", "--sensors", '<b>"x.y"$\\=top,5')
    done = needs.cli("identify", "log.csv", *names, "-o", "p.toml", "--report", "r.html", "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert list(json.loads(done.stdout)["fit"]) == ['<b>"x.y"$\\', "bottom"]
    written = tomllib.loads((tmp_path / "p.toml").read_text())
    assert written["model"]["transfer"]["bottom"]["b"]["gain"] == pytest.approx(-19.4, rel=0.02)
    assert all(signal.guessed for signal in pidnn.load_plant(tmp_path / "p.toml").signals.all)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert page.count("image/svg+xml") == 2
    assert '<b>"x' not in page


def test_the_command_exits_with_1_and_keeps_the_old_file_when_it_refuses(tmp_path):
    (tmp_path / "p.toml").write_text("old")
    log = needs.shared("data/logs/daisy_dryer2.dat")
    done = needs.cli("identify", log, "--actuators", "2,3,4", "--sensors", "5,6,7", "-o", tmp_path / "p.toml", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, list(summary["fit"]), summary["plant"]) == (1, ["y1", "y2", "y3"], None)
    assert (tmp_path / "p.toml").read_text() == "old"


def test_public_logs_are_fitted_as_well_as_by_the_best_peer(monkeypatch):
    monkeypatch.syspath_prepend(needs.ROOT / "benchmarks")
    monkeypatch.setattr("sys.argv", ["", str(needs.shared("data/logs"))])
    benchmark = runpy.run_path(str(needs.ROOT / "benchmarks/identification.py"))
    results = {name: (peer, result, fit) for name, peer, result, fit in benchmark["scored"]()}
    assert all(fit.mean() >= np.mean(peer) for peer, _, fit in results.values() if peer)
    (own1, cross1), (cross2, own2) = ([e.gain for e in row.values()] for row in results["TCLab"][1].elements.values())
    assert min(own1, own2) > max(abs(cross1), abs(cross2))


def test_a_lead_that_cannot_be_told_from_dead_time_does_not_spoil_the_held_out_fit(monkeypatch):
    monkeypatch.syspath_prepend(needs.ROOT / "benchmarks")
    benchmark, rng = (
        runpy.run_path(str(needs.ROOT / "benchmarks/identification_coverage.py")),
        np.random.default_rng(96),
    )
    log = benchmark["logged"](rng, *benchmark["true_plant"](rng))
    assert pidnn.identify(log, "u0,u1,u2", "y1", sample_time=1).fit["y1"] > 80


def test_identifying_again_keeps_an_edited_plant_file_and_repeated_options_add_up(tmp_path):
    save(column(), tmp_path / "log.csv")
    (tmp_path / "p.toml").write_text("confirmed limits")
    names = ("--actuators", "a", "--actuators", "b", "--sensors", "top", "--sensors", "bottom")
    summary = json.loads(needs.cli("identify", "log.csv", *names, "-o", "p.toml", "--json", cwd=tmp_path).stdout)
    assert {sensor: [*row] for sensor, row in summary["model"].items()} == {"top": ["a", "b"], "bottom": ["a", "b"]}
    assert (tmp_path / summary["earlier"]).read_text() == "confirmed limits"


def test_without_columns_it_lists_those_of_the_log(tmp_path):
    with pytest.raises(pidnn.InputError, match="Choose from: a, b, top, bottom"):
        pidnn.identify(save(column(), tmp_path / "log.csv"))


def test_the_nominal_point_is_where_the_log_ran_and_a_gap_adds_no_movement(tmp_path):
    moves = prbs(1)
    moves[[0, 420]] = -1, 1
    log = {"time": np.arange(800.0), "a": 51 + moves, "y": respond([2], [20, 1], 3, moves) + noise(0, 0.02)}
    log["y"][400:420] = np.nan
    (tmp_path / "s.toml").write_text("actuators.a = { min = 0, max = 100 }\nsensors.y = { min = -9, max = 9 }")
    result = pidnn.identify(log, signals=tmp_path / "s.toml")
    assert result.signals.actuators[0].nominal == pytest.approx(log["a"].mean(), abs=0.1)
    assert next(check.value for check in result.checks if check.name.startswith("movement")) == pytest.approx(2)
    assert "first after line 400" in " ".join(result.repairs)
