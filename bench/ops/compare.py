"""Times tilerun's ops beside PyTorch's on the same cores, and prints Markdown tables."""

import argparse
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

# Libraries read these as they load, and these settings slow the peer down.
for variable in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[variable]

import torch  # noqa: E402
from native import Native  # noqa: E402
from workloads import OTHER_SHAPES, WITH_TARGETS, Contest, Run, Workload  # noqa: E402

TARGET_RATIO = 2.0
FLOOR_SHARE = 0.8  # of the floor's speed; enough where the ratio would mean beating the floor
PAUSE_SECONDS = 0.03  # for the previous contender's threads to stop spinning
OURS, FLOOR = "tilerun", "floor"
HEADER = (
    "Workload",
    "tilerun, ms",
    "PyTorch, ms",
    "Ratio",
    "Target",
    "Floor, ms",
    "Workers' shares",
    "PyTorch otherwise, ms",
)


def check(name: str, run: Run, contest: Contest) -> None:
    expected = contest.expected
    error = float((run().reshape(expected.shape) - expected).abs().max() / expected.abs().max())
    if not error <= contest.tolerance:
        sys.exit(f"{name} is wrong: relative error {error:.2g}, allowed {contest.tolerance:.2g}")


def time_warm(run: Run) -> float:
    time.sleep(PAUSE_SECONDS)
    run()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def median_times(contest: Contest, rounds: int) -> dict[str, float]:
    """Milliseconds by contender. They take turns, so that they share the machine's moods."""
    runs = {OURS: contest.ours, **contest.peers, **contest.others}
    for name, run in runs.items():
        check(name, run, contest)
    samples = defaultdict(list)
    for _ in range(rounds):
        for name, run in runs.items():
            samples[name].append(time_warm(run))
        time.sleep(PAUSE_SECONDS)
        samples[FLOOR].append(min(contest.floor(), contest.floor()))
    return {name: 1e3 * statistics.median(seconds) for name, seconds in samples.items()}


def verdict(ours: float, peer: float, floor: float) -> str:
    if peer / TARGET_RATIO < floor:
        return (
            f"{FLOOR_SHARE:.0%} of floor, {'met' if floor >= FLOOR_SHARE * ours else '**missed**'}"
        )
    return f"{TARGET_RATIO:g}x, {'met' if peer >= TARGET_RATIO * ours else '**missed**'}"


def measure(native: Native, workload: Workload, rounds: int) -> list[str]:
    contest = workload.prepare(native)
    before = native.worker_calls()
    times = median_times(contest, rounds)
    calls = [now - then for now, then in zip(native.worker_calls(), before, strict=True)]
    ours, floor = times.pop(OURS), times.pop(FLOOR)
    best = min(contest.peers, key=lambda name: times[name])
    peer = times.pop(best)
    return [
        str(workload),
        f"{ours:.2f}",
        f"{peer:.2f} ({best})",
        f"{peer / ours:.2f}x",
        verdict(ours, peer, floor) if workload in WITH_TARGETS else "none",
        f"{floor:.2f}",
        " / ".join(f"{count / sum(calls):.0%}" for count in calls),
        "; ".join(f"{ms:.2f} ({name})" for name, ms in times.items()),
    ]


def print_row(cells: Sequence[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder made with -DTILERUN_BENCH=ON")
    parser.add_argument("--shapes", choices=("targets", "others", "all"), default="all")
    parser.add_argument("--match", default="", help="only workloads with this in their name")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    try:
        native = Native(arguments.build)
    except OSError as error:
        parser.error(f"{error}; build with -DTILERUN_BENCH=ON")

    torch.manual_seed(1)
    torch.set_num_threads(native.threads)
    print(f"\n### Ops beside PyTorch {torch.__version__}, {native.threads} threads\n")
    print_row(HEADER)
    print_row(["---"] * len(HEADER))
    shapes = {"targets": WITH_TARGETS, "others": OTHER_SHAPES, "all": WITH_TARGETS + OTHER_SHAPES}
    with torch.inference_mode():
        for workload in shapes[arguments.shapes]:
            if arguments.match in str(workload):
                print_row(measure(native, workload, arguments.rounds))
    native.close()


if __name__ == "__main__":
    main()
