"""Arrays on a GPU, from a mock DLPack producer whose memory is the stand-in's. The host faults if
it touches that memory, so a right result shows that it was passed and not copied."""

import ctypes
import gc
import os
import weakref
from pathlib import Path

import numpy as np
import pytest

import tilerun as tr

CUDA, ROCM, LEGACY_STREAM = 2, 10, 1

lib = tr.load(Path(os.environ["TILERUN_BUILD"]) / "lib" / "libops_on_lanes_128.so")
lib.cdll.allocate_on_stand_in.restype = ctypes.c_void_p
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class GpuArray:
    """It predates version 1 of DLPack, and counts the times that it was asked to order a stream."""

    def __init__(self, rows, cols, device=CUDA):
        address = lib.cdll.allocate_on_stand_in(ctypes.c_size_t(4 * rows * cols))
        memory = (ctypes.c_float * (rows * cols)).from_address(address)
        self.layout = np.frombuffer(memory, np.float32).reshape(rows, cols)
        self.device, self.streams, self.refuses = device, [], False

    def __dlpack__(self, stream=None):
        if stream is not None:
            if self.refuses:
                raise BufferError("it is on another device")
            self.streams.append(stream)
        capsule = self.layout.__dlpack__()
        ctypes.c_int32.from_address(capsule_pointer(capsule, b"dltensor") + 8).value = self.device
        return capsule


class TorchLike(GpuArray):
    """What tilerun asks of a PyTorch tensor. It has no numpy(), which fails on a GPU."""

    requires_grad = False

    def __dlpack__(self, *, stream=None, max_version, copy):
        return super().__dlpack__(stream)

    def is_neg(self):
        return False

    def detach(self):
        return self

    def untyped_storage(self):
        return self

    def nbytes(self):
        return self.layout.nbytes

    def resizable(self):
        return True


@pytest.fixture
def gpu():
    with tr.Runtime("cuda", threads=2, device_table=lib.device_table("ops_on_lanes")) as rt:
        yield rt


@pytest.fixture(params=[GpuArray, TorchLike])
def array(request):
    return request.param


def test_ops_work_in_place_beside_host_arrays(gpu, array):
    values, b = np.arange(12, dtype=np.float32).reshape(3, 4), np.ones((3, 5), np.float32)
    a, c = array(3, 4), array(4, 10)
    gpu.write(a, values)
    gpu.write(c, -1)
    gpu.gemm(tr.Tensor(c)[:, ::2], tr.Tensor(a).T, b)
    assert tr.Tensor(c).address == c.layout.ctypes.data
    assert (gpu.read(c)[:, ::2] == values.T @ b).all() and (gpu.read(c)[:, 1::2] == -1).all()


def test_every_use_follows_the_producers_stream(gpu, array):
    a, c = array(4, 4), gpu.new((4, 4))
    view = tr.Tensor(a)[::-1]
    with gpu.record() as graph:
        gpu.gemm(c, view, view)
    for use in (
        lambda: gpu.write(a, 1),
        lambda: gpu.gemm(c, a, np.eye(4, dtype=np.float32)),
        lambda: gpu.gemm(c, view, view),
        graph.replay,
        lambda: gpu.read(view),
    ):
        a.streams.clear()
        use()
        assert set(a.streams) == {LEGACY_STREAM}
    assert (gpu.read(c) == 4).all()


def test_a_producer_that_cannot_order_its_stream_stops_the_call(gpu, array):
    a, c = array(4, 4), gpu.new((4, 4))
    with gpu.record() as graph:
        gpu.gemm(c, a, a)
    a.refuses, tasks = True, gpu.stats.tasks
    for use in lambda: gpu.gemm(c, a, a), graph.replay:
        with pytest.raises(BufferError, match="another device"):
            use()
    assert gpu.stats.tasks == tasks


def test_views_and_graphs_keep_the_producer_and_then_let_go(gpu, array):
    a, c = array(4, 4), gpu.new((4, 4))
    alive, view = weakref.ref(a), tr.Tensor(a)[1:]
    with gpu.record() as graph:
        gpu.gemm(c, a, a)
    del a, view
    gc.collect()
    assert alive()
    graph.close()
    gpu.wait()
    assert not alive()


@pytest.mark.parametrize("platform", ["cpu", "a2a3sim", "a5sim"])
def test_other_platforms_refuse_them(platform, array):
    a, host = array(4, 4), np.ones((4, 4), np.float32)
    with tr.Runtime(platform) as rt:
        for use in (
            lambda: rt.gemm(host.copy(), a, host),
            lambda: rt.submit(None, tr.Out(tr.Tensor(a)[0])),
            lambda: rt.read(a),
            lambda: rt.write(host, a),
        ):
            with pytest.raises(tr.ArgumentError, match=r"on a GPU, but the runtime is not.*cuda"):
                use()
    assert a.streams == []


def test_the_host_never_touches_them(gpu):
    with pytest.raises(tr.ArgumentError, match="on a GPU"):
        tr.Tensor(GpuArray(2, 2)).numpy()
    signal = gpu.new(1, "i32")
    gpu.write(signal, 2)
    gpu.notify(signal, 3, add=True)
    gpu.wait()
    assert gpu.read(signal) == 5
    with pytest.raises(tr.ArgumentError, match="neither the CPU nor a CUDA device"):
        gpu.read(GpuArray(2, 2, device=ROCM))
