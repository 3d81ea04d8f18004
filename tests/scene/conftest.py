import os
import subprocess
import sys

import pytest

collect_ignore = ["scenes"]


@pytest.fixture
def python(tmp_path):
    """Runs Python in an empty folder. Its two streams are both in `stdout`."""

    def run(*words, **environment):
        return subprocess.run(
            [sys.executable, *map(str, words)],
            cwd=tmp_path,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=500,
        )

    return run


@pytest.fixture
def scenes(python):
    return lambda *words, **environment: python("-m", "tilerun.scene", *words, **environment)
