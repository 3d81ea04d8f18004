"""Times simpler's own scenes on its a2a3sim and on tilerun's, with the checker on.

usage: compare_scenes.py [CHECKOUT [PYTHON]] [--no-suite] [--pytest-flags="--device 0-1"]

CHECKOUT is your own copy of simpler, built for a2a3sim, and PYTHON the interpreter that it is
installed in. They default to $SIMPLER_CHECKOUT and $SIMPLER_PYTHON. Nothing of simpler is built or
changed here. Run this with a Python that has tilerun and PyTorch.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from tilerun.scene import pool
from tilerun.scene.options import parse
from tilerun.scene.results import Result

SCENES = "examples/a2a3/tensormap_and_ringbuffer"
SUITE = ["examples/a2a3", "tests/st/a2a3"]
TURNS = 3

# simpler lists only toy sizes for its simulator, so this adds one case to the unchanged scene.
ATTENTION = """
import sys
sys.path.append({folder!r})
import test_paged_attention as theirs

class TestBatch16(theirs.TestPagedAttention):
    CASES = [{{"name": "batch16", "platforms": ["a2a3sim"],
              "params": {{**theirs.TestPagedAttention.CASES[0]["params"], "batch": 16}}}}]

if __name__ == "__main__":
    TestBatch16.run_module(__name__)
"""

# simpler keeps its kernels inside its checkout. This plugin and launcher points it elsewhere.
OWN_CACHE = """
import pathlib, runpy, sys
from simpler_setup import scene_test_cache
scene_test_cache.KERNEL_CACHE_DIR = pathlib.Path({folder!r})
if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


class Race:
    def __init__(self, checkout: Path, python: str, scratch: Path) -> None:
        self.checkout, self.python, self.scratch = checkout, python, scratch

    def _run(self, command: Sequence[object], **variables: str) -> tuple[int, str, float]:
        began = time.perf_counter()
        done = subprocess.run(
            [*map(str, command)],
            cwd=self.checkout,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout, time.perf_counter() - began

    def ours(self, cache: str, *words: object) -> tuple[int, str, float]:
        path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
        command = [sys.executable, "-m", "tilerun.scene", "-p", "a2a3sim", *words]
        return self._run(command, TILERUN_CACHE=str(self.scratch / cache), PYTHONPATH=path)

    def theirs(self, cache: str, *words: object) -> tuple[int, str, float]:
        (self.scratch / "own_cache.py").write_text(
            OWN_CACHE.format(folder=str(self.scratch / f"simpler-{cache}"))
        )
        command = [self.python, *words, "--platform", "a2a3sim"]
        return self._run(command, PYTHONPATH=str(self.scratch), PYTEST_PLUGINS="own_cache")

    def one_case(self, file: Path, case: str) -> tuple[float, float]:
        """The median ms of a run, from handing over the arguments until the outputs are back."""
        theirs, ours = [], []
        for _ in range(TURNS):
            script = [self.scratch / "own_cache.py", file, "--case", case, "--rounds", 2]
            log = passed(*self.theirs("cases", *script))
            spans = re.findall(r"name=chip\.run ts=\d+ dur=(\d+)", log)
            theirs.append(min(map(int, spans)) / 1e6)
            table = passed(*self.ours("cases", file, "--case", case, "--rounds", 5))
            ours.append(float(re.findall(r" passed +[\d,]+ +(\S+)", table)[-1].replace(",", "")))
        return statistics.median(theirs), statistics.median(ours)

    def _passing_files(self) -> list[Path]:
        os.environ["TILERUN_CACHE"] = str(self.scratch / "cases")
        options = parse(["-p", "a2a3sim", *(str(self.checkout / folder) for folder in SUITE)])
        files = [f for f in pool.scene_files(options.paths) if "level=3" not in f.read_text()]
        pool.preload(files)
        results = [news for _, news in pool.run(files, options) if isinstance(news, Result)]
        failing = {result.file for result in results if result.failed}
        return sorted({result.file for result in results if result.verdict == "passed"} - failing)

    def suite(self, their_flags: Sequence[str]) -> tuple[int, float, float]:
        """The number of single-chip files that pass on tilerun, and the seconds that they take."""
        files = self._passing_files()
        ours = self.ours("suite", *files)
        theirs = self.theirs("suite", "-m", "pytest", "-pno:cacheprovider", *their_flags, *files)
        passed(*ours)
        passed(*theirs)
        return len(files), theirs[2], ours[2]


def passed(status: int, output: str, _seconds: float) -> str:
    if status != 0:
        sys.exit(f"{output[-5000:]}\nthat run failed, so there is nothing to compare")
    return output


def show(name: str, theirs: float, ours: float, unit: str) -> None:
    print(f"{name:44}{theirs:9,.1f} {unit:2}{ours:9,.1f} {unit:2}{theirs / ours:8.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkout", nargs="?", default=os.environ.get("SIMPLER_CHECKOUT"))
    parser.add_argument("python", nargs="?", default=os.environ.get("SIMPLER_PYTHON", "python3"))
    parser.add_argument("--no-suite", action="store_true")
    # With more simulated devices, simpler runs more files at once.
    parser.add_argument("--pytest-flags", default="--device 0-15", help="for simpler's suite")
    options = parser.parse_args()
    if not options.checkout:
        print("scenes: skipped; set SIMPLER_CHECKOUT and SIMPLER_PYTHON to your own built simpler")
        return
    checkout = Path(options.checkout).resolve()
    if not (checkout / SCENES).is_dir():
        parser.error(f"{checkout} has no {SCENES}")

    with tempfile.TemporaryDirectory() as scratch:
        race = Race(checkout, options.python, Path(scratch))
        attention = Path(scratch, "test_batch16.py")
        attention.write_text(ATTENTION.format(folder=str(checkout / SCENES / "paged_attention")))
        gemm = checkout / SCENES / "benchmark_bgemm" / "test_benchmark_bgemm.py"
        print(f"{'a2a3sim':44}{'simpler':>12}{'tilerun':>12}{'ratio':>9}")
        show("paged attention, batch 16", *race.one_case(attention, "batch16"), "ms")
        show("batched GEMM, Case0", *race.one_case(gemm, "Case0"), "ms")
        if not options.no_suite:
            count, theirs, ours = race.suite(options.pytest_flags.split())
            show(f"{count} single-chip files from a cold cache", theirs, ours, "s")


if __name__ == "__main__":
    main()
