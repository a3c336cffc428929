"""Writes small checkpoints, zipped and legacy, into the folder given."""

import io
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

from seeds_pickle import checkpoint


class Stream(io.BytesIO):
    """Unseekable, so that sizes go in descriptors, as PyTorch's do."""

    def seek(self, *_):
        raise OSError


folder = Path(sys.argv[1])
records = {
    "data.pkl": checkpoint(2),
    "byteorder": b"big",
    "data/0": b"\xff" * 16,
    "data/1": bytes(16),
    "version": b"3",
}
for limit in (zipfile.ZIP64_LIMIT, 0):
    zipfile.ZIP64_LIMIT = limit
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        for buffer in (io.BytesIO(), Stream()):
            with zipfile.ZipFile(buffer, "w", method) as archive:
                for name, content in records.items():
                    archive.writestr(f"a/{name}", content)
            (folder / f"{limit}-{method}-{type(buffer).__name__}").write_bytes(buffer.getvalue())

head = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}))
storages = pickle.dumps(["0", "1"], 2) + ((4).to_bytes(8, "little") + bytes(16)) * 2
(folder / "legacy").write_bytes(head + checkpoint(2, None) + storages)
shutil.copy(Path(__file__).parent.parent / "fixtures" / "torchscript.pt", folder)
