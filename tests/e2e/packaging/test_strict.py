"""The suite's own guards: an unexpected skip, and a sanitizer's report, each fail a test."""

import re
import sys
from pathlib import Path

import pytest

from support import ROOT, call

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

SAMPLES = """
import subprocess, pytest
def test_expected(): pytest.skip("needs an NVIDIA GPU")
def test_unexpected(): pytest.skip("needs a teapot")
def test_reported(): subprocess.run("./overflows")
def test_afterwards(): pass
"""


def test_only_an_unexpected_skip_and_a_report_fail():
    Path("overflows.c").write_text("int main(int count, char **words) { return 2147483647 + count; }")
    call("cc", "-fsanitize=undefined", "overflows.c", "-o", "overflows")
    Path("test_samples.py").write_text(SAMPLES)
    Path("test_whole_file.py").write_text("import pytest; pytest.importorskip('teapot')")
    command = [sys.executable, "-m", "pytest", "-p", "support.strict", "--strict-skips", "-ra"]
    variables = {
        "PYTHONPATH": str(ROOT / "tests"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "UBSAN_OPTIONS": "",
    }
    said = call(*command, "--continue-on-collection-errors", env=variables, check=False).stdout
    assert set(re.findall(r"^(?:FAILED|ERROR) (\S+)", said, re.MULTILINE)) == {
        "test_samples.py::test_unexpected",
        "test_samples.py::test_reported",
        "test_whole_file.py",
    }, said
    assert "signed integer overflow" in said
