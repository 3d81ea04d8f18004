"""PyTorch tensors and NumPy arrays as simpler's."""

import ctypes
from typing import Any

import numpy as np

from .task_interface import Buffer, DataType, Tensor

_OTHER_NAMES = {
    "float8_e4m3fn": "FP8E4M3FN",
    "float8_e8m0fnu": "FP8E8M0",
    "float4_e2m1fn_x2": "FP4E2M1",
}
Array = Any


def data_type(dtype: object) -> DataType:
    name = str(dtype).removeprefix("torch.")
    try:
        return DataType[_OTHER_NAMES.get(name, name.upper())]
    except KeyError:
        raise TypeError(f"simpler has no DataType for {dtype}") from None


def view_of(array: Array) -> Tensor:
    if isinstance(array, np.ndarray):
        if any(step < 0 or step % array.itemsize for step in array.strides):
            raise ValueError(f"an array's strides must be whole and not negative: {array.strides}")
        address, strides = array.ctypes.data, [step // array.itemsize for step in array.strides]
    elif getattr(array, "is_cpu", False):
        address, strides = array.data_ptr(), array.stride()
    else:
        raise TypeError(f"expected a tensor on the CPU or an array, not {type(array).__name__}")
    return Tensor(array, address, data_type(array.dtype), (*array.shape,), (*strides,))


def buffer_of(memory: Buffer | Array) -> Buffer:
    """All the bytes of a buffer, or of a contiguous array."""
    if isinstance(memory, Buffer):
        return memory
    if isinstance(memory, bytes | bytearray | memoryview | ctypes.Array):
        memory = np.frombuffer(memoryview(memory), np.uint8)
    view = view_of(memory)
    if not (
        memory.flags.c_contiguous if isinstance(memory, np.ndarray) else memory.is_contiguous()
    ):
        raise ValueError("the tensor must be contiguous")
    return Buffer(memory, view.address, view.end - view.address)


def clone(array: Array) -> Array:
    return array.copy() if isinstance(array, np.ndarray) else array.clone()


def restore(array: Array, earlier: Array) -> None:
    """Undoes a run's writes. A broadcast or read-only array cannot take them, and is left alone."""
    is_numpy = isinstance(array, np.ndarray)
    if array.flags.writeable if is_numpy else 0 not in array.stride():
        array[...] = earlier
