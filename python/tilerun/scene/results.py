"""What became of a case, and why."""

import importlib
import re
import traceback
from dataclasses import dataclass, field
from pathlib import Path

from .. import errors
from .session import INTEROP_DIR, MismatchError, Tally, UnsupportedError
from .wording import reword

_VERDICTS: dict[type, str] = {
    MismatchError: "MISMATCH",
    UnsupportedError: "UNSUPPORTED",
    errors.CheckError: "CHECKER",
    errors.HangError: "HANG",
    errors.CompileError: "COMPILE ERROR",
}
# Their classes lack some of the attributes of simpler's.
_PARTIAL = ("simpler.", "simpler_setup.kernel_compiler")
_OWN_FILES = (str(INTEROP_DIR.parent), "<frozen", str(Path(importlib.__file__).parent))


@dataclass
class Result:
    file: Path
    case: str  # empty if the file as a whole failed
    verdict: str = "passed"
    message: str = ""
    remark: str = ""  # for the table, in place of the message's first line
    output: str = ""  # all that it printed
    tally: Tally = field(default_factory=Tally)

    @property
    def failed(self) -> bool:
        return self.verdict not in ("passed", "skipped")

    @property
    def is_refused(self) -> bool:
        """The checker ended the run early, so whether its values are right takes another."""
        return self.verdict in ("RACE", "CHECKER")

    def add_unchecked(self, again: "Result") -> None:
        outcome = "values match" if again.tally.has_compared else "passes"
        self.remark = f"unchecked: {again.verdict.lower() if again.failed else outcome}"
        self.message += f"\n{self.remark}\n{again.message}".rstrip()

    def blame(self, error: BaseException) -> None:
        if type(error).__name__ == "Skipped":  # from pytest.skip, which need not be installed
            self.verdict, self.message = "skipped", str(error)
            return
        if isinstance(error, AttributeError) and type(error.obj).__module__.startswith(_PARTIAL):
            error = UnsupportedError.of(f"{type(error.obj).__name__}.{error.name}")
        self.verdict = _VERDICTS.get(type(error), "FAILED")
        if isinstance(error, errors.CheckError) and re.search(r"\b(race|barrier) in ", str(error)):
            self.verdict = "RACE"
        if isinstance(error, errors.Error) and "tilerun lacks " in str(error):
            self.verdict = "UNSUPPORTED"
            self.remark = reword(re.findall(r".*tilerun lacks .*", str(error))[0]).strip()
        is_ours = isinstance(error, errors.Error | MismatchError)
        self.message = reword(str(error)) if is_ours else explain(error)


def explain(error: BaseException) -> str:
    """The error, and the scene's own lines that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_OWN_FILES)]
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_list(theirs))}".rstrip()
