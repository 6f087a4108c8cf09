import datetime as dt

import numpy as np
import pandas as pd
import pytest

import needs
from pidnn_kernel.errors import InputError
from pidnn_kernel.signals import Actuator, Disturbance, Sensor, Signals
from pidnn_kernel.trace import Trace
from pidnn_tuner.tables.disturbances import read_disturbances
from pidnn_tuner.tables.sampling import sample_evenly
from pidnn_tuner.tables.table import read_table

TIME = np.arange(30) * 60.0
PUMP = np.arange(30) // 5 % 2 * 40.0
LEVEL = 1200.5 + 17.25 * np.arange(30)
START = dt.datetime(2024, 3, 14, 23, 50)


def text(separator=",", stamp="%Y-%m-%d %H:%M:%S", number="{}".format, header=("Time", "Pump [%]", "Level")):
    rows = [
        (f"{START + dt.timedelta(seconds=t):{stamp}}", number(u), number(y))
        for t, u, y in zip(TIME, PUMP, LEVEL, strict=True)
    ]
    return "".join(separator.join(row) + "\n" for row in (header, *rows))


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments, **options):
        (tmp_path / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "log.csv", *arguments, **options)

    return read


SAVED = {
    "plain": text(),
    "tabs with a trailing one": text("\t").replace("\n", "\t\n"),
    "spaces": text("   "),
    "german": text(";", "%d.%m.%Y %H:%M", german),
    "german with spaces": text(" ", number=german),
    "quoted decimal commas": text(number=lambda value: f'"{german(value)}"'),
    "thousands": text(number='"{:,}"'.format),
    "american": text(stamp="%m/%d/%Y %I:%M:%S %p"),
    "short year": text(stamp="%d/%m/%y %H:%M"),
    "historian dates": text(stamp="%d-%b-%y %H:%M:%S"),
    "month name": text(stamp='"%b %d, %Y %H:%M"'),
    "zone": text(stamp="%Y-%m-%dT%H:%M:%S.000+02:00"),
    "clock past midnight": text(stamp="%H:%M:%S"),
    "date and clock apart": text(stamp="%d.%m.%Y,%H:%M:%S", header=("Date", "Time", "Pump", "Level")),
    "titles": "Plant 7\nExported,2024-01-01\n\n" + text() + ",,\nTotal,1,2\n",
    "units row": text(header=("Time", "Pump", "Level\ns", "%", "mm")),
    "comment header": "# " + text(" "),
    "capitals": text().upper(),
    "utf-16": text("\t").replace("\n", "\r\n").encode("utf-16"),
    "byte-order mark": text().encode("utf-8-sig"),
    "latin-1, old mac": ("Kühler\n" + text()).replace("\n", "\r").encode("latin-1"),
    "newest first": "\n".join(["Time,Pump,Level", *text().splitlines()[:0:-1]]),
    "exported twice": text() + text(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(read, way):
    table = read(SAVED[way], ["pump", "level"])
    assert table.time_unit == "s"
    np.testing.assert_array_equal([c.time for c in table.columns], [TIME, TIME])
    np.testing.assert_array_equal([c.values for c in table.columns], [PUMP, LEVEL])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_short_table_keeps_a_greek_name(read, encoding):
    assert read("time,ΔT\n0,1\n1,2\n".encode(encoding), ["ΔT"]).columns[0].values.tolist() == [1, 2]


@pytest.mark.parametrize("cell", ["-1,5", "\N{MINUS SIGN}1,5", "(1,5)", "1,5-"])
def test_a_negative_number_is_read_however_it_is_written(read, cell):
    assert read(f"time;y\n0;2,5\n1;{cell}\n2;3\n", ["y"])["y"].values.tolist() == [2.5, -1.5, 3]


def test_a_workbook_reads_like_text(tmp_path):
    frame = pd.DataFrame({"when": START + pd.to_timedelta(TIME, "s"), "pump": PUMP, "level": LEVEL})
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame({"Plant 7": ["Exported", 2024]}).to_excel(book, sheet_name="cover", index=False)
        frame.to_excel(book, sheet_name="data", index=False, startrow=2)
    level = read_table(tmp_path / "log.xlsx")["level"]
    np.testing.assert_array_equal([level.time, level.values], [TIME, LEVEL])


def test_a_trace_reads_back_exactly_in_its_own_time_unit(tmp_path):
    limits = {"min": 0, "max": 1, "nominal": 0}
    signals = Signals(
        sensors=(Sensor(name="=y", **limits),), actuators=(Actuator(name="u", **limits),), time_unit="min"
    )
    r, y, u = np.random.default_rng(0).normal(size=(3, 30, 1))
    Trace(signals, TIME, r, y, u, np.empty((30, 0)), np.zeros(30, int)).save(tmp_path / "trace.csv")
    table = read_table(tmp_path / "trace.csv", ["=y", "u"])
    assert table.time_unit == "min"
    np.testing.assert_array_equal([c.values for c in table.columns], [y[:, 0], u[:, 0]])
    np.testing.assert_allclose(read_table(tmp_path / "trace.csv", time_unit="h")["u"].time, TIME / 60)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("t,a\n01/02/2024 23:59,1\n02/02/2024 00:00,2\n", "day or the month first"),
        ('t,a\n0,"1,234"\n1,987\n', "could be 1234 or 1.234"),
        ("t;a;b\n0;1.234;2,5\n1;987;3,5\n", "could be 1.234 or 1234"),
        ("t,a\n45365.5,1\n45365.6,2\n", "spreadsheet's date"),
        ("t,a,b\n0,1,5,2,5\n1,1,6,2,6\n", "cannot be matched"),
        ("t,a,A \n0,1,2\n".replace("A ", "a"), "both called"),
        ("x,a\n0,1\n", "--time"),
        ("t,a\n0,off line\n1,off line\n", "no numbers"),
        ('t,a\n0,1\n1,"2\n2,3\n3,4\n', "never closed"),
        ("t,a\n" + "".join(f"{k % 20},{k}\n" for k in range(40)), "line 22: the time starts again"),
        ("t,a\n" + "".join(f"10:{k // 6:02},{k}\n" for k in range(40)), "line 3: many rows share a time"),
        ("t,a\n24:50,1\n25:00,2\n", "hours and minutes, or minutes and seconds"),
        ("time [Std],a\n0,1\n1,2\n", "'Std' is not a known unit"),
        ("t,a\n", "no rows of numbers"),
        (b"PK\x03\x04 cut off", "xlsx"),
    ],
)
def test_an_ambiguous_or_broken_file_gets_a_message_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, ["a"])


def test_options_settle_what_is_ambiguous(read):
    content = 't,a\n01/02/2024 23:59,"1,234"\n02/02/2024 00:00,987\n'
    column = read(content, dates="day-first", decimal=",")["a"]
    assert (column.time.tolist(), column.values.tolist()) == ([0, 60], [1.234, 987])


@pytest.mark.parametrize("option", [{"decimal": "comma"}, {"dates": "dmy"}, {"time_unit": "minutes"}])
def test_a_misspelled_option_is_refused(read, option):
    with pytest.raises(InputError, match="is not allowed"):
        read(text(), **option)


@pytest.mark.parametrize(
    ("name", "first", "second", "minutes"),
    [
        ("time [mm:ss]", "59:30", "60:00", 0.5),
        ("time (min:sec)", "0:30", "1:00", 0.5),
        ("time [hh:mm]", "59:30", "60:00", 30),
        ("time", "09:30", "10:00", 30),
        ("time", "1700000000", "1700000030", 0.5),
        ("time", "100", "130", 30),
    ],
)
def test_times_are_read_in_the_unit_that_they_show(read, name, first, second, minutes):
    table = read(f"{name},a\n{first},1\n{second},2\n", time_unit="min")
    assert np.diff(table["a"].time) == pytest.approx([minutes])
    assert any("as hours and minutes" in repair for repair in table.repairs) == (first == "09:30")


def test_a_bad_first_time_does_not_pass_for_the_header(read):
    assert read("time,level\nNaN,1\n1,2\n2,3\n")["level"].values.tolist() == [2, 3]


@pytest.mark.parametrize(("good", "bad", "expected"), [(192, 0, np.nan), (0, 0, 7)])
def test_a_quality_code_is_bad_only_beside_the_good_one_of_opc(read, good, bad, expected):
    table = read(f"tag,time,value,quality\na,0,1,{good}\na,1,7,{bad}\na,2,3,{good}\n", ["a"])
    np.testing.assert_array_equal(table["a"].values, [1, expected, 3])


def test_disturbances_in_a_spreadsheets_day_numbers_are_not_taken_for_minutes(tmp_path):
    def covered(unit):
        limits = {"min": 0, "max": 9, "nominal": 0}
        groups = {"sensors": Sensor, "actuators": Actuator, "disturbances": Disturbance}
        signals = Signals(**{key: (kind(name=key, **limits),) for key, kind in groups.items()}, time_unit=unit)
        return read_disturbances(tmp_path / "feed.csv", signals)[1]

    (tmp_path / "feed.csv").write_text("time,disturbances\n45365.25,1\n45365.5,2\n")
    assert covered("d") == 0.5
    with pytest.raises(InputError, match="spreadsheet's date"):
        covered("min")


def test_each_repair_is_listed_with_its_line(read):
    table = read("t,a,b,\n0,1,9,\n2,3,9,\n1,2,9,\n3,Bad,9,\n4,-9999,9,\n5,9,\n6,7,9,\n6,8,9,\n", fault_codes=[-9999])
    np.testing.assert_array_equal(table["a"].values, [1, 2, 3, np.nan, np.nan, 8])
    for words, line in (("went back", 4), ("a number", 5), ("fault code", 6), ("too few", 7), ("twice", 8)):
        assert any(words in repair and repair.endswith(f"line {line}") for repair in table.repairs)


def test_short_gaps_are_bridged_and_long_ones_cut_the_log(read):
    times = [k + 0.02 * (k % 2) for k in range(60) if k != 10 and not 30 <= k < 40]
    sampled = sample_evenly(read("t,u,y\n" + "".join(f"{t},{t // 5},{2 * t}\n" for t in times)), held=[0])
    assert [(s.start, len(s.values)) for s in sampled.stretches] == [(0, 30), (40, 20)]
    np.testing.assert_allclose(sampled.stretches[0].values[:, 1], 2 * np.arange(30))
    np.testing.assert_array_equal(sampled.stretches[1].values[:, 0], np.arange(40, 60) // 5)
    assert all(any(word in repair for repair in sampled.repairs) for word in ("bridged", "cut", "uneven"))


def test_a_historian_export_holds_an_actuator_that_is_stored_only_when_it_moves(read):
    rows = [f"LT1,{t},{y},{'Bad' if t == 120 else 'Good'}" for t, y in zip(TIME, LEVEL + (TIME == 120), strict=True)]
    rows += [f"FV1,{t},{u},Good" for t, u in zip(TIME[::5], PUMP[::5], strict=True)]
    table = read("\n".join(["Tag,Timestamp,Value,Quality", *rows]), ["fv1", "lt1"])
    (stretch,) = sample_evenly(table, held=[0]).stretches
    np.testing.assert_allclose(stretch.values.T, [PUMP, LEVEL])


def test_the_solar_controllers_export_has_the_right_values_in_the_right_columns():
    path = needs.shared("data/logs/solar_controller_20170715.csv")
    header, *rows = (line.split("\t") for line in path.read_text("latin-1").splitlines())
    table = read_table(path, fault_codes=[888.8])
    for i in (1, 2, 3, 4, 14, 24):
        column = table[header[i].split(" [")[0]]
        assert column.values.tolist() == [float(row[i].replace(",", ".")) for row in rows]
    assert (table.columns[0].unit, table.columns[0].time[-1]) == ("°C", 1439 * 60)
    assert np.isnan(table["Temperatur Sensor 5"].values).all()


@pytest.mark.parametrize("name", ["dry", "rain", "const"])
def test_headerless_influent_files_read_by_number(name):
    path = needs.shared(f"data/bsm1/{name}influent.ascii")
    table = read_table(path, time_unit="d")
    np.testing.assert_array_equal([table.columns[0].time, *(c.values for c in table.columns)], np.loadtxt(path).T)
