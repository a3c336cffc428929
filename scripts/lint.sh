#!/bin/bash
# Usage: scripts/lint.sh BUILD | --fix
# Runs every linter over the whole tree, and fails at the end if any did. BUILD is a build folder with the
# tests in it. --fix only formats. `make lint` and `make format` put the pinned versions on the PATH.
set -uo pipefail
build=${1:?usage: scripts/lint.sh BUILD | --fix}
cd "$(dirname "$0")/.." || exit

for tool in clang-format clang-tidy; do
    if [[ $($tool --version) != *"version 14."* ]]; then
        echo "Other versions of $tool disagree with ours. To install it: pip install '$tool==14.*'" >&2
        exit 1
    fi
done

c_files() {
    find . -path ./build -prune -o -regextype egrep -regex '\./(src|include|tests|bench|examples)/.*' "$@" -print0
}

if [ "$build" = --fix ]; then
    c_files \( -name '*.[ch]' -o -name '*.cpp' \) | xargs -0 clang-format -i && ruff check --fix-only --quiet && ruff format
    exit
fi

# PyPI's clang-tidy 14 comes without the compiler's own headers, such as stddef.h.
headers=$("${CLANG:-clang}" -print-resource-dir) || exit

# With its default of 225,000 steps for a function, the analyzer takes four times as long.
options=(-resource-dir="$headers" -Xclang -analyzer-config -Xclang max-nodes=50000)

tidy() {
    xargs -0 -r -P "$(nproc)" -I FILE clang-tidy --quiet "${options[@]/#/--extra-arg=}" FILE "$@" 2>&1 |
        sed '/ warnings\? generated\.$/d'
}

failed=()
c_files \( -name '*.[ch]' -o -name '*.cpp' \) | xargs -0 clang-format --dry-run --Werror || failed+=(clang-format)
python scripts/check_layers.py "$build" || failed+=(layers)
ruff check --quiet || failed+=("ruff check")
ruff format --quiet --diff || failed+=("ruff format")
python scripts/check_imports.py || failed+=("Python's imports")
mypy --strict --no-error-summary --no-site-packages python || failed+=(mypy)
mypy --strict --no-error-summary --no-site-packages --platform win32 python || failed+=("mypy for Windows")
c_files -name '*.c' ! -path '*/windows/*' | tidy -p "$build" || failed+=(clang-tidy)
if scripts/require.sh mingw; then
    c_files -name '*.c' -path '*/windows/*' | tidy -- --target=x86_64-w64-mingw32 -std=c11 -Isrc \
        -D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN ||
        failed+=("clang-tidy for Windows")
else
    echo "Without it, clang-tidy leaves out the Windows code." >&2
fi

PATH=$PATH:build/actionlint/bin
if ! command -v actionlint >/dev/null && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/build/actionlint" --override-channels -c conda-forge actionlint
fi
if command -v actionlint >/dev/null || [ -n "${CI:-}" ]; then
    actionlint .github/workflows/*.yml || failed+=(actionlint)
else
    echo "Without actionlint or micromamba, the GitHub workflow is not checked." >&2
fi

if [ ${#failed[@]} -gt 0 ]; then
    printf 'failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
