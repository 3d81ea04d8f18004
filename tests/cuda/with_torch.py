"""PyTorch's CUDA tensors on a real GPU. scripts/gpu.sh runs this file; nothing else collects it."""

import pytest
import torch

import tilerun as tr

BUSY_CYCLES = 200_000_000  # about a tenth of a second, so a task that does not wait comes first


@pytest.fixture
def rt():
    torch.manual_seed(1)
    with tr.Runtime("cuda") as runtime, torch.device("cuda"):
        yield runtime


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_gemm_writes_into_strided_tensors(rt, dtype):
    a, b = torch.randn(3, 200, 300, dtype=dtype), torch.randn(3, 150, 300, dtype=dtype).mT
    wide = torch.full((3, 200, 160), torch.nan)
    rt.gemm(wide[..., 5:155], a, b)
    rt.wait()
    # TF32 would be a hundred times further off.
    torch.testing.assert_close(
        wide[..., 5:155].double(), a.double() @ b.double(), rtol=0, atol=3e-4
    )
    assert wide[..., :5].isnan().all() and wide[..., 155:].isnan().all()


@pytest.mark.parametrize("how", ["array", "tensor", "replay"])
@pytest.mark.parametrize("has_own_stream", [False, True])
def test_tasks_follow_the_current_stream(rt, has_own_stream, how):
    a, c = torch.zeros(2, 64, 64)
    view = tr.Tensor(a)
    with rt.record() as graph:
        rt.gemm(c, a, a)
    submit = {
        "array": lambda: rt.gemm(c, a, a),
        "tensor": lambda: rt.gemm(tr.Tensor(c), view, view),
        "replay": graph.replay,
    }[how]
    for value in 1, 2:  # the first round allocates, which waits for the whole device
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
            torch.cuda._sleep(BUSY_CYCLES)
            a.fill_(value)
            submit()
            rt.wait()
            assert (c == 64 * value**2).all()


def test_temporaries_and_host_arrays_mix(rt):
    c = torch.empty(8, 32, 32, device="cpu")
    for i in range(8):
        rt.gemm(c[i].numpy(), torch.full((32, 32), float(i)), torch.ones(32, 32))
    rt.wait()
    assert all((c[i] == 32 * i).all() for i in range(8))


def test_read_and_write_copy(rt):
    t = torch.zeros(4, 6)
    rt.write(t[:, ::2], 3)
    assert rt.read(t.T).sum() == t.sum() == 36


def test_the_cpu_platform_refuses_them():
    with tr.Runtime("cpu") as cpu, pytest.raises(tr.ArgumentError, match="on a GPU"):
        cpu.gemm(*torch.ones(3, 4, 4, device="cuda"))
