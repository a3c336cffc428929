#!/bin/bash
# Usage: scripts/dist.sh [FOLDER]
# Writes a wheel and a tarball that need only glibc 2.17, and a source archive, into FOLDER (dist).
# `make dist` puts requirements/dist.txt on the PATH. The compiler comes from conda-forge, through micromamba.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
out=$(realpath -m "${1:-$root/dist}")
cd "$root"
toolchain=$root/build/toolchain
build=build/portable

if [ "$(uname -m)" != x86_64 ]; then
    echo "The portable build is for x86_64 only. For this machine alone: pip wheel . -w dist" >&2
    exit 1
fi
if [ ! -f "$toolchain/ready" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "The compiler for glibc 2.17 comes from conda-forge. Install micromamba: https://mamba.readthedocs.io" >&2
        exit 1
    fi
    echo "Installing a compiler for glibc 2.17 into build/toolchain (once, 550 MB)."
    micromamba create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
        gcc_linux-64=13 sysroot_linux-64=2.17 patchelf
    # It would make everything that it links look for libraries in its own folder.
    sed -i 's/%{!static:-rpath [^}]*}//' "$toolchain"/lib/gcc/*/*/specs
    touch "$toolchain/ready"
fi

mkdir -p "$out"
rm -rf $build/wheel "$out"/trainguard-*linux*
# Without isolation, since a new environment each time would also mean a new build each time.
CC=$toolchain/bin/x86_64-conda-linux-gnu-gcc TG_BUNDLE=ON python -m build --no-isolation --wheel \
    --outdir $build/wheel -C build-dir=$build/cmake -C cmake.define.TG_WERROR=ON \
    -C cmake.define.CMAKE_INSTALL_MESSAGE=NEVER
# This refuses a wheel that needs a newer glibc.
PATH=$PATH:$toolchain/bin python -m auditwheel repair --plat manylinux2014_x86_64 --only-plat --wheel-dir "$out" \
    $build/wheel/*.whl
python scripts/repack_wheel.py "$out"/trainguard-*manylinux*.whl
python -m build --no-isolation --sdist --outdir "$out"
