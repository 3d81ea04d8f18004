"""Windows. The orchestration needs their addresses before any rank runs, so it owns the memory."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_int64, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass

import tilerun

from .task_interface import Buffer, CommBufferSpec

# From tilerun/window.h and tilerun/tensor.h.
_GAP, _PAGE, _TR_U8 = 64 * 1024, 4096, 9
_MAX_RANKS = 64


class _CommContext(ctypes.Structure):
    _fields_ = (
        ("workSpace", c_uint64),
        ("workSpaceSize", c_uint64),
        ("rankId", c_uint32),
        ("rankNum", c_uint32),
        ("winSize", c_uint64),
        ("windowsIn", c_uint64 * _MAX_RANKS),
        ("windowsOut", c_uint64 * _MAX_RANKS),
    )


class _WindowBuffer(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("dtype", c_int64), ("rank", c_int), ("shape", c_int64 * 5))


class _DomainOptions(ctypes.Structure):
    _fields_ = (
        ("buffers", ctypes.POINTER(_WindowBuffer)),
        ("buffer_count", c_int),
        ("rank_count", c_int),
        ("ranks", ctypes.POINTER(c_int)),
        ("memory", c_void_p),
    )


@functools.cache
def _tr_domain_open() -> tilerun.Function:
    library = tilerun.Library(tilerun.LIB_DIR / "libtilerun.so.0")
    return library.function("tr_domain_open", c_void_p, c_void_p)


@dataclass
class ChipDomainContext:
    name: str
    domain_rank: int
    domain_size: int
    device_ctx: int
    local_window_base: int
    actual_window_size: int
    buffers: dict[str, Buffer]


class Domain:
    """`domain[worker]` is that chip's part of it."""

    def __init__(
        self, name: str, workers: Sequence[int], window_size: int, specs: Sequence[CommBufferSpec]
    ) -> None:
        if window_size <= 0 or sum(spec.nbytes for spec in specs) > window_size:
            raise ValueError(f"the buffers of domain {name!r} do not fit in {window_size} bytes")
        if len(workers) > _MAX_RANKS:
            raise ValueError(f"a domain has at most {_MAX_RANKS} workers, not {len(workers)}")
        self.name, self.workers, self.released = name, tuple(workers), False
        self._size = window_size + -window_size % _PAGE
        pitch = self._size + _GAP
        self._memory = Buffer.allocate(_GAP + len(workers) * pitch)
        bases = [self._memory.base + _GAP + sorted(workers).index(w) * pitch for w in workers]

        self._comm_contexts = (_CommContext * len(workers))()
        self.contexts: dict[int, ChipDomainContext] = {}
        for rank, (worker, base) in enumerate(zip(workers, bases, strict=True)):
            address = ctypes.addressof(self._comm_contexts[rank])
            workspace = address, ctypes.sizeof(_CommContext)  # where DMA calls find the windows
            self._comm_contexts[rank] = _CommContext(
                *workspace, rank, len(workers), self._size, (*bases,), (*bases,)
            )
            buffers, used = {}, 0
            for spec in specs:
                buffers[spec.name] = Buffer(self, base + used, spec.nbytes)
                used += spec.nbytes
            self.contexts[worker] = ChipDomainContext(
                name, rank, len(workers), address, base, self._size, buffers
            )

    def __getitem__(self, worker: int) -> ChipDomainContext:
        return self.contexts[worker]

    def __enter__(self) -> "Domain":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Tasks that were submitted already keep it."""
        self.released = True

    def open_on(self, rt: tilerun.Runtime) -> None:
        if rt.rank in self.workers:
            window = _WindowBuffer(self.name.encode() or b"window", _TR_U8, 1, (self._size,))
            ranks = (c_int * len(self.workers))(*self.workers)
            options = _DomainOptions(
                ctypes.pointer(window), 1, len(ranks), ranks, self._memory.base
            )
            _tr_domain_open()(rt, ctypes.byref(options), ctypes.byref(c_void_p()))
