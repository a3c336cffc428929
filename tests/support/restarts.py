"""What the tests of restarts share: jobs on jobs/bare_loop.py, which start in a moment."""

import os
import sys
import textwrap
from pathlib import Path

from support import JOBS, trainguard


def write_job(source):
    imports = f"import os, pickle, shutil, subprocess, sys, time\nsys.path.append({str(JOBS)!r})\n"
    imports += "from pathlib import Path\nfrom bare_loop import *\n"
    Path("job.py").write_text(imports + textwrap.dedent(source))
    return [sys.executable, os.path.abspath("job.py")]


def run(job, *options, expect=0, **more):
    done = trainguard("run", *options, "--", *job, **more)
    assert (done.returncode == 0) == (expect == 0) and "goes on without" not in done.stderr, done.stderr
    return done
