"""A pytest plugin that fails a test for an unexpected skip, or for a sanitizer's report."""

import os
import re

import pytest

# With --strict-skips, which CI gives, these are the only reasons for which a test may be skipped.
EXPECTED_SKIPS = (
    r"needs an NVIDIA GPU.*",  # CI's machines have none
    r"name a Python 3\.\d+ in TG_PYTHONS",  # they have one Python
    r"needs Linux 6\.7 and two cores",
    r"this PyTorch no longer writes TorchScript",  # a fixture covers the reading of it
)
if os.name == "nt":
    EXPECTED_SKIPS += (r"could not import 'markdown_it'.*",)  # requirements/wine.txt leaves it out

SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    # The program exits without joining threads that may be stuck on a disk or a driver.
    "TSAN_OPTIONS": "report_thread_leaks=0:atexit_sleep_ms=0",
}


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail a test that is skipped unexpectedly")


def _refuse_unexpected_skip(report, config):
    if report.skipped and config.getoption("strict_skips") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not any(re.fullmatch(expected, reason) for expected in EXPECTED_SKIPS):
            report.outcome = "failed"
            report.longrepr = f"Skipped for a reason that tests/support/strict.py does not list: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_unexpected_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_unexpected_skip((yield), collector.config)


@pytest.fixture(scope="session", autouse=True)
def _sanitizer_reports(tmp_path_factory):
    """Reports go to files, since many tests expect a failure or do not read standard error."""
    folder = tmp_path_factory.mktemp("sanitizers")
    with pytest.MonkeyPatch.context() as patch:
        for name, options in SANITIZER_OPTIONS.items():
            patch.setenv(name, f"{options}:log_path='{folder}/report':{os.environ.get(name, '')}")
        yield folder


@pytest.fixture(autouse=True)
def _no_sanitizer_report(_sanitizer_reports):
    yield
    reports = []
    for path in _sanitizer_reports.iterdir():
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)
