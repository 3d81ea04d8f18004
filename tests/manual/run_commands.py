"""Types the manual's shell samples into a fresh copy of the checkout, as a newcomer would.

They build and install for real, which takes minutes, so this is part of .ci/run alone.
A line whose comment says "fails" must exit with 1, and any other with 0.
usage: run_commands.py [PAGE]...      (after the README)
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from samples import PAGES, ROOT, samples_in

# "./program" stands for the reader's own.
PREAMBLE = "set -e; ln -sf build/examples/ring_shuffle program\n"


def script_of(page, done):
    """Leaves out a build or an install that has been done."""
    script = PREAMBLE
    for _, text in samples_in("sh", [page]):
        for line in text.replace("\\\n", "").replace("~/", "$PWD/home/").splitlines():
            command, _, comment = (part.strip() for part in line.partition(" # "))
            if command in done:
                continue
            if re.match(r"make|pip", command):
                done.add(command)
            status = int("fails" in comment)
            script += f"echo {shlex.quote(f'{page.name}$ {command}')}\n"
            script += f"status=0; {command} || status=$?; test $status = {status}\n"
    return script


def main():
    pages = [PAGES[0], *(Path(name) for name in sys.argv[1:])] if sys.argv[1:] else PAGES
    done = set((ROOT / ".ci/run").read_text().splitlines())
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "tilerun")
        subprocess.run(["git", "clone", "--quiet", ROOT, copy], check=True)
        subprocess.run([sys.executable, "-m", "venv", Path(scratch, "venv")], check=True)
        environment = os.environ | {
            "PATH": f"{scratch}/venv/bin:{copy}/build/bin:{os.environ['PATH']}",
            "TILERUN_CACHE": f"{scratch}/cache",
            "PIP_QUIET": "1",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
        }
        for page in pages:
            shell = subprocess.run(["bash", "-c", script_of(page, done)], cwd=copy, env=environment)
            if shell.returncode:
                sys.exit(f"{page.name}: the last command above did not end as the page says")


if __name__ == "__main__":
    main()
