"""Arrays of every kind as arguments, and views of them."""

import array
import random
import weakref

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import tilerun as tr
from tilerun import In, InOut, NoDep, Out

DTYPES = [bfloat16, *map(np.dtype, "efdbhilqBHILQ")]
LAYOUTS = {
    "whole": lambda a: a,
    "strided": lambda a: a[1::2, :, ::3],
    "reversed": lambda a: a[::-1, 1, ::-2],
    "transposed": lambda a: a.T,
    "0-d": lambda a: a[1, 2, 3, ...],
    "empty": lambda a: a[:, :0],
}


class OnlyDLPack:
    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self):
        return self.source.__dlpack__()


def read_only(a):
    a = a.view()
    a.flags.writeable = False
    return a


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(cpu, lib, dtype):
    x, y = np.arange(6).astype(dtype), np.zeros(6, dtype)
    cpu.submit(lib.scale, In(x), Out(y), 2.0)
    cpu.wait()
    assert y.tolist() == [0, 2, 4, 6, 8, 10]
    assert cpu.new(1, dtype).dtype == tr.Tensor(x).dtype == x.dtype


def test_a_dtype_name_with_two_meanings_is_refused(cpu):
    for name, kind in [("i8", "int"), ("u8", "uint")]:
        with pytest.raises(tr.ArgumentError, match=f"'{kind}8' or '{kind}64'"):
            cpu.new(1, name)
    sizes = [cpu.new(1, name).dtype.itemsize for name in ("int8", "int64", "i16", "f16", "<i8")]
    assert sizes == [1, 8, 2, 2, 8]


@pytest.mark.parametrize("wrap", [np.asarray, tr.Tensor, memoryview, OnlyDLPack, OldDLPack])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_is_written_in_place(cpu, lib, wrap, layout):
    x = np.arange(120.0).reshape(4, 5, 6)
    y, expected = np.zeros_like(x), np.zeros_like(x)
    layout(expected)[...] = 3 * layout(x)
    cpu.submit(lib.scale, In(wrap(layout(x))), Out(wrap(layout(y))), 3.0)
    cpu.wait()
    assert_array_equal(y, expected)


def test_a_buffer_cannot_be_resized_under_a_task(cpu, lib):
    out = array.array("f", [0, 0])
    cpu.submit(lib.scale, In(b"\1\2"), Out(out), 2.0)
    with pytest.raises(BufferError):
        out.append(0)
    cpu.wait()
    out.append(6)
    assert list(out) == [2, 4, 6]


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (np.zeros(4, ">f4"), "byte-swapped"),
        (np.zeros(17, np.uint8)[1:].view(np.float32), "not aligned"),
        (np.zeros(4, "f4,u1")["f0"], "not aligned"),
        (np.zeros(4, np.complex64), "no dtype for complex64"),
        (np.zeros(4, object), "no dtype for object"),
        (OnlyDLPack(np.zeros(4, np.complex64)), "no dtype"),
        (np.zeros((1,) * 6), "at most 5 dimensions"),
    ],
)
def test_an_array_that_cannot_be_viewed_is_refused(cpu, lib, bad, why):
    with pytest.raises(tr.ArgumentError, match=why):
        cpu.submit(lib.nothing, In(bad))


def test_a_list_is_no_tensor(cpu, lib):
    with pytest.raises(TypeError, match="expected a tensor"):
        cpu.submit(lib.nothing, Out([1.0]))


@pytest.mark.parametrize(
    "wrap", [np.asarray, memoryview, OnlyDLPack, lambda a: tr.Tensor(a).reshape(64, 64)[::-1].T]
)
def test_nothing_writes_a_read_only_array(cpu, lib, wrap):
    if wrap is OnlyDLPack and np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("this NumPy exports no read-only array")
    x = np.ones((64, 64), np.float32)
    frozen = wrap(read_only(np.zeros_like(x)))
    with cpu.record(Out(x)) as graph:
        cpu.submit(lib.nothing, Out(x))
    for write in [
        *(lambda tag=tag: cpu.submit(lib.nothing, tag(frozen)) for tag in (Out, InOut, NoDep)),
        lambda: cpu.submit(lib.kernel("scale", In, Out, float), x, frozen, 1),
        lambda: cpu.write(frozen, 1),
        lambda: cpu.notify(frozen, 1),
        lambda: cpu.gemm(frozen, x, x),
        lambda: cpu.paged_attention(frozen, x, x, x, x, x),
        lambda: cpu.allreduce(frozen, x),
        lambda: cpu.allgather(frozen, x),
        lambda: cpu.reduce_scatter(frozen, x),
        lambda: cpu.all_to_all(frozen, x),
        lambda: graph.replay(frozen),
        lambda: lib.function("scale_each", In, Out, int, float)(cpu, x, frozen, 1, 1),
    ]:
        with pytest.raises(tr.ArgumentError, match="read-only"):
            write()
    with pytest.raises(tr.ArgumentError, match="declared as"):
        graph.replay(In(frozen))
    cpu.submit(lib.scale, In(frozen), Out(x), 1.0)
    assert not cpu.read(x).any()
    assert not tr.Tensor(frozen).numpy().flags.writeable


def test_a_replay_refuses_a_read_only_input_that_a_task_takes_as_nodep(cpu, lib):
    exposed, plain = np.zeros((2, 8), np.float32)
    frozen = read_only(np.zeros(8, np.float32))
    with cpu.record(In(plain), In(exposed)) as graph:
        cpu.submit(lib.nothing, In(plain), NoDep(exposed[2:4]))
    with pytest.raises(tr.ArgumentError, match="read-only"):
        graph.replay(plain, frozen)
    graph.replay(frozen, exposed)
    cpu.wait()


def test_indexing_agrees_with_numpy():
    rng = random.Random(1)
    a = np.arange(360.0).reshape(3, 4, 5, 6)

    def index():
        bounds = [rng.choice([None, *range(-7, 8)]) for _ in range(2)]
        part = slice(*bounds, rng.choice([None, 1, 2, -1, -3, 2**62]))
        return rng.choice([part, part, part, rng.randint(-5, 5), None, ...])

    for _ in range(3000):
        key = tuple(index() for _ in range(rng.randint(0, 5)))
        try:
            expected = np.asarray(a[key])
            if expected.ndim > 5:
                raise IndexError
        except IndexError:
            with pytest.raises(IndexError):
                tr.Tensor(a)[key]
        else:
            got = tr.Tensor(a)[key].numpy()
            assert (got.shape, got.tolist()) == (expected.shape, expected.tolist()), key


def test_other_views():
    a = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    t = tr.Tensor(a)
    assert (t.shape, t.strides, t.address, len(t)) == ((2, 3, 4), (12, 4, 1), a.ctypes.data, 2)
    assert repr(t) == "<tilerun.Tensor i16 (2, 3, 4)>"
    assert_array_equal(t.T, a.T)
    assert_array_equal(t.transpose(0, -2), a.swapaxes(0, 1))
    assert_array_equal(t.permute(1, -1, 0), a.transpose(1, 2, 0))
    assert_array_equal(t.reshape((-1, 2)), a.reshape(-1, 2))
    assert [row.address for row in t] == [row.ctypes.data for row in a]
    assert np.shares_memory(np.asarray(t), a)
    with pytest.raises(tr.ArgumentError):
        t.T.reshape(-1)
    for key in ([0, 1], np.array([0]), True, 1.0):
        with pytest.raises(TypeError):
            t[key]


def test_a_runtime_tensor_is_written_and_read_back(each, lib):
    x, y = each.new((2, 3), "bf16"), each.new((3, 2), np.float64)
    each.write(x, [1, 2, 3])
    each.submit(lib.scale, In(x), Out(y.T), 2.0)
    assert np.asarray(y).tolist() == [[2, 2], [4, 4], [6, 6]]
    assert x[0].numpy().dtype == bfloat16
    assert each.read(y[2, 0]) == 6


def test_a_write_waits_for_its_values_too(each, lib):
    x, y = np.ones(2), np.zeros((2, 2))
    each.submit(lib.scale, In(x), Out(x), 2.0, after=each.submit(lib.nap, 10))
    each.write(y[0], x)
    each.write(y[1], np.array([3, 4], ">f4"))
    assert y.tolist() == [[2, 2], [3, 4]]


def test_torch(cpu, lib):
    torch = pytest.importorskip("torch")
    for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.int32):
        x, y = torch.arange(24).reshape(4, 6).to(dtype), torch.zeros(6, 8, dtype=dtype)
        cpu.submit(lib.scale, In(x[1:].T), Out(y[:, 2::2]), 2.0)
        cpu.submit(lib.scale, In(OnlyDLPack(x[2, 3])), Out(y[0, 0]), 1.0)
        cpu.submit(lib.scale, In(torch.empty(0, 3)), Out(torch.empty(0, 3)), 1.0)
        cpu.wait()
        assert torch.equal(y[:, 2::2], 2 * x[1:].T)
        assert y[0, 0] == 15
        cpu.write(y[0, :6], x[1])
        assert torch.equal(y[0, :6], x[1])
        assert cpu.new(1, dtype).dtype == tr.Tensor(x).dtype

    temporary, total = torch.ones(4), np.zeros(1)
    alive = weakref.ref(temporary.untyped_storage())
    cpu.submit(lib.tally, In(temporary), InOut(total))
    del temporary
    assert alive() is not None
    weight = torch.nn.Parameter(torch.ones(4))
    cpu.submit(lib.tally, In(weight), InOut(total))
    cpu.wait()
    assert (total[0], alive()) == (2, None)

    for bad, why in [
        (weight, "requires grad"),
        (tr.Tensor(weight)[1:], "requires grad"),
        (torch.ones(2, dtype=torch.complex64).conj().imag, "negated"),
        (torch.ones(3, 3, dtype=torch.complex64).conj().imag[1:, :1], "negated"),
        (torch.ones(2, dtype=torch.float8_e4m3fn), "no dtype"),
        (torch.ones(2, device="meta"), "meta|CPU"),
        (torch.ones(2).to_sparse(), "strided|sparse"),
    ]:
        with pytest.raises((tr.ArgumentError, BufferError), match=why):
            cpu.submit(lib.nothing, Out(bad))
