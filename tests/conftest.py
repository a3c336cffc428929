"""Fixtures for the end-to-end tests, which drive the built program."""

import os

import pytest

from support import EXAMPLES


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _jobs_can_import_faults(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES), prepend=os.pathsep)
