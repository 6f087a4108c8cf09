"""The C declarations that every build of the engine shares."""

from functools import partial
from pathlib import Path
from typing import Any

import cffi

ENGINE_SOURCES = Path(__file__).parent / "c"

ffi: Any = cffi.FFI()
ffi.cdef((ENGINE_SOURCES / "interface.h").read_text("utf-8"))

doubles = partial(ffi.from_buffer, ffi.typeof("double[]"))
"""A pointer to an array's memory. It keeps the array alive, but a struct that holds it does not."""
