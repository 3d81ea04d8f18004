"""Submitting, scopes, errors, replay, ops and the user's own C."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilerun as tr
from tilerun import In, InOut, NoDep, Out


def test_values(each, lib):
    out, pointed_at = np.zeros(4), np.array(4.0)
    for integer, real in [(-1, 2.5), (np.int8(3), np.float32(0.5)), (np.True_, 1e300)]:
        rest = struct.pack("d", 3), tr.Pointer(pointed_at.ctypes.data)
        each.submit(lib.values, Out(out), integer, real, *rest)
        assert each.read(out).tolist() == [integer, real, 3, 4]


def test_declared_parameters_need_no_tags(cpu, lib):
    scale = lib.kernel("scale", In, Out, float)
    x = np.ones(2)
    cpu.submit(scale, x, InOut(x), 2)
    cpu.wait(cpu.submit(scale, x, x, 3))
    assert x.tolist() == [6, 6]
    with pytest.raises(TypeError, match="3 arguments were declared, and 2 given"):
        cpu.submit(scale, x, x)


@pytest.mark.parametrize(
    ("args", "options", "error", "why"),
    [
        ([np.ones(1)], {}, TypeError, r"In\(t\)"),
        ([2**63], {}, OverflowError, None),
        ([1] * 65, {}, tr.ArgumentError, "the limit is 64"),
        ([bytes(1025)], {}, tr.ArgumentError, "1024"),
        ([tr.Param(0)], {}, tr.StateError, "record"),
        ([], {"blocks": 0}, tr.ArgumentError, "blocks"),
        ([], {"blocks": -1}, tr.ArgumentError, "blocks"),
        ([], {"block": 1}, TypeError, "'block'"),
        ([], {"after": [2**60]}, tr.ArgumentError, "earlier task"),
        ([], {"when": (np.ones(1), "=", 1)}, tr.ArgumentError, "'=='"),
        ([], {"when": np.ones(1)}, TypeError, "tuple"),
    ],
)
def test_a_bad_task_is_refused_once(cpu, lib, args, options, error, why):
    with pytest.raises(error, match=why):
        cpu.submit(lib.nothing, *args, **options)
    cpu.wait()


def test_bad_options():
    with pytest.raises(tr.PlatformError, match="a2a3sim"):
        tr.Runtime("a2a3")
    with pytest.raises(ValueError, match="task_window must be from 4"):
        tr.Runtime(task_window=1)
    with pytest.raises(TypeError, match="thread"):
        tr.Runtime(thread=1)
    with tr.Runtime(memory_limit=1 << 20) as rt, pytest.raises(tr.OutOfMemoryError, match="limit"):
        rt.new(1 << 20)


def test_blocks_and_mix(each, lib):
    marks = np.zeros((4, 3), np.int32)
    mix = tr.Mix(lib.cube_kernel, lib.mark_vector, lib.mark_vector)
    each.submit(mix, NoDep(marks), blocks=4, sync_start=True, early_dispatch=True)
    each.submit(lib.kernel("mark_vector", NoDep, core="cube"), marks, blocks=2)
    each.wait()
    assert marks.tolist() == [[4, 6, 4]] * 2 + [[4, 4, 4]] * 2


def test_predicates_and_explicit_edges(each, lib):
    one, count, x = np.ones(1), np.zeros(1, np.int32), np.ones(1)
    each.submit(lib.tally, In(one), InOut(count))
    for compare, factor in zip(["==", "!=", ">", ">=", "<", "<="], [2, 3, 5, 7, 11, 13]):  # noqa: B905
        each.submit(lib.scale, In(x), Out(x), float(factor), when=(count, compare, 1))
    with each.scope(manual=True):
        last = None
        for _ in range(20):
            last = each.submit(None, after=[each.submit(lib.tally, In(one), InOut(x), after=last)])
    each.wait(In(x))
    assert x[0] == 2 * 7 * 13 + 20


def test_a_failure_names_its_line_and_stops_what_depends_on_it(each, lib):
    x, y = np.ones(1), np.zeros(1)
    line = sys._getframe().f_lineno + 1
    each.submit(lib.fail, Out(x))
    each.submit(lib.tally, In(x), InOut(y))
    with pytest.raises(tr.KernelError, match="no luck: café") as failure:
        each.read(y)
    assert f"test_tasks.py:{line}" in str(failure.value)
    each.submit(lib.tally, In(x), InOut(y))
    assert each.read(y) == 1


def test_a_refusal_does_not_hide_the_failure_of_an_earlier_task(each, lib):
    def refuse_in_a_recording():
        with each.record():
            each.submit(lib.nothing, blocks=-1)

    for refuse in (lambda: each.submit(lib.nothing, blocks=-1), refuse_in_a_recording):
        each.submit(lib.fail, after=each.submit(lib.nap, 20))
        with pytest.raises(tr.KernelError, match="no luck"):
            refuse()
        with pytest.raises(tr.ArgumentError, match="blocks"):
            refuse()
        each.wait()


def test_ids_may_come_from_numpy(cpu):
    ids = np.array([cpu.submit(None), cpu.submit(None)])
    cpu.wait(cpu.submit(None, after=ids))
    cpu.wait(cpu.submit(None, after=ids[0]))
    assert cpu.stats.tasks == 4


def test_leaving_a_runtime_raises_its_error_unless_another_is_on_its_way(lib):
    with pytest.raises(tr.KernelError), tr.Runtime() as rt:
        rt.submit(lib.fail)
    assert rt.closed
    with pytest.raises(KeyError), tr.Runtime() as rt:
        rt.submit(lib.fail)
        raise KeyError
    assert rt.closed


def test_signals_and_hangs(each, lib):
    signal = np.zeros(1, np.int32)
    each.submit(lib.await_signal, NoDep(signal))
    with pytest.raises(tr.HangError, match="await_signal"):
        each.wait()
    each.submit(lib.await_signal, NoDep(signal))
    each.notify(signal, 1, add=True)
    each.wait()


def test_the_checker_is_reachable(lib):
    x = np.ones((8, 64), np.float32)
    with tr.Runtime("a5sim", seed=17, clusters=2) as rt:
        rt.submit(lib.twice, In(x), Out(x))
        assert (rt.read(x) == 2).all()
        assert rt.stats.modelled_ns > 0
        assert rt.summary
        rt.submit(lib.kernel("twice", manual_sync=True), In(x), Out(x))
        with pytest.raises(tr.CheckError, match=r"kernels\.c:\d+"):
            rt.wait()


def test_a_tensor_ends_with_its_scope_or_runtime(each, lib):
    with each.scope():
        inner = each.new((2, 2))[1]
    with tr.Runtime() as other:
        foreign = other.new(2)
    for stale in (inner, foreign):
        for use in (each.read, lambda t: each.submit(lib.nothing, In(t))):
            with pytest.raises(tr.ScopeError, match="scope"):
                use(stale)
    for use in (
        foreign.numpy,
        other.wait,
        other.scope().__enter__,
        other.record().__enter__,
        lambda: other.submit(lib.nothing),
        lambda: other.stats,
        lambda: other.notify(np.zeros(1, np.int32), 1),
    ):
        with pytest.raises(tr.StateError, match="closed"):
            use()
    other.close()


def test_a_signal_ends_with_its_scope(cpu):
    with cpu.scope():
        signal = cpu.new(1, "i32")
    with pytest.raises(tr.ScopeError):
        cpu.notify(signal, 1)


def test_replay(each, lib):
    x, y = np.zeros((3, 2)), np.ones((3, 2))
    with each.record(InOut(x), 0.0) as graph:
        for row in tr.Tensor(x):
            with each.scope():
                temporary = each.new(2)
                each.submit(lib.scale, In(row), Out(temporary), tr.Param(1))
                each.submit(lib.scale, In(temporary), Out(row), 2.0)
    graph.replay(y, 3)
    graph.replay(InOut(y), 0.5)
    assert (each.read(y) == 6).all()
    with pytest.raises(tr.ArgumentError, match="recorded as"):
        graph.replay(y[:2], 1)
    graph.replay(y, 1)
    graph.close()
    assert (each.read(y) == 12).all()
    with pytest.raises(tr.StateError, match="closed"):
        graph.replay(y, 1)


def test_a_failed_recording_leaves_the_runtime_usable(each, lib):
    with pytest.raises(tr.StateError, match="recording"), each.record() as graph:
        each.wait()
    with pytest.raises(tr.StateError, match="failed"):
        graph.replay()
    with pytest.raises(KeyError), each.record():
        each.submit(lib.fail)
        raise KeyError
    each.wait()


def test_gemm(each):
    a, b = np.random.default_rng(0).normal(size=(2, 3, 40, 40)).astype(np.float32)
    c = np.ones_like(a)
    each.gemm(c, a, b[0].T, accumulate=True, k_per_task=16, matrices_per_task=2)
    assert_allclose(each.read(c), 1 + a @ b[0].T, atol=1e-4)
    with pytest.raises(tr.ArgumentError, match=r"test_tasks\.py"):
        each.gemm(c, a, b[:, 1:])


def test_the_layers_of_a_transformer(cpu):
    x, addend, weight = np.random.default_rng(0).normal(size=(3, 32, 32)).astype(np.float32)
    out, total = np.zeros((3, 32, 32), np.float32), x.copy()
    cpu.linear(out[0], x, weight, weight[0])
    cpu.swiglu(out[1], x, addend)
    cpu.rms_norm(out[2], total, weight[0], 0.5, addend=addend)
    cpu.wait()
    assert_allclose(out[0], x @ weight.T + weight[0], atol=1e-4)
    assert_allclose(out[1], x / (1 + np.exp(-x)) * addend, atol=1e-4)
    assert_array_equal(total, x + addend)
    assert_allclose(out[2], total / np.sqrt((total**2).mean(1)[:, None] + 0.5) * weight[0], 1e-4)

    new, turned = x[:3].reshape(3, 1, 1, 32), np.zeros((1, 1, 32), np.float32)
    cache = np.zeros((2, 1, 16, 1, 32), np.float32)
    quarter_turn = np.repeat(np.float32([[0, 1]]), 16, axis=1)
    cpu.rope(turned, *new, *cache, np.array([5]), quarter_turn)
    cpu.wait()
    expected = [[*-row[16:], *row[:16]] for row in x[:2]] + [x[2]]
    assert_array_equal([turned[0, 0], *cache[:, 0, 5, 0]], expected)


def test_the_demo_passes_and_can_fail(monkeypatch, capsys):
    from tilerun import demo

    assert demo.main() == 0
    assert "ok: " in capsys.readouterr().out
    monkeypatch.setattr(tr.Runtime, "paged_attention", lambda *_, **__: None)
    assert demo.main() == 1
    assert "WRONG" in capsys.readouterr().out


def test_c_functions(each, lib):
    scale_each = lib.function("scale_each", In, Out, int, float)
    outs = [np.zeros(2) for _ in range(100)]
    scale_each(each, [np.full(2, i) for i in range(100)], outs, 100, 2)
    lib.function("wait_in_c")(each)
    assert [out[1] for out in outs] == list(range(0, 200, 2))
    assert lib.function("first_letter", str, returns=int)(each, "A") == 65
    with pytest.raises(tr.ArgumentError, match="nothing to read"):
        scale_each(each, None, outs, 1, 1)


def test_a_pto_file_loads_as_a_kernel(each):
    axpy = tr.load(Path(__file__).parents[1] / "pto" / "axpy.pto").axpy
    x, y = np.arange(1024, dtype=np.float32).reshape(16, 64), np.ones((16, 64), np.float32)
    each.submit(axpy, x, y, 2, 16)
    assert_array_equal(each.read(y), 1 + 2 * x)


def test_a_bad_pto_file_shows_its_line(tmp_path):
    (tmp_path / "bad.PTO").write_text("module {\n  nonsense\n}\n")
    with pytest.raises(tr.CompileError, match=r"(?s)bad\.PTO:2:3.*\^"):
        tr.load(tmp_path / "bad.PTO")


def test_a_profile_is_written_and_reported(lib, platform, tmp_path):
    with tr.Runtime(platform, swimlane=4, counters=2, dump=["scale"], output=tmp_path / "é") as rt:
        rt.submit(lib.scale, In(np.ones(2)), Out(np.ones(2)), 1.0)
    report = subprocess.check_output([tr.LIB_DIR.parent / "bin/tilerun", "report", tmp_path / "é"])
    assert b"scale" in report
