import logging
from datetime import datetime, timedelta

import numpy as np
import pytest

import pidnn

PLANT = """
time_unit = "h"
sample_time = 0.25
actuators.valve = { min = 0, max = 100 }
sensors.level = { min = -1000, max = 1000 }
disturbances.flow = { min = 100, max = 900, nominal = 400, unit = "m3/h" }
disturbances.load = { min = 0, max = 50, nominal = 20, unit = "g/m3" }
[model.transfer]
level.valve = { gain = 1, lags = [2] }
level.flow = { gain = 0.1, lags = [2] }
"""
HOURS = np.arange(30)
FLOW, LOAD = 300 + 10 * HOURS, 10 + HOURS % 7
STILL = pidnn.Controller.from_gains(0.0, 0.0, sample_time=0.25)


def rows(*columns, separator=","):
    return [separator.join(map(str, row)) for row in zip(*columns, strict=True)]


@pytest.fixture
def play(tmp_path):
    def play(lines=None, scenarios="", scenario=None):
        (tmp_path / "tank.toml").write_text(PLANT + scenarios)
        table = None
        if lines is not None:
            (tmp_path / "in.csv").write_text("\n".join(lines) + "\n")
            table = None if "in.csv" in scenarios else tmp_path / "in.csv"
        return pidnn.simulate(tmp_path / "tank.toml", STILL, scenario, disturbances=table)

    return play


DATES = [datetime(2026, 3, 14, 6) + timedelta(hours=int(hour)) for hour in HOURS]


@pytest.mark.parametrize(
    "lines",
    [
        ["time,flow,load", *rows(HOURS, FLOW, LOAD)],
        ["Time [min];LOAD (mg/L);Flow [m³/h];spare", *rows(600 + 60 * HOURS, LOAD, FLOW, HOURS, separator=";")],
        ["date,flow,load", *rows(DATES, FLOW, LOAD)],
        rows(HOURS, FLOW, LOAD, separator="\t"),
    ],
)
def test_a_table_is_played_whole_and_interpolated_however_it_is_laid_out(play, lines):
    trace = play(lines)
    assert len(trace.time) == 120
    assert np.allclose(trace.disturbances.T, [np.interp(trace.time, HOURS, values) for values in (FLOW, LOAD)])


def test_a_disturbance_without_a_column_stays_nominal_and_the_user_is_told(play, caplog):
    with caplog.at_level(logging.WARNING):
        trace = play(["time,flow", *rows(HOURS, FLOW)])
    assert (trace.disturbances[:, 1] == 20).all()
    assert "no column for load" in caplog.text


def test_short_gaps_are_bridged_and_reported(play, caplog):
    lines = ["time,flow,load", *rows(HOURS, FLOW, LOAD)]
    lines[4] = "3,#N/A,13"
    del lines[10:12]
    trace = play(lines)
    assert np.allclose(trace.disturbances[:, 0], np.interp(trace.time, HOURS, FLOW))
    assert "first at line 5" in caplog.text
    assert "bridged missing rows, first before line 11" in caplog.text


def test_a_few_corners_may_be_far_apart(play):
    trace = play(["time,flow", "0,200", "1,200", "2,200", "3,600", "20,600"])
    assert trace.disturbances[[8, 10, 60], 0].tolist() == [200, 400, 600]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["time,flow", *rows(HOURS, np.where(HOURS == 7, -5, FLOW))], "line 9: flow is -5.*cannot be negative"),
        (["time,flow", *rows(HOURS, FLOW * 24)], "line 2: flow is 7200.*another unit"),
        (["time,flow [L/s]", *rows(HOURS, FLOW)], "in L/s, but the plant takes m3/h. Multiply it by 3.6"),
        (["time,flow,laod", *rows(HOURS, FLOW, LOAD)], "'laod' is not a disturbance.*Did you mean 'load'"),
        (["time,flow,load", *rows(HOURS, FLOW, ["n/a"] * 29 + [4])], "column 'load'"),
        (rows(HOURS, FLOW), "line 1: it has no header and 2 columns of numbers, but 3 are needed: time, flow, load"),
        (rows(HOURS, LOAD, FLOW), r"line 1: flow \(column 2\) is 10.*another order"),
        (["time,flow", *rows(HOURS + 9 * (HOURS > 20), FLOW)], "line 23: flow has no value for 9 h"),
        (["time,flow,load", *rows(HOURS, FLOW, [*LOAD[:22], *[""] * 8])], "line 24: load has no value"),
        (["date,flow", "01/02/2026 00:00,300", "01/02/2026 01:00,310", "02/03/2026 02:00,320"], "dates as 2026-05-14"),
        (["time,flow", "0,300"], "at least two rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_row_and_the_cause(play, lines, words):
    with pytest.raises(pidnn.InputError, match=words):
        play(lines)


def test_a_table_shorter_than_its_scenario_is_refused_unless_it_repeats(play):
    lines, scenario = rows(HOURS, LOAD, FLOW), '[scenarios.long]\nduration = 70\ndisturbances = "in.csv"\n'
    scenario += 'columns = ["load", "flow"]\n'
    with pytest.raises(pidnn.InputError, match="covers 30 h, but the scenario lasts 70 h"):
        play(lines, scenario)
    assert np.allclose(play(lines, scenario + "repeat = true").disturbances[::4, 0], np.resize(FLOW, 70))


FORMULAS = """
[scenarios.daily]
duration = 10
score_from = 4
repeat = true
disturbances = { angle = "2*pi*time/24", flow = "400 + 100*sin(angle)" }
[scenarios.wet]
duration = 20
disturbances_from = "daily"
disturbances = { flow = "flow + 50*(time >= 12)", load = "load*400/flow" }
"""


def test_a_table_in_place_of_repeating_formulas_is_scored_whole_after_their_lead_in(play):
    assert len(play(["time,flow", *rows(HOURS, FLOW)], FORMULAS).time) == (4 + 30) * 4


def test_formulas_follow_time_each_other_and_another_scenario(play):
    trace = play(None, FORMULAS, "wet")
    flow = 400 + 100 * np.sin(2 * np.pi * trace.time / 24) + 50 * (trace.time >= 12)
    assert np.allclose(trace.disturbances.T, [flow, 8000 / flow])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("load = ", "laod = ", "wet.disturbances.laod: it is not a disturbance"),
        ("50*(time", "600*(time", "wet.disturbances.flow: it is 1000 at time 12"),
        ("load*400/flow", "log(11 - time)", "load: it is"),
        ('_from = "daily"', '_from = "wet"', "leads back to itself"),
    ],
)
def test_a_bad_formula_is_refused_with_its_key(play, old, new, words):
    with pytest.raises(pidnn.InputError, match=words):
        play(None, FORMULAS.replace(old, new), "wet")
