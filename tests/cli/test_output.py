import subprocess
import sys
from pathlib import Path

import pytest

from pidnn import Check
from pidnn.cli.output import print_checks, print_table


def test_tables_write_whole_numbers_out(capsys):
    print_table(["x"], [[16382.0], [9999.7], [-101325.2], [0.123456], [2.5e9]])
    assert capsys.readouterr().out.split()[2:] == ["16382", "10000", "-101325", "0.1235", "2.5e+09"]


def test_a_near_miss_does_not_print_as_its_limit(capsys):
    near = Check(name="energy", passed=False, value=16382.25, limit=16382.0)
    print_checks([near])
    assert capsys.readouterr().out.split()[-3:] == ["energy", "16382.25", "16382"]
    assert str(near) == "energy is 16382.25 (limit 16382)"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line_and_no_traceback():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "pidnn", "plants"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (2, "pidnn: [Errno 28] No space left on device\n")
