"""Usage: repack_wheel.py WHEEL. Writes its files beside it as a zip for Windows or a tarball for Linux, for
those who would rather not use pip."""

import io
import re
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path


def files(wheel: zipfile.ZipFile, licences: str) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    """Each file that a prefix holds, with its place there."""
    places = {r"\.data/scripts/": "bin/", r"\.data/data/": "", r"\.dist-info/licenses/": licences}
    for entry in wheel.infolist():
        for pattern, place in places.items():
            if not entry.is_dir() and (match := re.search(pattern, entry.filename)):
                yield place + entry.filename[match.end() :], entry


def write_zip(wheel: zipfile.ZipFile, target: Path) -> None:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for place, entry in files(wheel, licences=""):
            archive.writestr(f"trainguard/{place}", wheel.read(entry))


def write_tarball(wheel: zipfile.ZipFile, target: Path) -> None:
    with tarfile.open(target, "w:gz") as archive:
        for place, entry in files(wheel, licences="share/doc/trainguard/"):
            member = tarfile.TarInfo(f"trainguard/{place}")
            member.size = entry.file_size
            member.mode = 0o755 if place.startswith("bin/") else 0o644
            member.mtime = int(datetime(*entry.date_time, tzinfo=timezone.utc).timestamp())
            archive.addfile(member, io.BytesIO(wheel.read(entry)))


def main(path: Path) -> None:
    version = path.name.split("-")[1]
    with zipfile.ZipFile(path) as wheel:
        if path.stem.endswith("win_amd64"):
            target = path.with_name(f"trainguard-{version}-windows-x64.zip")
            write_zip(wheel, target)
        else:
            architecture = path.stem.rsplit("manylinux", 1)[1].lstrip("0123456789_")
            target = path.with_name(f"trainguard-{version}-linux-{architecture}.tar.gz")
            write_tarball(wheel, target)
    print(path, target, sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
