"""Whole-file reads with a size limit, and atomic writes."""

import io
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TypeAlias

from pidnn_kernel.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
MAX_FILE_BYTES = 16 * 2**20


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a file name, but got the {type(path).__name__} {path!r:.80}. Check the arguments.")
    return Path(path)


def read_bytes(path: PathLike, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with as_path(path).open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error
    if len(content) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 2**20} MB. Is it the right file?")
    return content


def open_text(content: bytes, path: PathLike) -> io.TextIOWrapper:
    """By its byte order mark, or else as UTF-8 or Windows-1252. Line ends become newlines."""
    from bs4 import UnicodeDammit

    # It tries these in order. A detector that goes by the look of the text takes the UTF-8 of `ΔT` for Windows-1252.
    found = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
    if found.unicode_markup is None or "\0" in found.unicode_markup:
        raise InputError(f"{path}: not a text file. Save it as UTF-8, or a table as CSV or .xlsx.")
    return io.TextIOWrapper(io.BytesIO(found.markup), found.original_encoding, "replace")


def read_text(path: PathLike) -> str:
    return open_text(read_bytes(path), path).read()


def check_writable(path: PathLike) -> None:
    """Refuse now, before long work, a path that `write_file` would refuse later."""
    target = as_path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: cannot write it: it is not a regular file. Give a file name.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: cannot write it: {folder} is not a writable folder")


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or one another."""
    taken = {Path(path).resolve() for path in inputs if path and Path(path).is_file()}
    for path in filter(None, outputs):
        check_writable(path)
        if Path(path).resolve() in taken:
            raise InputError(f"{path}: writing it would replace another file of this command. Choose another name.")
        taken.add(Path(path).resolve())


def set_aside(path: PathLike) -> Path | None:
    """Rename `run.csv`, if there is one, to the first free name of `run.1.csv`, `run.2.csv`, and so on."""
    if not (path := Path(path)).is_file():
        return None
    try:
        return path.rename(next(p for n in count(1) if not (p := path.with_stem(f"{path.stem}.{n}")).exists()))
    except OSError as error:
        raise InputError(f"{path}: cannot rename the earlier file: {error.strerror}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path`, whole, if the block succeeds."""
    check_writable(path)
    target = Path(path).resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from error
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: PathLike, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
