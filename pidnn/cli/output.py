"""How every command prints: text for people, or one JSON object."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from pidnn_kernel.verdict import Check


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
