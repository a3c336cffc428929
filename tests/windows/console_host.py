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
kernel.OpenProcess.restype = kernel.CreateRemoteThread.restype = ctypes.c_void_p
keyboard, screen = os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)


def handle(file):
    return ctypes.c_void_p(msvcrt.get_osfhandle(file))


def read_screen():
    text, count = ctypes.create_unicode_buffer(8000), ctypes.c_ulong()
    assert kernel.ReadConsoleOutputCharacterW(handle(screen), text, len(text) - 1, 0, ctypes.byref(count))
    return text[: count.value]


def wait_until(condition, complaint):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, complaint
        time.sleep(0.05)


def wait_for(words):
    wait_until(lambda: words in read_screen(), f"{words!r} never appeared")


def wait_for_file(name):
    wait_until(Path(name).exists, f"{name} was never made")


def type_in(text):
    for letter in text:
        key = struct.pack("<H2xiHHHHI", 1, 1, 1, 13 if letter == "\r" else 0, 0, ord(letter), 0)
        assert kernel.WriteConsoleInputW(handle(keyboard), key, 1, ctypes.byref(ctypes.c_ulong()))


def press_ctrl_c(_):
    kernel.SetConsoleCtrlHandler(None, True)
    assert kernel.GenerateConsoleCtrlEvent(0, 0)


def start_handlers(pid, event):
    opened = ctypes.c_void_p(kernel.OpenProcess(0x1FFFFF, False, pid))
    routine = ctypes.WinDLL("kernelbase").CtrlRoutine
    arguments = opened, None, ctypes.c_size_t(0), routine, ctypes.c_void_p(event), 0, None
    return ctypes.c_void_p(kernel.CreateRemoteThread(*arguments))


def has_ended_or_sleeps(thread):
    if kernel.WaitForSingleObject(thread, 0) == 0:
        return True
    context = ctypes.create_string_buffer(1232)  # x64's CONTEXT, with ContextFlags at 0x30 and Rip at 0xF8
    struct.pack_into("<I", context, 0x30, 0x100001)
    kernel.GetThreadContext(thread, context)
    sleep = ctypes.cast(ctypes.WinDLL("ntdll").NtDelayExecution, ctypes.c_void_p).value
    return 0 <= struct.unpack_from("<Q", context, 0xF8)[0] - sleep < 32


def raise_event(event):
    """No call closes a console that has no window, and Wine cannot send Ctrl-Break. So do as the console
    does: start CtrlRoutine in each process. Wine ends the job with code 0, where Windows gives a code that
    names the event. A supervisor that had not heard yet would call that finished, so it must hear first."""
    thread = start_handlers(command.pid, event)
    wait_until(lambda: has_ended_or_sleeps(thread), "the supervisor never handled the event")
    start_handlers(int(Path("job.pid").read_text()), event)


def settings():
    mode = ctypes.c_ulong()
    assert kernel.GetConsoleMode(handle(screen), ctypes.byref(mode))
    return mode.value, kernel.GetConsoleOutputCP()


ACTIONS = {
    "wait": wait_for,
    "file": wait_for_file,
    "type": type_in,
    "ctrl-c": press_ctrl_c,
    "event": raise_event,
}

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
