"""Signals, turned into orderly stops. Python gives them to the main thread only, which must pass them on."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import TypeAlias

from pidnn_kernel.errors import InputError

Stop: TypeAlias = Callable[[str], None]

# Ctrl-Z is among them: a suspended controller would leave its outputs frozen.
_ALWAYS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")
# These end the process only while the program has no use of its own for them.
_UNLESS_CLAIMED = ("SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGPWR")


class _Supervisor:
    """The loops in other threads. It takes no lock, because a signal handler calls it."""

    def __init__(self) -> None:
        self.reason = ""
        self.loops: dict[threading.Event, Stop] = {}

    def stop(self, reason: str) -> None:
        self.reason = self.reason or reason
        for stop in self.loops.copy().values():
            stop(reason)

    @contextmanager
    def watching(self, stop: Stop) -> Iterator[None]:
        done = threading.Event()
        self.loops[done] = stop
        try:
            if self.reason:
                stop(self.reason)
            yield
        finally:
            del self.loops[done]
            done.set()


_supervisors: list[_Supervisor] = []


@contextmanager
def supervise() -> Iterator[None]:
    """Let `run`, `excite` and `hil` drive a device from other threads. Enter it in the main thread.

    A signal, or the end of the block, stops them all, and the block ends only once they have written their safe
    values. A signal then takes its course: Ctrl-C raises KeyboardInterrupt, and SIGTERM SystemExit.

    Examples
    --------
    >>> with ThreadPoolExecutor() as pool, pidnn.supervise():  # doctest: +SKIP
    ...     running = pool.submit(pidnn.run, "column.json", "plc.toml", arm=True)
    ...     window.mainloop()
    >>> running.result().safe  # doctest: +SKIP
    True
    """
    if not _in_main_thread():
        raise InputError("pidnn.supervise: only the main thread gets signals. Enter it there.")
    supervisor = _Supervisor()

    def pass_on(number: int, frame: FrameType | None) -> None:
        if supervisor.reason and supervisor.loops:
            return  # A further signal must not cut short the wait for the safe values.
        _stop_threads(signal.Signals(number).name)
        if not callable(handler := before[number]):
            raise SystemExit(128 + number)
        handler(number, frame)

    before = {int(number): signal.getsignal(number) for number in signal.valid_signals()}
    with _handling(pass_on):
        _supervisors.append(supervisor)
        try:
            yield
        finally:
            supervisor.stop("the main thread")
            _supervisors.remove(supervisor)
            for done in supervisor.loops.copy():
                done.wait()


@contextmanager
def stopping_on_signals(stop: Stop, *, required: bool = False) -> Iterator[None]:
    """Turn signals into calls of `stop`, so that none cuts into an exchange or into the safe values.

    If that is `required`, a thread that no signal would reach is refused.
    """

    def handle(number: int, _: FrameType | None) -> None:
        stop(name := signal.Signals(number).name)
        _stop_threads(name)

    with ExitStack() as stack:
        if _in_main_thread():
            stack.enter_context(_handling(handle))
        elif innermost := _supervisors[-1:]:
            stack.enter_context(innermost[0].watching(stop))
        elif required:
            raise InputError(
                "arm: this thread gets no signals, so Ctrl-C or SIGTERM would leave the actuators as they are. Call it "
                "from the main thread, or keep that thread inside `with pidnn.supervise():`. Nothing was written."
            )
        yield


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for name in (*_ALWAYS, *_UNLESS_CLAIMED):
            number = getattr(signal, name, None)
            if number and _stops(name, signal.getsignal(number)):
                stack.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield


def _stops(name: str, handler: object) -> bool:
    if name in _UNLESS_CLAIMED:
        return handler == signal.SIG_DFL
    return not (name == "SIGHUP" and handler == signal.SIG_IGN)  # nohup has asked for the run to outlive its terminal.


def _stop_threads(reason: str) -> None:
    for supervisor in _supervisors:
        supervisor.stop(reason)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
