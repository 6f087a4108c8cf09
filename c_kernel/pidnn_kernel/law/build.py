"""How setuptools builds the cffi extension that holds the kernel."""

import sys
from pathlib import Path

from cffi import FFI

# setuptools runs this from the project's root, and wants paths relative to it.
SOURCES = Path("c_kernel/pidnn_kernel/law/c")
FLAGS = (
    ["/fp:strict"]
    if sys.platform == "win32"
    else ["-std=c99", "-O2", "-ffp-contract=off", "-fno-fast-math", "-fno-finite-math-only"]
)

builder = FFI()
builder.cdef((SOURCES / "binding.h").read_text("utf-8"))
builder.set_source(
    "pidnn_kernel._law",
    '#include "binding.h"',
    sources=[path.as_posix() for path in sorted(SOURCES.glob("*.c"))],
    depends=[path.as_posix() for path in sorted(SOURCES.glob("*.h"))],
    include_dirs=[SOURCES.as_posix()],
    extra_compile_args=FLAGS,
)
