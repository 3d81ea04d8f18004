"""Measures two ranks on one node beside Open MPI, and prints Markdown tables."""

import argparse
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

KIB, MIB = 1 << 10, 1 << 20
SIZES = (8, 64, 512, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB)
FEW_SIZES = (8, 4 * KIB, 64 * KIB, MIB, 16 * MIB)
PUT_SIZES = (MIB, 16 * MIB, 64 * MIB)
OTHERS = ("reduce-scatter", "allgather", "broadcast", "all-to-all")
WAYS = ("fresh", "in-place", "queued", "unwaited")
NOT_IN_MPI = ("memcpy", "put-async")

Case = tuple[str, int]
Series = tuple[str, Case]  # with its contender
PARTS: dict[str, list[Case]] = {
    "allreduce": [("allreduce", size) for size in SIZES],
    **{way: [(f"{way}-allreduce", size) for size in FEW_SIZES] for way in WAYS},
    "others": [("barrier", 8), *((name, size) for name in OTHERS for size in FEW_SIZES)],
    "puts": [(name, size) for size in PUT_SIZES for name in ("memcpy", "put", "put-async")],
}
TITLES = {
    "allreduce": "Allreduce of f32, each call waited for, on an input that never changes",
    "fresh": "The same, but the time includes writing the input and reading the output",
    "in-place": "In place, and the time includes writing the input and reading the output",
    "queued": "The first table's call behind an empty task, so that it cannot start at once",
    "unwaited": "The first table's calls, with one tr_wait after them all",
    "others": "The other collectives; the size is that of the longer tensor",
}

# Open MPI's temporary buffers would otherwise be mapped and faulted in on every call.
ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
MPIRUN = ("mpirun", "-np", "2", "--bind-to", "core")
ON_NODE = {"pml": "ob1", "btl": "self,vader"}
COPY_TWICE = {"btl_vader_single_copy_mechanism": "none"}
# Each wins on some sizes. Every row takes the fastest.
MPI_SETTINGS: dict[str, dict[str, str]] = {
    "single copy": {"btl_vader_fbox_size": "65536", "btl_vader_eager_limit": "16384"},
    "two copies": {**COPY_TWICE, "btl_vader_eager_limit": "32768"},
    "coll/sm": {**COPY_TWICE, "coll_sm_priority": "100"},
}
IN_PROCESS, LAUNCHED = "in one process", "under mpirun"


class Sample(NamedTuple):
    ns: float
    line_ns: float


@dataclass(frozen=True)
class Timings:
    """Each round's sample. Only those taken at the usual latency between cores are compared."""

    samples: dict[Series, list[Sample]]
    line_ns: float

    def comparable(self, series: Series) -> list[Sample]:
        return [s for s in self.samples[series] if 2 / 3 < s.line_ns / self.line_ns < 3 / 2]

    def median(self, contender: str, case: Case) -> float:
        series = (contender, case)
        return statistics.median(s.ns for s in self.comparable(series) or self.samples[series])

    def speed(self, ours: Series, theirs: Series, target: float | None) -> str:
        ratio = self.median(*theirs) / self.median(*ours)
        if not (self.comparable(ours) and self.comparable(theirs)):
            return f"{ratio:.2f}x (at another latency)"
        verdict = "" if target is None else " met" if ratio >= target else " **missed**"
        return f"{ratio:.2f}x{verdict}"

    def best_setting(self, case: Case) -> str:
        settings = [s for s in MPI_SETTINGS if self.comparable((s, case))] or list(MPI_SETTINGS)
        return min(settings, key=lambda setting: self.median(setting, case))


def commands(programs: Path) -> dict[str, list[str]]:
    def launched(program: str, settings: dict[str, str]) -> list[str]:
        flags = [word for pair in (ON_NODE | settings).items() for word in ("--mca", *pair)]
        return [*MPIRUN, *flags, str(programs / program)]

    return {
        IN_PROCESS: [str(programs / "ranks_tilerun")],
        **{name: launched("ranks_mpi", settings) for name, settings in MPI_SETTINGS.items()},
        LAUNCHED: launched("ranks_tilerun", {}),
    }


def measure(programs: Path, cases: Sequence[Case], rounds: int) -> Timings:
    samples: dict[Series, list[Sample]] = defaultdict(list)
    for _ in range(rounds):
        for contender, command in commands(programs).items():
            own = [c for c in cases if contender not in MPI_SETTINGS or c[0] not in NOT_IN_MPI]
            output = subprocess.run(
                [*command, *(f"{name}:{size}" for name, size in own)],
                env=os.environ | ENVIRONMENT,
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            ).stdout
            for case, line in zip(own, output.splitlines(), strict=True):
                samples[contender, case].append(Sample(*map(float, line.split()[1:])))
    line_ns = statistics.median_low(s.line_ns for each in samples.values() for s in each)
    return Timings(samples, line_ns)


def size_text(size: int) -> str:
    unit, name = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= KIB else (1, "B")
    return f"{size // unit} {name}"


def microseconds(ns: float) -> str:
    return f"{ns / 1000:,.2f}" if ns < 100_000 else f"{ns / 1000:,.0f}"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")


def print_collectives(part: str, t: Timings) -> None:
    rows = []
    for case in PARTS[part]:
        name, size = case
        setting = t.best_setting(case)
        mpi, own, launched = (t.median(c, case) for c in (setting, IN_PROCESS, LAUNCHED))
        has_targets, target = part != "others", 2 if size >= 64 * KIB else 1
        rows.append(
            [
                name if name == "barrier" else f"{name}, {size_text(size)}",
                f"{microseconds(mpi)} ({setting})",
                microseconds(own),
                t.speed((IN_PROCESS, case), (setting, case), target if has_targets else None),
                microseconds(launched),
                t.speed((LAUNCHED, case), (setting, case), 1 / 1.2 if has_targets else None),
            ]
        )
    header = ["µs", "Open MPI at its best", IN_PROCESS, "speed", LAUNCHED, "speed"]
    print_table(TITLES[part], header, rows)


def print_puts(t: Timings) -> None:
    rows = []
    for size in PUT_SIZES:
        copy, staged, by_dma = ((name, size) for name in ("memcpy", "put", "put-async"))
        mpi = (t.best_setting(staged), staged)
        rows += [
            [
                f"{size_text(size)} {where}",
                f"{size / t.median(where, copy):.1f}",
                t.speed((where, staged), (where, copy), 0.9),
                t.speed((where, by_dma), (where, copy), 0.9),
                t.speed((where, staged), mpi, 1 / 1.2) if where == LAUNCHED else "",
            ]
            for where in (IN_PROCESS, LAUNCHED)
        ]
    header = ["", "memcpy, GB/s", "tr_put", "tr_put_async", "tr_put against MPI_Put"]
    print_table("Puts into the other rank's window, as a share of memcpy's speed", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with TILERUN_BENCH=ON")
    parser.add_argument("--only", choices=PARTS, action="append", help="may be repeated")
    parser.add_argument("--rounds", type=int, default=9, help="the tables give their medians")
    arguments = parser.parse_args()
    programs = arguments.build.resolve() / "bench"
    if not (programs / "ranks_mpi").exists():
        sys.exit(f"{programs}/ranks_mpi is missing: install Open MPI, and build again")
    parts = arguments.only or list(PARTS)
    try:
        timings = measure(programs, [c for part in parts for c in PARTS[part]], arguments.rounds)
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
    for part in parts:
        if part == "puts":
            print_puts(timings)
        else:
            print_collectives(part, timings)
    print(
        f"\nThese are the samples in which a cache line crossed in about {timings.line_ns:.0f} ns."
    )


if __name__ == "__main__":
    main()
