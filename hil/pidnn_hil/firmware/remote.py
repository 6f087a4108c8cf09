"""A controller whose law runs on another processor, behind the serial protocol."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NoReturn, Self

import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.controller import Controller, Status, as_controller
from pidnn_kernel.errors import InputError, LinkError
from pidnn_kernel.files.disk import PathLike
from pidnn_runtime.links.endpoint import Endpoint, parse_url
from pidnn_runtime.links.framed import FramedClient
from pidnn_runtime.links.frames import Kind, Role
from pidnn_runtime.links.port import Port

_RESET, _START, _TRIP, _RESUME = range(4)  # The protocol's codes, and the binding's.
_ANSWER_TIME = 0.25


class RemoteController(Controller):
    """A `Controller` in every use, but each step and command is an exchange, and may raise `LinkError`.

    Attributes
    ----------
    precision : str
        What the board computes in. `law` remains that of the controller that was exported.
    """

    def __init__(self, controller: Controller, client: FramedClient, start_time: float = 0.0) -> None:
        hello = client.hello(start_time)
        if hello.role != Role.CONTROLLER or hello.identity.hex() != controller.hash:
            runs = f"the controller {hello.identity.hex()[:12]}" if hello.role == Role.CONTROLLER else "plant I/O"
            raise LinkError(
                f"{client.port.endpoint}: the device runs {runs}, not {controller.source} ({controller.hash[:12]}). "
                "Flash it with the sources from `pidnn export CONTROLLER --target firmware`."
            )
        self._client, self._real = client, np.dtype(f"<f{hello.width}")
        self.precision = self._real.name
        super().__init__(controller.law, controller.verdict, controller.origin, controller.source)
        self._local_command = self._command
        self.kernel_step, self._command = self._step_there, self._command_there
        self.reset()

    @classmethod
    @contextmanager
    def open(
        cls,
        controller: Controller | PathLike,
        url: str | Endpoint,
        *,
        timeout: float | None = None,
        start_time: float = 5.0,
    ) -> Iterator[Self]:
        """Reach a board that runs `controller` as firmware, and reset it to rest at the nominal point.

        `timeout` is the seconds allowed for an exchange, and `start_time` those for the board to boot.

        Examples
        --------
        >>> with RemoteController.open(controller, "serial:///dev/ttyACM0") as board:  # doctest: +SKIP
        ...     outputs = board.step(setpoints, measurements)
        """
        controller = as_controller(controller)
        endpoint = parse_url(url, "link") if isinstance(url, str) else url
        if endpoint.scheme != "serial":
            raise InputError(f"{endpoint}: a board that is the controller needs a serial:// URL, not {endpoint.scheme}")
        most_bytes = 64 + 2 * 17 * len(controller.signals.all)  # In float64, with every byte escaped.
        with closing(Port(endpoint, timeout or _ANSWER_TIME + most_bytes * endpoint.character_time)) as port:
            yield cls(controller, FramedClient(port), start_time)

    @property
    def state(self) -> NoReturn:
        raise InputError("the state of a remote controller is on its board, and cannot be read")

    def swap(self, other: Controller | PathLike, *, unchecked: bool = False) -> NoReturn:
        raise InputError(
            f"{as_controller(other).source}: a board's controller is part of its firmware. Export and flash it instead."
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a remote controller cannot be copied")

    def _step_there(self, binding: Any) -> None:
        count = len(self._outputs)
        reals = np.concatenate([self._setpoints, self._measurements, self._measured, list(binding.values[0:count])])
        request = bytes(binding.modes[0:count]) + self._encode(reals)
        reply = self._client.ask(Kind.STEP, request, 1 + count * self._real.itemsize)
        binding.status, self._outputs[:] = reply[0], np.frombuffer(reply, self._real, offset=1)

    def _command_there(self, binding: Any, command: int) -> None:
        self._client.ask(Kind.COMMAND, bytes([command]) + self._encode(self._outputs), 0)
        tripped = command == _TRIP or (command == _START and self.status & Status.TRIPPED)
        if command in (_RESET, _START):  # They set the outputs, which the reply does not hold.
            self._local_command(binding, command)
        binding.status = Status.TRIPPED if tripped else 0

    def _encode(self, reals: Floats) -> bytes:
        with np.errstate(over="ignore"):  # Too large for float32 is infinite, and so a bad sample.
            return reals.astype(self._real).tobytes()
