"""The lanes against the deployed kernel, stepped from Python."""

import subprocess
import tracemalloc
from dataclasses import replace
from pathlib import Path

import casadi as ca
import numpy as np
import pytest

import needs
import pidnn
from loops import plant_from
from pidnn_kernel.law import C_SOURCES
from pidnn_tuner.engine import build
from pidnn_tuner.engine.closed_loop import ClosedLoop
from pidnn_tuner.engine.runs import Run
from pidnn_tuner.engine.tally import Tally

PLANT = """
sample_time = 0.5
actuators.heat = { min = 0, max = 2, nominal = 1, max_rate = 0.1 }
actuators.flow = { min = 0.5, max = 1.3, nominal = 1 }
sensors.hot = { min = 0, max = 4 }
sensors.level = { min = 0, max = 4 }
disturbances.wind = { min = -1, max = 1, nominal = 0, measured = true }
[model]
states = { hot = 1, level = 1 }
derivatives.hot = "(delay(heat, 1.3) * exp(0.2*(1 - flow)) - hot^1.2 - wind) / 8"
derivatives.level = "(flow + 0.1*tanh(hot - 1) - sqrt(level)) / 5"
outputs.power = "heat * flow"
"""
EVENTS = (pidnn.Event(at=2, setpoint={"level": 2.5}), pidnn.Event(at=40, load={"heat": 0.2}, disturbance={"wind": 0.3}))


@pytest.fixture(scope="module")
def plant():
    return plant_from(PLANT)


def controllers(plant, count):
    for kp, ki, kd in np.random.default_rng(0).uniform(0, 0.3, (count, 3, 2, 2)) + np.eye(2) / 2:
        law = pidnn.Controller.from_gains(
            kp, ki / 5, kd, 0.5, derivative_filter=1, sensor_filter=0.3, p_setpoint_weight=0.6, signals=plant.signals
        ).law
        weights = replace(law.weights, feedforward=kp[:1], disturbance_filter=np.ones(1))
        yield pidnn.Controller(replace(law, weights=weights))


def rows_of(batch):
    return np.array([np.append(controller.law.table(), [0, 0]) for controller in batch])


def loop_with(plant, *expressions):
    tally = Tally(plant)
    for text in expressions:
        tally.add(text, tally.parse(text, "test"))
    return ClosedLoop(plant, tally)


def by_hand(plant, controller, run):
    y, history = plant.reset(), []
    for r, load, wind in (np.split(row, [2, 4]) for row in run.channels()):
        u = controller.step(r, y, wind)
        y = plant.step(u + load, wind)
        history.append([*r, *y, *u, *plant.outputs])
    return np.array(history).T


@pytest.fixture(scope="module")
def case(plant):
    batch, run = list(controllers(plant, 19)), Run.of(plant, pidnn.Scenario(duration=80, events=EVENTS))
    expected = []
    for controller in batch:
        _, wanted, hot, level, _, flow, _ = by_hand(plant, controller, run)
        assert flow.max() == 1.3
        expected.append([1, np.abs(wanted - level).sum() * 0.5, hot.max()])
    return rows_of(batch), run, np.array(expected), ("integral(abs(level.setpoint - level))", "max(hot)")


@pytest.mark.parametrize("vectors", ["native", "avx2", "baseline"])
def test_lanes_agree_with_the_deployed_kernel_at_every_width(plant, case, vectors, monkeypatch):
    rows, run, expected, figures = case
    if vectors != "native":
        flags = ("-mavx2",) if vectors == "avx2" and build.vector_flags() else ()
        monkeypatch.setattr(build, "vector_flags", lambda: flags)
    loop = loop_with(plant, *figures)
    np.testing.assert_allclose(loop.score(rows, loop.prepare([run]))[:, 0], expected, rtol=1e-11)


def test_lanes_agree_on_aarch64(plant, case, tmp_path):
    rows, run, expected, figures = case
    loop = loop_with(plant, *figures)
    point, low, high = run.point, *loop.bounds
    arrays = {"rows": rows, "values": run.values, "slopes": run.slopes, "state": point.state, "inputs": point.inputs}
    lines = [
        f"static const double {name}[] = {{{', '.join(map(float.hex, np.ravel(array).tolist()))}}};"
        for name, array in {**arrays, "low": low, "high": high}.items()
    ]
    lines.append(f"static const count starts[] = {{{', '.join(map(str, [*run.starts, run.samples]))}}};")
    lines.append(f"enum {{ SAMPLES = {run.samples}, SUBSTEPS = {loop.substeps}, CANDIDATES = {len(rows)} }};")
    (tmp_path / "case.h").write_text("\n".join(lines))
    (tmp_path / "model.h").write_text(loop._model)
    includes = [f"-I{folder}" for folder in (tmp_path, C_SOURCES, build.ENGINE_SOURCES)]
    compiler, source = needs.tool("aarch64-linux-gnu-gcc"), Path(__file__).with_name("one_batch.c")
    subprocess.run([compiler, *build.FLAGS, "-static", *includes, source, "-o", tmp_path / "a", "-lm"], check=True)
    printed = subprocess.run([needs.tool("qemu-aarch64"), tmp_path / "a"], capture_output=True, text=True, check=True)
    np.testing.assert_allclose(np.array(printed.stdout.split(), float).reshape(expected.shape), expected, rtol=1e-11)


def test_reductions_agree_with_numpy(plant):
    controller = next(controllers(plant, 1))
    run = Run.of(plant, pidnn.Scenario(duration=80, events=EVENTS, score_from=10))
    _, _, hot, level, heat, _, power = by_hand(plant, controller, run)[:, 20:]
    expected = {
        "power + 1": power.mean() + 1,
        "rms(hot) / min(level)": np.sqrt((hot**2).mean()) / level.min(),
        "std(hot + 1e6)": hot.std(),
        "final(level) - initial(level)": level[-1] - level[0],
        "travel(heat)": np.abs(np.diff(heat)).sum(),
        "moves(heat, 2)": np.diff(heat[::4]).std(),
        "max(mean(hot > 1), 0.01, mean(max(hot, 1)) - 9)": (hot > 1).mean(),
        "mean(time)": np.arange(21, 161).mean() / 2,
    }
    loop = loop_with(plant, *expected)
    figures = loop.score(rows_of([controller]), loop.prepare([run]))[0, 0, 1:]
    np.testing.assert_allclose(figures, list(expected.values()), rtol=1e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [("mean(max(hot))", "inside another"), ("mean(hot) + level", "inside a reduction"), ("moves(hot)", "and a time")],
)
def test_a_wrong_reduction_is_explained(plant, text, message):
    with pytest.raises(pidnn.InputError, match=message):
        loop_with(plant, text)


def test_the_vector_exponential_is_accurate(plant):
    tally = Tally(plant, constants=1)
    tally.add("exp", ca.exp(tally.constants))
    loop, arguments = ClosedLoop(plant, tally), np.append(np.linspace(-700, 700, 301), [1e-9, 0, np.nan])
    rest = Run.of(plant, pidnn.Scenario(duration=0.5))
    runs = loop.prepare([replace(rest, constants=np.array([x])) for x in arguments])
    np.testing.assert_allclose(loop.score(rows_of(controllers(plant, 1)), runs)[0, :, 1], np.exp(arguments), rtol=5e-16)


def test_candidates_that_diverge_are_ranked_by_when_and_leave_the_others_alone():
    plant = pidnn.load_plant("coupled-3x3")
    loop, run = loop_with(plant, "final(y1)"), Run.of(plant, plant.scenarios["paper"])
    tables = [pidnn.Controller.from_gains(0, ki * np.eye(3)).law.table() for ki in (0.1, -1e-3, -0.1, 1e29)]
    figures = loop.score(np.column_stack([tables, np.zeros((4, 3))]), loop.prepare([replace(run, samples=2000)]))[:, 0]
    assert 1 == figures[0, 0] > figures[1, 0] > figures[2, 0] > figures[3, 0] >= 0
    assert figures[0, 1] == pytest.approx(0.7)


def test_noise_has_its_declared_size_and_no_thread_count_changes_a_result(monkeypatch):
    plant = plant_from(PLANT.replace("max = 4 }", "max = 4, noise = 0.05 }"))
    loop, batch = loop_with(plant, "std(heat)"), list(controllers(plant, 40))
    run = Run.of(plant, pidnn.Scenario(duration=2000))
    results = []
    for threads in "1", "3":
        monkeypatch.setenv("PIDNN_THREADS", threads)
        results.append(loop.score(rows_of(batch), loop.prepare([run])))
    assert (results[0] == results[1]).all()
    np.testing.assert_allclose(loop.run(batch[7], run).figures, results[0][7, 0], rtol=1e-9)
    idle = pidnn.Controller.from_gains(np.zeros((2, 2)), 0, sample_time=0.5, signals=plant.signals)
    assert loop.run(idle, run, full_trace=True).trace.measurements.std(0) == pytest.approx([0.05, 0.05], rel=0.05)


def test_memory_does_not_grow_with_the_horizon(plant, case):
    loop, peaks = loop_with(plant, *case[3]), []
    for duration in 1e3, 1e3, 1e5:
        tracemalloc.start()
        run = Run.of(plant, pidnn.Scenario(duration=duration, events=EVENTS))
        loop.score(case[0][:2], loop.prepare([run])), loop.run(next(controllers(plant, 1)), run)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_run_that_needs_a_finer_step_gets_one(plant):
    # The load takes the actuator far outside the range that the step was chosen for, where the model is stiff.
    stiff = plant_from("""
        sample_time = 1
        actuators.u = { min = 0.1, max = 0.3, nominal = 0.2 }
        sensors.x = { min = 0, max = 6 }
        model = { states.x = 5, derivatives.x = "1 - u*x" }
    """)
    idle = pidnn.Controller.from_gains(0, 0)
    trace = pidnn.simulate(stiff, idle, pidnn.Scenario(duration=20, events=(pidnn.Event(load={"u": 39.8}),)))
    np.testing.assert_allclose(trace.measurements[:, 0], 0.025 + 4.975 * np.exp(-40 * trace.time), atol=6e-3)


def test_an_opaque_plant_runs_like_its_compiled_twin_and_its_errors_pass_through(plant):
    class Hidden:
        running, broken = plant.start(), False

        def reset(self):
            return self.running.reset()

        def step(self, actuators, disturbances):
            if self.broken:
                raise ZeroDivisionError
            return self.running.step(actuators, disturbances)

    hidden = Hidden()
    opaque = pidnn.load_plant(hidden, signals=plant.signals, sample_time=0.5)
    controller, scenario = next(controllers(plant, 1)), pidnn.Scenario(duration=80, events=EVENTS)
    ours, compiled = (pidnn.simulate(model, controller, scenario) for model in (opaque, plant))
    np.testing.assert_allclose(ours.measurements, compiled.measurements, rtol=1e-10)
    Hidden.broken = True
    with pytest.raises(ZeroDivisionError):
        pidnn.simulate(opaque, controller, scenario)
