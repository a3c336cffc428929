"""End a script in many ways under the Python in argv[1]. Print each reported code and real status."""

import json
import subprocess
import sys
from pathlib import Path

HEAD = """
import colorsys, ctypes, os, sys, threading
from trainguard._core import ffi
ffi.tg_job_exiting = lambda code: print(code, flush=True)
"""
CHILD = """
import multiprocessing
if __name__ == "__main__":
    child = multiprocessing.get_context("{}").Process(target={})
    child.start(), child.join()
    os._exit(child.exitcode)
"""
ENDINGS = {
    "end": "pass",
    "raise": "raise SystemExit(3)",
    "raise 0": "def main(): return 0\nraise SystemExit(main())",
    "raise class": "raise SystemExit",
    "raise text": "raise SystemExit('why')",
    "subclass": "class Stop(SystemExit): pass\ntry: raise Stop(4)\nfinally: pass",
    "changed code": "try: sys.exit(1)\nexcept SystemExit as stop: stop.code = 5; raise",
    "sys.exit": "sys.exit(6)",
    "exit": "exit(7)",
    "quit": "quit()",
    "caught": "try: sys.exit(8)\nexcept SystemExit as stop: stop.code",
    "caught and raised": "try: sys.exit(0)\nexcept SystemExit: pass\nraise SystemExit(9)",
    "in a thread": "thread = threading.Thread(target=sys.exit, args=[10]); thread.start(); thread.join()",
    "exception": "1 / 0",
    "hook exits": "sys.excepthook = lambda *_: sys.exit(11)\n1 / 0",
    "shown exception": "import code; code.InteractiveInterpreter().runsource('1 / 0')",
    "forked child": CHILD.format("fork", "sys.exit, args=[12]"),
    "spawned child": CHILD.format("spawn", "int"),
    # As the built-in sys.exit does, if a .pth file has taken it before the layer started.
    "raised in C": "ctypes.pythonapi.PyErr_SetObject(ctypes.py_object(SystemExit), ctypes.py_object(13))",
    "Py_Exit": "ctypes.pythonapi.Py_Exit(14)",
}

results = {}
for name, ending in ENDINGS.items():
    Path("ending.py").write_text(HEAD + ending)
    ways = {"file": ["ending.py"], "-m": ["-m", "ending"], "-c": ["-c", HEAD + ending], "input": ["-"]}
    for way in ways if name in ("end", "raise", "sys.exit", "exception") else ["file"]:
        command = [sys.argv[1], "-B", *ways[way]]
        done = subprocess.run(command, input=HEAD + ending, capture_output=True, text=True)
        reported = set(map(int, done.stdout.split()))
        results[f"{name} ({way})"] = [sorted(reported), done.returncode]
print(json.dumps(results))
