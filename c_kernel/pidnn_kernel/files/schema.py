"""Turn TOML and JSON into frozen, typed values, with errors that name the file and the key."""

import difflib
import math
import numbers
import os
import re
import tomllib
import types
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, Union, cast, get_args, get_origin

import msgspec

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, read_text

T = TypeVar("T")
Positive: TypeAlias = Annotated[float, msgspec.Meta(gt=0)]
NonNegative: TypeAlias = Annotated[float, msgspec.Meta(ge=0)]
_KINDS = {
    "object": "a table",
    "array": "a list in [ ]",
    "float": "a number",
    "int": "a whole number",
    "str": "text in quotes",
    "bool": "true or false",
}


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One table of a file. Subclasses check their own keys in `__post_init__`, raising ValueError."""


def parse_toml(text: str, kind: type[T], source: str) -> T:
    try:
        return convert(tomllib.loads(text), kind, source)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f": {text.split(chr(10))[int(place[1]) - 1].strip()[:100]!r}" if place else ""
        cure = "Write numbers like 0.5, and put text in straight quotes."
        if "\\xa0" in line:
            cure = "It has a no-break space, as text pasted from a page does. Type that space again."
        elif source.lower().endswith((".json", ".csv", ".html")):
            cure = "Is it the right file, in the right place among the arguments?"
        raise InputError(f"{source}: not valid TOML, or cut off: {error}{line}. {cure}") from None
    except RecursionError:
        raise InputError(f"{source}: nested too deeply") from None


def read_toml(path: PathLike, kind: type[T]) -> T:
    return parse_toml(read_text(path), kind, str(path))


def convert(data: object, kind: type[T], source: str, key: str = "") -> T:
    """Check `data` against `kind`. Keys and choices may be in any letter case."""
    try:
        return cast(T, _convert(data, kind, key))
    except _MistakeError as mistake:
        raise InputError(": ".join(part for part in (source, *mistake.args) if part)) from None


def checked(value: object, kind: type[T], source: str, key: str = "") -> T:
    """A table that was made in Python, or a dict of its keys, after the checks that it would get in a file."""

    def plain(other: Any) -> Any:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if isinstance(other, Mapping):
            return dict(other)
        if not hasattr(other, "tolist"):
            raise TypeError(f"a {type(other).__name__} does not belong here")
        return other.tolist()

    try:
        data = msgspec.to_builtins(value, enc_hook=plain, str_keys=True)
    except TypeError as error:
        raise InputError(f"{source}: {key}: {error}" if key else f"{source}: {error}") from None
    return convert(data, kind, source, key)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`."""
    known = list(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def whole(value: object, name: str, least: int) -> int:
    """`value` as an int. 1e4 counts as one."""
    if isinstance(value, numbers.Real) and value % 1 == 0 and float(value) >= least:
        return int(cast(float, value))
    raise InputError(f"{name}: {value!r} is not allowed. Give a whole number of at least {least}.")


def find_name(word: str, names: Iterable[str], where: str, what: str) -> str:
    """The one of `names` that `word` means: itself, or the only one that differs just in case."""
    known, word = list(names), str(word)
    matches = [word] if word in known else [name for name in known if name.casefold() == word.casefold()]
    if len(matches) != 1:
        raise InputError(f"{where}: unknown {what} '{word}'. {suggest(word, known)}")
    return matches[0]


class _MistakeError(Exception):
    """Its arguments are the key and what is wrong with it."""


def _convert(data: Any, kind: Any, key: str) -> Any:
    # msgspec checks the values. This walk keeps the key's full name, which msgspec leaves out for a dict.
    for option in get_args(kind) if get_origin(kind) in (Union, types.UnionType) else (kind,):
        origin, arguments = get_origin(option), get_args(option)
        if isinstance(data, dict) and origin is dict:
            return {name: _convert(value, arguments[1], _join(key, name)) for name, value in data.items()}
        if isinstance(data, dict) and origin is None and issubclass(option, msgspec.Struct):
            return _convert_table(data, option, key)
        if isinstance(data, list | tuple) and origin is tuple and arguments[-1] is Ellipsis:
            return tuple(_convert(item, arguments[0], f"{key}[{i}]") for i, item in enumerate(data))
        if isinstance(data, str) and origin is Literal:
            choices = {str(choice).casefold(): choice for choice in arguments}
            if data.casefold() not in choices:
                number = " Or give a number, without quotes." * (float in get_args(kind))
                raise _MistakeError(key, f"'{data}' is not allowed. {suggest(data, map(str, arguments))}{number}")
            return choices[data.casefold()]
    _check_finite(data, key)
    try:
        return msgspec.convert(data, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        message = re.sub(r"`(\w+)(?: \| null)?`", lambda kind: _KINDS.get(kind[1], kind[0]), str(error))
        raise _MistakeError(key, message.replace("`$", "`")) from None


def _convert_table(data: dict[str, Any], kind: type[msgspec.Struct], key: str) -> msgspec.Struct:
    fields = _fields(kind)
    values = {}
    for name, value in data.items():
        field = fields.get(name.casefold())
        if field is None:
            raise _MistakeError(_join(key, name), f"unknown key. {suggest(name.casefold(), fields)}")
        if field.name in values:
            raise _MistakeError(_join(key, name), "given twice. Keep one.")
        values[field.name] = _convert(value, field.type, _join(key, name))
    for field in fields.values():
        if field.required and field.name not in values:
            raise _MistakeError(_join(key, field.encode_name), "missing. Add it.")
    try:
        return kind(**values)
    except ValueError as error:
        raise _MistakeError(key, str(error)) from None


@cache
def _fields(kind: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name.casefold(): field for field in msgspec.structs.fields(kind)}


def _check_finite(data: object, key: str) -> None:
    if isinstance(data, float) and not math.isfinite(data):
        raise _MistakeError(key, f"{data} is not allowed. Give a finite number.")
    for item in data if isinstance(data, list | tuple) else ():
        _check_finite(item, key)


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name
