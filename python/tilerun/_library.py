"""Kernels and functions from C source, shared libraries and .pto text."""

import ctypes
import functools
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

from . import _compiler, _native
from ._native import In, InOut, Kernel, NoDep, Out, Tag, Tensor
from ._runtime import Runtime
from .errors import ArgumentError, CompileError

_TENSOR_TAGS = (In, Out, InOut, NoDep)
_C_TYPES: dict[type, type] = {
    int: ctypes.c_int64,
    float: ctypes.c_double,
    str: ctypes.c_char_p,
    **dict.fromkeys(_TENSOR_TAGS, ctypes.c_void_p),
}
_MOST_PTO_BYTES = 256 << 20


class Mix(NamedTuple):
    """Kernels that run together on the cores of one cluster, and share a task's arguments."""

    cube: Kernel | None
    vector: Kernel | None
    second_vector: Kernel | None = None


class Status:
    """Stands for tr_status as a function's result, which is raised if it is an error."""


class Function:
    """A C function whose first parameter is a tr_runtime *."""

    def __init__(
        self, address: int, parameters: Sequence[type], returns: type | None, keeps: bool
    ) -> None:
        self._parameters, self._keeps = parameters, keeps
        self._returns_status = returns is Status
        result = ctypes.c_int if returns is Status else returns and _C_TYPES.get(returns, returns)
        c_types: list[Any] = [result, ctypes.c_void_p, *(_C_TYPES.get(p, p) for p in parameters)]
        self._function = ctypes.CFUNCTYPE(*c_types)(address)

    def __call__(self, rt: Runtime, /, *args: object) -> Any:  # noqa: ANN401
        if len(args) != len(self._parameters):
            raise TypeError(f"{len(self._parameters)} arguments were declared, {len(args)} given")
        tags: list[Tag] = []
        values: list[object] = []
        for parameter, arg in zip(self._parameters, args, strict=True):
            if parameter in _TENSOR_TAGS and arg is not None:
                tensors = [Tensor(a) for a in (arg if isinstance(arg, list | tuple) else [arg])]
                tags += map(parameter, tensors)
                values.append(b"".join(tensor._struct for tensor in tensors))
            else:
                values.append(os.fsencode(arg) if isinstance(arg, str) else arg)
        result = rt._call(
            lambda address: self._function(address, *values),
            tuple(tags),
            self._returns_status,
            self._keeps,
        )
        return None if self._returns_status else result


class Library:
    """A loaded shared library. `library.name` is short for `library.kernel("name")`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cdll = ctypes.CDLL(str(path))

    def _find(self, name: str) -> tuple[int, tuple[int, str | None, str, bool, bool] | None]:
        """Returns a symbol's address and, if it is a tr_kernel, its fields."""
        try:
            address = ctypes.addressof(ctypes.c_char.in_dll(self.cdll, name))
        except ValueError:
            address = 0
        found = _native.describe_symbol(address)
        if not found or (found[0] != str(self.path) and not self.path.samefile(found[0])):
            raise AttributeError(
                f"the library has no function or tr_kernel {name!r}; is it static?"
            )
        return address, found[1]

    def kernel(
        self,
        name: str,
        *parameters: type,
        core: Literal["vector", "cube"] | None = None,
        manual_sync: bool | None = None,
        brief: bool | None = None,
    ) -> Kernel:
        """The `const tr_kernel` or the `void name(tr_ctx *)` of that name.

        With parameters, such as `In, Out, float`, its tasks take arrays that have no tags.
        A `brief` kernel always ends within milliseconds, so the thread that waits may run it.
        """
        address, fields = self._find(name)
        plain_function = (address, name, "vector", False, False)
        address, own_name, own_core, is_manual, is_brief = fields or plain_function
        try:
            signature = [bytes(_native.kinds[p] for p in parameters)] if parameters else []
        except KeyError as error:
            raise TypeError(f"a parameter is a tag, int, float or bytes, not {error}") from None
        is_manual = is_manual if manual_sync is None else manual_sync
        is_brief = is_brief if brief is None else brief
        return Kernel(
            address, own_name or name, core or own_core, is_manual, *signature, brief=is_brief
        )

    def function(
        self, name: str, *parameters: type, returns: type | None = Status, keeps: bool = False
    ) -> Function:
        """The function `tr_status name(tr_runtime *, ...)`.

        In, Out, InOut and NoDep stand for `const tr_tensor *`, int for `int64_t`, float for
        `double` and str for `const char *`. Any ctypes type will do as well. Pass `keeps=True` if
        the function stores or records its tensors: they then live until the runtime closes.
        """
        address, fields = self._find(name)
        if fields:
            raise TypeError(f"{name} is a tr_kernel, not a function")
        return Function(address, parameters, returns, keeps)

    def device_table(self, name: str) -> int:
        """The TR_DEV_TABLE of that name, for `Runtime("cuda", device_table=...)`."""
        return ctypes.addressof(ctypes.c_char.in_dll(self.cdll, name))

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_") or name in ("path", "cdll", "kernels"):
            raise AttributeError(name)
        kernel = self.__dict__[name] = self.kernel(name)
        return kernel


class Program(Library):
    """An assembled .pto file. Its kernels know their parameters, so arrays need no tags."""

    def __init__(self, path: Path, kernels: Mapping[str, Kernel | Mix]) -> None:
        self.path, self.kernels = path, kernels

    def _find(self, name: str) -> NoReturn:
        raise AttributeError(f"{self.path.name} has no {name!r}, only {', '.join(self.kernels)}")

    def kernel(self, name: str, *parameters: type, **options: object) -> Any:  # noqa: ANN401
        """The Kernel of that name, or the Mix if it is a pair of cube and vector functions."""
        if parameters or options:
            raise TypeError("a .pto kernel declares its own parameters, core and sync")
        return self.kernels.get(name) or self._find(name)


_assemble = functools.cache(_native.assemble)


def load_pto(
    path: str | os.PathLike[str],
    *,
    sync: Literal["insert", "as_written", "manual", "automatic"] = "insert",
    level: int = 0,
    arch: str | None = None,
) -> Program:
    """Assembles a .pto file, with the options of `tr_pto_open`."""
    with Path(path).open("rb") as file:
        text = file.read(_MOST_PTO_BYTES + 1)  # enough for the assembler to refuse
    try:
        kernels, notes = _assemble(os.fsencode(path), text, sync, level, arch)
    except ArgumentError as error:
        raise CompileError(str(error)) from None
    if notes:
        warnings.warn(notes, stacklevel=2)
    return Program(
        Path(path), {name: Mix(*k) if isinstance(k, tuple) else k for name, k in kernels.items()}
    )


def load(*paths: str | os.PathLike[str], flags: Sequence[str] = ()) -> Library:
    """Loads C files, compiled together and cached; or one shared library or .pto file."""
    files = [Path(path).absolute() for path in paths]
    if not files:
        raise TypeError("load() needs a file")
    for file in files:
        file.open("rb").close()  # for the plainest error
    is_built = [".so" in file.suffixes and file.suffix != ".c" for file in files]
    if files[0].suffix.lower() == ".pto" or is_built[0]:
        if len(files) > 1 or flags:
            raise ArgumentError(f"{files[0].name} loads alone, and with no flags")
        return Library(files[0]) if is_built[0] else load_pto(paths[0])
    return Library(_compiler.build(files, flags))


def compile_c(source: str, *, flags: Sequence[str] = ()) -> Library:
    """Loads C source from a string, compiled once and cached."""
    return Library(_compiler.build([_compiler.store(source)], flags))
