"""flaky.py NUMBER FAULT@NUMBER...: a job without steps that fails in the trials that it is told to."""

import os
import sys
import threading

number, *faults = sys.argv[1:]
print("at work", flush=True)
if f"error@{number}" in faults:
    raise ValueError(f"bad batch {os.getpid()}")
if f"abort@{number}" in faults:
    os.abort()
if f"hang@{number}" in faults:
    threading.Event().wait()
