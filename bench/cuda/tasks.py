"""Times the five task graphs on the cuda platform beside CUDA Graphs, and prints a table."""

import argparse
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path

TARGETS = {"chain": 2, "independent": 10, "stencil": 10, "cholesky": 10, "random": 10}
WIRINGS = ("", "programmatic", "line", "line programmatic", "waves")
TRIAL_TASKS = 10_000  # for choosing the peer's wiring
TRIAL_SECONDS, FULL_SECONDS = 5, 20
HEADER = "Graph | CUDA Graph | Its best wiring | Replay | Ratio | Submitted | Ratio | Target"


def time_task(program: Path, graph: str, switches: str, tasks: int, seconds: int) -> float:
    """The median ns a task. It is infinite if the runner fails, hangs, or gives a wrong result."""
    command = [str(program), graph, *(f"--with={switch}" for switch in switches.split())]
    command += ["--repetitions=3", *([f"--tasks={tasks}"] if tasks else [])]
    try:
        output = subprocess.check_output(command, timeout=seconds)
    except subprocess.SubprocessError as error:
        print(error, file=sys.stderr)
        return math.inf
    return float(json.loads(output)["ns"])


def race(programs: Path, graph: str, tasks: int, rounds: int) -> bool:
    """Prints the graph's row, and returns whether every contender has a figure in it."""
    theirs, ours = programs / "cuda_cells_graph", programs / "cuda_cells_tilerun"
    trials = {w: time_task(theirs, graph, w, TRIAL_TASKS, TRIAL_SECONDS) for w in WIRINGS}
    wiring = min(trials, key=lambda w: trials[w])
    contenders = [(theirs, wiring), (ours, "replay"), (ours, "")]
    runs = [
        [time_task(program, graph, with_, tasks, FULL_SECONDS) for program, with_ in contenders]
        for _ in range(rounds)
    ]
    peer, *times = (statistics.median(samples) for samples in zip(*runs, strict=True))
    is_whole = all(math.isfinite(ns) for run in runs for ns in run)

    def figure(ns: float) -> str:
        return f"{ns:,.1f}" if math.isfinite(ns) else "failed"

    cells = [graph, figure(peer), wiring or "edges"]
    for ns in times:
        cells += [figure(ns), f"{peer / ns:.1f}x" if math.isfinite(peer + ns) else "none"]
    verdict = "met" if peer >= TARGETS[graph] * times[0] else "**missed**"
    cells.append(f"{TARGETS[graph]}x replayed, {verdict if is_whole else 'unknown'}")
    print("| " + " | ".join(cells) + " |", flush=True)
    return is_whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--tasks", type=int, default=0, help="in place of about 200,000")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    programs = arguments.build.resolve() / "bench"
    if not (programs / "cuda_cells_graph").exists():
        parser.error("build the target cuda_bench first")
    print(f"\n### ns a task, with {arguments.tasks or 'about 200,000'} tasks\n")
    print(f"| {HEADER} |\n{'| --- ' * len(HEADER.split('|'))}|", flush=True)
    outcomes = [race(programs, graph, arguments.tasks, arguments.rounds) for graph in TARGETS]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
