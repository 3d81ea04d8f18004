"""A runtime for graphs of tile kernels. docs/python.md is the manual."""

from ._compiler import INCLUDE_DIR, LIB_DIR
from ._library import Function, Library, Mix, Program, compile_c, load, load_pto
from ._native import In, InOut, Kernel, NoDep, Out, Param, Pointer, Tensor, pto_context
from ._native import version as __version__
from ._runtime import Domain, Graph, Options, Runtime, Stats, run_ranks
from .errors import (
    ArgumentError,
    CancelledError,
    CheckError,
    CompileError,
    Error,
    FileError,
    HangError,
    KernelError,
    OutOfMemoryError,
    PeerError,
    PlatformError,
    ScopeError,
    StateError,
    TimedOutError,
)

__all__ = [
    "INCLUDE_DIR", "LIB_DIR", "ArgumentError", "CancelledError", "CheckError", "CompileError",
    "Domain", "Error", "FileError", "Function", "Graph", "HangError", "In", "InOut", "Kernel",
    "KernelError", "Library", "Mix", "NoDep", "Options", "Out", "OutOfMemoryError", "Param",
    "PeerError", "PlatformError", "Pointer", "Program", "Runtime", "ScopeError", "StateError",
    "Stats", "Tensor", "TimedOutError", "__version__", "compile_c", "load", "load_pto",
    "pto_context", "run_ranks",
]  # fmt: skip
