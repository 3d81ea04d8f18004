"""Measures what profiling costs, and prints Markdown tables."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from contenders import TILERUN, Setting
from measure import Bench, Job

from report import GRAPHS, print_line_transfers, print_table

LEVELS = (1, 2, 3, 4)
REPORTED_TASKS = 1_000_000


def runner(*environment: str, switches: tuple[str, ...] = ()) -> Setting:
    return Setting("tasks_tilerun", switches, environment)


def medians(bench: Bench, settings: Sequence[Setting], job: Job) -> list[float]:
    rounds = [[bench.run(TILERUN, s, job).ns for s in settings] for _ in bench.each_round()]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def cost_when_off(bench: Bench, without_hooks: Path) -> None:
    settings = [runner(f"LD_LIBRARY_PATH={without_hooks.resolve() / 'lib'}"), runner()]
    rows = []
    for graph in GRAPHS:
        bare, off = medians(bench, settings, Job(graph))
        rows.append([graph, f"{bare:.2f}", f"{off:.2f}", f"{off / bare - 1:+.1%}"])
    print_table("Profiling off, ns a task", ["Graph", "Built without", "Off", "Cost"], rows)


def cost_by_level(bench: Bench, output: str, levels: Sequence[int]) -> None:
    rows = []
    for graph, switches in [*((graph, ()) for graph in GRAPHS), ("stencil", ("queued",))]:
        settings = [
            runner(f"TILERUN_SWIMLANE={level}", f"TILERUN_OUTPUT={output}", switches=switches)
            for level in (0, *levels)
        ]
        off, *on = medians(bench, settings, Job(graph, tasks=50_000))
        rows.append([", ".join([graph, *switches]), f"{off:.0f}", *(f"{n - off:+.0f}" for n in on)])
    header = ["Graph", "Off", *(f"Level {level}" for level in levels)]
    print_table("Swimlane, ns added to a task", header, rows)


def cost_in_attention(bench: Bench, output: str) -> None:
    printed = subprocess.check_output([bench.programs / "profiled_attention", output])
    off, on = map(float, printed.split())
    row = [f"{off:.2f}", f"{on:.2f}", f"{on / off - 1:+.1%}"]
    print_table("Paged attention, batch 16, ms", ["Off", "Level 4", "Cost"], [row])


def time_to_report(bench: Bench, output: str) -> None:
    """The whole command: the run, the files that the library writes, and the report."""
    rows = []
    for level in (1, 4):
        command = [str(bench.programs.parent / "bin" / "tilerun"), "run", "-o", output]
        command += [f"--enable-l2-swimlane={level}", str(bench.programs / "tasks_tilerun")]
        command += ["stencil", "--repetitions=1", f"--tasks={REPORTED_TASKS // 2}"]
        with tempfile.TemporaryDirectory(dir=output) as command[3]:
            started = time.monotonic()
            subprocess.run(command, env=bench.environment, check=True, capture_output=True)
            rows.append([str(level), f"{time.monotonic() - started:.2f}"])
    print_table("Running, writing and reporting a million tasks", ["Level", "Seconds"], rows)


def main() -> None:
    parts = ("off", "levels", "attention", "report")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("without_hooks", type=Path, help="built with TILERUN_WITHOUT_PROFILING")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--levels", type=int, choices=LEVELS, nargs="+", default=(1, 4))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    bench = Bench(arguments.build, arguments.rounds)
    with tempfile.TemporaryDirectory() as output:
        if "off" in arguments.only:
            cost_when_off(Bench(arguments.build, 4 * arguments.rounds), arguments.without_hooks)
        if "levels" in arguments.only:
            cost_by_level(bench, output, arguments.levels)
        if "attention" in arguments.only:
            cost_in_attention(bench, output)
        if "report" in arguments.only:
            time_to_report(bench, output)
    print_line_transfers(bench.line_transfers_ns)


if __name__ == "__main__":
    main()
