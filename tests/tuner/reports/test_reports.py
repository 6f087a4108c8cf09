import base64
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import needs
import pidnn
from loops import plant_from, transfer_plant, transfer_text
from pidnn_tuner.analysis.response import Loop
from pidnn_tuner.reports.figures import line, panels
from pidnn_tuner.reports.responses import linear_steps

LAG = "gain = 1, lags = [10], delay = 2"
ODD = r"<i>$\x$</i> 温度"


def pictures(page):
    return [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)"', page)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    plant = plant_from(transfer_text([[LAG]]).replace("y1", f"'{ODD}'"))
    pidnn.write_report(path, plant, pidnn.Controller.from_gains(1.0, 0.1), [(10, 3.0), (20, 2.0)])
    return path


def test_the_verdict_comes_first_then_every_section_beside_a_pi(report):
    page = report.read_text(encoding="utf-8")
    titles = [
        "Set-point steps",
        "Actuator moves",
        "Load responses",
        "Sensitivity",
        "Model error",
        "Convergence",
        "Gains",
    ]
    places = [page.index("<strong>Passed."), *(page.index(f"<h2>{title}</h2>") for title in titles)]
    assert places == sorted(places)
    assert all("decentralised PI" in "".join(picture.itertext()) for picture in pictures(page)[:5])


def test_names_stay_text_and_nothing_is_fetched(report):
    page = report.read_text(encoding="utf-8")
    assert "<i>" not in page and "&lt;i&gt;" in page
    assert ODD in list(pictures(page)[0].itertext())
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))


def test_a_browser_decodes_every_picture(report, tmp_path):
    # The page forbids scripts, so a copy without that rule carries the probe.
    probe = "<script>onload = () => document.title = [...document.images].map(i => i.naturalWidth > 0)</script>"
    copy = tmp_path / "probe.html"
    copy.write_text(re.sub("<meta http-equiv.*", probe, report.read_text(encoding="utf-8")), encoding="utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path / 'user'}"]
    command = [needs.tool("chromium"), *options, "--dump-dom", copy.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    assert f"<title>{','.join(['true'] * 6)}</title>" in dom


def test_an_unstable_controller_gets_a_failed_report(tmp_path):
    pidnn.write_report(
        tmp_path / "r.html", transfer_plant([[LAG]]), pidnn.Controller.from_gains(-3.0, -1.0), compare=False
    )
    assert "<strong>Failed.</strong> In the way: stability" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("duration", [100, 3000])
def test_the_spreads_step_response_is_the_kernels(duration):
    plant = transfer_plant([["gain = 1, lags = [100], delay = 20"]])
    controller = pidnn.Controller.from_gains(2.0, 0.03, p_setpoint_weight=0.5, sensor_filter=3, signals=plant.signals)
    levels = [plant.reset()]
    for _ in range(duration):
        levels.append(plant.step(controller.step([1.0], levels[-1])))
    time, steps = linear_steps(Loop(plant.linearise(), controller.law), duration)
    assert steps[:, 0] == pytest.approx(np.interp(time, np.arange(duration + 1), np.ravel(levels)), abs=0.01)


def test_a_long_series_is_thinned_but_keeps_its_spikes():
    values = np.zeros(1_000_003)
    values[[12_345, -2]] = 7, -3
    axes = panels(1)[1][0, 0]
    line(axes, np.arange(len(values)), values)
    drawn = axes.lines[0].get_ydata()
    assert (len(drawn) < 2000, drawn.max(), drawn.min()) == (True, 7, -3)


def test_a_trace_is_saved_by_the_ending_of_its_name(tmp_path):
    trace = pidnn.simulate(transfer_plant([[LAG]]), pidnn.Controller.from_gains(1.0, 0.1))
    figure = pidnn.plot_trace(trace, tmp_path / "trace.png")
    assert [axes.get_ylabel() for axes in figure.axes] == ["y1", "u1"]
    assert (tmp_path / "trace.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(pidnn.InputError, match="End the name in"):
        pidnn.plot_trace(trace, tmp_path / "trace.doc")


def test_a_sensor_that_runs_away_leaves_the_plot_at_its_valid_range(tmp_path):
    trace = pidnn.simulate(transfer_plant([[LAG]]), pidnn.Controller.from_gains(1.0, 0.1))
    trace.measurements[-4:, 0] = 1e300, -1.7e308, 1.7e308, np.nan
    figure = pidnn.plot_trace(trace, tmp_path / "trace.png")
    assert figure.axes[0].get_ylim() == tuple(trace.signals.sensors[0].valid_range)


def test_a_plant_that_rests_at_a_limit_is_stepped_where_it_has_room_and_once_for_each_loop(tmp_path):
    plant = transfer_plant([[LAG]], "[goals]\nmax_overshoot = 0.5", u1="min = 0, max = 5")
    pidnn.write_report(tmp_path / "r.html", plant, pidnn.Controller.from_gains(1.0, 0.1), compare=False)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert [text for text in pictures(page)[0].itertext() if text.startswith("step on")] == ["step on y1"]
    assert "from rest at a point off the limits" in page


def test_a_users_cost_and_limits_are_shown_for_each_controller(tmp_path):
    goals = """
        [scenarios.up]
        duration = 400
        score_from = 300
        events = [{ setpoint.y1 = 2 }]
        [goals]
        scenarios = ["up"]
        cost = "mean(u1)"
        limits.level = { of = "max(y1)", max = 3 }
    """
    plant = transfer_plant([["gain = 4, lags = [10]"]], goals)
    exact, proportional = pidnn.Controller.from_gains(0.25, 0.05), pidnn.Controller.from_gains(0.25, 0.0)
    pidnn.write_report(tmp_path / "r.html", plant, exact, compare=proportional)
    words = re.sub("<[^>]*>", " ", (tmp_path / "r.html").read_text(encoding="utf-8")).split()
    assert "cost 0.5 0.25 limit level 2 1" in " ".join(words)
