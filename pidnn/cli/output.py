"""How every command prints: text for people, or one JSON object."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import typer

from pidnn_kernel.figures import figure

if TYPE_CHECKING:
    from rich.console import Console

    from pidnn_kernel.verdict import Check


def console(*, stderr: bool = False) -> "Console":
    """A console on which users' text stays text."""
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError(errno.EPIPE, "Broken pipe")  # Rich would exit with a status of its own.

    return Plain(stderr=stderr, markup=False, highlight=False, emoji=False)


@contextmanager
def unless_unread() -> Iterator[None]:
    """For last words. A closed terminal or pipe, or a full disk, must not change the exit status."""
    try:
        yield
        print(end="", flush=True)
    except OSError as error:
        with suppress(OSError):
            print(f"pidnn: the result could not be printed: {error.strerror}", file=sys.stderr)
    drop_unread()


def drop_unread() -> None:
    """Python would try again at exit to write what is left, and end with status 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(summary: object) -> None:
    """Structs, dataclasses, arrays and paths are all accepted. NaN becomes null."""
    import msgspec

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    print(msgspec.json.encode(summary, enc_hook=plain).decode())


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]], title: str = "") -> None:
    from rich import box
    from rich.table import Column, Table

    def cell(value: object) -> str:
        return figure(value) if isinstance(value, float) else "" if value is None else str(value)

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(cell, row))
    console().print(f"\n{title}" if title else "", style="bold", end="\n" if title else "")
    console().print(table)


def print_checks(checks: Iterable["Check"]) -> None:
    rows = [("ok" if c.passed else "FAILED", c.name, *c.figures, c.detail) for c in checks]
    print_table(("", "check", "value", "limit", ""), rows)


def finish(passed: bool) -> None:
    """Exit with status 1 if a goal or check failed."""
    if not passed:
        raise typer.Exit(1)
