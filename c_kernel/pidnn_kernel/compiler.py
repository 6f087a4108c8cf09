"""The C compiler that builds simulations and exports on the user's machine."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from pidnn_kernel.errors import InputError

_CURE = "Install gcc or clang (on Debian: `apt install gcc`), or run `pip install ziglang`."


def find_compiler() -> list[str]:
    """The command in `CC`, else the system's compiler or the `ziglang` package."""
    if chosen := [word.strip('"') for word in shlex.split(os.environ.get("CC", ""), posix=sys.platform != "win32")]:
        if shutil.which(chosen[0]) is None:
            raise InputError(f"the C compiler in CC, '{chosen[0]}', was not found. Correct or unset CC. {_CURE}")
        return chosen
    found = shutil.which("cc") or shutil.which("gcc")
    # On macOS `cc` exists even without a compiler behind it, and on Windows gcc misaligns AVX vectors on the stack.
    if not (found and sys.platform == "linux") and find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    if found:
        return [found]
    raise InputError(f"no C compiler was found. {_CURE}")


def run_compiler(arguments: Sequence[str]) -> None:
    command = [*find_compiler(), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise InputError(f"the C compiler ({command[0]}) failed. {_CURE}\n{result.stderr[:2000]}".strip())
