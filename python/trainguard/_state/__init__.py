"""Get and set the parts of a training's state. This package works without a supervisor."""
