import subprocess
import sys

USERS_TESTS = """
STEP = {"duration": 80, "events": [{"at": 2, "setpoint": {"level": 10}}]}

def test_step(hil):
    assert hil("tanks.toml", "pi.json", STEP).via == "serial"

def test_dead_sensor(hil):
    hil("tanks.toml", "pi.json", STEP | {"faults": [{"kind": "dead", "at": 9}]}, via="sim")

def test_typing_mistake(hil):
    hil("tanks.toml", "pi.json", "stpe")

def test_arming(hil):
    hil("tanks.toml", "pi.json", link="plc.toml", arm=True)
"""


def test_a_users_test_passes_or_fails_by_the_verdict(tanks_file, pi, tmp_path):
    (folder := tmp_path / "tests").mkdir()
    (folder / "tanks.toml").write_text(tanks_file.read_text())
    (folder / "test_loop.py").write_text(USERS_TESTS)
    pi.save(folder / "pi.json")
    command = [sys.executable, "-m", "pytest", "-p", "pidnn_hil.plugin", "--pidnn-via=serial", "--pidnn-reports=out"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False).stdout
    assert "3 failed, 1 passed" in printed
    for words in ("no trip: tripped at 10 s", "unknown scenario 'stpe'", "--pidnn-arm"):
        assert words in printed
    assert len(list(tmp_path.glob("out/*.html"))) == len(list(tmp_path.glob("out/*.csv"))) == 2


def test_it_adds_nothing_to_the_start_of_pytest():
    code = "import sys, pytest; old = set(sys.modules); import pidnn_hil.plugin; print(*sorted(set(sys.modules) - old))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["pidnn_hil", "pidnn_hil.plugin"]
