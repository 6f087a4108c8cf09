"""Reproduce both papers: `python benchmarks/papers`, in a minute or two. Each script also runs alone."""

import argparse
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--full", action="store_true", help="the whole protocol: over an hour of CPU")
parser.add_argument("-o", "--output", default="paper-figures", help="the folder for the figures")
options = parser.parse_args()
full = ["--full"] * options.full
scripts = {"first.py": [*full, "--output", options.output], "second.py": full}
here = Path(__file__).parent
sys.exit(max(abs(subprocess.call([sys.executable, here / name, *flags])) for name, flags in scripts.items()))
