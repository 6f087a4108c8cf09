"""Tuning and exporting on Windows and macOS, as far as Linux can show it."""

import os
import subprocess
import sys

import pytest

import needs
import pidnn
from pidnn_kernel import compiler
from pidnn_kernel.law import C_SOURCES
from pidnn_tuner.engine import build, closed_loop, sweeps
from pidnn_tuner.scoring.scores import goal_loop

ZIG = [sys.executable, "-m", "ziglang", "cc"]
MAGLEV = needs.ROOT / "examples/embedded_engineer/maglev.toml"


@pytest.mark.parametrize(
    ("target", "vectors", "magic"),
    [("x86_64-windows-gnu", ("-mavx2", "-mfma"), b"\x64\x86"), ("aarch64-macos", (), b"\xcf\xfa\xed\xfe")],
)
def test_the_engine_compiles_for(target, vectors, magic, monkeypatch):
    needs.package("ziglang")
    plant, wanted = pidnn.load_plant(MAGLEV), []
    for module in (closed_loop, sweeps):
        monkeypatch.setattr(module, "build", lambda source, model, scalar=False: wanted.append((source, model, scalar)))
    goal_loop(plant).compile_ahead()
    sweeps.Sweeper.compile_ahead(plant.signals)
    assert len(wanted) == 3
    # Objects only: to link for Windows, Zig first spends a minute on building its C library.
    monkeypatch.setattr(compiler, "find_compiler", lambda: [*ZIG, "-target", target, "-c"])
    for source, model, scalar in wanted:
        flags = (*build.FLAGS, "-O1", *(("-DSCALAR",) if scalar else vectors))
        assert build.compile_library(source, model, flags).startswith(magic)


def test_the_kernel_uses_nothing_that_microsofts_compiler_lacks(tmp_path):
    needs.package("ziglang")
    strict = ["-std=c99", "-pedantic", "-Wvla", "-Wgnu", "-Werror", "-Wno-unused-command-line-argument"]
    for source in C_SOURCES.glob("*.c"):
        subprocess.run([*ZIG, "-target", "x86_64-windows-msvc", *strict, "-c", source], cwd=tmp_path, check=True)


@pytest.mark.parametrize(("system", "zig_first"), [("linux", False), ("darwin", True), ("win32", True)])
def test_ziglang_comes_before_a_compiler_that_may_not_work(system, zig_first, monkeypatch):
    needs.package("ziglang"), needs.tool("cc")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(compiler, "sys", type("sys", (), {"platform": system, "executable": sys.executable}))
    assert (compiler.find_compiler() == ZIG) == zig_first


def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path):
    text = pidnn.builtin_text("wood-berry").replace('"wood-berry"', '"蒸留塔"')
    (tmp_path / "plant.toml").write_text(text, "utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = needs.cli("analyze", "plant.toml", cwd=tmp_path, env=environment, encoding="utf-8")
    assert result.returncode == 0 and "蒸留塔" in result.stdout
