import multiprocessing
import os
import subprocess
import sys
import tempfile

import pytest

from tilerun.scene.__main__ import main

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
def scenes(tmp_path):
    """`python -m tilerun.scene`, but in a fork, which saves half a second of imports."""

    def command(words, environment, output):
        os.chdir(tmp_path)
        os.environ.update(environment)
        sys.argv[1:] = map(str, words)
        sys.stdout = sys.stderr = output
        status = main()
        output.flush()
        sys.exit(status)

    def run(*words, **environment):
        with tempfile.TemporaryFile("a+", buffering=1) as output:
            fork = multiprocessing.get_context("fork")
            process = fork.Process(target=command, args=(words, environment, output))
            process.start()
            process.join()
            output.seek(0)
            return subprocess.CompletedProcess(words, process.exitcode, output.read())

    return run
