from collections.abc import Callable, Iterable, Iterator, Sequence
from types import EllipsisType
from typing import Any, Generic, Literal, TypeAlias, TypeVar, final

import numpy as np
from numpy.typing import NDArray

from ._runtime import Domain

# A Tensor, a NumPy array, or any object with DLPack or a buffer.
_Array: TypeAlias = object
_Index: TypeAlias = int | np.integer[Any] | slice | EllipsisType | None
_Reduction: TypeAlias = Literal["sum", "max", "min"]
_Comparison: TypeAlias = Literal["==", "!=", ">", ">=", "<", "<="]

version: str
kinds: dict[type, int]

@final
class Tensor:
    def __new__(cls, array: _Array, /) -> Tensor: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def address(self) -> int: ...
    @property
    def read_only(self) -> bool: ...
    @property
    def T(self) -> Tensor: ...  # noqa: N802
    @property
    def _struct(self) -> bytes: ...
    def __getitem__(self, key: _Index | tuple[_Index, ...], /) -> Tensor: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Tensor]: ...
    def reshape(self, *shape: int | Sequence[int]) -> Tensor: ...
    def permute(self, *order: int | Sequence[int]) -> Tensor: ...
    def transpose(self, a: int, b: int, /) -> Tensor: ...
    def numpy(self) -> NDArray[Any]: ...
    def __array__(self, dtype: object = None, copy: bool | None = None) -> NDArray[Any]: ...

@final
class Kernel:
    def __new__(
        cls,
        address: int,
        name: str,
        core: str,
        manual_sync: bool,
        signature: bytes = ...,
        *,
        brief: bool = False,
    ) -> Kernel: ...
    @property
    def name(self) -> str: ...

@final
class Handle: ...

class Tag:
    @property
    def value(self) -> object: ...

@final
class In(Tag):
    def __new__(cls, tensor: _Array, /) -> In: ...

@final
class Out(Tag):
    def __new__(cls, tensor: _Array, /) -> Out: ...

@final
class InOut(Tag):
    def __new__(cls, tensor: _Array, /) -> InOut: ...

@final
class NoDep(Tag):
    def __new__(cls, tensor: _Array, /) -> NoDep: ...

@final
class Pointer(Tag):
    def __new__(cls, address: int, /) -> Pointer: ...

@final
class Param(Tag):
    def __new__(cls, position: int, /) -> Param: ...

_Entered = TypeVar("_Entered")

class Block(Generic[_Entered]):
    def __new__(
        cls,
        rt: RuntimeBase,
        is_manual: bool,
        graph: _Entered = ...,
        params: tuple[object, ...] = ...,
        /,
    ) -> Block[_Entered]: ...
    def __enter__(self) -> _Entered: ...
    def __exit__(self, *args: object) -> None: ...

class RuntimeBase:
    @property
    def closed(self) -> bool: ...
    @property
    def rank(self) -> int: ...
    @property
    def rank_count(self) -> int: ...
    @property
    def summary(self) -> str: ...
    def submit(
        self,
        kernel: Kernel | tuple[Kernel | None, Kernel | None, Kernel | None] | None,
        /,
        *args: object,
        blocks: int = 1,
        after: int | Iterable[int] | None = None,
        when: tuple[_Array, _Comparison, int] | None = None,
        sync_start: bool = False,
        early_dispatch: bool = False,
    ) -> int: ...
    def wait(self, what: int | In | Out | InOut | None = None, /) -> None: ...
    def cancel(self) -> None: ...
    def notify(self, signal: _Array, value: int, *, add: bool = False) -> None: ...
    def new(self, shape: int | Sequence[int], dtype: object = "f32") -> Tensor: ...
    def read(self, tensor: _Array, /) -> NDArray[Any]: ...
    def write(self, tensor: _Array, values: object, /) -> None: ...
    def finish_profile(self) -> None: ...
    def gemm(
        self,
        c: _Array,
        a: _Array,
        b: _Array,
        *,
        accumulate: bool = False,
        matrices_per_task: int = 0,
        k_per_task: int = 0,
    ) -> None: ...
    def paged_attention(
        self,
        out: _Array,
        query: _Array,
        keys: _Array,
        values: _Array,
        block_table: _Array,
        lengths: _Array,
        *,
        scale: float = 0.0,
        blocks_per_task: int = 0,
    ) -> None: ...
    def linear(self, out: _Array, x: _Array, weight: _Array, bias: _Array = None) -> None: ...
    def rms_norm(
        self, out: _Array, x: _Array, weight: _Array, epsilon: float, *, addend: _Array = None
    ) -> None: ...
    def swiglu(self, out: _Array, gate: _Array, up: _Array) -> None: ...
    def rope(
        self,
        out: _Array,
        query: _Array,
        key: _Array,
        value: _Array,
        keys: _Array,
        values: _Array,
        slots: _Array,
        angles: _Array,
        *,
        query_norm: _Array = None,
        key_norm: _Array = None,
        epsilon: float = 0.0,
    ) -> None: ...
    def allreduce(
        self,
        out: _Array,
        source: _Array,
        *,
        reduction: _Reduction = "sum",
        form: Literal["by_size", "latency", "bandwidth"] = "by_size",
        domain: Domain | None = None,
    ) -> None: ...
    def reduce_scatter(
        self,
        out: _Array,
        source: _Array,
        *,
        reduction: _Reduction = "sum",
        domain: Domain | None = None,
    ) -> None: ...
    def allgather(self, out: _Array, source: _Array, *, domain: Domain | None = None) -> None: ...
    def all_to_all(
        self, out: _Array, source: _Array, *, counts: _Array = None, domain: Domain | None = None
    ) -> None: ...
    def broadcast(self, data: _Array, root: int = 0, *, domain: Domain | None = None) -> None: ...
    def barrier(self, *, domain: Domain | None = None) -> None: ...
    @property
    def _gave_up(self) -> bool: ...
    @property
    def _is_rank(self) -> bool: ...
    @property
    def _stats(self) -> tuple[str, int, int, int, int, int]: ...
    def _open(self, platform: str | None, **options: object) -> None: ...
    def _close(self) -> None: ...
    def _call(
        self,
        function: Callable[[int], object],
        tags: tuple[Tag, ...],
        returns_status: bool,
        keeps: bool,
        /,
    ) -> object: ...
    def _replay(self, graph: Handle, signature: bytes, params: tuple[object, ...], /) -> None: ...
    def _graph_free(self, graph: Handle, /) -> None: ...
    def _domain_open(
        self, buffers: tuple[tuple[str, object, object], ...], ranks: tuple[int, ...], /
    ) -> Handle: ...
    def _domain_buffer(self, domain: Handle, name: str, /) -> Tensor: ...
    def _domain_close(self, domain: Handle, /) -> None: ...

def describe_symbol(
    address: int, /
) -> tuple[str, tuple[int, str | None, str, bool, bool] | None] | None: ...
def run_ranks(
    runtime_type: type[RuntimeBase],
    function: Callable[[Any], tuple[bool, bytes] | None],
    args: tuple[object, ...],
    options: dict[str, Any],
    listener: int,
    /,
) -> None: ...
def assemble(
    name: bytes, text: bytes, sync: str, level: int, arch: str | None, /
) -> tuple[dict[str, Kernel | tuple[Kernel, Kernel, Kernel | None]], str]: ...
def pto_context(rank: int, rank_count: int, /) -> NDArray[np.int64]: ...
