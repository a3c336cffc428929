"""Python imports this at start-up, because the supervisor put its folder first on PYTHONPATH.

Any Python in the job's tree reads it, however old, so it keeps to syntax that they all know.
"""

import os
import sys

_is_supported = sys.version_info >= (3, 9)
_is_standby = os.environ.get("TRAINGUARD_CHANNEL") == "standby"
try:
    if _is_supported:
        from trainguard import _bootstrap

        _bootstrap.start(attach=not _is_standby)

    # Import the sitecustomize that Python would have found without ours.
    _ours, _folder = sys.modules.pop("sitecustomize"), os.path.dirname(__file__)
    _places = [_at for _at, _entry in enumerate(sys.path) if _entry == _folder]
    sys.path[:] = [_entry for _entry in sys.path if _entry != _folder]
    try:
        __import__("sitecustomize")
    except ImportError as _error:
        if getattr(_error, "name", "sitecustomize") != "sitecustomize":  # Python 2 does not name the module
            raise
    finally:
        sys.modules.setdefault("sitecustomize", _ours)
        for _at in _places:
            sys.path.insert(_at, _folder)

    if _is_supported and _is_standby:
        from trainguard.standby import reveal

        reveal.stand_by()
        _is_standby = False
        _bootstrap.share_folder()
finally:
    if _is_standby:  # whatever went wrong, it must not run the script beside the attempt that does
        os._exit(1)
