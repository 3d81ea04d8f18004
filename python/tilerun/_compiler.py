"""Compiles C and C++ into a cache that any number of processes may share.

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
import time
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import _native
from .errors import CompileError

INCLUDE_DIR = Path(_native.__file__).parent / "include"
LIB_DIR = Path(_native.__file__).parent / "lib"

_FLAGS = ["-O3", "-g", "-fPIC", "-Werror=implicit-function-declaration"]
# -Bsymbolic keeps a kernel named `write` or `step` from being taken for libc's.
LINK_FLAGS = ["-shared", "-Wl,-Bsymbolic", "-Wl,-z,defs", f"-L{LIB_DIR}", "-ltilerun", "-lm"]
_COMPILERS = {"C": ("CC", "cc", "gcc"), "C++": ("CXX", "c++", "g++")}  # variable, command, package
_SEARCH_VARIABLES = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"]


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


def _find_compiler(language: str) -> tuple[list[str], list[str]]:
    """Returns the command, and what tells this compiler from another under the same name."""
    variable, default, package = _COMPILERS[language]
    command = shlex.split(os.environ.get(variable, "")) or [default]
    if not shutil.which(command[0]):
        raise CompileError(
            f"the {language} compiler {command[0]} is missing; install {package}, or set {variable}"
        )
    programs = [Path(found).resolve() for found in map(shutil.which, command) if found]
    return command, [f"{p} {p.stat().st_size} {p.stat().st_mtime_ns}" for p in programs]


def is_clang(language: str) -> bool:
    return any("clang" in program for program in _find_compiler(language)[1])


def _run(command: list[str], output: Path) -> tuple[set[str], str]:
    """Returns the sources with all that they include, and the compiler's remarks."""
    whole = [*command, "-MD", "-MF", "-", "-MT", "library", "-o", str(output)]
    done = subprocess.run(whole, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    remarks = done.stderr.decode(errors="replace")
    if done.returncode != 0:
        raise CompileError(f"{shlex.join(command)}\n{remarks}")
    words = re.findall(r"(?:\\[ \t]|[^ \t\n])+", os.fsdecode(done.stdout).replace("\\\n", " "))
    paths = {re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$") for word in words}
    return paths - {"library:"}, remarks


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


def _compile(folder: Path, command: list[str]) -> Path:
    linked = {word for word in command if word.endswith((".a", ".o")) and Path(word).is_file()}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft, library = Path(scratch, "library.so"), None
        while True:  # until no file was edited while the compiler ran
            began, before = time.time_ns(), library
            read, remarks = _run(command, draft)
            inputs = sorted(read | linked)
            library = _library_for(folder, inputs)
            if library == before or all(Path(path).stat().st_ctime_ns < began for path in inputs):
                break
        _publish(library.with_suffix(".sum"), _digest([draft.read_bytes()]).encode())
        draft.replace(library)
    _publish(folder / "inputs", os.fsencode("\0".join(inputs)))
    if remarks:
        warnings.warn(remarks, stacklevel=5)
    return library


def cached(language: str, arguments: Sequence[str], *key: str, since: float = 0) -> Path:
    """Returns what the compiler makes of the arguments, unless the cache has it from after `since`.

    `key` is anything else that the result depends on.
    """
    compiler, identity = _find_compiler(language)
    command = [*compiler, *arguments]
    folder = _folder(
        *command,
        *identity,
        *(os.environ.get(name, "") for name in _SEARCH_VARIABLES),
        _native.version,
        platform.machine(),
        platform.node() if any("=native" in word for word in command) else "",
        *key,
    )

    def look_up() -> Path | None:
        library = _look_up(folder)
        return library if library and library.stat().st_mtime >= since else None

    if library := look_up():
        return library
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # so that only one of many processes compiles
        try:
            return look_up() or _compile(folder, command)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a child of a fork may have the file open too


def build(sources: Sequence[Path], flags: Sequence[str]) -> Path:
    """Returns the shared library for these C sources."""
    if isinstance(flags, str):
        flags = shlex.split(flags)
    arguments = [*_FLAGS, f"-I{INCLUDE_DIR}", *map(str, sources), *flags, *LINK_FLAGS]
    return cached("C", arguments, str(Path.cwd()) if flags else "")  # for their relative paths
