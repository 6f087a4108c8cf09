"""The live view and its command line. Threads draw and read, so a stuck terminal never stalls control."""

import os
import threading
from contextlib import AbstractContextManager

from pidnn_runtime.loop.commands import Commands
from pidnn_runtime.loop.events import FRAME_TIME, Events, printing, write_stderr
from pidnn_runtime.loop.host import in_background, typed_lines
from pidnn_runtime.loop.loop import Loop
from pidnn_runtime.loop.view import describe

_EVENT_LINES = 5
_HELP = "set NAME=X  manual NAME[=X]  auto NAME  load [FILE]  trip  resume  stop"


def showing(loop: Loop, commands: Commands, events: Events, *, live: bool) -> AbstractContextManager[None]:
    """Print events to standard error. If that is a terminal, `live` shows a view that takes commands."""
    if not (live and os.isatty(0) and os.isatty(2) and os.environ.get("TERM") != "dumb"):
        return printing(events)
    prompt = threading.Event()

    def listen(done: threading.Event) -> None:
        for line in typed_lines(done):
            prompt.set()
            if line:
                commands.attempt(line)

    def draw(done: threading.Event) -> None:
        in_background(lambda: listen(done))
        write_stderr("\x1b[?1049h")
        size = None
        while not done.is_set() and os.isatty(2):
            before, size = size, os.get_terminal_size(2)
            redraw = prompt.is_set() or size != before
            prompt.clear()
            write_stderr(_frame(loop, events, size, redraw=redraw))
            done.wait(FRAME_TIME)
        write_stderr("\x1b[?1049l")

    return printing(events, draw)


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
