"""Times a tiled Cholesky factorisation under tilerun and OpenMP tasks, on the same BLAS calls."""

import argparse
import itertools
import math
import os
import statistics
import subprocess
from pathlib import Path

from contenders import MALLOCS, OPENMP_WAITING, Setting, combinations
from measure import untuned_environment

from report import print_table

TILES = (32, 64, 128, 256)
LAYOUTS = {"plain": "one column-major matrix", "packed": "each tile contiguous"}
ALONE = "The calls alone"
RUNNERS = {
    "tilerun": (Setting("factorise_tilerun"),),
    "OpenMP, GCC": combinations(["factorise_openmp_gcc"], OPENMP_WAITING, ["window", ""], MALLOCS),
    "OpenMP, LLVM": combinations(
        ["factorise_openmp_llvm"], OPENMP_WAITING, ["window", ""], MALLOCS
    ),
    ALONE: (Setting("factorise_tilerun", ("alone",)),),
}


def run(programs: Path, setting: Setting, size: int, tile: int, layout: str) -> float:
    """The ms of one factorisation, after a warm-up; infinite if it is hopelessly slow."""
    variables = dict(word.split("=", 1) for word in setting.environment)
    try:
        return float(
            subprocess.check_output(
                [programs / setting.program, str(size), str(tile), layout, *setting.switches],
                env=untuned_environment() | variables | {"OPENBLAS_NUM_THREADS": "1"},
                timeout=2 + 8 * (size / 4096) ** 3,
            )
        )
    except subprocess.TimeoutExpired:
        return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--size", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    programs = options.build.resolve() / "bench"
    runners = {
        name: ways for name, ways in RUNNERS.items() if (programs / ways[0].program).exists()
    }
    peers = [name for name in runners if name.startswith("OpenMP")]
    if not peers:
        print("\nThe Cholesky factorisation needs libopenblas-dev, and OpenMP.")
        return

    rows = []
    for layout, tile in itertools.product(LAYOUTS, TILES):
        short = {
            way: run(programs, way, options.size // 2, tile, layout)
            for name in peers
            for way in runners[name]
        }
        best = {
            name: min(ways, key=lambda way: short.get(way, 0)) for name, ways in runners.items()
        }
        rounds = [
            {name: run(programs, way, options.size, tile, layout) for name, way in best.items()}
            for _ in range(options.rounds)
        ]
        ms = {name: statistics.median(one[name] for one in rounds) for name in best}
        floor = ms[ALONE] / len(os.sched_getaffinity(0))
        rows.append(
            [
                f"{tile}, {LAYOUTS[layout]}",
                *(f"{ms[name]:.0f}" for name in ["tilerun", *peers]),
                f"{min(ms[name] for name in peers) / ms['tilerun']:.2f}x",
                f"{floor:.0f}",
                f"{floor / ms['tilerun']:.0%}",
            ]
        )
    print_table(
        f"Cholesky of {options.size:,} x {options.size:,} in f64, ms",
        ["Tile", "tilerun", *peers, "Ratio to the better", "Floor", "Share of its speed"],
        rows,
    )


if __name__ == "__main__":
    main()
