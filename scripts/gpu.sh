#!/usr/bin/env bash
# Builds, checks and times the cuda platform on a machine that has a GPU, CUDA 13, CMake and PyTorch.
# It installs nothing. Each step may take a share of the time that is left, so the whole run ends
# within $TIME_LIMIT seconds (290). A step that fails stops no other.
#
# usage: gpu.sh [PATTERN]     builds, then runs only the steps whose names match this regex
# $BUILD is the build folder (build/gpu), $LOGS gets each step's output ($BUILD/logs), and $PYTHON
# has PyTorch, pytest and ml_dtypes (python3).
set -uo pipefail
cd "$(dirname "$0")/.." || exit

pattern=${1:-.}
build=$(realpath -m "${BUILD:-build/gpu}")
logs=${LOGS:-$build/logs}
python=$(command -v "${PYTHON:-python3}")
time_limit=${TIME_LIMIT:-290}
mkdir -p "$build" "$logs" && : >"$logs/summary" || exit

# run NAME PERCENT_OF_TIME_LEFT COMMAND...
run() {
    local name=$1 limit=$(((time_limit - SECONDS) * $2 / 100)) began=$SECONDS outcome=ok status
    if ((limit < 1)); then
        echo "No time was left. Run it again, or raise TIME_LIMIT." >"$logs/$name.log"
        (exit 124)
    else
        timeout --kill-after=2 "$limit" "${@:3}" &>"$logs/$name.log" </dev/null
    fi
    status=$?
    ((status == 0)) || outcome="FAILED with status $status"
    ((status == 124)) && outcome="FAILED to end in time"
    printf '%-24s %4d s  %s\n' "$name" $((SECONDS - began)) "$outcome" | tee -a "$logs/summary"
    return $status
}

step() { [[ ! $1 =~ $pattern ]] || run "$@"; }

finish() {
    local name
    awk '/FAILED/ { print $1 }' "$logs/summary" | while read -r name; do
        printf '\n== %s\n' "$name"
        [[ $name == time-* ]] || tail -n 8 "$logs/$name.log" | cut -c 1-200
    done
    awk '/^time-/ { print $1 }' "$logs/summary" | while read -r name; do
        tail -n 30 "$logs/$name.log" | cut -c 1-200
    done
    printf '\n== Summary, after %d s. The logs are in %s\n' $SECONDS "$logs"
    cat "$logs/summary"
    ! grep -q FAILED "$logs/summary"
    exit
}

# ---- Build, for this GPU alone. Another compiler's new warnings are no reason to stop. ----

capability=$(timeout 5 nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
    grep -m 1 -Ex '[0-9]+\.[0-9]' | tr -d .)
generator="Unix Makefiles" keep_going=-k
command -v ninja >/dev/null && generator=Ninja keep_going=-k0
run configure 100 cmake -S . -B "$build" -G "$generator" -DTILERUN_MINIMAL=ON \
    -DCMAKE_CUDA_ARCHITECTURES="${capability:-90}-real" -DPython_EXECUTABLE="$python" \
    -DCMAKE_C_FLAGS=-w -DCMAKE_CUDA_FLAGS=-w || finish
build() { run "$1" 100 cmake --build "$build" --parallel "$(nproc)" --target "${@:2}" -- "$keep_going"; }
step import-torch 50 "$python" -c 'import torch' & # which is slow the first time
build build tilerun_command paged_attention batched_gemm normalize_rows cuda_bench cuda_tests_on_gpu
build build-python tilerun_python
wait

# Should a kernel stall, the platform's own error must come before a step's limit.
export TILERUN_PLATFORM=cuda TILERUN_DEVICE_LIMIT_MS=10000 PYTHONPATH=$build/python PYTHONUNBUFFERED=1

if ! run device 15 "$build/bench/cuda_cells_tilerun" diamond --tasks 5 &&
    grep -q "no CUDA device" "$logs/device.log"; then
    finish
fi

# ---- Check, many at once ----

check() { step "$1" 30 "${@:2}" & }

# sanitize TOOL NAME COMMAND...: on few blocks and rounds, since an instrumented kernel is slow.
sanitize() {
    check "$1-$2" env TILERUN_THREADS=7 TILERUN_TEST_ROUNDS=1 TILERUN_TEST_NO_TRAP=1 \
        TILERUN_DEVICE_LIMIT_MS=40000 \
        compute-sanitizer --tool "$1" --error-exitcode 1 --print-limit 10 "${@:3}"
}

tests=$build/tests/test_cuda
check test-platform "${tests}_on_gpu"
check test-random "${tests}_random_on_gpu"
check test-attention "${tests}_attention_on_gpu"
check test-gemm "${tests}_gemm_on_gpu"
check test-profile tests/cuda/check_profile.sh "$build/bin/tilerun" "${tests}_profiled_on_gpu"
check test-torch "$python" -m pytest -q -p no:cacheprovider tests/cuda/with_torch.py
for example in paged_attention batched_gemm normalize_rows; do
    check "example-$example" "$build/examples/$example"
done
# Processes take turns on a GPU. Beside an instrumented kernel, each launch above would wait for one.
wait
sanitize memcheck platform "${tests}_on_gpu"
sanitize memcheck random "${tests}_random_on_gpu" '*_and_*'
sanitize memcheck attention "${tests}_attention_on_gpu"
sanitize memcheck gemm "${tests}_gemm_on_gpu"
for tool in racecheck synccheck; do
    sanitize $tool example "$build/examples/normalize_rows"
    sanitize $tool cells "$build/bench/cuda_cells_tilerun" random --tasks 500 --repetitions 1
done
wait

# ---- Time, one at a time ----

step time-attention 40 "$python" bench/cuda/attention.py "$build"
step time-tasks 100 "$python" bench/cuda/tasks.py "$build" --rounds 1
finish
