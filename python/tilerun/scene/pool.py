"""Runs files in processes of their own, so that no crash, hang or exit reaches another."""

import collections
import contextlib
import gc
import importlib
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Generator, Iterable, Sequence
from multiprocessing.connection import wait
from pathlib import Path

from . import child
from .child import Plan
from .results import Result
from .session import CORES

_MOST_OUTPUT_BYTES = 1 << 20
_IMPORTS_SIMPLER = re.compile(rb"^\s*(?:from|import)\s+simpler(?:_setup)?\b", re.MULTILINE)


def is_scene(file: Path) -> bool:
    """Whether a test file imports simpler's names, or takes one of its fixtures."""
    text = file.read_bytes()
    return bool(_IMPORTS_SIMPLER.search(text) or re.search(rb"@scene_test|\bst_platform\b", text))


def scene_files(paths: Iterable[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        inside = (file for file in sorted(path.rglob("test_*.py")) if file.is_file())
        for file in filter(is_scene, inside) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def preload(files: Sequence[Path]) -> None:
    """Imports the slow modules once, for all processes to inherit."""
    texts = [file.read_bytes() for file in files]
    gc.disable()
    for name, signs in (("torch", b"torch|goldens"), ("pytest", b"import pytest")):
        if any(re.search(signs, text) for text in texts):
            with contextlib.suppress(ImportError):  # which those scenes will then report
                importlib.import_module(name)
    gc.freeze()  # or collections in a child would copy all those pages
    gc.enable()


class _Job:
    """A file's process, which is started again for the cases after one that ended it."""

    def __init__(self, file: Path, options: Namespace, is_wanted: Callable[[str], bool]) -> None:
        self.file, self._options = file, options
        self._is_planned = self.is_done = False
        self._refused: Result | None = None  # held while its case runs again, unchecked
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._start(is_wanted)

    def _start(self, is_wanted: Callable[[str], bool]) -> None:
        self._pending: list[str] = []
        self._since = time.monotonic()
        self.pipe, theirs = multiprocessing.Pipe()
        arguments = (self.file, is_wanted, self._options, theirs, self._log.fileno())
        sys.stdout.flush()
        self._process = multiprocessing.get_context("fork").Process(
            target=child.serve, args=arguments
        )
        self._process.start()
        theirs.close()

    def _end_process(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()

    def close(self) -> None:
        self._end_process()
        self._log.close()
        self.is_done = True

    def _take_output(self) -> str:
        size = self._log.seek(0, os.SEEK_END)
        self._log.seek(max(0, size - _MOST_OUTPUT_BYTES))
        text = self._log.read().decode(errors="replace")
        self._log.truncate(0)
        return text if size <= _MOST_OUTPUT_BYTES else f"(only the last MiB follows)\n{text}"

    def _complete(self, result: Result) -> Result | None:
        """Returns the running case's last word, or None if there is more to come."""
        result.output = self._take_output()
        if refused := self._refused:
            refused.add_unchecked(result)
            result, self._refused = refused, None
        elif result.is_refused:
            self._refused = result
            return None
        del self._pending[:1]
        return result

    def _lose(self, verdict: str, message: str) -> Result | None:
        self._end_process()
        result = self._complete(Result(self.file, next(iter(self._pending), ""), verdict, message))
        if self._pending:
            self._start(self._pending.__contains__)
        else:
            self.close()
        return result

    def _lose_to_death(self) -> Result | None:
        self._process.join(1)
        if (code := self._process.exitcode or 0) >= 0:
            return self._lose("CRASHED", f"its process exited with status {code}")
        hint = "\nif a kernel's pointer is wrong, --check-pointers names the line"
        cause = f"its process got signal {-code}, {signal.strsignal(-code)}"
        return self._lose("CRASHED", cause + hint * (-code == signal.SIGSEGV))

    def step(self) -> Plan | Result | None:
        """Returns the news, if there is any."""
        is_alive = self._process.is_alive()
        if not self.pipe.poll():
            if not is_alive:
                return self._lose_to_death()
            if 0 < (limit := self._options.timeout) < time.monotonic() - self._since:
                return self._lose("TIMEOUT", f"it had not ended after {limit} s; see --timeout")
            return None
        try:
            news: Plan | Result | None = self.pipe.recv()
        except (EOFError, OSError):
            return self._lose_to_death()
        self._since = time.monotonic()
        if isinstance(news, Plan):
            self._pending = list(news.queue)
            news, self._is_planned = None if self._is_planned else news, True
        elif news:
            news = self._complete(news)
            with contextlib.suppress(OSError):
                self.pipe.send(None)
        if not self._pending:
            self.close()
        return news


def run(
    files: Sequence[Path], options: Namespace, is_wanted: Callable[[str], bool] = lambda _: True
) -> Generator[tuple[Path, Plan | Result], None, None]:
    """Yields each file's plan and then its results, as they come."""
    options.cores_each = max(1, CORES // max(1, min(options.max_parallel, len(files))))
    waiting = collections.deque(files)
    jobs: list[_Job] = []
    try:
        while waiting or jobs:
            while waiting and len(jobs) < options.max_parallel:
                jobs.append(_Job(waiting.popleft(), options, is_wanted))
            wait([job.pipe for job in jobs], timeout=0.25)
            for job in jobs:
                if news := job.step():
                    yield job.file, news
            jobs = [job for job in jobs if not job.is_done]
    finally:
        for job in jobs:
            job.close()
