"""Reproduce the papers: `python benchmarks/papers [--quick]`. Each script also runs alone."""

import argparse
import subprocess
import sys
from pathlib import Path

SCRIPTS = ["second.py"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="few runs: about a minute")
flags = ["--quick"] if parser.parse_args().quick else []
sys.exit(max(abs(subprocess.call([sys.executable, Path(__file__).with_name(name), *flags])) for name in SCRIPTS))
