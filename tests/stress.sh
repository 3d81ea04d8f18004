#!/usr/bin/env bash
# Runs the random programs on new seeds until the time is up, in each build in turn: on every
# platform, with 1 to 64 workers. It stops at the first failure, and prints the command that repeats it.
# usage: stress.sh MINUTES BUILD...      (TILERUN_TEST_SEED picks the first seed)
set -uo pipefail
end=$((SECONDS + $1 * 60)) builds=("${@:2}")
seed=${TILERUN_TEST_SEED:-$(date +%s)000000000} first_seed=$seed runs=0
seeds_per_run=1000000 # more than any test has rounds
# These choose their own platforms and workers.
mapfile -t others < <(cd "$(dirname "$0")" && grep -l run_rounds test_*.c | sed 's/\.c$//' |
    grep -v '^test_random_programs$')

try() {
    local command=("TILERUN_TEST_SEED=$seed" "$@") output
    if ! output=$(timeout 900 env "${command[@]}" 2>&1); then
        printf '%s\nfailed: %s\n' "$output" "${command[*]}"
        exit 1
    fi
    seed=$((seed + seeds_per_run)) runs=$((runs + 1))
}

for ((turn = 0; SECONDS < end; turn++)); do
    for build in "${builds[@]}"; do
        try "TILERUN_THREADS=$((1 + turn * 27 % 64))" "$build/tests/test_random_programs"
        try "TILERUN_THREADS=$((1 + turn % 4))" "$build/tests/test_random_programs"
        ((turn % 2)) && chip=a5sim || chip=a2a3sim
        try "TILERUN_PLATFORM=$chip" "$build/tests/test_random_programs"
        try "$build/tests/${others[turn % ${#others[@]}]}"
    done
done
echo "$runs runs passed, with seeds from $first_seed, in $turn turns"
