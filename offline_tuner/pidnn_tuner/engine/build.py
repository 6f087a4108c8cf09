"""Compile the engine for one model and this CPU, and keep the result."""

import hashlib
import os
import platform
import shutil
import sys
import tempfile
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from pidnn_kernel.compiler import find_compiler, run_compiler
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import check_writable, write_file
from pidnn_kernel.law import C_SOURCES
from pidnn_tuner.engine.interface import ENGINE_SOURCES, ffi
from pidnn_tuner.engine.threads import pool

# Without contraction, every CPU gives the same numbers as the deployed kernel. The code is already vectors
# in straight lines, so -O2 only takes longer to compile.
FLAGS = ("-std=gnu11", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-O1", "-g0")
_KEPT_BUILDS = 500


@cache
def vector_flags() -> tuple[str, ...]:
    """The widest vectors of this CPU. Wider ones than the hardware's would be twice as slow."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    if found & {"AVX512_SKX", "X86_V4"}:
        return ("-mavx512f", "-mavx512dq", "-mavx512vl")
    return ("-mavx2",) if found & {"AVX2", "X86_V3"} else ()


def build(source: str, model: str, *, scalar: bool = False) -> "Future[Any]":
    """Start on the library made of `c/<source>` with `model` as its model.h."""
    flags = (*FLAGS, *(("-DSCALAR",) if scalar else ("-fpeel-loops", *vector_flags())))
    return _start(source, model, flags, tuple(find_compiler()), os.getpid())


@lru_cache(maxsize=256)
def _start(source: str, model: str, flags: tuple[str, ...], compiler: tuple[str, ...], process: int) -> "Future[Any]":
    return pool().submit(_load, source, model, flags, compiler)


def _load(source: str, model: str, flags: tuple[str, ...], compiler: tuple[str, ...]) -> Any:
    program = Path(shutil.which(compiler[0]) or compiler[0]).resolve()
    identity = (source, model, flags, compiler, program, program.stat().st_mtime, platform.machine(), vector_flags())
    name = hashlib.sha256(repr(identity).encode() + _sources()).hexdigest()[:32]
    path = _folder() / f"{name}{'.dll' if sys.platform == 'win32' else '.so'}"
    if not path.exists():
        library = compile_library(source, model, flags)
        try:
            write_file(path, library)
        except InputError:
            if not path.exists():  # Windows will not replace the same build, if another process has just loaded it.
                raise
        _prune(path.parent)
    try:
        return ffi.dlopen(str(path))
    except OSError as error:
        raise InputError(f"{path}: cannot load this build: {error}. Delete it, or set PIDNN_CACHE.") from None


def compile_library(source: str, model: str, flags: tuple[str, ...]) -> bytes:
    """In a folder of its own, since linkers for Windows leave further files beside a library."""
    with tempfile.TemporaryDirectory() as scratch:
        built, includes = Path(scratch) / "engine.so", (f"-I{scratch}", f"-I{C_SOURCES}")
        (Path(scratch) / "model.h").write_text(model, "utf-8")
        run_compiler([*flags, "-shared", "-fPIC", *includes, str(ENGINE_SOURCES / source), "-o", str(built), "-lm"])
        return built.read_bytes()


@cache
def _sources() -> bytes:
    return b"".join(path.read_bytes() for folder in (ENGINE_SOURCES, C_SOURCES) for path in sorted(folder.glob("*.?")))


def _folder() -> Path:
    folder = Path(os.environ.get("PIDNN_CACHE") or platformdirs.user_cache_path("pidnn")) / "builds"
    try:
        check_writable(folder / "build")
    except InputError:
        return Path(_private_folder().name)
    return folder


@cache
def _private_folder() -> "tempfile.TemporaryDirectory[str]":
    """For accounts without a home, such as a service's."""
    return tempfile.TemporaryDirectory(prefix="pidnn-", ignore_cleanup_errors=True)


def _prune(folder: Path) -> None:
    builds = list(folder.glob("[0-9a-f]*.*"))
    if len(builds) > _KEPT_BUILDS:
        with suppress(OSError):  # another process may be pruning, or using one
            for path in sorted(builds, key=os.path.getmtime)[: _KEPT_BUILDS // 2]:
                path.unlink()
