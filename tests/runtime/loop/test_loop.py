import math
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest

from devices import tank_controller
from pidnn import CheckError, Controller, InputError, LinkError, Status
from pidnn_runtime.links.link import Reading
from pidnn_runtime.loop import clock
from pidnn_runtime.loop.loop import Loop

SAFE = 5.0


class Tank:
    """A link and a lock-step clock in one. `script[tick]` sets attributes before that tick."""

    resolution, late = (1e-9,), 0.0

    def __init__(self, script=(), pump=30.0):
        self.pump, self.level, self.script = pump, 2 * pump, dict(script)
        self.unheard = self.unwritable = self.stuck = self.dead = False
        self.controls, self.writes, self.tick, self.skip = {}, {}, -1, 0

    def wait(self, tick):
        self.level += 0.2 * (2 * self.pump - self.level)
        vars(self).update(self.script.get(tick, {}))
        self.tick = tick + self.skip
        return self.tick

    def read(self):
        self.read_back()
        return Reading([math.nan if self.dead else self.level], (), self.controls)

    def read_back(self):
        if self.unheard:
            raise LinkError("no reply")
        return [self.pump]

    def write(self, outputs, status):
        if self.unwritable:
            raise LinkError("refused")
        self.writes[self.tick] = outputs[0]
        self.pump = self.pump if self.stuck else outputs[0]


def run(tank, ticks, controller=None, setpoint=100.0, at=None, armed=True, **options):
    """At 0.1 s a sample, the trip takes 10 ticks. `at[tick]` is called with the loop."""
    rows = []

    def schedule(loop):
        (at or {}).get(loop.tick, lambda loop: None)(loop)

    loop = Loop(
        controller or tank_controller(0.1),
        tank,
        armed=armed,
        clock=tank,
        sink=rows.append,
        schedule=schedule,
        **options,
    )
    loop.setpoints[0], loop.shutdown_time = setpoint, 0
    return loop.run(ticks), rows


DOWN, UP = {"unheard": True, "unwritable": True}, {"unheard": False, "unwritable": False}


def test_it_starts_from_the_present_value_controls_and_ends_safe():
    tank = Tank()
    tally, rows = run(tank, 200)
    assert tank.writes[0] == 30
    assert rows[-1].measurements[0] == pytest.approx(100, abs=1e-3)
    assert (tank.pump, tally.safe, tally.ticks, tally.stopped_by) == (SAFE, True, 200, "duration")


def test_unarmed_it_never_writes_whatever_happens():
    tank = Tank({5: {"dead": True}})
    tally, rows = run(tank, 30, tank_controller(0.1, passed=None), armed=False)
    assert rows[4].outputs[0] > 30
    assert (tank.writes, tally.safe, tally.trips) == ({}, None, 1)


@pytest.mark.parametrize("fault", ["failed", "no verdict", "edited"])
def test_only_a_checked_controller_is_armed(fault):
    controller = tank_controller(passed={"failed": False, "no verdict": None, "edited": True}[fault])
    controller = (
        Controller(replace(controller.law, trip_time=9.0), controller.verdict) if fault == "edited" else controller
    )
    with pytest.raises(CheckError, match=fault):
        run(Tank(), 1, controller)
    assert run(Tank(), 1, controller, unchecked=True)[0].ticks == 1


def test_arming_needs_safe_values_even_when_unchecked():
    with pytest.raises(InputError, match="pump: no safe value"):
        run(Tank(), 1, tank_controller(safe=None), unchecked=True)


@pytest.mark.parametrize(
    ("name", "value", "message"), [("level", 3e9, "level reads 3e"), ("pump", 6e4, "pump stands at")]
)
def test_an_absurd_first_sample_is_refused_before_any_write(name, value, message):
    tank = Tank()
    setattr(tank, name, value)
    with pytest.raises(LinkError, match=f"{message}.*order and scale"):
        run(tank, 5)
    assert not tank.writes


def test_hold_keeps_the_last_output_at_the_end():
    tank = Tank()
    tally, rows = run(tank, 5, tank_controller(0.1, safe="hold"))
    assert (tally.safe, tank.pump) == (True, rows[-1].outputs[0])


def test_an_exception_leaves_the_safe_values():
    tank = Tank()
    with pytest.raises(ZeroDivisionError):
        run(tank, 9, at={3: lambda loop: 1 / 0})
    assert tank.pump == SAFE


def test_a_signal_during_a_tick_keeps_its_output_from_the_device_and_the_old_handler_returns():
    tank, before = Tank(), signal.getsignal(signal.SIGTERM)

    def terminate(loop):
        if signal.getsignal(signal.SIGTERM) is before:
            pytest.skip("the tests do not run in the main thread")
        signal.raise_signal(signal.SIGTERM)

    tally, _ = run(tank, 9, at={3: terminate})
    assert (tally.stopped_by, tally.ticks, tank.writes[3], tally.trips) == ("SIGTERM", 4, SAFE, 0)
    assert signal.getsignal(signal.SIGTERM) is before


def test_a_safe_value_that_does_not_read_back_is_reported():
    tally, _ = run(Tank({3: {"stuck": True}}), 5)
    assert tally.safe is False
    assert "after its safe value, 5, was written" in tally.link_error


def test_bad_samples_hold_then_trip_and_stay_until_the_resume():
    tank = Tank({5: {"dead": True}, 20: {"dead": False}})
    tally, _ = run(tank, 40, at={30: Loop.resume})
    assert [tank.writes[k] for k in range(5, 31)] == [tank.writes[4]] * 9 + [SAFE] * 17
    assert tank.writes[39] > SAFE
    assert (tally.trips, tally.tripped) == (1, "")


def test_a_link_that_returns_in_time_resumes_from_the_read_back():
    tank = Tank({5: DOWN, 8: {"pump": 12.0}, 12: UP})
    tally, _ = run(tank, 20)
    assert tank.writes[12] == 12 < tank.writes[13]
    assert (tally.link_faults, tally.trips) == (7, 0)


def test_a_link_that_returns_after_the_trip_gets_the_safe_values_at_once():
    tank = Tank({5: DOWN, 30: {"unwritable": False}, 35: UP})
    tally, _ = run(tank, 50)
    assert [tank.writes[k] for k in range(30, 50)] == [SAFE] * 20
    assert tally.tripped == "no reply"


def test_writes_that_keep_failing_trip_although_the_readings_are_good():
    _, rows = run(Tank({5: {"unwritable": True}}), 20)
    assert next(row.tick for row in rows if row.status & Status.TRIPPED) == 15


def test_missed_ticks_are_counted_and_count_towards_the_trip():
    tally, rows = run(Tank({5: {"dead": True}, 6: {"skip": 4}}), 30)
    assert [row.tick for row in rows[5:]] == [5, 10, 15, 20, 25]
    assert rows[-2].outputs == [SAFE]
    assert tally.ticks + tally.missed == 30


def test_after_a_stall_it_goes_on_from_where_the_devices_watchdog_left_the_actuator():
    tank = Tank({5: {"skip": 50, "pump": 0.0}, 56: {"skip": 0}})
    run(tank, 60)
    assert tank.writes[55] == 0 < tank.writes[56]


def test_a_link_that_fails_every_other_tick_still_controls():
    _, rows = run(Tank({k: DOWN if k % 2 else UP for k in range(801)}), 801)
    assert rows[-1].measurements[0] == pytest.approx(100, abs=0.1)


def test_a_saturated_output_leaves_its_limit_promptly():
    tank = Tank({0: {"stuck": True}})
    run(tank, 305, setpoint=200, at={300: lambda loop: loop.panel.set_setpoint("level", 50)})
    assert tank.writes[299] == 100 > tank.writes[300]


def registers(setpoint=60.0, mode=0, manual=0.0, readback=30.0, resume=1):
    keys = [("setpoints", "level"), ("modes", "pump"), ("manual", "pump"), ("readbacks", "pump"), ("resume", "")]
    return {"controls": dict(zip(keys, (setpoint, mode, manual, readback, resume), strict=True))}


def test_registers_give_set_points_modes_and_manual_values():
    tank = Tank({
        2: registers(80), 4: registers(1e6), 6: registers(80, 1), 8: registers(80, 1, 70),
        10: registers(80, 2, 70, 44), 12: registers(80, 0, 70, 44),
    })  # fmt: skip
    vars(tank).update(registers())
    _, rows = run(tank, 14)
    assert [row.setpoints[0] for row in rows[:6]] == [60, 60, 80, 80, 80, 80]
    assert [tank.writes[k] for k in range(6, 13)] == [tank.writes[5]] * 2 + [70, 70, 44, 44, 44]


def test_only_a_rising_edge_of_the_resume_register_resumes():
    tank = Tank({6: registers(resume=0), 8: registers(resume=1, readback=SAFE)})
    vars(tank).update(registers())
    _, rows = run(tank, 10, at={2: lambda loop: loop.trip("test")})
    assert [row.tick for row in rows if row.status & Status.TRIPPED] == [2, 3, 4, 5, 6, 7]


def test_a_set_point_register_out_of_range_refuses_the_start():
    tank = Tank()
    vars(tank).update(registers(-1))
    with pytest.raises(LinkError, match=r"setpoints\.level: -1 is outside"):
        run(tank, 5)
    assert not tank.writes


def test_a_trip_between_slow_ticks_is_written_at_once():
    tank, seen = Tank(), []
    answers = iter([0, None, None, 1])
    tank.wait = lambda tick: seen.append(tank.pump) or next(answers)
    Loop(tank_controller(60), tank, armed=True, clock=tank, idle=lambda loop: loop.row and loop.trip("test")).run(1)
    assert seen == [30, 30, SAFE, SAFE]


def test_the_clock_neither_drifts_nor_bursts(monkeypatch):
    class Time:
        now = 100.0

        def perf_counter(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds + 0.002

    monkeypatch.setattr(clock, "time", time := Time())
    wall, tick, times = clock.WallClock(0.01), -1, {}
    while tick < 1000:
        tick = wall.wait(tick + 1)
        times[tick] = time.now
        time.now += 0.051 if tick == 500 else 0.003
    assert times[1000] == pytest.approx(110.002)
    assert sorted(set(range(1001)) - set(times)) == [501, 502, 503, 504]


@pytest.mark.parametrize("fault", ["unheard", "unwritable"])
def test_one_lost_frame_only_delays_the_law_by_a_sample(fault):
    """On a frozen level the outputs are a ramp on top of the step's P action, which a restart would drop."""

    def step(loop):
        loop.setpoints[0] = 70.0

    tanks = Tank(), Tank({5: {fault: True}, 6: UP})
    for tank in tanks:
        tank.read = lambda tank=tank: tank.read_back() and Reading([60.0], (), {})
        run(tank, 12, setpoint=60, at={5: step})
    sound, lossy = (
        [tank.writes[k] for k in ticks] for tank, ticks in zip(tanks, (range(5, 11), range(6, 12)), strict=True)
    )
    assert lossy == sound
    assert lossy[0] > 35


def test_one_lost_frame_still_restarts_from_an_actuator_that_something_else_moved():
    tank = Tank({5: DOWN, 6: UP | {"pump": 12.0}})
    run(tank, 9)
    assert tank.writes[6] == 12


def test_a_trip_is_not_delayed_by_a_write_that_is_sent_again():
    tank = Tank({5: {"unwritable": True}, 6: UP})
    run(tank, 9, at={6: lambda loop: loop.trip("test")})
    assert tank.writes[6] == SAFE


OUTAGES = {
    "one lost tick": {5: DOWN, 6: UP | {"pump": 0.0}},
    "an outage": {5: DOWN, 8: {"pump": 0.0}, 9: UP},
    "a stall": {5: {"skip": 4, "pump": 0.0}, 10: {"skip": 0}},
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_old_manual_value_does_not_undo_the_devices_watchdog(outage):
    tank = Tank(OUTAGES[outage])
    run(tank, 14, at={2: lambda loop: loop.panel.set_mode("pump", "manual", 80)})
    assert tank.writes[4] == 80
    assert {value for tick, value in tank.writes.items() if 4 < tick < 14} == {0}


@pytest.mark.parametrize(("manual", "wanted"), [(0.0, 0), (25.0, 25)])
def test_a_device_that_takes_an_actuator_out_of_auto_during_an_outage_keeps_it(manual, wanted):
    tank = Tank({5: DOWN, 8: {"pump": 0.0} | registers(100, 1, manual, readback=0.0), 9: UP})
    vars(tank).update(registers(100))
    run(tank, 14)
    assert tank.writes[4] > 30
    assert [tank.writes[k] for k in range(9, 14)] == [wanted] * 5


def test_a_manual_value_given_during_an_outage_arrives_after_it():
    tank = Tank({5: DOWN, 9: UP})
    run(tank, 12, at={6: lambda loop: loop.panel.set_mode("pump", "manual", 70)})
    assert tank.writes[9] == 70


def test_a_link_that_mostly_fails_still_controls_an_actuator_whose_read_back_is_a_little_off():
    tank = Tank({k: DOWN if k % 3 else UP for k in range(1201)})

    def read():
        return Reading([tank.level], (), {("readbacks", "pump"): tank.read_back()[0] - 0.01})

    tank.read = read
    _, rows = run(tank, 1201)
    assert rows[-1].measurements[0] == pytest.approx(100, abs=1)


def test_a_device_too_slow_for_the_sample_time_trips():
    tank = Tank({5: {"skip": 3, "late": 0.3}})
    tally, rows = run(tank, 60)
    assert [row.tick for row in rows if row.status & Status.TRIPPED][:2] == [20, 24]
    assert tank.writes[20] == SAFE
    assert "cannot keep the sample time" in tally.tripped


def test_long_stalls_with_a_punctual_tick_between_them_do_not_trip():
    stall, punctual = {"skip": 50, "late": 5.0}, {"skip": 0, "late": 0.0}
    tally, _ = run(Tank({5: stall, 107: punctual, 108: stall, 210: punctual}), 220)
    assert (tally.missed, tally.trips) == (200, 0)


def test_a_stall_between_the_read_and_the_write_does_not_undo_the_devices_watchdog(monkeypatch):
    tank, now = Tank({6: {"skip": 50}, 57: {"skip": 0}}), [0.0]
    monkeypatch.setattr("pidnn_runtime.loop.loop.time", SimpleNamespace(monotonic=lambda: now[0]))

    def stall(loop):
        now[0], tank.pump = 5.0, 0.0

    tally, _ = run(tank, 60, at={2: lambda loop: loop.panel.set_mode("pump", "manual", 80), 5: stall})
    assert [tank.writes.get(k) for k in (4, 5, 56, 59)] == [80, None, 0, 0]
    assert (tally.link_faults, tally.trips) == (1, 0)
