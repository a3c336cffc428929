"""What the tests of status --watch, list, stop, clean and --on-event share."""

import json
import sys
import time
from pathlib import Path

from support import JOBS, wait_until

HOSTILE = (
    "<img src=x onerror=alert(1)> <!channel> $(touch pwned) `touch pwned`; \x1b[2J\x1b]0;title\x07\x9b31m\r"
)
CONTROLS = set("\x1b\x07\x9b\r")


def stepping(failures=0):
    return [sys.executable, JOBS / "stepping.py", failures]


def start_stepping(start, *options, failures=0, **more):
    process = start("run", *options, "--", *stepping(failures), **more)
    wait_until(Path(f"attempt-{failures + 1}.ready").exists)
    return process


def write_run(folder, state="finished", days_ago=30, text="plain", attempts=1):
    """A run folder as a supervisor leaves it, with `text` wherever a job's words can land."""
    verdict = {"cause": "code.error", "confidence": "likely", "evidence": [{"text": text}]}
    records = [{"record": "run", "attempt": 0, "version": 1, "command": ["python", text]}]
    for number in range(1, attempts + 1):
        outcome = {"ended": "crash", "step": 1200 * number, "exit_words": text, "verdict": verdict}
        remedy = {"trial": number, "name": "fewer-workers", "state": "trying", "first_attempt": number}
        records += [
            {"record": "attempt", "attempt": number, "checkpoint": text, "from_generation": 1},
            {"record": "remedy", "attempt": number, "argument": text, "detail": text, **remedy},
            {"record": "resume", "attempt": number, "resume": "exact", "detail": text},
            {"record": "outcome", "attempt": number, "exception": text, "saving": text, **outcome},
        ]
    records.append({"record": "end", "attempt": attempts, "state": state, "reason": text})
    when = time.time() - days_ago * 86400
    Path(folder, "attempt-1").mkdir(parents=True)
    Path(folder, "attempt-1", "output.log").write_bytes(bytes(50_000))
    Path(folder, "supervisor.0.lock").touch()
    lines = [json.dumps({"time": when, **record}) + "\n" for record in records]
    Path(folder, "journal.0.jsonl").write_text("".join(lines))
    return Path(folder)
