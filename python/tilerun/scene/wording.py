"""Puts the library's reports in the terms that a scene's author knows."""

import re
from pathlib import Path

from .instrument import with_lines

_REWRITES = [
    (r"tr_(set|wait)_flag\(k, TR_(\w+), TR_(\w+), (\d+)\)", r"\1_flag(\2, \3, EVENT_ID\4)"),
    (r"tr_pipe_barrier\(k, TR_(\w+)\)", r"pipe_barrier(\1)"),
    (r"(?<=with )tr_(in|out)\b", r"add_\1put"),
    (r"(?<=with )tr_inout\b", "add_inout"),
    (r"Replay with TILERUN_SEED=", "Replay with --seed "),
]


def reword(report: str) -> str:
    for pattern, replacement in _REWRITES:
        report = re.sub(pattern, replacement, report)
    return with_lines(report).replace(f" {Path.cwd()}/", " ")
