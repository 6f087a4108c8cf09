"""What the loop asks of the operating system: priority, threads and the service manager."""

import gc
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

_PRIORITY = 40  # Below the kernel's interrupt threads, at 50, which carry the link's data.


@contextmanager
def real_time() -> Iterator[bool]:
    """Give this thread real-time priority where that is allowed, and yield whether it has it."""
    with ExitStack() as stack:
        gc.freeze()  # A full collection would walk every imported object in the middle of a tick.
        stack.callback(gc.unfreeze)
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-4)
        granted = False
        if sys.platform == "linux":
            policy, parameter = os.sched_getscheduler(0), os.sched_getparam(0)
            with suppress(OSError):
                if not parameter.sched_priority:
                    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
                    stack.callback(os.sched_setscheduler, 0, policy, parameter)
                granted = True
        yield granted


def in_background(work: Callable[[], object]) -> threading.Thread:
    """Start a thread below the loop's priority that cannot keep the process from ending."""

    def start() -> None:
        if sys.platform != "win32":
            # Touching the terminal from a background job would otherwise suspend the whole process.
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN, signal.SIGTTOU})
        if sys.platform == "linux":
            # Above ordinary programs, which could otherwise preempt it while it holds the lock that the loop needs.
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        work()

    thread = threading.Thread(target=start, daemon=True)
    thread.start()
    return thread


def typed_lines(done: threading.Event) -> Iterator[str]:
    """The lines typed at the terminal, until `done`."""
    with suppress(OSError):
        while not done.is_set() and os.isatty(0):
            if sys.platform == "win32" or select.select([0], [], [], 0.25)[0]:
                yield os.read(0, 4096).decode(errors="replace").strip()
                done.wait(0.01)


class ServiceManager:
    """systemd's notification protocol, as in sd_notify(3). Outside a service it does nothing."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval = min(int(os.environ.get("WATCHDOG_USEC", 0)) / 4e6, 1.0) or 1.0
        self._due = 0.0

    def notify(self, message: str) -> None:
        if sys.platform == "linux" and self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.setblocking(False)
                channel.sendto(message.encode(), self._address)

    def alive(self, status: Callable[[], str]) -> None:
        """Call this from the loop's own thread, so that a hung loop starves the watchdog."""
        if self._address and (now := time.monotonic()) >= self._due:
            self.notify(f"{'' if self._due else 'READY=1'}\nWATCHDOG=1\nSTATUS={status()}".lstrip())
            self._due = now + self._interval
