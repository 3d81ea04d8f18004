"""The `tilerun` command of a wheel. It stands outside the package so as not to import NumPy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = Path(__file__).parent / "tilerun" / "bin" / "tilerun"
    os.execv(program, [str(program), *sys.argv[1:]])
