"""The control socket, through which `pidnn tell` reaches a run that has no terminal."""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pidnn_kernel.errors import CheckError, InputError, LinkError, PidnnError
from pidnn_kernel.files.disk import PathLike
from pidnn_runtime.loop.host import in_background

_MAX_COMMAND = 4096
_ANSWER_TIME = 40.0


def tell(control: PathLike, command: str) -> str:
    """Give a command to a run that was started with a control socket, and return its answer.

    Parameters
    ----------
    control
        The socket's path.
    command
        `set SENSOR=VALUE`, `manual ACTUATOR[=VALUE]`, `auto ACTUATOR`, `track ACTUATOR`, `load [FILE]`,
        `trip`, `resume`, `status` or `stop`.

    Examples
    --------
    >>> pidnn.tell("column.sock", "set top=0.5")  # doctest: +SKIP
    'done: set top=0.5'
    """
    verb, _, rest = command.strip().partition(" ")
    if verb.casefold() == "load" and rest.strip():  # The run has another working folder.
        command = f"load {Path(rest.strip()).absolute()}"
    if not command.isprintable() or len(command.encode()) >= _MAX_COMMAND:
        raise InputError(f"a command must be one line of under {_MAX_COMMAND} bytes")
    try:
        with _socket() as channel, channel.makefile("rb") as stream:
            channel.settimeout(_ANSWER_TIME)
            channel.connect(str(control))
            channel.sendall(command.encode() + b"\n")
            answer = json.loads(stream.readline(2**20))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "no answer"
        raise LinkError(f"{control}: {cause}. Is `pidnn run --control` running there, as this user?") from None
    if answer["exit_status"]:
        raise (CheckError if answer["exit_status"] == CheckError.exit_status else InputError)(answer["message"])
    return str(answer["message"])


@contextmanager
def listening(control: PathLike, execute: Callable[[str], str]) -> Iterator[None]:
    """Serve commands, a line each, to the user who owns the socket."""
    path = Path(control)
    with _socket() as server:
        try:
            with _socket() as probe, suppress(FileNotFoundError):
                if path.is_socket() and probe.connect_ex(str(path)):
                    path.unlink()  # Left by a run that was killed.
            server.bind(str(path))
            path.chmod(0o600)
            server.listen()
        except OSError as error:
            raise InputError(
                f"{control}: cannot listen there: {error.strerror or error}. Is another run using it? Give a short "
                "path that does not exist yet, in a folder that does."
            ) from None
        server.settimeout(0.5)
        thread = in_background(lambda: _serve(server, execute))
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
    thread.join(0.6)  # The answer to `stop` may still be on its way.


def _serve(server: socket.socket, execute: Callable[[str], str]) -> None:
    while True:
        try:
            channel, _ = server.accept()
        except TimeoutError:
            continue
        except OSError:
            return
        with suppress(OSError), channel, channel.makefile("rb") as stream:
            channel.settimeout(1.0)
            line = stream.readline(_MAX_COMMAND)
            if line.endswith(b"\n"):  # A cut-off `set top=15` must not act as `set top=1`.
                try:
                    answer = {"exit_status": 0, "message": execute(line.decode(errors="replace").strip())}
                except PidnnError as error:
                    answer = {"exit_status": error.exit_status, "message": str(error)}
                channel.sendall(json.dumps(answer).encode() + b"\n")


def _socket() -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise InputError("this system has no Unix sockets. Use the terminal, or registers in the link file.")
    return socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
