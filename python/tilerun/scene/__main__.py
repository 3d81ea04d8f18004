"""python -m tilerun.scene"""

import collections
import contextlib
import os
import sys
import time
from argparse import Namespace

from . import pool
from .cases import expose_names, matches
from .options import parse
from .report import Report
from .results import Result
from .session import NAMES_DIR

_FAILED, _NOTHING_TO_RUN, _INTERRUPTED = 1, 2, 130


def _run(options: Namespace) -> int:
    if not (files := pool.scene_files(options.paths)):
        print("no test_*.py there imports simpler's names", file=sys.stderr)
        return _NOTHING_TO_RUN
    report, status = Report(files), 0
    left_out: collections.Counter[str] = collections.Counter()
    names: set[str] = set()
    try:
        print(
            f"running {len(files)} file{'s' * (len(files) > 1)} on {options.platform}", flush=True
        )
        expose_names()
        pool.preload(files)
        with contextlib.closing(pool.run(files, options)) as events:
            for file, news in events:
                report.add(file, news)
                if not isinstance(news, Result):
                    left_out.update(filter(None, news.reasons.values()))
                    names.update(news.reasons)
                    continue
                status = _FAILED if news.failed else status
                if status and options.exitfirst:
                    break
    except KeyboardInterrupt:
        print("\ninterrupted")
        status = _INTERRUPTED
    report.finish(left_out, options.platform, time.time() - options.began)
    unknown = [case for case in options.cases if not any(matches(case, name) for name in names)]
    if unknown and not status:
        print(f"no case is named {', '.join(unknown)}", file=sys.stderr)
    has_run = any(result.verdict != "skipped" for result in report.results)
    return status or (_NOTHING_TO_RUN if unknown or not has_run else 0)


def main() -> int:
    options = parse(sys.argv[1:])
    if options.python_path:
        print(NAMES_DIR)
        return 0
    os.environ.setdefault(
        "OMP_WAIT_POLICY", "PASSIVE"
    )  # or a golden's threads spin through the run
    return _run(options)


if __name__ == "__main__":
    try:
        status = main()
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        status = _FAILED
    os._exit(status)  # since PyTorch takes half a second to shut down
