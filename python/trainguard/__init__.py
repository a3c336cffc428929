"""trainguard's layer inside the job. `trainguard run` loads it. A hand-written loop can use `Run`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from trainguard._run import Run

__all__ = ["Run"]


def __getattr__(name: str) -> object:
    """Every Python of a job imports this package as it starts, and `Run` imports PyTorch."""
    if name != "Run":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from trainguard._run import Run

    return Run
