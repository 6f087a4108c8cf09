"""The command line. Each command is a few lines over a public function, imported only when it runs."""

import io
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import typer

from pidnn.cli.output import drop_unread, print_json
from pidnn_kernel import __version__
from pidnn_kernel.errors import InputError, PidnnError

# In the order of the work. Each is the function of that name in the module of that name.
COMMANDS: tuple[str, ...] = (
    "demo", "plants", "excite", "identify", "analyze", "tune", "simulate", "serve", "hil", "run", "tell", "export",
    "benchmark", "schema",
)  # fmt: skip
_INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pidnn {__version__}")
        raise typer.Exit


def _root(
    _: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """From plant data to a running multivariable controller. Start with `pidnn demo`.

    Exit status: 0 done, 1 a goal or check failed, 2 bad input, 3 a link or device fault.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows would give a pipe or a file its local code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    app = typer.Typer(
        callback=_root, no_args_is_help=True, add_completion=False, rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )  # fmt: skip
    for name in COMMANDS:
        command = getattr(import_module(f"pidnn.cli.{name}"), name)
        # The whole first sentence, which Typer would cut off.
        app.command(name, short_help=(command.__doc__ or "").partition(".")[0] + ".")(command)
    try:
        app(prog_name="pidnn")
    except (PidnnError, OSError) as error:
        with suppress(OSError):
            print(f"pidnn: {error}", file=sys.stderr)
        _end(str(error), error.exit_status if isinstance(error, PidnnError) else InputError.exit_status)
    except SystemExit as end:
        # Typer exits while it handles its own errors, and has printed those.
        if end.code == InputError.exit_status and (message := getattr(end.__context__, "format_message", None)):
            _end(f"wrong arguments: {message()}", InputError.exit_status)
        if end.code == _INTERRUPTED:
            _end("interrupted", _INTERRUPTED)
        raise


def _end(error: str, status: int) -> NoReturn:
    with suppress(OSError):
        if "--json" in sys.argv:
            print_json({"error": error, "exit_status": status})
    drop_unread()
    sys.exit(status)
