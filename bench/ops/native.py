"""tilerun's ops and the machine's floors, on PyTorch's tensors."""

import ctypes
from pathlib import Path

import torch

DTYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.int32: "i32"}


class Shape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int), ("dim", ctypes.c_int64 * 5))


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("shape", Shape),
        ("strides", Shape),
    )


def describe(*tensors: torch.Tensor) -> ctypes.Array[Array]:
    """The tensors as runner.h takes them. The caller keeps them alive."""
    arrays = [
        Array(
            t.data_ptr(),
            DTYPES[t.dtype].encode(),
            Shape(t.dim(), tuple(t.shape)),
            Shape(t.dim(), t.stride()),
        )
        for t in tensors
    ]
    return (Array * len(arrays))(*arrays)


class Native:
    """One runtime with default options."""

    def __init__(self, build: Path) -> None:
        self.library = ctypes.CDLL(str(build.resolve() / "bench" / "libops_runner.so"))
        self.library.tr_error.restype = ctypes.c_char_p
        self.library.tr_worker_calls.restype = ctypes.c_uint64
        self.library.time_reading.restype = ctypes.c_double
        self.library.time_arithmetic.restype = ctypes.c_double
        self.runtime = ctypes.c_void_p()
        self.check(self.library.tr_open(None, ctypes.byref(self.runtime)))
        self.threads: int = self.library.thread_count(self.runtime)

    def close(self) -> None:
        self.library.tr_close(self.runtime)

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.library.tr_error(self.runtime).decode())

    def attention(self, arrays: ctypes.Array[Array], blocks_per_task: int) -> None:
        self.check(self.library.run_attention(self.runtime, arrays, blocks_per_task))

    def gemm(self, arrays: ctypes.Array[Array], accumulate: bool, matrices: int, k: int) -> None:
        self.check(
            self.library.run_gemm(self.runtime, arrays, accumulate, matrices, ctypes.c_int64(k))
        )

    def worker_calls(self) -> list[int]:
        return [self.library.tr_worker_calls(self.runtime, i) for i in range(self.threads)]

    def time_reading(self, *tensors: torch.Tensor) -> float:
        return sum(
            self.library.time_reading(
                self.threads, ctypes.c_void_p(t.data_ptr()), ctypes.c_int64(t.nbytes)
            )
            for t in tensors
        )

    def time_arithmetic(self, operations: int) -> float:
        return float(self.library.time_arithmetic(self.threads, ctypes.c_int64(operations)))
