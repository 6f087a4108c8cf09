"""The live view and its command line. Threads draw and read, so a stuck terminal never stalls control."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pidnn_runtime.loop.commands import Commands
from pidnn_runtime.loop.host import in_background, typed_lines
from pidnn_runtime.loop.loop import Loop
from pidnn_runtime.loop.view import describe, printable

log = logging.getLogger("pidnn.run")
MAX_EVENTS = 1000
_FRAME_TIME = 0.25
_EVENT_LINES = 5
_HELP = "set NAME=X  manual NAME[=X]  auto NAME  load [FILE]  trip  resume  stop"


class Event(NamedTuple):
    time: float
    message: str

    def __str__(self) -> str:
        return f"{time.strftime('%H:%M:%S', time.localtime(self.time))} {printable(self.message)}"


class Events(logging.Handler):
    """Keeps the latest events. Any other handler would do its I/O in the loop's thread."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.unshown: deque[Event] = deque(maxlen=MAX_EVENTS)

    def emit(self, record: logging.LogRecord) -> None:
        self.latest.append(event := Event(record.created, record.getMessage()))
        self.unshown.append(event)


@contextmanager
def recording() -> Iterator[Events]:
    events, level, propagate = Events(), log.level, log.propagate
    log.addHandler(events)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield events
    finally:
        log.removeHandler(events)
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def showing(loop: Loop, commands: Commands, events: Events, *, live: bool) -> Iterator[None]:
    """Print events to standard error. If that is a terminal, `live` shows a view that takes commands."""
    done, prompt = threading.Event(), threading.Event()
    live = live and os.isatty(0) and os.isatty(2) and os.environ.get("TERM") != "dumb"

    def listen() -> None:
        for line in typed_lines(done):
            prompt.set()
            if line:
                commands.attempt(line)

    def show() -> None:
        if live:
            _write("\x1b[?1049h")
            size = None
            while not done.is_set() and os.isatty(2):
                before, size = size, os.get_terminal_size(2)
                redraw = prompt.is_set() or size != before
                prompt.clear()
                _write(_frame(loop, events, size, redraw=redraw))
                done.wait(_FRAME_TIME)
            _write("\x1b[?1049l")
        while True:
            last = done.wait(_FRAME_TIME)
            while events.unshown:
                _write(f"{events.unshown.popleft()}\n")
            if last:
                return

    if live:
        in_background(listen)
    thread = in_background(show)
    try:
        yield
    finally:
        done.set()
        thread.join(2.0)


def _frame(loop: Loop, events: Events, size: os.terminal_size, *, redraw: bool) -> str:
    """The terminal stays in line mode: we draw above the prompt, and put the cursor back."""
    columns, rows = max((size.columns or 80) - 1, 20), max(size.lines or 24, _EVENT_LINES + 6)
    recent = "\n".join(str(events.latest[i]) for i in range(-min(len(events.latest), _EVENT_LINES), 0))
    notes = [line[i : i + columns] for line in recent.splitlines() for i in range(0, len(line), columns)]
    notes = (notes[-_EVENT_LINES:] + [""] * _EVENT_LINES)[:_EVENT_LINES]
    signals = loop.controller.signals
    height = min(6 + len(signals.sensors) + len(signals.measured) + len(signals.actuators), rows - _EVENT_LINES - 4)
    lines = [*(describe(loop) + [""] * height)[:height], "", *notes, _HELP]
    body = "".join(f"\x1b[{row};1H{line[:columns]}\x1b[K" for row, line in enumerate(lines, 1))
    return f"{body}\x1b[{len(lines) + 1};1H\x1b[J> " if redraw else f"\x1b7{body}\x1b8"


def _write(text: str) -> None:
    data = text.encode()
    with suppress(OSError):  # The terminal is gone after a hang-up.
        while data:
            data = data[os.write(2, data) :]
