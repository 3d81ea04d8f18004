"""Compiles C into a cache that any number of processes may share.

A recipe's folder is named for the command, the compiler and tilerun's version. It holds the list of
files that the compiler last read, and a library named for their contents. Files appear there only
by rename, so a reader never sees half of one.
"""

import fcntl
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import _native
from .errors import CompileError

INCLUDE_DIR = Path(_native.__file__).parent / "include"
LIB_DIR = Path(_native.__file__).parent / "lib"

_FLAGS = ["-O3", "-g", "-fPIC", "-Werror=implicit-function-declaration"]
# -Bsymbolic keeps a kernel named `write` or `step` from being taken for libc's.
_LINK_FLAGS = ["-shared", "-Wl,-Bsymbolic", "-Wl,-z,defs", f"-L{LIB_DIR}", "-ltilerun", "-lm"]
_SEARCH_VARIABLES = ["CPATH", "C_INCLUDE_PATH", "LIBRARY_PATH"]


def cache_dir() -> Path:
    if chosen := os.environ.get("TILERUN_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "tilerun"


def _digest(parts: Iterable[str | bytes]) -> str:
    digest = hashlib.sha256()
    for part in map(os.fsencode, parts):
        digest.update(b"%d:%b" % (len(part), part))
    return digest.hexdigest()[:32]


def _folder(*recipe: str | bytes) -> Path:
    folder = cache_dir() / _digest(recipe)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CompileError(f"{error}; set TILERUN_CACHE to a folder for compiled kernels") from None
    return folder


def _publish(path: Path, content: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(content)
        draft.replace(path)


def store(text: str) -> Path:
    """Returns a file that holds the source."""
    content = text.encode()
    path = _folder(content) / "source.c"
    if not path.exists() or path.read_bytes() != content:
        _publish(path, content)
    return path


def _find_compiler() -> tuple[list[str], list[str]]:
    """Returns the command, and what tells this compiler from another under the same name."""
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(command[0]):
        raise CompileError(f"the C compiler {command[0]} is missing; install gcc, or set CC")
    programs = [Path(found).resolve() for found in map(shutil.which, command) if found]
    return command, [f"{p} {p.stat().st_size} {p.stat().st_mtime_ns}" for p in programs]


def _run(command: list[str]) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode != 0:
        raise CompileError(f"{shlex.join(command)}\n{done.stderr.decode(errors='replace')}")
    return done


def _list_inputs(command: list[str]) -> list[str]:
    """The sources and all that they include, from the compiler's rules for make."""
    rules = os.fsdecode(_run([*command, "-w", "-M", "-MT", "library"]).stdout).replace("\\\n", " ")
    words = re.findall(r"(?:\\[ \t]|[^ \t\n])+", rules)
    paths = (re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$") for word in words)
    return sorted({path for path in paths if path != "library:"})


def _library_for(folder: Path, inputs: list[str]) -> Path:
    contents = (Path(path).read_bytes() for path in inputs)
    return folder / f"{_digest([*inputs, *contents])}.so"


def _look_up(folder: Path) -> Path | None:
    try:
        library = _library_for(folder, os.fsdecode((folder / "inputs").read_bytes()).split("\0"))
        # Loading a damaged library would crash the process.
        is_whole = _digest([library.read_bytes()]) == library.with_suffix(".sum").read_text(
            "latin1"
        )
    except (OSError, ValueError):
        return None
    return library if is_whole else None


def _compile(folder: Path, command: list[str], linked: list[str]) -> Path:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "library.so")
        while True:
            inputs = [*_list_inputs(command), *linked]
            library = _library_for(folder, inputs)
            remarks = _run([*command, *_LINK_FLAGS, "-o", str(draft)]).stderr
            if _library_for(folder, inputs) == library:  # or else a file was edited meanwhile
                break
        _publish(library.with_suffix(".sum"), _digest([draft.read_bytes()]).encode())
        draft.replace(library)
    _publish(folder / "inputs", os.fsencode("\0".join(inputs)))
    if remarks:
        warnings.warn(remarks.decode(errors="replace"), stacklevel=4)
    return library


def build(sources: Sequence[Path], flags: Sequence[str]) -> Path:
    """Returns the shared library for these sources, compiled only if the cache lacks it."""
    if isinstance(flags, str):
        flags = shlex.split(flags)
    compiler, identity = _find_compiler()
    command = [*compiler, *_FLAGS, f"-I{INCLUDE_DIR}", *map(str, sources), *flags]
    folder = _folder(
        *command,
        *identity,
        *(os.environ.get(name, "") for name in _SEARCH_VARIABLES),
        _native.version,
        platform.machine(),
        platform.node() if any("=native" in word for word in command) else "",
        str(Path.cwd()) if flags else "",  # which relative paths in them depend on
    )
    if library := _look_up(folder):
        return library
    linked = [word for word in command if word.endswith((".a", ".o")) and Path(word).is_file()]
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # so that only one of many processes compiles
        try:
            return _look_up(folder) or _compile(folder, command, linked)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a child of a fork may have the file open too
