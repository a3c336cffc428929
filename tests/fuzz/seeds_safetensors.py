"""Writes a safetensors file, and its header alone, into the folder given."""

import json
import sys
from pathlib import Path

tensors = {
    "__metadata__": {"format": "pt"},
    "a": {"dtype": "F16", "shape": [2, 4], "data_offsets": [0, 16]},
    "b": {"dtype": "F32", "shape": [4], "data_offsets": [16, 32]},
    "c": {"dtype": "U8", "shape": [0], "data_offsets": [32, 32]},
}
header = json.dumps(tensors).encode()
Path(sys.argv[1], "header").write_bytes(header)
Path(sys.argv[1], "file").write_bytes(len(header).to_bytes(8, "little") + header + bytes(32))
