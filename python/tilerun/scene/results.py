"""What became of a case, and why."""

import traceback
from dataclasses import dataclass, field
from pathlib import Path

from .. import errors
from .instrument import with_lines
from .session import INTEROP_DIR, MismatchError, Tally, UnsupportedError

_VERDICTS = {
    MismatchError: "MISMATCH",
    UnsupportedError: "UNSUPPORTED",
    errors.CheckError: "RACE",
    errors.HangError: "HANG",
    errors.CompileError: "COMPILE ERROR",
}
_OWN_FILES = (str(INTEROP_DIR.parent), "<frozen")


@dataclass
class Result:
    file: Path
    case: str  # empty if the file as a whole failed
    verdict: str = "passed"
    message: str = ""
    output: str = ""  # all that it printed
    tally: Tally = field(default_factory=Tally)

    @property
    def failed(self) -> bool:
        return self.verdict not in ("passed", "skipped")

    def blame(self, error: BaseException) -> None:
        if type(error).__name__ == "Skipped":  # from pytest.skip, which need not be installed
            self.verdict, self.message = "skipped", str(error)
            return
        self.verdict = _VERDICTS.get(type(error), "FAILED")
        is_ours = isinstance(error, errors.Error | MismatchError)
        self.message = with_lines(str(error)) if is_ours else explain(error)


def explain(error: BaseException) -> str:
    """The error, and the scene's own lines that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_OWN_FILES)]
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_list(theirs))}".rstrip()
