"""Calling `trainguard doctor`, on this machine's hardware or on a fake GPU."""

import ctypes
import json
import os
from pathlib import Path

import pytest

from support import BUILD, trainguard


def can_run_on(cpu):
    """Wine lists all of the host's CPUs, though a container may have only some."""
    system, thread = ctypes.WinDLL("kernel32"), ctypes.c_void_p(-2)
    system.SetThreadAffinityMask.restype = ctypes.c_size_t
    before = system.SetThreadAffinityMask(thread, ctypes.c_size_t(1 << cpu))
    if not before:
        return False
    arrived = system.GetCurrentProcessorNumber() == cpu
    system.SetThreadAffinityMask(thread, ctypes.c_size_t(before))
    return arrived


FIRST_CPU = min(os.sched_getaffinity(0)) if os.name == "posix" else next(filter(can_run_on, range(64)), 0)
IDLE = "used=300 load=0 traffic=0 lanes=16 slowdown=0 celsius=60 ecc=0"


def library(name):
    return str(next((BUILD / "tests").rglob(f"*{name}.{'dll' if os.name == 'nt' else 'so'}")))


def fake_gpu(driver="", state=IDLE):
    """Variables that put the fakes in place of NVIDIA's libraries. With no `state`, there is no NVML."""
    Path("nvml-state").write_text(state or "")
    return {
        "TRAINGUARD_CUDA": library("fake_cuda_device"),
        "TRAINGUARD_NVML": library("fake_nvml") if state else "no-such-library",
        "FAKE_CUDA": driver,
        "FAKE_NVML": "nvml-state",
    }


class Checkup:
    def __init__(self, code, output):
        self.code, self.json = code, json.loads(output)
        self.checks = self.json["checks"]
        self.failed = [check for check in self.checks if check["result"] == "failed"]
        for check in self.checks:
            if check["result"] == "not-run" and any(words in check["summary"] for words in SHORT_OF_RAM):
                pytest.skip("this machine has too little RAM free")

    def __getitem__(self, name):
        (check,) = [check for check in self.checks if check["name"] == name]
        return check

    def results(self, *names):
        return [self[name]["result"] for name in names]

    def __repr__(self):
        return json.dumps(self.json, indent=1)


SHORT_OF_RAM = ("too little RAM is free", "memory ran short")


def doctor(*arguments, fault="", env=None, seconds=0.02, megabytes=20):
    limits = ("--seconds", seconds, "--memory-mb", megabytes)
    env = {"TRAINGUARD_DOCTOR_FAULT": fault, **(env or {})}
    result = trainguard("doctor", "--json", *limits, *arguments, env=env)
    return Checkup(result.returncode, result.stdout)
