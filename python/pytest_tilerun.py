"""tilerun's pytest plugin: the fixtures `rt`, `run_ranks` and `tilerun_options`.

pytest loads this into every project of an environment, so it must disturb none. It imports tilerun
only for a test that asks for it, and it registers only options that start with --tilerun-. Their
short forms are translated, and only where no other plugin or conftest has claimed them.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import os
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import tilerun

_SHORT_FORMS = {
    "--platform": "platform",
    "--device": "device",
    "--devices": "device",
    "--threads": "threads",
    "--seed": "seed",
    "--seeds": "seeds",
    "--enable-l2-swimlane": "swimlane",
    "--enable-chip-swimlane": "swimlane",
    "--enable-pmu": "pmu",
    "--dump-tensor": "dump",
    "--dump-args": "dump",
    "--output": "output",
}
# A number may follow these. Anything else after them is a test's path.
_BARE_VALUES = {"swimlane": "4", "pmu": "2", "dump": "*"}


def _count(least: int, most: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"expected a number from {least} to {most}: {text!r}")
        return int(text)

    return whole_number


def _devices(text: str) -> str:
    ranges = [re.fullmatch(r"(\d+)(?:-(\d+))?", part) for part in text.split(",")]
    if not all(found and int(found[1]) <= int(found[2] or found[1]) for found in ranges):
        raise argparse.ArgumentTypeError(f"expected devices such as 0, 0-1 or 0,2-3: {text!r}")
    return text


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilerun")

    def add(name: str, metavar: str, text: str, **how: Any) -> None:  # noqa: ANN401
        forms = " or ".join(short for short, long in _SHORT_FORMS.items() if long == name)
        group.addoption(f"--tilerun-{name}", metavar=metavar, help=f"({forms}) {text}", **how)

    add("platform", "NAMES", "such as cpu,a2a3sim,a5sim; may be repeated", action="append")
    add("device", "LIST", "a rank of run_ranks for each, as in 0-1", type=_devices)
    add("threads", "N", "worker threads", type=_count(1, 4096))
    add("seed", "N", "a simulator's first seed", type=_count(0, 2**64 - 1))
    add("seeds", "N", "run on each simulator with N seeds", type=_count(1, 10**6), default=1)
    add("swimlane", "LEVEL", "record a timeline; 4 if bare", type=_count(0, 4))
    add("pmu", "GROUP", "record counters; 2 if bare", type=_count(0, 8))
    add("dump", "KERNELS", "dump the arguments of these kernels; all if bare")
    add("output", "FOLDER", "holds a folder of profiles for each test")
    text = "run the test files that import simpler as scenes; implies --noconftest"
    group.addoption("--tilerun-scenes", action="store_true", help=text)


def _translate(args: list[str], is_taken: Callable[[str], bool]) -> list[str]:
    end = args.index("--") if "--" in args else len(args)
    translated = list(args)
    for i, arg in enumerate(args[:end]):
        flag, equals, value = arg.partition("=")
        if flag in _SHORT_FORMS and not is_taken(flag):
            name = _SHORT_FORMS[flag]
            following = args[i + 1] if i + 1 < end else ""
            if name in _BARE_VALUES and not equals and not following.isdecimal():
                equals, value = "=", _BARE_VALUES[name]
            translated[i] = f"--tilerun-{name}{equals}{value}"
    return translated


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    if "--tilerun-scenes" in args:
        early_config.known_args_namespace.noconftest = True  # simpler's would take over the run
        early_config.pluginmanager.import_plugin("tilerun.scene.plugin")
    yield
    # pytest has no public list of options.
    groups = [*parser._groups, parser._anonymous]
    taken = {name for group in groups for option in group.options for name in option.names()}
    args[:] = _translate(args, taken.__contains__)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "tilerun_target" not in metafunc.fixturenames:
        return
    option = metafunc.config.option
    named = ",".join(option.tilerun_platform or [os.environ.get("TILERUN_PLATFORM", "")])
    first = option.tilerun_seed
    if first is None:
        first = int(os.environ.get("TILERUN_SEED") or 0)
    targets: dict[str, tuple[str, int]] = {}
    for platform in named.replace(",", " ").split() or ["cpu"]:
        if platform.endswith("sim") and (first or option.tilerun_seeds > 1):
            seeds = range(first, first + option.tilerun_seeds)
            targets |= {f"{platform}-seed{seed}": (platform, seed) for seed in seeds}
        else:
            targets[platform] = (platform, first)
    metafunc.parametrize("tilerun_target", targets.values(), ids=list(targets))


def _folder_name(test: str) -> str:
    """A name that is safe and short, and that no other test has."""
    readable = re.sub(r"[^\w.-]+", "_", test, flags=re.ASCII).strip("_.")[-120:]
    return f"{readable}-{hashlib.sha256(test.encode(errors='replace')).hexdigest()[:6]}"


@pytest.fixture
def tilerun_options(
    request: pytest.FixtureRequest, tilerun_target: tuple[str, int], monkeypatch: pytest.MonkeyPatch
) -> dict[str, Any]:
    """Keywords for tilerun.Runtime and tilerun.run_ranks, from the command line."""
    option = request.config.option
    platform, seed = tilerun_target
    monkeypatch.setenv("TILERUN_SEED", str(seed))  # since a seed of 0 means "unset" to the library
    if option.tilerun_device:
        monkeypatch.setenv("TILERUN_DEVICES", option.tilerun_device)
    root = Path(option.tilerun_output or os.environ.get("TILERUN_OUTPUT") or "tilerun-profile")
    dump = option.tilerun_dump
    options = {
        "platform": platform,
        "seed": seed,
        "threads": option.tilerun_threads,
        "swimlane": option.tilerun_swimlane,
        "counters": option.tilerun_pmu,
        "dump": int(dump) > 0 if dump and dump.isdecimal() else dump,
        "output": request.config.invocation_params.dir / root / _folder_name(request.node.nodeid),
    }
    return {name: value for name, value in options.items() if value is not None}


@pytest.fixture
def rt(tilerun_options: dict[str, Any]) -> Iterator[tilerun.Runtime]:
    """A runtime on each platform and seed in turn."""
    import tilerun

    runtime = tilerun.Runtime(**tilerun_options)
    yield runtime
    runtime._leave()


@pytest.fixture
def run_ranks(tilerun_options: dict[str, Any]) -> Callable[..., list[Any]]:
    """tilerun.run_ranks on each platform and seed in turn, with a rank for each --device."""
    import tilerun

    return functools.partial(tilerun.run_ranks, **tilerun_options)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Makes an error of tasks that a test left running that test's failure."""
    values = getattr(item, "funcargs", {})
    if "tilerun_target" in values:
        import tilerun

        if isinstance(runtime := values.get("rt"), tilerun.Runtime) and not runtime.closed:
            runtime.wait()
