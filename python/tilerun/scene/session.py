"""What the runner and simpler's names share while a scene runs."""

import os
import re
from dataclasses import dataclass, field

from .._compiler import INCLUDE_DIR
from .._runtime import Options, Runtime
from ..errors import Error
from .wording import reword

INTEROP_DIR = INCLUDE_DIR.parent / "simpler"
NAMES_DIR = INTEROP_DIR / "python"
CORES = len(os.sched_getaffinity(0))
LOG_LEVELS = {"debug": 10, "info": 20, "timing": 25, "warn": 30, "error": 40, "null": 60}


class UnsupportedError(Error):
    """A scene needs a part of simpler that tilerun does not have."""

    @classmethod
    def of(cls, name: str) -> "UnsupportedError":
        return cls(f"it uses {name}, which tilerun does not provide")


class MismatchError(AssertionError):
    """An output differs from the golden."""


@dataclass
class Tally:
    """What the runtimes of one case did."""

    runs: int = 0
    seconds: float = 0.0
    tasks: int = 0
    modelled_ns: int = 0
    has_compared: bool = False
    has_unseen: bool = False  # kernels whose plain loads and stores the checker did not see
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def count(self, rt: Runtime) -> None:
        self.tasks += rt.stats.tasks
        self.modelled_ns = max(self.modelled_ns, rt.stats.modelled_ns)
        self.has_unseen |= "may use plain pointers" in rt.summary
        if warnings := re.search("^warning: .*", rt.summary, re.MULTILINE | re.DOTALL):
            self.note(reword(warnings[0]))


@dataclass
class Session:
    """The defaults are those of a script that runs without the runner."""

    platform: str | None = None  # in place of the one that a Worker is given
    options: Options = field(default_factory=Options)
    log_level: int = LOG_LEVELS["timing"]
    compilers: int = CORES  # that may run at once
    built_since: float = 0  # older libraries are compiled again
    plain_accesses: bool = False
    tally: Tally = field(default_factory=Tally)


session = Session()
