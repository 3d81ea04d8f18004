#!/usr/bin/env bash
# Has Spin search every interleaving of a model. Then plants each fault that the model names with
# PLANT_, and demands that Spin finds it.
# usage: check.sh MODEL.pml [-DNAME=VALUE]...
set -euo pipefail
model=$(realpath "$1")
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

search() {
    spin -a "$@" "$model"
    cc "$optimise" -w -DSAFETY -DNOFAIR -DCOLLAPSE pan.c -o pan
    ./pan -n -m1000000 >log
}

optimise=-O1
search "$@"
if ! grep -q 'errors: 0' log || grep -qE 'depth too small|Search not completed' log; then
    cat log
    exit 1
fi
grep 'states, stored' log

optimise=-O0
for fault in $(grep -o 'PLANT_[A-Z_]*' "$model" | sort -u); do
    search "$@" "-D$fault"
    echo "$fault: $(grep '^pan:1:' log || echo not found)"
    grep -q 'errors: 1' log
done
