"""Compiles a scene's kernels and orchestration."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .. import _compiler
from ..errors import ArgumentError, CompileError
from . import instrument
from .session import INTEROP_DIR, UnsupportedError, session

_COMMON = ["-std=c++20", "-g", "-fPIC", "-fpermissive", "-w", "-fno-strict-aliasing"]
_KERNEL = ["-fno-exceptions", "-fno-rtti", "-D__aicore__=", "-D__gm__="]
# The device compiler's own macros, so that device code and device-only sync are what runs.
_CHIPS = {"a2a3": (220, 2201), "a5": (310, 3510)}
_CORES = {"aiv": "VEC", "aic": "CUBE"}
_MISSING_HEADER = re.compile(r"fatal error: (?:(\S+): No such file|'(\S+)' file not found)")


def chip_of(platform: str) -> str:
    if (chip := platform.removesuffix("sim")) not in _CHIPS:
        raise ArgumentError(f"scenes are written for a2a3 or a5, not {platform!r}")
    return chip


def has_stand_in(source: Path) -> bool:
    """Whether a kernel's device code is of the lowest level, so that __CPU_SIM must replace it."""
    return bool(re.search(rb'#\s*include\s*"[^"]*\.cce"', source.read_bytes()))


def _build(source: Path, *flags: str) -> Path:
    headers = [f"-I{INTEROP_DIR / 'include'}", f"-I{_compiler.INCLUDE_DIR}"]
    arguments = [*_COMMON, *headers, *flags, str(source), *_compiler.LINK_FLAGS, "-ltilerun_scene"]
    try:
        return _compiler.cached("C++", arguments, since=session.built_since)
    except CompileError as error:
        if missing := _MISSING_HEADER.search(str(error)):
            raise UnsupportedError(
                f"{source.name} needs the header {missing[1] or missing[2]}, which is neither "
                "the scene's nor in simpler's public interface"
            ) from None
        raise


def _find(source: str | os.PathLike[str]) -> Path:
    if not (path := Path(source).resolve()).is_file():
        raise CompileError(f"there is no source file {path}")
    return path


def _existing(folders: Sequence[str]) -> list[Path]:
    """Scenes list the folders of several versions of a toolkit, of which few exist."""
    paths = (Path(os.path.expandvars(folder)).resolve() for folder in folders)
    return [path for path in paths if path.is_dir()]


def _search(folders: Sequence[str]) -> list[str]:
    return [f"-I{path}" for path in _existing(folders)]


def compile_orchestration(
    source: str | os.PathLike[str], chip: str, folders: Sequence[str] = ()
) -> Path:
    return _build(_find(source), f"-D__NPU_ARCH__={_CHIPS[chip][1]}", *_search(folders))


def compile_kernel(
    source: str | os.PathLike[str], chip: str, core_type: str, folders: Sequence[str] = ()
) -> Path:
    path = _find(source)
    if core_type not in _CORES:
        raise ArgumentError(f"the core_type of {path.name} is {core_type!r}, not 'aic' or 'aiv'")
    (version, architecture), core = _CHIPS[chip], _CORES[core_type]
    flags = [*_KERNEL, f"-D__CCE_AICORE__={version}", f"-D__NPU_ARCH__={architecture}"]
    flags += [f"-D__DAV_{core}__", f"-D__DAV_C{version}_{core}__"]
    if has_stand_in(path):
        session.tally.note(f"stand-in: {path.name} ran its __CPU_SIM code, not its device code")
        flags += ["-D__CPU_SIM", "-O3"]
    flags += instrument.flags(path, _existing(folders), shows_plain=session.plain_accesses)
    return _build(path, *flags, *_search(folders))
