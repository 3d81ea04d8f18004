"""The runtimes in the task benchmark, each with every setting that it may be best at."""

import ctypes.util
import itertools
from dataclasses import dataclass


@dataclass(frozen=True)
class Setting:
    """One way to start a runner: its program, its --with switches and its NAME=VALUE variables."""

    program: str
    switches: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join([*self.environment, self.program, *(f"--with {s}" for s in self.switches)])


@dataclass(frozen=True)
class Contender:
    name: str
    needs: str
    settings: tuple[Setting, ...]
    repetitions: int = 1  # timed runs in each process, after its warm-up
    finalists: int = 2  # settings that go on from the short trials to the full rounds


def combinations(programs: list[str], *knobs: list[str]) -> tuple[Setting, ...]:
    """Every choice of one entry from each knob. An entry holds switches and NAME=VALUE words."""
    settings = []
    for program, *entries in itertools.product(programs, *knobs):
        words = " ".join(entries).split()
        switches = tuple(word for word in words if "=" not in word)
        settings.append(Setting(program, switches, tuple(word for word in words if "=" in word)))
    return tuple(settings)


# Peers that allocate on one thread and free on another can gain from a scalable malloc.
_TBB_MALLOC = ctypes.util.find_library("tbbmalloc_proxy")
MALLOCS = [f"LD_PRELOAD={_TBB_MALLOC}", ""] if _TBB_MALLOC else [""]
OPENMP_WAITING = ["", "OMP_WAIT_POLICY=passive", "OMP_WAIT_POLICY=active OMP_PROC_BIND=true"]
_OPENMP_KNOBS = (OPENMP_WAITING, ["window", "", "barrier"], MALLOCS)
_TASKFLOWS = ["tasks_taskflow", "tasks_taskflow_pool"]

TILERUN = Contender("tilerun", "the build", (Setting("tasks_tilerun"),), repetitions=5)
TILERUN_QUEUED = Contender(
    "tilerun, with every task made to queue",
    "the build",
    (Setting("tasks_tilerun", ("queued",)),),
    repetitions=5,
)
TILERUN_REPLAY = Contender(
    "tilerun, replay", "the build", (Setting("tasks_tilerun", ("replay",)),), repetitions=5
)
OPENMP_GCC = Contender(
    "OpenMP `depend`, GCC", "gcc", combinations(["tasks_openmp_gcc"], *_OPENMP_KNOBS)
)
OPENMP_LLVM = Contender(
    "OpenMP `depend`, LLVM",
    "clang and libomp-dev",
    combinations(["tasks_openmp_llvm"], *_OPENMP_KNOBS),
)
STARPU = Contender(
    "StarPU",
    "libstarpu-dev",
    combinations(
        ["tasks_starpu"],
        [f"STARPU_SCHED={scheduler}" for scheduler in ("lws", "ws", "eager", "prio")],
        ["", "submitter-core"],
    ),
    finalists=1,
)
TASKFLOW_ASYNC = Contender(
    "Taskflow, dependent async (edges given)",
    "conda-forge's taskflow",
    combinations(_TASKFLOWS, ["", "from-worker", "submitter-core"], ["", "keep-handles"]),
    repetitions=3,
)
TASKFLOW_REPLAY = Contender(
    "Taskflow, replay",
    "conda-forge's taskflow",
    combinations(_TASKFLOWS, ["replay"]),
    repetitions=5,
)
TBB_REPLAY = Contender(
    "oneTBB flow graph, replay", "libtbb-dev", (Setting("tasks_tbb"),), repetitions=3
)

SUBMITTING_PEERS = (OPENMP_GCC, OPENMP_LLVM, STARPU, TASKFLOW_ASYNC)
REPLAYING_PEERS = (TASKFLOW_REPLAY, TBB_REPLAY)
