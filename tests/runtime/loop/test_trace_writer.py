import csv
import errno
import math
import threading

from devices import eventually, tank_controller
from pidnn_runtime.loop import trace_writer
from pidnn_runtime.loop.loop import Row
from pidnn_runtime.loop.trace_writer import TraceWriter

LAW = tank_controller(0.1).law


def row(tick, level=1 / 3):
    return Row(tick, [40.0], [level], [1e-7], (), 4, False, 0.0)


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_rows_read_back_exactly_under_the_traces_column_names(tmp_path):
    writer = TraceWriter(tmp_path / "t.csv", LAW, {"pidnn.armed": 1})
    writer(row(3))
    writer(row(4, math.nan))
    assert writer.close() == 0
    first, second = read(tmp_path / "t.csv")
    assert list(first)[:5] == ["time [s]", "level.setpoint", "level", "pump", "pidnn.status"]
    assert [float(cell) for cell in first.values()][:5] == [0.3, 40, 1 / 3, 1e-7, 4]
    assert (second["level"], second["pidnn.armed"]) == ("nan", "1")


def test_an_earlier_trace_is_kept(tmp_path):
    for tick in range(3):
        writer = TraceWriter(tmp_path / "t.csv", LAW)
        writer(row(tick))
        writer.close()
    assert [read(tmp_path / name)[0]["time [s]"] for name in ("t.1.csv", "t.2.csv", "t.csv")] == ["0.0", "0.1", "0.2"]


def test_a_stalled_disk_costs_rows_and_neither_time_nor_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(trace_writer, "MAX_WAITING_BYTES", 1000)
    writer, disk = TraceWriter(tmp_path / "t.csv", LAW), threading.Event()
    append, stalls = writer._append, []
    writer._append = lambda data: stalls.append(1) or (disk.wait() and append(data))
    writer(row(0))
    eventually(lambda: stalls)
    for tick in range(1, 1000):
        writer(row(tick))
    disk.set()
    assert writer.close() == 1000 - len(read(tmp_path / "t.csv")) > 950


def test_a_full_disk_leaves_whole_rows_and_writing_goes_on_later(tmp_path, caplog):
    writer = TraceWriter(tmp_path / "t.csv", LAW)
    append = writer._append

    def full(data):
        writer._append = append
        append(data[:9])
        raise OSError(errno.ENOSPC, "No space left on device")

    writer._append = full
    writer(row(0))
    eventually(lambda: "No space left" in caplog.text)
    writer(row(1))
    assert writer.close() == 1
    assert [line["time [s]"] for line in read(tmp_path / "t.csv")] == ["0.1"]
