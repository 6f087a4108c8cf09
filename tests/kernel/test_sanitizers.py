import subprocess
from pathlib import Path

import pytest

import needs
from pidnn_kernel.law import C_SOURCES


@pytest.mark.parametrize("real", ["float", "double"])
def test_the_kernel_is_clean_under_the_sanitizers(real, tmp_path):
    flags = ["-std=c99", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-DPIDNN_REAL={real}"]
    source, program = Path(__file__).with_name("hostile.c"), tmp_path / "hostile"
    if subprocess.run([needs.tool("cc"), *flags[:3], "-xc", "-", "-o", program], input=b"int main(){}").returncode:
        needs.missing("needs a C compiler with the sanitizers' libraries")
    subprocess.run(["cc", *flags, f"-I{C_SOURCES}", source, "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
