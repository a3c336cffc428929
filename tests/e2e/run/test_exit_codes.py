"""The layer knows the code that a script has ended with, before Python's shutdown can hang."""

import json
import subprocess
import sys

from support import JOBS, endings, trainguard
from support.probe import every_python

UNSEEN = -(2**31)


@every_python
def test_the_reported_code_is_the_real_one_or_is_called_unseen(python):
    done = trainguard("run", "--", sys.executable, JOBS / "exit_codes.py", python)
    assert done.stdout.startswith("{"), done.stderr
    results = json.loads(done.stdout)
    others = {name: reported for name, (reported, real) in results.items() if reported != [real]}
    makes_instances = subprocess.call([python, "-c", "import sys; sys.exit(sys.version_info < (3, 12))"]) == 0
    hidden = ["Py_Exit (file)"] if makes_instances else ["Py_Exit (file)", "raised in C (file)"]
    assert others == {name: [UNSEEN] for name in hidden}
    assert {real for _, real in results.values()} == {0, 1, *range(3, 15)} - {8, 10}


def test_a_script_that_raises_system_exit_and_then_hangs_has_failed():
    job = "import threading; threading.Thread(target=threading.Event().wait).start(); raise SystemExit(3)"
    assert trainguard("run", "--hang-after", 1, "--", sys.executable, "-c", job).returncode == 3
    assert endings() == ["crash"]
