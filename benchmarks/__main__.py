"""Run the benchmarks, or the named ones, and print the tables of docs/benchmarks.md."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
SHARED = ("__main__", "table", "bsm1_peer")
SCRIPTS = [path.stem for path in sorted(HERE.glob("*.py")) if path.stem not in SHARED]

failed = []
for name in sys.argv[1:] or SCRIPTS:
    print(f"\n## {name}\n\n| Figure | pidnn | Peer | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    if subprocess.run([sys.executable, HERE / f"{name}.py"], check=False).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
