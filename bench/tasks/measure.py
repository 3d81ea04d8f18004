"""Starts the runners, one process at a time, and reduces their runs to medians."""

import json
import math
import os
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from contenders import TILERUN, Contender, Setting

USEFUL_EFFICIENCY = 0.75
SHORTEST_BUSY_NS = 10
LONGEST_BUSY_NS = 200_000

# Variables that would change a runtime's settings behind the benchmark's back.
_TUNING_PREFIXES = ("TILERUN_", "OMP_", "GOMP_", "KMP_", "STARPU_", "TBB_", "OPENBLAS_")


def untuned_environment() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if not name.startswith(_TUNING_PREFIXES)
    }


class RunnerError(Exception):
    """A runner crashed, hung, or computed something other than its twin."""


@dataclass(frozen=True)
class Job:
    graph: str
    layout: str = "wrap"
    scale: int = 1
    busy_ns: int = 0
    tasks: int | None = None

    def arguments(self) -> list[str]:
        words = f"{self.graph} --layout {self.layout} --scale {self.scale} --busy {self.busy_ns}"
        return words.split() + (["--tasks", str(self.tasks)] if self.tasks else [])


@dataclass(frozen=True)
class Result:
    """Times are ns a task. `ns` is infinite for a setting that was stopped as hopelessly slow."""

    setting: Setting
    ns: float
    twin_ns: float = math.inf
    threads: int = 0
    worker_calls: tuple[int, ...] = ()


Entry = tuple[Contender, Job]


def median_result(results: list[Result]) -> Result:
    """The median times, with the worker counts of all the runs added up."""
    calls = zip(*(result.worker_calls for result in results if result.worker_calls), strict=True)
    return replace(
        results[0],
        ns=statistics.median(result.ns for result in results),
        twin_ns=statistics.median(result.twin_ns for result in results),
        worker_calls=tuple(map(sum, calls)),
    )


def busy_stencil(busy_ns: float) -> Job:
    """About 20 ms of work, and at least 40 steps, so that the ramps at the ends count little."""
    steps = min(max(round(20e6 / busy_ns / 64), 40), 3125)
    return Job("stencil", busy_ns=round(busy_ns), tasks=64 * steps)


class Bench:
    def __init__(self, build: Path, rounds: int) -> None:
        self.programs = build.resolve() / "bench"
        self.rounds = rounds
        self.environment = untuned_environment() | {
            "STARPU_HOME": str(self.programs),
            "STARPU_SILENT": "1",
        }
        self.least_seconds: dict[Entry, float] = {}
        self.line_transfers_ns: list[float] = []
        # The peers get as many threads as tilerun takes by default.
        self.threads = self.run(TILERUN, TILERUN.settings[0], Job("chain", tasks=1)).threads

    def has(self, contender: Contender) -> bool:
        return (self.programs / contender.settings[0].program).exists()

    def each_round(self) -> Iterator[int]:
        """Counts the rounds, noting before each how far apart the cores are."""
        for number in range(self.rounds):
            if self.threads > 1:
                output = subprocess.check_output(self.programs / "tasks_line_transfer")
                self.line_transfers_ns.append(float(output))
            yield number

    def run(self, contender: Contender, setting: Setting, job: Job) -> Result:
        is_peer = setting.program != TILERUN.settings[0].program
        command = [str(self.programs / setting.program), *job.arguments()]
        command += ["--repetitions", str(contender.repetitions)]
        command += [f"--with={switch}" for switch in setting.switches]
        command += ["--threads", str(self.threads)] if is_peer else []
        variables = dict(word.split("=", 1) for word in setting.environment)
        least = self.least_seconds.get((contender, job), math.inf)
        started = time.monotonic()
        try:
            output = subprocess.run(
                command,
                env=self.environment | variables,
                capture_output=True,
                text=True,
                check=True,
                timeout=min(1 + 10 * least, 15) if is_peer else 120,
            ).stdout
        except subprocess.TimeoutExpired as error:
            if is_peer:
                return Result(setting, math.inf)
            raise RunnerError(str(error)) from error
        except subprocess.CalledProcessError as error:
            raise RunnerError(f"{error}\n{error.stderr}") from error
        self.least_seconds[contender, job] = min(least, time.monotonic() - started)
        line = json.loads(output)
        return Result(
            setting, line["ns"], line["twin_ns"], line["threads"], tuple(line["worker_calls"])
        )

    def finalists(self, contender: Contender, job: Job) -> Sequence[Setting]:
        """The settings that do best in one short trial each."""
        if len(contender.settings) <= contender.finalists:
            return contender.settings
        short = replace(job, tasks=job.tasks or (5_000 if job.graph == "diamond" else 30_000))
        ranked = sorted(contender.settings, key=lambda s: self.run(contender, s, short).ns)
        return ranked[: contender.finalists]

    def race(self, entries: Sequence[Entry]) -> dict[Entry, Result]:
        """Runs the entries' finalists in turn, round after round. Each entry's best median wins."""
        runs: dict[Entry, dict[Setting, list[Result]]] = {
            entry: {setting: [] for setting in self.finalists(*entry)} for entry in entries
        }
        for _ in self.each_round():
            for (contender, job), by_setting in runs.items():
                for setting, results in by_setting.items():
                    results.append(self.run(contender, setting, job))
        return {
            entry: min(map(median_result, by_setting.values()), key=lambda result: result.ns)
            for entry, by_setting in runs.items()
        }

    def crossing(self, contender: Contender, setting: Setting, guess_ns: float) -> Result:
        """The shortest task found useful, as a result whose `twin_ns` is that task's length."""
        shortest = Result(setting, math.inf)
        too_short, long_enough, busy_ns = 0.0, math.inf, guess_ns
        while long_enough > 1.05 * too_short and SHORTEST_BUSY_NS <= busy_ns <= LONGEST_BUSY_NS:
            result = self.run(contender, setting, busy_stencil(busy_ns))
            if result.twin_ns / (self.threads * result.ns) >= USEFUL_EFFICIENCY:
                long_enough, shortest = busy_ns, result
            else:
                too_short = busy_ns
            if too_short and long_enough < math.inf:
                busy_ns = math.sqrt(too_short * long_enough)
            else:
                busy_ns = busy_ns * 2 if too_short else busy_ns / 2
        return shortest

    def smallest_useful_tasks(self, contenders: Sequence[Contender]) -> dict[Contender, Result]:
        """Picks each contender's settings near its crossing, then searches in turn, in rounds."""
        guesses: dict[Contender, float] = {}
        found: dict[Contender, dict[Setting, list[Result]]] = {}
        for contender in contenders:
            first = self.finalists(contender, busy_stencil(2000))[0]
            guesses[contender] = min(self.crossing(contender, first, 2000).twin_ns, 20_000)
            finalists = self.finalists(contender, busy_stencil(guesses[contender]))
            found[contender] = {setting: [] for setting in finalists}
        for _ in self.each_round():
            for contender, by_setting in found.items():
                for setting, results in by_setting.items():
                    results.append(self.crossing(contender, setting, guesses[contender]))
        return {
            contender: min(map(median_result, by_setting.values()), key=lambda r: r.twin_ns)
            for contender, by_setting in found.items()
        }
