"""Submits a ChipCallable to a tilerun runtime, through tilerun_scene/host.h."""

import contextlib
import ctypes
import functools
import os
import time
from collections.abc import Iterator
from ctypes import c_char_p, c_int, c_uint32, c_uint64, c_void_p

import tilerun
from tilerun.scene.session import session

from .task_interface import CallConfig, ChipCallable, TaskArgs, Tensor

_MAX_RANK = 5
_CORES = {"aiv": 0, "aic": 1}  # tr_core
_Dimensions = c_uint32 * _MAX_RANK


class _Kernel(ctypes.Structure):
    _fields_ = (
        ("func_id", c_int),
        ("core", c_int),
        ("name", c_char_p),
        ("library", c_char_p),
        ("symbol", c_char_p),
    )


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_uint32),
        ("rank", c_uint32),
        ("shape", _Dimensions),
        ("stride", _Dimensions),
    )


class _Args(ctypes.Structure):
    _fields_ = (
        ("tensors", ctypes.POINTER(_Tensor)),
        ("scalars", ctypes.POINTER(c_uint64)),
        ("tensor_count", c_int),
        ("scalar_count", c_int),
        ("log_level", c_int),
    )


@functools.cache
def _library() -> tilerun.Library:
    return tilerun.Library(tilerun.LIB_DIR / "libtilerun_scene.so")


@functools.cache
def load(chip: ChipCallable) -> int:
    """Returns a tr_scene, which lasts as long as the process."""
    kernels = (_Kernel * len(chip.children))()
    for i, (func_id, child) in enumerate(chip.children):
        binary = child.binary
        names = os.fsencode(binary.name), os.fsencode(binary.library)
        kernels[i] = _Kernel(func_id, _CORES[binary.core_type], *names, None)
    why = ctypes.create_string_buffer(4096)
    function = _library().cdll.tr_scene_load
    function.restype = c_void_p
    names = os.fsencode(chip.binary.library), chip.func_name.encode()
    if not (scene := function(*names, kernels, len(kernels), why, ctypes.c_size_t(len(why)))):
        raise tilerun.CompileError(why.value.decode(errors="replace"))
    return int(scene)


def _describe(tensor: Tensor) -> _Tensor:
    shape, strides = tensor.shapes or (1,), tensor.strides or (1,)
    if len(shape) > _MAX_RANK or not all(0 <= n < 2**32 for n in (*shape, *strides)):
        raise ValueError(f"a tensor has at most {_MAX_RANK} dimensions of 32 bits, not {shape}")
    return _Tensor(tensor.address, tensor.dtype, len(shape), shape, strides)


def run(rt: tilerun.Runtime, chip: ChipCallable, args: TaskArgs) -> None:
    """Runs the orchestration and waits for its tasks."""
    tensors = (_Tensor * len(args.tensors))(*(_describe(tensor) for tensor, _ in args.tensors))
    scalars = (c_uint64 * len(args.scalars))(*args.scalars)
    described = _Args(tensors, scalars, len(tensors), len(scalars), session.log_level)
    submit = _library().function("tr_scene_submit", c_void_p, c_void_p, returns=None)
    submit(rt, load(chip), ctypes.addressof(described))
    rt.wait()


def options_for(config: CallConfig | None) -> tilerun.Options:
    """The command line's options, and what a script's own config turns on."""
    config = config or CallConfig()
    implied = 4 if config.enable_scope_stats else 2 * config.enable_dep_gen
    options = session.options.copy()
    if level := max(config.enable_chip_swimlane, implied):
        options["swimlane"] = level
    if config.enable_pmu:
        options["counters"] = config.enable_pmu
    if config.enable_dump_args:
        options["dump"] = True
    if config.output_prefix:
        options["output"] = config.output_prefix
    return options


@contextlib.contextmanager
def timed() -> Iterator[None]:
    """Counts the block as one run."""
    session.tally.runs += 1
    began = time.perf_counter()
    yield
    session.tally.seconds += time.perf_counter() - began
