"""Runs a command on this process's console, and plays its user: python console_host.py SCRIPT COMMAND...

SCRIPT is JSON: a list of [action, argument]. The exit code and the screen go to console.json.
"""

import ctypes
import json
import msvcrt
import os
import struct
import subprocess
import sys
import time
from pathlib import Path

kernel = ctypes.WinDLL("kernel32")
kernel.OpenProcess.restype = ctypes.c_void_p
keyboard, screen = os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)


def handle(file):
    return ctypes.c_void_p(msvcrt.get_osfhandle(file))


def read_screen():
    text, count = ctypes.create_unicode_buffer(8000), ctypes.c_ulong()
    assert kernel.ReadConsoleOutputCharacterW(handle(screen), text, len(text) - 1, 0, ctypes.byref(count))
    return text[: count.value]


def wait_for(words):
    deadline = time.monotonic() + 120
    while words not in read_screen():
        assert time.monotonic() < deadline, f"{words!r} never appeared"
        time.sleep(0.1)


def type_in(text):
    for letter in text:
        key = struct.pack("<H2xiHHHHI", 1, 1, 1, 13 if letter == "\r" else 0, 0, ord(letter), 0)
        assert kernel.WriteConsoleInputW(handle(keyboard), key, 1, ctypes.byref(ctypes.c_ulong()))


def press_ctrl_c(_):
    kernel.SetConsoleCtrlHandler(None, True)
    assert kernel.GenerateConsoleCtrlEvent(0, 0)


def raise_event(event):
    """No call closes a console that has no window, and Wine cannot send Ctrl-Break. So do as the console
    does: start CtrlRoutine in each process."""
    for pid in [command.pid, int(Path("job.pid").read_text())]:
        opened = ctypes.c_void_p(kernel.OpenProcess(0x1FFFFF, False, pid))
        routine = ctypes.WinDLL("kernelbase").CtrlRoutine
        kernel.CreateRemoteThread(opened, None, ctypes.c_size_t(0), routine, ctypes.c_void_p(event), 0, None)


def settings():
    mode = ctypes.c_ulong()
    assert kernel.GetConsoleMode(handle(screen), ctypes.byref(mode))
    return mode.value, kernel.GetConsoleOutputCP()


ACTIONS = {"wait": wait_for, "type": type_in, "ctrl-c": press_ctrl_c, "event": raise_event}

kernel.SetConsoleCtrlHandler(None, False)  # a test runner may have turned Ctrl-C off, which is inherited
before = settings()
command = subprocess.Popen(sys.argv[2:], stdin=keyboard, stdout=screen, stderr=screen)
try:
    for action, argument in json.loads(sys.argv[1]):
        ACTIONS[action](argument)
    command.wait(120)
finally:
    command.kill()
    result = {"code": command.wait(), "screen": read_screen(), "restored": settings() == before}
    Path("console.json").write_text(json.dumps(result))
