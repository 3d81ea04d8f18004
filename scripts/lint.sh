#!/usr/bin/env bash
# Runs every linter, so that one run shows all findings, and fails if any did.
# usage: lint.sh CONFIGURED_BUILD JOBS | lint.sh --format      ($VENV has ruff and mypy)
set -uo pipefail

find_files() { find include src python interop tests examples bench scripts -type f -regextype egrep -regex ".*\.($1)"; }
mapfile -t c_and_cpp < <(find_files 'c|h|cpp|hpp|cu|cuh')

if [[ $1 == --format ]]; then
    clang-format -i "${c_and_cpp[@]}" && "$VENV/bin/ruff" format
    exit
fi

build=$1 jobs=$2 failed=()

# A file that the build does not compile, as in tests/install, borrows a neighbour's flags.
tidy() {
    xargs -r -n 1 -P "$jobs" clang-tidy --quiet -p "$build" --extra-arg="-I$PWD/include" "$@" 2>&1 |
        sed '/ generated\.$/d'
}

"$VENV/bin/python" scripts/layers.py || failed+=(layers)
clang-format --dry-run --Werror "${c_and_cpp[@]}" || failed+=(clang-format)
"$VENV/bin/ruff" format --check --quiet || failed+=("ruff format")
"$VENV/bin/ruff" check --quiet || failed+=("ruff check")
find_files py | grep -v '^tests/' | xargs "$VENV/bin/mypy" || failed+=(mypy)
find_files 'c|cpp' | tidy || failed+=(clang-tidy)
echo src/tile/math/elementwise.c | tidy --extra-arg=-DTILERUN_MINIMAL ||
    failed+=("clang-tidy (minimal build)")

if ((${#failed[@]})); then
    printf 'lint: %s failed\n' "${failed[@]}" >&2
    exit 1
fi
