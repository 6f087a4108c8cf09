"""The controller file: JSON that is complete without the plant."""

import hashlib
import json
import re
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, read_text, write_file
from pidnn_kernel.files.schema import Positive, Table, convert
from pidnn_kernel.law.law import Law, Precision
from pidnn_kernel.law.weights import Weights
from pidnn_kernel.signals import Signals
from pidnn_kernel.verdict import Verdict

FORMAT = 1


class Origin(Table, frozen=True, kw_only=True):
    """What produced a controller."""

    version: str = ""
    plant: str = ""
    plant_hash: str = ""
    seed: int | None = None
    optimizer: str = ""
    preset: str = ""


class WeightsKeys(Table, frozen=True, kw_only=True):
    input: list[list[list[float]]]
    output: list[list[list[float]]]
    feedforward: list[list[float]]
    tracking: list[list[float]]
    sensor_filter: list[float]
    derivative_filter: list[float]
    disturbance_filter: list[float]


class LawKeys(Table, frozen=True, kw_only=True):
    """The hashed part. Defaults are left out, so a key added later leaves stored hashes valid."""

    sample_time: Positive
    precision: Precision
    trip_time: Positive | None = None
    limited: bool = True
    biases: tuple[str, ...] = ()
    signals: Signals
    pairing: tuple[int, ...]
    weights: WeightsKeys


class ControllerFile(Table, frozen=True, kw_only=True):
    format: int
    origin: Origin = Origin()
    verdict: Verdict | None = None
    law: LawKeys


def law_hash(law: Law) -> str:
    canonical = json.dumps(_keys(law), default=_changed_keys, sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def encode_controller(law: Law, verdict: Verdict | None, origin: Origin) -> str:
    record = ControllerFile(format=FORMAT, origin=origin, verdict=verdict, law=_keys(law))
    text = msgspec.json.format(msgspec.json.encode(record, enc_hook=_plain), indent=2).decode()
    # One line for each row of numbers, so that a matrix looks like one.
    return re.sub(r"\[\n[-+.,e\d\s]+\]", lambda row: f"[{' '.join(row[0][1:-1].split())}]", text) + "\n"


def write_controller(path: PathLike, law: Law, verdict: Verdict | None, origin: Origin) -> None:
    write_file(path, encode_controller(law, verdict, origin))


def read_controller(path: PathLike) -> tuple[Law, Verdict | None, Origin]:
    text = read_text(path)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON, or cut off: {error}. Is it a controller file?") from None
    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path}: format: missing or not a version. Is it a controller file?")
    if version > FORMAT:
        raise InputError(f"{path}: format: {version} is newer than this pidnn reads ({FORMAT}). Upgrade pidnn.")
    record = convert(data, ControllerFile, str(path))
    try:
        law = _law(record.law)
        law.check()
    except ValueError as error:
        raise InputError(f"{path}: law.{error}") from None
    return law, record.verdict, record.origin


def _changed_keys(table: Table) -> dict[str, Any]:
    """msgspec knows a default by identity, which a copy or a pickle loses."""
    keys = table.__struct_fields__
    defaults = dict(zip(reversed(keys), reversed(table.__struct_defaults__), strict=False))
    return {key: getattr(table, key) for key in keys if getattr(table, key) != defaults.get(key, msgspec.NODEFAULT)}


def _plain(value: Any) -> Any:
    return value.tolist()


def _keys(law: Law) -> LawKeys:
    # Through plain data, so that 1 and 1.0 hash alike.
    return msgspec.convert(msgspec.to_builtins(law, enc_hook=_plain), LawKeys)


def _law(keys: LawKeys) -> Law:
    arrays = {}
    for field in fields(Weights):
        try:
            arrays[field.name] = np.array(getattr(keys.weights, field.name), dtype=np.float64)
        except ValueError:
            raise ValueError(f"weights.{field.name}: its rows differ in length") from None
    if not arrays["feedforward"].size:
        arrays["feedforward"] = np.zeros((0, len(keys.signals.actuators)))
    return Law(**{**msgspec.structs.asdict(keys), "weights": Weights(**arrays)})
