"""Has the compiler report a kernel's own loads and stores; see tilerun_scene/instrument.hpp."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import _compiler

# -Wp keeps the driver from linking the sanitizer's runtime.
_FLAGS = ["-Wp,-fsanitize=thread", "-include", "tilerun_scene/instrument.hpp"]
_SETTINGS = ["tsan-distinguish-volatile=1", "tsan-instrument-func-entry-exit=0"]
_MAY_POLL = re.compile(rb"(?<!asm )\bvolatile\b|\batomic(_ref)?\s*<|\b__atomic_load")
_INCLUDE = re.compile(rb'#\s*include\s*["<]([^">\n]+)')


def _own_texts(file: Path, folders: Sequence[Path], seen: set[Path]) -> Iterator[bytes]:
    seen.add(file)
    yield (text := file.read_bytes())
    for name in _INCLUDE.findall(text):
        for folder in (file.parent, *folders):
            header = (folder / name.decode(errors="replace")).resolve()
            if header not in seen and header.is_file():
                yield from _own_texts(header, folders, seen)


def flags(source: Path, folders: Sequence[Path], *, shows_plain: bool) -> list[str]:
    """A kernel that cannot poll is left alone, unless its plain accesses are wanted."""
    if not shows_plain and not any(map(_MAY_POLL.search, _own_texts(source, folders, set()))):
        return []
    if _compiler.is_clang("C++"):
        settings = [word for setting in _SETTINGS for word in ("-mllvm", f"-{setting}")]
    else:
        settings = [f"--param={setting}" for setting in _SETTINGS]
    return [*_FLAGS, *settings, *(["-DTR_SCENE_CHECK_PLAIN"] if shows_plain else [])]


def _line_of(site: re.Match[str]) -> str:
    command = ["addr2line", "-e", site[1], hex(int(site[2]))]
    line = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return line.partition(" (discriminator")[0].strip() or site[0]


def with_lines(report: str) -> str:
    """Turns each "library:offset" that the hooks gave as a site into "file:line"."""
    return re.sub(rf"({re.escape(str(_compiler.cache_dir()))}/\w+/\w+\.so):(\d+)", _line_of, report)
