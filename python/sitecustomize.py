"""Python imports this at start-up, because the supervisor put its folder first on PYTHONPATH.

Any Python in the job's tree reads it, however old, so it keeps to syntax that they all know.
"""

import os
import sys

_is_standby = os.environ.get("TRAINGUARD_CHANNEL") == "standby"
try:
    if sys.version_info >= (3, 9):  # noqa: UP036
        from trainguard import _bootstrap

        _bootstrap.start(attach=not _is_standby)
        _bootstrap.run_hidden_sitecustomize(os.path.dirname(__file__))
        if _is_standby:
            from trainguard.standby import reveal

            reveal.stand_by()
            _is_standby = False
            _bootstrap.share_folder()
finally:
    if _is_standby:  # whatever went wrong, it must not run the script beside the attempt that does
        os._exit(1)
