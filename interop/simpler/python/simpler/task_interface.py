"""Arguments, compiled programs and settings, as they are handed to a Worker."""

import ctypes
import enum
import math
import mmap
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, SupportsInt

from . import _absent

__getattr__ = _absent.names_of(__name__)


class ArgDirection(enum.IntEnum):
    SCALAR = 0
    IN = 1
    OUT = 2
    INOUT = 3


class TensorArgType(enum.IntEnum):
    INPUT = 0
    OUTPUT = 1
    INOUT = 2
    OUTPUT_EXISTING = 3
    NO_DEP = 4


class DataType(enum.IntEnum):
    FLOAT32 = 0
    FLOAT16 = 1
    INT32 = 2
    INT16 = 3
    INT8 = 4
    UINT8 = 5
    BFLOAT16 = 6
    INT64 = 7
    UINT64 = 8
    UINT16 = 9
    UINT32 = 10
    BOOL = 11
    FP8E4M3FN = 12
    FP8E8M0 = 13
    FP4E2M1 = 14  # two values to an element


def get_element_size(dtype: int) -> int:
    name = DataType(dtype).name
    return next((bits // 8 for bits in (16, 32, 64) if name.endswith(str(bits))), 1)


def scalar_to_uint64(value: "SupportsInt | ctypes._SimpleCData[Any]") -> int:
    """A scalar's bits. A Python float has those of a C float."""
    if isinstance(value, float):
        return int.from_bytes(struct.pack("<f", value), "little")
    if isinstance(value, ctypes.c_float | ctypes.c_double):
        return int.from_bytes(bytes(value), "little")
    return int(value.value if isinstance(value, ctypes._SimpleCData) else value) % 2**64


@dataclass(frozen=True)
class Tensor:
    """A view of memory, which `owner` keeps alive."""

    owner: object
    address: int
    dtype: DataType
    shapes: tuple[int, ...]
    strides: tuple[int, ...]  # in elements

    @property
    def end(self) -> int:
        last = sum((n - 1) * step for n, step in zip(self.shapes, self.strides, strict=True))
        return self.address + (last + 1) * get_element_size(self.dtype) * all(self.shapes)


@dataclass
class Buffer:
    """Memory. Every simulated chip shares the host's addresses."""

    owner: Any
    base: int
    nbytes: int

    @classmethod
    def allocate(cls, nbytes: int) -> "Buffer":
        memory = mmap.mmap(-1, max(nbytes, 1), flags=mmap.MAP_PRIVATE)
        return cls(memory, ctypes.addressof(ctypes.c_char.from_buffer(memory)), nbytes)

    @property
    def shm(self) -> SimpleNamespace:
        view = (ctypes.c_char * self.nbytes).from_address(self.base)
        vars(view)["owner"] = self.owner
        return SimpleNamespace(buf=memoryview(view).cast("B"))

    def tensor(
        self,
        shapes: Sequence[int],
        dtype: int,
        strides: Sequence[int] | None = None,
        byte_offset: int = 0,
    ) -> Tensor:
        steps = strides or [math.prod(shapes[d + 1 :]) for d in range(len(shapes))]
        view = Tensor(self, self.base + byte_offset, DataType(dtype), (*shapes,), (*steps,))
        if byte_offset < 0 or view.end > self.base + self.nbytes:
            raise ValueError(f"a tensor of shape {shapes} does not fit in {self.nbytes} bytes")
        return view

    def close(self) -> None:
        """The memory is freed once nothing refers to it."""


class TaskArgs:
    def __init__(self) -> None:
        self.tensors: list[tuple[Tensor, TensorArgType]] = []
        self.scalars: list[int] = []

    def __copy__(self) -> "TaskArgs":
        copy = TaskArgs()
        copy.tensors, copy.scalars = self.tensors.copy(), self.scalars.copy()
        return copy

    def add_tensor(self, tensor: Tensor, tag: TensorArgType = TensorArgType.INPUT) -> None:
        self.tensors.append((tensor, tag))

    def add_scalar(self, value: SupportsInt) -> None:
        self.scalars.append(scalar_to_uint64(value))

    def tensor_count(self) -> int:
        return len(self.tensors)

    def scalar_count(self) -> int:
        return len(self.scalars)

    def tensor(self, index: int) -> Tensor:
        return self.tensors[index][0]

    def scalar(self, index: int) -> int:
        return self.scalars[index]


@dataclass
class CommBufferSpec:
    """A named part of a window. Parts follow each other with no gaps."""

    name: str
    dtype: str
    count: int
    nbytes: int
    load_from_host: bool = False
    store_to_host: bool = False


@dataclass
class CallConfig:
    """The first two have no effect: the chip fixes its schedulers, and rings grow at need."""

    aicpu_thread_num: int = 0
    runtime_env: SimpleNamespace = field(default_factory=SimpleNamespace)
    enable_chip_swimlane: int = 0
    enable_pmu: int = 0
    enable_dump_args: int = 0
    enable_dep_gen: bool = False
    enable_scope_stats: bool = False
    output_prefix: str = ""


@dataclass(frozen=True)
class Binary:
    """A compiled source, where simpler has its bytes."""

    library: Path
    name: str
    core_type: str = ""

    def __len__(self) -> int:
        return self.library.stat().st_size


@dataclass(frozen=True)
class CoreCallable:
    signature: tuple[ArgDirection, ...]
    binary: Binary

    @classmethod
    def build(cls, signature: Sequence[ArgDirection], binary: Binary) -> "CoreCallable":
        return cls((*signature,), binary)


@dataclass(frozen=True)
class ChipCallable:
    """An orchestration, and its kernels by func_id."""

    signature: tuple[ArgDirection, ...]
    func_name: str
    binary: Binary
    children: tuple[tuple[int, CoreCallable], ...]
    config_name: str

    @classmethod
    def build(
        cls,
        signature: Sequence[ArgDirection],
        func_name: str,
        binary: Binary,
        children: Sequence[tuple[int, CoreCallable]],
        config_name: str = "",
    ) -> "ChipCallable":
        return cls((*signature,), func_name, binary, (*children,), config_name)

    @property
    def binary_size(self) -> int:
        return len(self.binary)
