"""What `pytest --tilerun-scenes` loads: each case is a test, and runs in a process of its own."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from . import pool
from .options import parse
from .report import details
from .results import Result

_SWITCHES = ["skip-golden", "build", "check-pointers", "enable-dep-gen", "enable-scope-stats"]
_WITH_VALUES = ["case", "manual", "hardware-only", "rounds", "runtime", "level", "check"]
# The runner's flags that pytest or pytest_tilerun has already, and what they call them.
_SHARED = {
    "device": "tilerun_device",
    "seed": "tilerun_seed",
    "seeds": "tilerun_seeds",
    "enable-l2-swimlane": "tilerun_swimlane",
    "enable-pmu": "tilerun_pmu",
    "output": "tilerun_output",
    "log-level": "log_level",
}
_OPTIONS = pytest.StashKey[list[Namespace]]()  # for each platform


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tilerun").addoption
    for name in _SWITCHES:
        add(f"--{name}", action="store_true", help="as for python -m tilerun.scene")
    for name in _WITH_VALUES:
        add(f"--{name}", action="append", default=[], help="as for python -m tilerun.scene")


def pytest_configure(config: pytest.Config) -> None:
    get = config.getoption
    words = [f"--{name}" for name in _SWITCHES if get(f"--{name}")]
    words += [f"--{name}={value}" for name in _WITH_VALUES for value in get(f"--{name}")]
    words += [f"--{name}={get(own)}" for name, own in _SHARED.items() if get(own, None)]
    words += ["--dump-args=1"] if get("tilerun_dump") not in (None, "0") else []
    platforms = ",".join(get("tilerun_platform") or []).replace(",", " ").split()
    choices = [["-p", platform] for platform in platforms] or [[]]
    try:
        config.stash[_OPTIONS] = [parse([*words, *choice, "."]) for choice in choices]
    except SystemExit:
        raise pytest.UsageError("see the scene runner's message above") from None
    for options in config.stash[_OPTIONS]:
        options.golden_threads = 1  # OpenMP hangs in a fork, once another test has used it


class SceneCase(pytest.Item):
    def __init__(self, *, case: str, options: Namespace, **keywords: Any) -> None:  # noqa: ANN401
        super().__init__(**keywords)
        self._case, self._options = case, options

    def runtest(self) -> None:
        events = pool.run([self.path], self._options, self._case.__eq__)
        (result,) = (news for _, news in events if isinstance(news, Result))
        if result.failed:
            pytest.fail(f"{result.verdict}: {details(result)}", pytrace=False)
        if result.verdict == "skipped":
            pytest.skip(result.message)
        self.add_report_section("call", "scene", details(result))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class SceneFile(pytest.File):
    def collect(self) -> Iterator[SceneCase]:
        pool.preload([self.path])
        for options in self.config.stash[_OPTIONS]:
            ((_, plan),) = pool.run([self.path], options, lambda _: False)
            # A file that cannot be imported is one failing test, so that the others still run.
            reasons = {"": None} if isinstance(plan, Result) else plan.reasons
            for case, why_left_out in reasons.items():
                name = f"{case or 'import'}[{options.platform}]"
                item = SceneCase.from_parent(self, name=name, case=case, options=options)
                if why_left_out:
                    item.add_marker(pytest.mark.skip(reason=why_left_out))
                yield item


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> SceneFile | None:
    return SceneFile.from_parent(parent, path=module_path) if pool.is_scene(module_path) else None
