"""The command line."""

import argparse
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .session import CORES, LOG_LEVELS

_PLATFORMS = ("cpu", "a2a3sim", "a5sim")
_MODES = ("exclude", "include", "only")
# A number may follow these. Anything else after them is a path.
_BARE_VALUES = {
    "--enable-l2-swimlane": "4",
    "--enable-chip-swimlane": "4",
    "--enable-pmu": "2",
    "--dump-tensor": "1",
    "--dump-args": "1",
}


def _number(least: int, most: int = 10**9) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if text.isdecimal() and least <= int(text) <= most:
            return int(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least} to {most}")

    return convert


def _platform(text: str) -> str:
    if text + "sim" in _PLATFORMS:
        raise argparse.ArgumentTypeError(
            f"tilerun does not drive {text} hardware; use -p {text}sim --hardware-only include"
        )
    if text not in _PLATFORMS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(_PLATFORMS)}")
    return text


def _device_count(text: str) -> int:
    devices: set[int] = set()
    for part in text.split(","):
        ends = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        if not ends or not (listed := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0, 0-1 or 0,2-3")
        devices.update(listed)
    return len(devices)


def _parallelism(text: str) -> int:
    return CORES if text == "auto" else _number(1)(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m tilerun.scene",
        usage="%(prog)s [OPTIONS] PATH...",
        description="Runs scenes that were written for simpler.",
        allow_abbrev=False,
    )
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="a file or a folder")

    # fmt: off
    add = parser.add_argument_group("what runs").add_argument
    add("-p", "--platform", type=_platform, default=os.environ.get("TILERUN_PLATFORM") or "a2a3sim",
        help="cpu, a2a3sim (the default) or a5sim")
    add("-d", "--device", type=_device_count, dest="devices", metavar="LIST",
        help="the chips that a case may use, as in 0-1; as many as it needs by default")
    add("--case", action="append", default=[], dest="cases", metavar="NAME",
        help="Case, Class::Case or Class::; may be repeated")
    add("--manual", choices=_MODES, default="exclude", help="cases that are marked manual")
    add("--hardware-only", choices=_MODES, default="exclude",
        help="cases that list the chip but not its simulator; --case also selects them")
    add("--runtime", choices=["tensormap_and_ringbuffer", "host_build_graph"],
        help="only the scenes of this runtime")
    add("--level", type=int, choices=[2, 3], help="only the scenes of this level")

    add = parser.add_argument_group("how it runs").add_argument
    add("--rounds", type=_number(1), default=1, metavar="N", help="runs each case N times")
    add("--seed", type=_number(0, 2**63), default=os.environ.get("TILERUN_SEED") or "0",
        metavar="N", help="the simulator's first seed")
    add("--seeds", type=_number(1), default=1, metavar="N", help="tries N seeds in turn")
    add("--skip-golden", action="store_true", help="neither computes nor compares the golden")
    add("--check", type=_number(0, 1), default=1, metavar="0",
        help="turns the checker off")
    add("--check-pointers", action="store_true",
        help="shows the kernels' plain loads and stores to the checker too")
    add("--build", action="store_true", help="compiles again, whatever the cache holds")
    add("--log-level", choices=LOG_LEVELS, default="timing", type=str.lower,
        help="for the orchestration's messages")
    add("--timeout", type=_number(0), default=600, metavar="SECONDS",
        help="for each case; 600 by default, and 0 for none")
    add("--max-parallel", type=_parallelism, default=min(CORES, 8), metavar="N",
        help="files that run at once; one for each core by default, up to 8")
    add("-x", "--exitfirst", action="store_true", help="stops at the first failure")

    add = parser.add_argument_group("profiling").add_argument
    add("--enable-l2-swimlane", "--enable-chip-swimlane", type=_number(0, 4), default=0,
        dest="swimlane", metavar="[LEVEL]", help="records a timeline; level 4 if bare")
    add("--enable-pmu", type=_number(0, 8), default=0, dest="counters", metavar="[GROUP]",
        help="records counters; group 2 if bare")
    add("--dump-tensor", "--dump-args", type=_number(0, 3), default=0, dest="dump",
        metavar="[LEVEL]", help="dumps the arguments of every task")
    add("--enable-dep-gen", action="store_true", help="a swimlane of level 2, which has the edges")
    add("--enable-scope-stats", "--enable-swimlane-overhead", action="store_true", dest="phases",
        help="a swimlane of level 4, which has the scopes and the schedulers' phases")
    add("-o", "--output", type=Path, default=os.environ.get("TILERUN_OUTPUT") or "outputs",
        metavar="FOLDER", help="gets a folder of profiles for each case; outputs by default")

    parser.add_argument("--python-path", action="store_true",
        help="prints the PYTHONPATH under which a script can import simpler's names")
    # fmt: on
    return parser


def parse(words: Sequence[str]) -> argparse.Namespace:
    filled = [
        f"{word}={_BARE_VALUES[word]}" if word in _BARE_VALUES and not after.isdecimal() else word
        for word, after in zip(words, [*words[1:], ""], strict=False)
    ]
    parser = _parser()
    options = parser.parse_intermixed_args(filled)
    if not options.paths and not options.python_path:
        parser.error("name a scene's file, or a folder of scenes")
    for path in options.paths:
        if not path.exists():
            parser.error(f"there is no file or folder {path}")
    options.golden_threads = 8  # more only slow down their many small operations
    options.began = time.time()
    options.swimlane = max(options.swimlane, 2 * options.enable_dep_gen, 4 * options.phases)
    return options
