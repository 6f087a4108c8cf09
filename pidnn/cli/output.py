"""How every command prints: text for people, or one JSON object."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from pidnn_kernel.verdict import Check

Json: TypeAlias = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
PlantArgument: TypeAlias = Annotated[
    str, typer.Argument(metavar="PLANT", help="A built-in plant's name, or a plant file.")
]
Unchecked: TypeAlias = Annotated[
    bool, typer.Option("--unchecked", help="Accept a controller without a passed verdict. This is recorded.")
]


def check_endings(**paths: Path | None) -> None:
    """Refuse an output named like a file of another kind, as in `html="report.pdf"`: it may well replace one."""
    from pidnn_kernel.errors import InputError

    for kind, path in paths.items():
        if path and path.suffix[1:].lower() in {"csv", "html", "json", "pdf", "png", "toml", "xlsx", "xml"} - {kind}:
            raise InputError(f"{path}: this output is {kind.upper()}. End its name in .{kind}.")


def console(*, stderr: bool = False) -> "Console":
    """A console on which users' text stays text."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_json(summary: object) -> None:
    """Structs, dataclasses, arrays and paths are all accepted. NaN becomes null."""
    import msgspec

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    sys.stdout.write(msgspec.json.encode(summary, enc_hook=plain).decode() + "\n")


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]], title: str = "") -> None:
    from rich import box
    from rich.table import Column, Table

    def cell(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(cell, row))
    console().print(f"\n{title}" if title else "", style="bold", end="\n" if title else "")
    console().print(table)


def print_checks(checks: Iterable["Check"]) -> None:
    rows = [("ok" if c.passed else "FAILED", c.name, c.value, c.limit, c.detail) for c in checks]
    print_table(("", "check", "value", "limit", ""), rows)


def finish(passed: bool) -> None:
    """Exit with status 1 if a goal or check failed."""
    if not passed:
        raise typer.Exit(1)
