"""The options that commands share, and their checks."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, TypeAlias, TypeVar

import typer

from pidnn_kernel.errors import InputError

T = TypeVar("T")
Json: TypeAlias = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
PlantArgument: TypeAlias = Annotated[
    str, typer.Argument(metavar="PLANT", help="A built-in plant's name, or a plant file.")
]
Unchecked: TypeAlias = Annotated[
    bool, typer.Option("--unchecked", help="Accept a controller without a passed verdict. This is recorded.")
]
_ENDINGS = {"csv", "html", "json", "pdf", "png", "toml", "xlsx", "xml"}


def check_files(inputs: Iterable[Path | str | None], *outputs: Path | None, **by_kind: Path | None) -> None:
    """Refuse, before the work, an output that cannot be written or that would replace another file of the command.

    One that is named like a file of another kind, as in `html="report.pdf"`, may well replace one too.
    """
    from pidnn_kernel.files.disk import check_outputs

    check_outputs([*by_kind.values(), *outputs], inputs)
    for kind, path in by_kind.items():
        if path and path.suffix[1:].lower() in _ENDINGS - {kind}:
            raise InputError(f"{path}: this output is {kind.upper()}. End its name in .{kind}.")


def by_name(texts: list[str] | None, usage: str, parse: Callable[[str], T]) -> dict[str, T]:
    """The values of a repeated option, each written as NAME=VALUE."""
    try:
        values = {name.strip(): parse(value) for name, _, value in (text.rpartition("=") for text in texts or ())}
        if "" not in values and len({name.casefold() for name in values}) == len(texts or ()):
            return values
    except ValueError:
        pass
    raise InputError(f"{' '.join(texts or ())}: write it as {usage}, with numbers such as 1.5, once for each name")
