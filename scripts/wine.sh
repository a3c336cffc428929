#!/bin/bash
# Usage: scripts/wine.sh --set-up | PROGRAM [ARGUMENT...]
# Runs a Windows program under Wine, with a real Windows Python on the PATH: scripts/wine.sh python -m pytest
# --set-up makes the Wine prefix and that Python in TG_WINE (build/wine). It takes micromamba and a pip.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
home=$(realpath -m "${TG_WINE:-$root/build/wine}")
python_version=3.12

export WINEPREFIX=$home/prefix WINEDEBUG=${WINEDEBUG:--all} LC_ALL=C.UTF-8
export WINEPATH="Z:$home/python;Z:$home/python/Scripts;Z:$home/python/Library/bin"
# Wine 8 aborts in the WMI query of Python's `platform`, and its C runtime lacks functions that NumPy calls.
export WINEDLLOVERRIDES='wbemprox=d;winedbg.exe=d;winemenubuilder.exe=d;mscoree=d;mshtml=d;ucrtbase=n,b'
# With its C++ runtime, a MemoryError inside torch.save becomes an access violation.
WINEDLLOVERRIDES+=';vcruntime140,vcruntime140_1,msvcp140=n,b'
export KMP_AFFINITY=disabled # the OpenMP in PyTorch asks for the NUMA layout, and aborts when Wine cannot say
unset DISPLAY WAYLAND_DISPLAY
unset PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE # each write to a pipe, and each import, is slow enough as it is

# Debian's Wine has no preloader, so Linux may put a new process's heap on the page that Windows keeps at 0x7ffe0000.
# That process then fails to start, with error 1359. A fixed layout prevents it, where a container allows one.
if setarch --addr-no-randomize true 2>/dev/null; then
    wine() { setarch --addr-no-randomize wine "$@"; }
fi

set_up() {
    "$root/scripts/require.sh" wine mingw
    if ! command -v micromamba >/dev/null; then
        echo "The Windows Python comes from conda-forge. Install micromamba: https://mamba.readthedocs.io" >&2
        exit 1
    fi
    mkdir -p "$home"
    if [ ! -f "$home/prefix.made" ]; then
        { wine wineboot --init && wine winecfg -v win10 && wineserver --wait; } >"$home/prefix.log" 2>&1 ||
            { cat "$home/prefix.log" >&2 && exit 1; }
        touch "$home/prefix.made"
    fi
    # With no display, only this driver lets a program make a window, which is how it hears of a shutdown.
    "$0" reg add 'HKCU\Software\Wine\Drivers' /v Graphics /d null /f </dev/null >/dev/null
    # Wine 8 lacks the DLL that gives programs in Rust, such as safetensors, their random numbers.
    local library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
    if [ ! -f "$library" ]; then
        echo 'EXPORTS ProcessPrng = advapi32.SystemFunction036' >"$home/random.def"
        x86_64-w64-mingw32-gcc -shared -o "$library" "$home/random.def"
    fi
    if [ ! -f "$home/python/python.exe" ]; then
        CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --prefix "$home/python" --platform win-64 \
            --override-channels --channel conda-forge python=$python_version vc14_runtime
        rm -rf "${home:?}/python/lib" # where micromamba puts pip when it runs on Linux
    fi
    "${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --root-user-action ignore --upgrade \
        --no-deps --no-compile --target "$home/python/Lib/site-packages" --platform win_amd64 \
        --python-version $python_version --constraint "$root/requirements/constraints.txt" \
        --only-binary :all: --requirement "$root/requirements/wine.txt"
    cp "$root/scripts/wine_gaps.py" "$home/python/Lib/site-packages"
    echo 'import wine_gaps' >"$home/python/Lib/site-packages/wine_gaps.pth"
    # Leaves bytecode for the modules that jobs use, which is a tenth of what is installed.
    YOLO_OFFLINE=true "$0" python -c 'import numpy, psutil, pytest, safetensors.torch, torch, tqdm, xdist.plugin
import pdb, polars, torch._dynamo, torchvision, ultralytics.models.yolo' </dev/null
}

if [ "${1:?usage: scripts/wine.sh --set-up | PROGRAM [ARGUMENT...]}" = --set-up ]; then
    set_up
    exit
fi
if [ ! -f "$home/prefix.made" ]; then
    echo "There is no Wine prefix in $home. To make it: scripts/wine.sh --set-up" >&2
    exit 1
fi
# Wine's own processes would otherwise start with each command, and hold its output open after it has ended.
if wineserver --persistent=20 2>/dev/null; then
    wine cmd /c exit </dev/null >/dev/null 2>&1
fi
# Python cannot start when a standard stream is a Linux file, so each goes through a pipe.
{ wine "$@" 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat
