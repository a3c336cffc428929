"""Python imports this at start-up, because the supervisor put its folder first on PYTHONPATH.

Any Python in the job's tree reads it, however old, so it keeps to syntax that they all know.
"""

import os
import sys

if sys.version_info >= (3, 9):  # noqa: UP036
    from trainguard import _bootstrap

    _bootstrap.start()
    _bootstrap.run_hidden_sitecustomize(os.path.dirname(__file__))
