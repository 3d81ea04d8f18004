"""Measures tilerun's cost per task beside its peers, and prints Markdown tables."""

import argparse
import math
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from contenders import (
    OPENMP_GCC,
    REPLAYING_PEERS,
    SUBMITTING_PEERS,
    TASKFLOW_REPLAY,
    TILERUN,
    TILERUN_QUEUED,
    TILERUN_REPLAY,
    Contender,
)
from measure import USEFUL_EFFICIENCY, Bench, Job, Result, RunnerError

GRAPHS = ("independent", "chain", "stencil", "cholesky", "random")
LAYOUTS = {
    "wrap": "a tensor each",
    "slices": "slices",
    "tiles": "2 x 32-byte tiles",
    "wide-tiles": "2 x 64-byte tiles",
}
DIAMOND_TASKS = 5


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    sys.stdout.flush()


def print_line_transfers(samples: Sequence[float]) -> None:
    if samples:
        middle, spread = statistics.median(samples), f"{min(samples):.0f} to {max(samples):.0f}"
        print(f"\nA cache line crossed between cores in {middle:.0f} ns meanwhile ({spread}).")


def figure(ns: float) -> str:
    if math.isinf(ns):
        return "out of range"
    return f"{ns:,.1f}" if ns < 100 else f"{ns:,.0f}"


def verdict(ours: float, theirs: float, target: float) -> str:
    if math.isinf(theirs):
        return "nothing to compare with"
    return f"{ours / theirs:.2f} {'met' if ours <= target * theirs else '**missed**'}"


def shares(result: Result) -> str:
    total = sum(result.worker_calls)
    return " / ".join(f"{calls / total:.0%}" for calls in result.worker_calls)


def compare_on_graphs(
    bench: Bench,
    graphs: Sequence[str],
    title: str,
    contenders: Sequence[Contender],
    *,
    rivals: Sequence[Contender],
    ratio_name: str,
    divisor: int,
) -> None:
    """The first contender must cost at most 1/divisor of the best of `rivals`."""
    present = [contender for contender in contenders if bench.has(contender)]
    ours, jobs = contenders[0], [Job(graph) for graph in graphs]
    results = {}
    for job in jobs:
        results.update(bench.race([(contender, job) for contender in present]))

    def ratio(job: Job) -> str:
        best = min((results[c, job].ns for c in rivals if c in present), default=math.inf)
        return verdict(results[ours, job].ns, best, 1 / divisor)

    rows = [[c.name, *(figure(results[c, job].ns) for job in jobs)] for c in present]
    rows.append(["Sequential twin", *(figure(results[ours, job].twin_ns) for job in jobs)])
    rows.append([f"tilerun / {ratio_name}; target 1/{divisor}", *map(ratio, jobs)])
    rows.append(["tilerun's tasks by worker", *(shares(results[ours, job]) for job in jobs)])
    print_table(title, ["ns a task", *graphs], rows)
    print_table(
        f"{title}: the peers' best settings",
        ["Graph", "Setting"],
        [
            [job.graph, f"`{results[c, job].setting}`"]
            for c in present
            for job in jobs
            if len(c.settings) > 1
        ],
    )


def submit_section(bench: Bench, graphs: Sequence[str]) -> None:
    compare_on_graphs(
        bench,
        graphs,
        "Cost per task",
        [TILERUN, TILERUN_QUEUED, *SUBMITTING_PEERS],
        rivals=SUBMITTING_PEERS,
        ratio_name="best peer",
        divisor=4,
    )


def replay_section(bench: Bench, graphs: Sequence[str]) -> None:
    compare_on_graphs(
        bench,
        graphs,
        "Replay",
        [TILERUN_REPLAY, *REPLAYING_PEERS],
        rivals=[TASKFLOW_REPLAY],
        ratio_name="Taskflow",
        divisor=3,
    )


def layout_section(bench: Bench, graphs: Sequence[str]) -> None:
    rows = []
    for graph in graphs:
        jobs = [Job(graph, layout, scale) for scale in (1, 100) for layout in LAYOUTS]
        results = bench.race([(TILERUN, job) for job in jobs])
        base = results[TILERUN, jobs[0]]
        for (_, job), result in results.items():
            # What the twin loses on the same cells is the cost of their cache misses.
            misses = max(result.twin_ns - base.twin_ns, 0)
            ratio = "" if result is base else verdict(result.ns - misses, base.ns, 1.5)
            cells = [graph, LAYOUTS[job.layout], f"{job.scale}x"]
            rows.append([*cells, figure(result.ns), figure(misses), ratio, shares(result)])
    header = ["Graph", "Cells", "How many", "ns a task", "Of which cache misses"]
    header += ["The rest / first row; target 1.5", "Tasks by worker"]
    print_table("Views of one tensor, and more cells", header, rows)


def smallest_section(bench: Bench, _graphs: Sequence[str]) -> None:
    peers = [peer for peer in SUBMITTING_PEERS if bench.has(peer)]
    results = bench.smallest_useful_tasks([TILERUN, *peers])
    ours = results[TILERUN]
    best = min((results[peer].twin_ns for peer in peers), default=math.inf)
    rows = [[TILERUN.name, figure(ours.twin_ns), f"tasks by worker: {shares(ours)}"]]
    rows += [[p.name, figure(results[p].twin_ns), f"`{results[p].setting}`"] for p in peers]
    rows.append(["tilerun / best peer; target 1/4", verdict(ours.twin_ns, best, 1 / 4), ""])
    title = f"Smallest useful task ({USEFUL_EFFICIENCY:.0%} of ideal throughput on the stencil)"
    print_table(title, ["Runtime", "ns", "Notes"], rows)


def diamond_section(bench: Bench, _graphs: Sequence[str]) -> None:
    job = Job("diamond")
    results = bench.race([(c, job) for c in (TILERUN, OPENMP_GCC) if bench.has(c)])
    ours, theirs = results[TILERUN, job], results.get((OPENMP_GCC, job))
    rows = [[TILERUN.name, figure(ours.ns * DIAMOND_TASKS), f"tasks by worker: {shares(ours)}"]]
    if theirs:
        rows.append([OPENMP_GCC.name, figure(theirs.ns * DIAMOND_TASKS), f"`{theirs.setting}`"])
        rows.append(["tilerun / GCC; target 1", verdict(ours.ns, theirs.ns, 1), ""])
    print_table("A 5-task graph, submit to return", ["Runtime", "ns a graph", "Notes"], rows)


SECTIONS = {
    "submit": submit_section,
    "layouts": layout_section,
    "smallest": smallest_section,
    "replay": replay_section,
    "diamond": diamond_section,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder built with -DTILERUN_BENCH=ON")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="tables")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each runner (5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    try:
        bench = Bench(options.build, options.rounds)
        print(f"## Tasks\n\n{bench.threads} threads; medians of {bench.rounds} interleaved rounds.")
        for peer in (*SUBMITTING_PEERS, *REPLAYING_PEERS):
            if not bench.has(peer):
                print(f"\n**Missing, so in no ratio below: {peer.name}.** It needs {peer.needs}.")
        for name in options.only:
            SECTIONS[name](bench, options.graphs)
            print_line_transfers(bench.line_transfers_ns)
            bench.line_transfers_ns.clear()
    except (RunnerError, FileNotFoundError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
