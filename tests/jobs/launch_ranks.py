"""A launcher that starts in milliseconds: launch_ranks.py COUNT COMMAND... As torchrun does, it ends the
others with SIGTERM when one fails. With the variables NODE and NODES, it starts one machine's share."""

import contextlib
import os
import signal
import subprocess
import sys

count, command = int(os.environ.get("TRAINGUARD_TEST_RANKS", sys.argv[1])), sys.argv[2:]
node, nodes = int(os.environ.get("NODE", "0")), int(os.environ.get("NODES", "1"))
sizes = {"WORLD_SIZE": str(count * nodes), "LOCAL_WORLD_SIZE": str(count)}
signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # and so do the ranks
ranks = {}
for local in range(count):
    variables = {**os.environ, **sizes, "RANK": str(node * count + local), "LOCAL_RANK": str(local)}
    process = subprocess.Popen(command, env=variables)
    ranks[process.pid] = process


def end_ranks(*_):
    for pid in list(ranks):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)


signal.signal(signal.SIGTERM, end_ranks)
failure = 0
while ranks:
    pid, status = os.wait()
    del ranks[pid]
    if (code := os.waitstatus_to_exitcode(status)) and not failure:
        failure = code if code > 0 else 128 - code
        end_ranks()
sys.exit(failure)
