"""Writes a running loop's trace. The disk is a background thread's business, so it never stalls control."""

import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import msgspec

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, check_writable, set_aside
from pidnn_kernel.law.law import Law
from pidnn_kernel.trace import column_names, csv_header
from pidnn_runtime.loop.events import log
from pidnn_runtime.loop.host import in_background
from pidnn_runtime.loop.loop import Row

MAX_WAITING_BYTES = 16 * 2**20
_FLUSH_INTERVAL = 0.25
_CLOSE_TIME = 5.0


class TraceWriter:
    """A sink for `Loop`. `extras` are further columns, whose values the caller may change between ticks."""

    def __init__(self, path: PathLike, law: Law, extras: dict[str, float] | None = None) -> None:
        check_writable(path)
        self.path, self.extras = Path(path), extras or {}
        self._sample_time = law.sample_time
        signals = msgspec.structs.replace(law.signals, disturbances=law.signals.measured)
        columns = (*column_names(signals), "pidnn.link_fault", "pidnn.late", "pidnn.utc", *self.extras)
        header = csv_header(columns).encode()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # A restart must neither fail on the last run's trace nor destroy it.
            if older := set_aside(self.path):
                log.info("the earlier %s is now %s", path, older)
            self._file = self.path.open("xb", buffering=0)
            self._size = self._file.write(header)
        except OSError as error:
            raise InputError(f"{path}: cannot write it: {error.strerror}") from None
        self._waiting: deque[bytes] = deque()
        # Each counter has one thread that writes it.
        self._rows = self._rows_saved = self._bytes_in = self._bytes_out = 0
        self._troubled = False
        self._closing = threading.Event()
        self._thread = in_background(self._drain)

    def __call__(self, row: Row) -> None:
        self._rows += 1
        if self._bytes_in - self._bytes_out > MAX_WAITING_BYTES:
            self._report("the disk is too slow")
            return
        values = [
            float(f"{row.tick * self._sample_time:.15g}"),
            *row.setpoints, *row.measurements, *row.outputs, *row.disturbances,
            row.status, int(row.link_fault), round(row.late, 6), round(time.time(), 4), *self.extras.values(),
        ]  # fmt: skip
        # Faster than repr, and as exact.
        line = msgspec.json.encode(values)[1:-1].replace(b"null", b"nan") + b"\n"
        self._bytes_in += len(line)
        self._waiting.append(line)

    def close(self) -> int:
        """Write what is waiting, and return the number of rows that were lost."""
        self._closing.set()
        self._thread.join(_CLOSE_TIME)
        return self._rows - self._rows_saved

    def _drain(self) -> None:
        with suppress(OSError), self._file:
            while not self._closing.wait(_FLUSH_INTERVAL):
                self._flush()
            self._flush()

    def _flush(self) -> None:
        while lines := [self._waiting.popleft() for _ in range(min(len(self._waiting), 1000))]:
            data = b"".join(lines)
            try:
                self._append(data)
                self._size += len(data)
                self._rows_saved += len(lines)
            except OSError as error:
                self._report(error.strerror or str(error))
                with suppress(OSError):  # Half a row would spoil the file.
                    self._file.truncate(self._file.seek(self._size))
            self._bytes_out += len(data)

    def _append(self, data: bytes) -> None:
        while data:
            data = data[self._file.write(data) :]

    def _report(self, cause: str) -> None:
        if not self._troubled:
            self._troubled = True
            log.warning("%s: rows of the trace are being lost: %s. Control goes on.", self.path, cause)
