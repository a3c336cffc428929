"""Usage: zip_wheel.py FOLDER. Repacks its Windows wheels as zips, for those who would rather not use pip."""

import re
import sys
import zipfile
from pathlib import Path

PLACES = {r"\.data/scripts/": "bin/", r"\.data/data/": "", r"\.dist-info/licenses/": ""}

for path in Path(sys.argv[1]).glob("trainguard-*-win_amd64.whl"):
    target = path.with_name(f"trainguard-{path.name.split('-')[1]}-windows-x64.zip")
    with zipfile.ZipFile(path) as wheel, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in wheel.namelist():
            for pattern, place in PLACES.items():
                if match := re.search(pattern, name):
                    archive.writestr(f"trainguard/{place}{name[match.end() :]}", wheel.read(name))
    print(path, target, sep="\n")
