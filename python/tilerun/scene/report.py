"""Progress, and the table at the end."""

import collections
import os
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from .child import Plan
from .results import Result

_HEADINGS = ("scene", "case", "result", "tasks", "run ms", "modelled us", "")
_CAVEATS = ("not compared", "stand-in", "warning")  # the notes that qualify a pass


def details(result: Result) -> str:
    parts = [result.output, result.message, *result.tally.notes]
    return "\n".join(part.rstrip() for part in parts if part.strip())


class Report:
    def __init__(self, files: Sequence[Path]) -> None:
        root = os.path.commonpath([file.absolute().parent for file in files])
        folders = collections.Counter(file.parent for file in files)
        self._labels: dict[Path, str] = {}
        for file in files:  # most scenes have a folder to themselves, and its name is enough
            path = file.absolute().relative_to(root)
            is_alone = folders[file.parent] == 1 and path.parent.name
            self._labels[file] = str(path.parent if is_alone else path)
        self._queues: dict[Path, list[str]] = {}  # the unfinished cases of each file begun
        self.results: list[Result] = []

    def _show_running(self, text: str = "") -> None:
        """Replaces the last line of a terminal."""
        if sys.stdout.isatty():
            print(f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}", end="")

    def add(self, file: Path, news: Plan | Result) -> None:
        self._show_running()
        if isinstance(news, Plan):
            self._queues[file] = list(news.queue)
        else:
            del self._queues.setdefault(file, [])[:1]
            self._add_result(news)
        running = ", ".join(queue[0] for queue in self._queues.values() if queue)
        self._show_running(running and f"running {running}")
        sys.stdout.flush()

    def _add_result(self, result: Result) -> None:
        self.results.append(result)
        files = str(len(self._labels))
        count = f"{len(self._queues):{len(files)}}/{files}"
        print(f"[{count}] {result.verdict:6} {self._labels[result.file]} {result.case}".rstrip())
        if text := details(result):
            print(textwrap.indent(text, "    "))

    def _row(self, result: Result) -> tuple[str, ...]:
        tally, figures = result.tally, ["", "", ""]
        if tally.runs and not result.failed:
            figures[:2] = (
                f"{tally.tasks // tally.runs:,}",
                f"{1e3 * tally.seconds / tally.runs:,.1f}",
            )
            figures[2] = f"{tally.modelled_ns / 1e3:,.1f}" if tally.modelled_ns else ""
        remark = result.remark or result.message.partition("\n")[0]
        kinds = {note.partition(":")[0] for note in tally.notes}
        remark = remark or ", ".join(kind for kind in _CAVEATS if kind in kinds)
        remark = remark if len(remark) <= 100 else remark[:97] + "..."
        return self._labels[result.file], result.case, result.verdict, *figures, remark

    def finish(self, left_out: Mapping[str, int], platform: str, seconds: float) -> None:
        self._show_running()
        if self.results:
            order = {file: i for i, file in enumerate(self._labels)}
            rows = [_HEADINGS, *map(self._row, sorted(self.results, key=lambda r: order[r.file]))]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            print()
            for row in rows:
                cells = zip(row, "<<<>>><", widths, strict=True)
                print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())
            print()
        verdicts = collections.Counter(result.verdict.lower() for result in self.results)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        print(f"{counts or 'no result'} on {platform} in {seconds:.1f} s")
        if unseen := sum(result.tally.has_unseen for result in self.results):
            print(
                f"in {unseen}, kernels may use plain pointers, which only --check-pointers follows"
            )
        if left_out:
            print("left out:", ", ".join(f"{count} {why}" for why, count in left_out.items()))
