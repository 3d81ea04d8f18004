import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tilerun as tr

KERNELS = Path(__file__).with_name("kernels.c")


@pytest.fixture(scope="session")
def lib():
    return tr.load(KERNELS)


@pytest.fixture
def cpu():
    with tr.Runtime("cpu", threads=2) as rt:
        yield rt


@pytest.fixture(params=["cpu", "a2a3sim", "a5sim"])
def platform(request):
    return request.param


@pytest.fixture
def each(platform):
    with tr.Runtime(platform) as rt:
        yield rt


@pytest.fixture
def python(lib):
    """Runs a program in a process of its own, with `np`, `tr` and `lib` defined."""

    def run(program, **environment):
        head = f"import numpy as np, tilerun as tr\nlib = tr.load({str(lib.path)!r})\n"
        return subprocess.run(
            [sys.executable, "-c", head + textwrap.dedent(program)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run
