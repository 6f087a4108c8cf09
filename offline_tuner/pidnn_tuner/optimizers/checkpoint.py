"""Checkpoints, as a journal of costs.

An optimizer's candidates follow from its seed and the costs that it was told. So a run resumes by
starting again and taking the costs from the journal. No optimizer's state is stored, and no code.
"""

import math
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from pidnn_kernel.arrays import Floats
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, check_writable, read_bytes, write_file

MAX_BYTES = 2**30
MAX_EVALUATIONS = 50_000_000  # fits in MAX_BYTES at the smallest population
_CURE = "Delete it to start again, or give another path."


@dataclass(frozen=True)
class Checkpoint:
    """Where a search keeps its progress, and resumes from if the file exists.

    Parameters
    ----------
    path
        The file.
    problem
        Text that changes whenever the cost function does, such as a hash of its data. Without it, a
        resumed search recognises the function by evaluating the first and last stored generations again.
    interval
        Seconds between writes. The file is also written when the search ends, however it ends.

    Examples
    --------
    >>> Checkpoint("run.checkpoint", problem="column, model 3", interval=60).interval
    60
    """

    path: PathLike
    problem: str | None = None
    interval: float = 10.0


class _Batch(msgspec.Struct, array_like=True):
    checksum: int  # of the candidates and their costs
    costs: bytes  # little-endian float64
    columns: int = 0  # of each candidate's results; 0 for a single cost


class _Record(msgspec.Struct):
    format: Literal["pidnn checkpoint 1"]
    settings: dict[str, str]
    batches: list[_Batch]


class Journal:
    """Evaluations in the order of their calls: answered from the checkpoint as far as that goes, then recorded."""

    def __init__(self, checkpoint: Checkpoint, **settings: object) -> None:
        self.checkpoint = checkpoint
        described = {key: repr(value) for key, value in {"problem": checkpoint.problem, **settings}.items()}
        check_writable(checkpoint.path)
        exists = Path(checkpoint.path).exists()
        self.record = self._read(described) if exists else _Record("pidnn checkpoint 1", described, [])
        self.stored = self.saved = len(self.record.batches)
        self.saved_at = time.monotonic()
        self.position = 0

    def __call__(self, evaluate: Callable[[Floats], Floats], candidates: Floats) -> Floats:
        """`evaluate(candidates)`, which is a cost or a row of results for each."""
        checksum = zlib.crc32(candidates.astype("<f8").tobytes())
        if self.position < self.stored:
            costs = self._replay(evaluate, candidates, checksum)
        else:
            costs = evaluate(candidates)
            content = costs.astype("<f8").tobytes()
            self.record.batches.append(_Batch(zlib.crc32(content, checksum), content, *costs.shape[1:]))
            if time.monotonic() - self.saved_at >= self.checkpoint.interval:
                self.save()
        self.position += 1
        return costs

    def save(self) -> None:
        if len(self.record.batches) > self.saved:
            write_file(self.checkpoint.path, msgspec.msgpack.encode(self.record))
            self.saved, self.saved_at = len(self.record.batches), time.monotonic()

    def _read(self, settings: dict[str, str]) -> _Record:
        path = self.checkpoint.path
        try:
            record = msgspec.msgpack.decode(read_bytes(path, MAX_BYTES), type=_Record)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise InputError(f"{path}: not a checkpoint of this pidnn, or damaged. {_CURE}") from None
        for key, value in settings.items():
            if (stored := record.settings.get(key)) != value:
                raise InputError(f"{path}: belongs to another search: its {key} is {stored}, not {value}. {_CURE}")
        return record

    def _replay(self, evaluate: Callable[[Floats], Floats], candidates: Floats, checksum: int) -> Floats:
        path, batch = self.checkpoint.path, self.record.batches[self.position]
        shape = (len(candidates), batch.columns) if batch.columns else (len(candidates),)
        if zlib.crc32(batch.costs, checksum) != batch.checksum or len(batch.costs) != 8 * math.prod(shape):
            raise InputError(
                f"{path}: generation {self.position} differs from this search's. The bounds, the starting "
                "points, the budget, the processor or a library have changed, or the file is damaged. " + _CURE
            )
        costs = np.frombuffer(batch.costs, "<f8").astype(np.float64).reshape(shape)
        doubted = self.checkpoint.problem is None and self.position in (0, self.stored - 1)
        if doubted and not _same(evaluate(candidates), costs):
            raise InputError(
                f"{path}: belongs to another search: the function now gives other costs. {_CURE} "
                "For a noisy function, name it with Checkpoint(path, problem=...) from the first run on."
            )
        return costs


def _same(now: Floats, stored: Floats) -> bool:
    return now.shape == stored.shape and np.allclose(now, stored, rtol=1e-12, atol=0, equal_nan=True)
