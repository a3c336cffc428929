#!/bin/sh
# Usage: scripts/require.sh [--command | --install] NEED...
# Checks that this machine meets each need, and prints the one command that installs whatever is missing.
#   --command   only print the command that installs these needs, met or not
#   --install   run the command; this takes root
set -eu

# need        apt                      dnf                      pacman
PACKAGES='
compiler      gcc,libc6-dev            gcc                      gcc
make          make                     make                     make
cmake         cmake                    cmake                    cmake
ninja         ninja-build              ninja-build              ninja
git           git                      git                      git
gdb           gdb                      gdb                      gdb
ccache        ccache                   ccache                   ccache
python        python3,python3-venv     python3                  python
libraries     pkg-config,libuv1-dev,libjansson-dev,libdeflate-dev,libpcre2-dev pkgconf,libuv-devel,jansson-devel,libdeflate-devel,pcre2-devel pkgconf,libuv,jansson,libdeflate,pcre2
libdw         libdw1                   elfutils-libs            libelf
sanitizers    gcc                      libasan,libubsan,libtsan,libasan-static,libubsan-static,libtsan-static gcc
fuzzer        clang,libclang-rt-dev    clang,compiler-rt        clang,compiler-rt
clang         clang                    clang                    clang
c++           g++                      gcc-c++                  gcc
dlib          libdlib-dev,libblas-dev,liblapack-dev,libjpeg-dev,pkg-config dlib-devel,pkgconf pkgconf
mingw         gcc-mingw-w64-x86-64     mingw64-gcc              mingw-w64-gcc
slurm         slurmd,slurmctld,slurm-client,munge,iproute2 slurm-slurmd,slurm-slurmctld,munge,iproute slurm-llnl,munge,iproute2
wine          wine,wine64              wine                     wine
curl          curl                     curl                     curl
mandoc        mandoc                   mandoc                   mandoc
shells        bash-completion,zsh,fish bash-completion,zsh,fish bash-completion,zsh,fish
'

# Usage: links PROGRAM COMPILER [FLAG...]
links() {
    program=$1
    shift
    output=$(mktemp)
    echo "$program" | "$@" -x c - -o "$output" && status=0 || status=1
    rm -f "$output"
    return $status
}

is_met() {
    case $1 in
    compiler) links 'int main(void) {}' "${CC:-cc}" ;;
    sanitizers) links 'int main(void) {}' "${CC:-cc}" -fsanitize=address,undefined &&
        links 'int main(void) {}' "${CC:-cc}" -fsanitize=thread ;;
    fuzzer) links 'int LLVMFuzzerTestOneInput(void) { return 0; }' "${CLANG:-clang}" -fsanitize=fuzzer,address ;;
    python) "${PYTHON:-python3}" -c 'import ensurepip, venv' ;;
    libraries) pkg-config --exists libuv jansson libdeflate libpcre2-8 ;;
    libdw) links 'int main(void) {}' "${CC:-cc}" -l:libdw.so.1 ;;
    dlib) pkg-config --exists dlib-1 ;;
    slurm) PATH=$PATH:/usr/sbin; for name in slurmd slurmctld sbatch munged ip; do command -v $name || return; done ;;
    shells) test -e /usr/share/bash-completion/bash_completion && command -v zsh && command -v fish ;;
    mingw) command -v x86_64-w64-mingw32-gcc ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

if command -v dnf >/dev/null; then
    column=3 install='dnf install -y'
elif command -v pacman >/dev/null; then
    column=4 install='pacman -S --needed --noconfirm'
else
    column=2 install='apt-get install -y --no-install-recommends'
fi

mode=check
case ${1:-} in --command | --install) mode=$1 && shift ;; esac

missing='' packages=''
for need in "$@"; do
    names=$(echo "$PACKAGES" | awk -v need="$need" -v column=$column '$1 == need { print $column }' | tr , ' ')
    if [ -z "$names" ]; then
        echo "$0: no package is listed for '$need'" >&2
        exit 2
    fi
    if [ "$mode" = --command ] || ! is_met "$need"; then
        missing="$missing $need"
        for name in $names; do
            case "$packages " in *" $name "*) ;; *) packages="$packages $name" ;; esac
        done
    fi
done
[ -n "$missing" ] || exit 0

case $mode in
--command) echo "sudo $install$packages" ;;
--install)
    [ $column != 2 ] || apt-get update -qq || true # one unreachable source need not stop us
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive $install $packages
    ;;
*)
    printf 'This machine lacks:%s. To install:\n\n    sudo %s%s\n\n' "$missing" "$install" "$packages" >&2
    exit 1
    ;;
esac
