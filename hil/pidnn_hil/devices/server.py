"""Answers a link's requests from a process, in background threads, with the line's faults."""

import random
import socket
import threading
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from typing import Any

from pidnn_hil.devices.bank import Bank
from pidnn_hil.devices.framed import FramedSession
from pidnn_hil.devices.lines import POLL, Connection, Line, Pty, SerialPort
from pidnn_hil.devices.modbus import RtuSession, TcpSession
from pidnn_hil.devices.session import Session
from pidnn_hil.devices.tclab import TclabSession
from pidnn_hil.rig.process import Process
from pidnn_kernel.errors import InputError, LinkError
from pidnn_runtime.links.link_file import LinkFile
from pidnn_runtime.links.timing import frame_gap

MAX_CLIENTS = 32
"""One more takes the place of the oldest, which may be a connection that its client has lost."""


class Server:
    """It is listening once it is made.

    Parameters
    ----------
    pty
        Make a virtual serial port at the link's path.
    latching
        Keep a client's scan on one sample. Needed if the plant moves by the clock.
    fault
        Names the fault that hits the next request, if any. A write that is hit is not carried out.
    answered
        Called after each request that was carried out, before its reply is sent.
    """

    def __init__(
        self,
        link: LinkFile,
        process: Process,
        *,
        pty: bool = False,
        latching: bool = True,
        fault: Callable[[], str | None] = lambda: None,
        answered: Callable[[], None] = lambda: None,
    ) -> None:
        self.link, self.process = link, process
        self.lock = threading.Lock()
        """Held during each request."""
        self.handled = threading.Event()
        """Set after each request, and when a connection ends."""
        self.stopping = threading.Event()
        self.failure: Exception | None = None
        self.requests = 0
        self._fault, self._answered, self._latching = fault, answered, latching
        self._bank = Bank(link, process) if link.endpoint.modbus else None
        self._random = random.Random(0)
        self._clients: list[Line] = []
        self._threads: list[threading.Thread] = []
        if link.endpoint.scheme != "modbus-tcp":
            line = Pty(link.endpoint.target) if pty else SerialPort(link.endpoint, frame_gap(link))
            self._clients.append(line)
            self.spawn(self._converse, line)
        elif pty:
            raise InputError(f"{link.source}: --pty makes a serial port, but this link is Modbus TCP. Leave it out.")
        else:
            self.spawn(self._accept, self._listen())

    def spawn(self, work: Callable[..., None], *arguments: Any) -> None:
        """Run `work` in the background. What it raises stops the server, and is kept in `failure`."""

        def guarded() -> None:
            try:
                work(*arguments)
            except Exception as error:
                self.failure = self.failure or error
                self.stopping.set()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def close(self) -> None:
        self.stopping.set()
        while alive := next(filter(threading.Thread.is_alive, self._threads), None):
            alive.join()

    def _listen(self) -> socket.socket:
        endpoint = self.link.endpoint
        family = socket.AF_INET6 if ":" in endpoint.target else socket.AF_INET
        try:
            listener = socket.create_server((endpoint.target, endpoint.port), family=family)
        except OSError as error:
            raise LinkError(
                f"{endpoint}: cannot listen there: {(error.strerror or str(error)).split(' (')[0]}. The URL needs an "
                "address of this machine and a free port, such as modbus-tcp://127.0.0.1:5020. Ports below 1024 "
                "need privileges."
            ) from None
        listener.settimeout(POLL)
        self.link = replace(self.link, endpoint=replace(endpoint, port=listener.getsockname()[1]))
        return listener

    def _accept(self, listener: socket.socket) -> None:
        with listener:
            while not self.stopping.is_set():
                with suppress(TimeoutError, ConnectionError):
                    line = Connection(listener.accept()[0])
                    with self.lock:
                        self._clients = [*self._clients[1 - MAX_CLIENTS :], line]
                    self.spawn(self._converse, line)

    def _session(self) -> Session[Any]:
        scheme = self.link.endpoint.scheme
        if self._bank:
            return (TcpSession if scheme == "modbus-tcp" else RtuSession)(self._bank, self._latching)
        return FramedSession(self.process) if scheme == "serial" else TclabSession(self.link, self.process)

    def _converse(self, line: Line) -> None:
        session, late, tcp = self._session(), b"", isinstance(line, Connection)
        with closing(line), suppress(OSError) if tcp else nullcontext():
            while not self.stopping.is_set() and line in self._clients:
                for request in session.feed(line.receive()):
                    with self.lock:
                        fault, reply = self._handle(session, request)
                    if fault == "dropped_link" and tcp:
                        self._forget(line)
                        return
                    if fault == "late_frames":
                        late = reply or late
                    elif reply:
                        # A late reply comes at the worst moment: just before the right one.
                        line.send(late + reply)
                        late = b""
                    self.handled.set()
        self._forget(line)

    def _handle(self, session: Session[Any], request: Any) -> tuple[str | None, bytes]:
        self.requests += 1
        fault = self._fault()
        if fault in ("lost_frames", "dropped_link") or (fault and session.writes(request)):
            return fault, b""
        reply = session.answer(request)
        self._answered()
        if fault == "corrupt_frames" and reply:
            reply = session.damage(reply, self._random.getrandbits(32))
        return fault, reply

    def _forget(self, line: Line) -> None:
        with self.lock:
            self._clients = [client for client in self._clients if client is not line]
        self.handled.set()
