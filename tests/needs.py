"""What some tests need beyond Python. Users get a skip with the reason; under CI it is a failure."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def missing(reason):
    (pytest.fail if os.environ.get("PIDNN_NO_SKIPS") else pytest.skip)(reason)


def tool(name):
    return shutil.which(name) or missing(f"needs the program {name}")


def package(name):
    if importlib.util.find_spec(name) is None:
        missing(f"needs the Python package {name}")
    return importlib.import_module(name)


def shared(relative):
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else missing(f"needs ../shared/{relative}, which we may not distribute")


def cli(*arguments, timeout=120, **options):
    """Run the command line as a user does."""
    command = [sys.executable, "-m", "pidnn", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)
