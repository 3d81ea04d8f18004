"""The process of one file. It tells its parent what it will run, and then each result."""

import contextlib
import ctypes
import faulthandler
import hashlib
import inspect
import io
import logging
import os
import random
import re
import signal
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from .._runtime import Options
from . import cases
from .results import Result
from .session import LOG_LEVELS, Tally, UnsupportedError, session

_PR_SET_PDEATHSIG = 1


class _Captured(NamedTuple):
    out: str
    err: str


class Plan(NamedTuple):
    reasons: dict[str, str | None]  # for every case of the file, why it is left out if it is
    queue: list[str]  # what this process runs, in order


def _capture(cleanup: contextlib.ExitStack) -> SimpleNamespace:
    """The fixture capsys. What the test leaves unread is shown as usual."""
    out, err = io.StringIO(), io.StringIO()

    def take(stream: io.StringIO) -> str:
        text = stream.getvalue()
        stream.truncate(stream.seek(0))
        return text

    cleanup.callback(lambda: print(take(out), take(err), sep="", end=""))
    cleanup.enter_context(contextlib.redirect_stdout(out))
    cleanup.enter_context(contextlib.redirect_stderr(err))
    return SimpleNamespace(readouterr=lambda: _Captured(take(out), take(err)))


def _call(case: cases.Case, options: Namespace, cleanup: contextlib.ExitStack) -> None:
    """Calls the test as pytest would, with stand-ins for the fixtures of simpler's conftest."""
    flags = {"--rounds": options.rounds, "--skip-golden": options.skip_golden}
    config = SimpleNamespace(getoption=lambda name, default=None: flags.get(name, default))
    fixtures: dict[str, Callable[[], object]] = {
        "request": lambda: SimpleNamespace(config=config, cases=[case.entry]),
        "capsys": lambda: _capture(cleanup),
        "st_platform": lambda: case.simulator,
        "st_device_ids": lambda: list(range(case.devices)),
        "tmp_path": lambda: Path(cleanup.enter_context(tempfile.TemporaryDirectory())),
    }
    if case.scene:
        fixtures["self"] = case.scene
    if hasattr(case.scene, "_make_worker"):
        fixtures["st_worker"] = lambda: case.scene._make_worker(case.simulator, case.devices)
    parameters = inspect.signature(case.function).parameters.items()
    names = [n for n, p in parameters if n not in case.parameters and p.default is p.empty]
    if unknown := [name for name in names if name not in fixtures]:
        raise UnsupportedError(f"it needs the pytest fixture {', '.join(unknown)}")
    case.function(**{name: fixtures[name]() for name in names}, **case.parameters)


def _attempt(file: Path, case: cases.Case, options: Namespace) -> Result:
    # The same inputs each time, so that a failure comes back when its case is run alone.
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)
    result = Result(file, case.name, tally=session.tally)
    try:
        with contextlib.ExitStack() as cleanup:
            _call(case, options, cleanup)
    except BaseException as error:  # even sys.exit
        result.blame(error)
    ctypes.CDLL(None).fflush(None)  # what kernels printed
    sys.stdout.flush()
    return result


def _run_unchecked(file: Path, case: cases.Case, options: Namespace) -> Result:
    session.options, session.tally = Options(unchecked=True), Tally()
    return _attempt(file, case, options)


def _run(file: Path, case: cases.Case, options: Namespace) -> Result:
    if reason := case.entry.get("skip"):
        return Result(file, case.name, "skipped", reason)
    label = re.sub(r"[^\w.-]+", "_", case.name)
    folder = options.output / f"{label}_{hashlib.sha256(bytes(file)).hexdigest()[:6]}"
    session.tally = Tally()
    session.options = Options(
        unchecked=not options.check,
        swimlane=options.swimlane,
        counters=options.counters,
        dump=options.dump > 0,
        output=folder.absolute(),
    )
    if options.swimlane or options.counters or options.dump:
        session.tally.note(f"profile: {folder}")

    count = 1 if options.platform == "cpu" else options.seeds
    for seed in range(options.seed, options.seed + count):
        os.environ["TILERUN_SEED"] = str(seed)
        if (result := _attempt(file, case, options)).verdict != "passed":
            break
    if result.failed and not result.is_refused and count > 1 and result.tally.runs:
        result.message += f"\nReplay with --seed {seed}"
    return result


def _configure(options: Namespace) -> None:
    session.platform = options.platform
    session.log_level = LOG_LEVELS[options.log_level]
    logging.getLogger("simpler").setLevel(session.log_level)
    session.plain_accesses = options.check_pointers
    # Twice its share, since the other files are not always compiling.
    session.compilers = 2 * options.cores_each
    session.built_since = options.began if options.build else 0
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(options.cores_each, options.golden_threads))


def serve(
    file: Path, is_wanted: Callable[[str], bool], options: Namespace, parent: Connection, log: int
) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    faulthandler.disable()  # pytest's would write past the log
    for descriptor in (1, 2):
        os.dup2(log, descriptor)
    sys.stdout = sys.stderr = os.fdopen(log, "w", buffering=1, errors="backslashreplace")
    _configure(options)
    try:
        found = list(cases.find(cases.load(file.resolve())))
        reasons = [cases.why_left_out(case, options) for case in found]
    except BaseException as error:
        result = Result(file, "")
        result.blame(error)
        parent.send(result)
        return
    if not found:
        parent.send(Result(file, "", "skipped", "it has no test, and no SceneTestCase with CASES"))
        return
    cases.name_apart(found)
    pairs = list(zip(found, reasons, strict=True))
    chosen = [case for case, why in pairs if not why and is_wanted(case.name)]
    parent.send(Plan({case.name: why for case, why in pairs}, [case.name for case in chosen]))

    def report(result: Result) -> None:
        parent.send(result)
        parent.recv()  # until the parent has taken what was printed

    for case in chosen:
        report(result := _run(file, case, options))
        if result.is_refused:
            report(_run_unchecked(file, case, options))
