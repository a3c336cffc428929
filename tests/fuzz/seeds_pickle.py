"""Writes pickles shaped like PyTorch's, without needing it, into the folder given."""

import io
import pickle
import sys
from collections import OrderedDict
from pathlib import Path


class FloatStorage:
    def __init__(self, key):
        self.key = key


class Tensor:
    def __init__(self, key):
        self.key = key

    def __reduce__(self):
        return Tensor, (FloatStorage(self.key), 0, (4,), (1,), False, OrderedDict())


class Module:
    def __init__(self):
        self._parameters = OrderedDict(weight=Tensor("0"), bias=Tensor("1"))


def checkpoint(protocol, *legacy_items):
    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, FloatStorage):
                return ("storage", FloatStorage, value.key, "cpu", 4, *legacy_items)
            return None

    state = {"model": Module(), "param_groups": [(Tensor("1"), 1.5, 2**70, {1}, frozenset("a"), b"x")]}
    state["self"] = state
    Pickler(buffer := io.BytesIO(), protocol).dump(state)
    return buffer.getvalue()


if __name__ == "__main__":
    for number in range(1, 6):
        Path(sys.argv[1], f"protocol{number}").write_bytes(checkpoint(number))
    Path(sys.argv[1], "protocol0").write_bytes(pickle.dumps({"a": [1, 2.5, (2**70, "b")]}, 0))
