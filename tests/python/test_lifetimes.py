"""Arrays live just as long as tasks need them, through threads, signals, forks and exit."""

import contextlib
import os
import signal
import threading
import time
import weakref

import numpy as np
import pytest

import tilerun as tr
from tilerun import In, InOut, NoDep, Out


def watched(array, references):
    references.append(weakref.ref(array))
    return array


def count_alive(references):
    return sum(reference() is not None for reference in references)


def await_start(gate):
    while not gate[0]:
        time.sleep(0.001)


def test_a_blocked_task_keeps_its_arrays_and_no_others(each, lib):
    flag, total, held, passing = np.zeros(1, np.int32), np.zeros(1), [], []
    blocked = each.submit(lib.await_signal, NoDep(flag))
    for _ in range(100):
        big = watched(np.empty(1 << 20, np.int8), held)
        big[5] = 1
        each.submit(lib.tally, In(big[5:]), InOut(total), after=blocked)
    del big
    for _ in range(10_000):
        each.submit(lib.nothing, In(watched(np.ones(1), passing)))
    assert count_alive(held) == 100
    assert count_alive(passing) < 6000
    each.submit(lib.raise_signal, NoDep(flag))
    each.wait()
    assert (total[0], count_alive(held + passing)) == (100, 0)


def test_large_temporaries_do_not_pile_up_behind_slow_tasks(cpu, lib):
    references = []
    for _ in range(100):
        cpu.submit(lib.nap, 1, In(watched(np.empty(16 << 20, np.int8), references)))
        assert count_alive(references) < 12


def test_nor_do_the_bases_of_torch_slices(cpu, lib):
    torch, references = pytest.importorskip("torch"), []
    for _ in range(50):
        whole = torch.empty(4 << 20)
        watched(whole.untyped_storage(), references)
        cpu.submit(lib.nap, 1, In(whole[:1]))
        assert 0 < count_alive(references) < 12


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_cannot_free_memory_that_is_in_use(lib, dtype):
    torch, total = pytest.importorskip("torch"), np.zeros(1)
    # So large that freeing one unmaps it.
    a, b, c = (torch.ones(20 << 20, dtype=getattr(torch, dtype)) for _ in range(3))
    with tr.Runtime("a5sim") as rt:
        view = tr.Tensor(a)
        for tensor in (b, c):
            rt.submit(lib.tally, In(tensor), InOut(total))
        a.data = torch.zeros(1)
        b.set_()
        with pytest.raises(RuntimeError, match="not resizable"):
            c.resize_(30 << 20)
        rt.submit(lib.tally, In(view), InOut(total))
    assert total[0] == 3


def test_arrays_that_the_program_keeps_never_hold_it_back(cpu, lib):
    gate, arrays = np.zeros(2, np.int32), [np.empty(16 << 20, np.int8) for _ in range(30)]
    first = cpu.submit(lib.hold, NoDep(gate))
    for array in arrays:
        cpu.submit(lib.nothing, In(array), after=first)
    gate[1] = 1
    cpu.wait()
    assert cpu.stats.tasks == 31


def test_a_graph_keeps_its_arrays_until_its_last_replay(each, lib):
    total, references = np.zeros(1), []
    with each.record() as graph:
        each.submit(lib.tally, In(watched(np.ones(1), references)), InOut(total))
    each.wait()
    graph.replay()
    del graph
    assert count_alive(references) == 1
    each.wait()
    assert (total[0], count_alive(references)) == (1, 0)


def test_dropped_graphs_do_not_pile_up(cpu, lib):
    x, references = np.ones(1), []
    for _ in range(50):
        with cpu.record() as graph:
            cpu.submit(lib.tally, In(watched(np.ones(1), references)), InOut(x))
        graph.replay()
        cpu.wait(In(x))
        assert count_alive(references) <= 3


def test_a_c_function_may_keep_its_arrays(cpu, lib):
    references = []
    for keeps in (False, True):
        scale_each = lib.function("scale_each", In, Out, int, float, keeps=keeps)
        scale_each(cpu, watched(np.ones(1), references), np.ones(1), 1, 1)
        assert count_alive(references) == 1
        cpu.wait()
        assert count_alive(references) == keeps
    cpu.close()
    assert count_alive(references) == 0


def test_a_dropped_runtime_finishes_its_tasks(lib):
    x = np.ones(1)
    tr.Runtime("a5sim").submit(lib.scale, In(x), Out(x), 2.0)
    assert x[0] == 2


def test_threads_share_a_runtime(platform, lib):
    one, total = np.ones(1), np.zeros(1)

    def work():
        for step in range(100):
            with rt.scope():
                temporary = rt.new(1)
                rt.submit(lib.scale, In(np.ones(1)), Out(temporary), 1.0)
                time.sleep(0)
                rt.submit(lib.tally, In(temporary), InOut(total))
            with rt.record() as graph:
                time.sleep(0)
                rt.submit(lib.tally, In(one), InOut(total))
            graph.replay()
            rt.submit(lib.tally, In(one), InOut(total))
            if step % 7 == 0:
                rt.wait()

    with tr.Runtime(platform, task_window=4) as rt:
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert total[0] == 900


def test_threads_that_wait_for_each_others_scopes_say_so(python):
    done = python("""
        import warnings
        from concurrent.futures import ThreadPoolExecutor
        warnings.simplefilter("error")
        def work():
            with rt.scope():
                return 5
        with tr.Runtime() as rt, ThreadPoolExecutor() as pool:
            with rt.record():
                for waiting in pool.submit(work), pool.submit(rt.submit, None):
                    print(waiting.exception())
            print(pool.submit(work).result())
    """)
    assert done.stdout.count("block at <string>:11.") == 2, done
    assert done.stdout.endswith("5\n")


BLOCKING = {
    "wait": lambda rt, _lib, _x: rt.wait(),
    "read": lambda rt, _lib, x: rt.read(x),
    "full window": lambda rt, lib, x: [rt.submit(lib.nothing, InOut(x)) for _ in range(20)],
    "in C": lambda rt, lib, _x: lib.function("wait_in_c")(rt),
    "close": lambda rt, _lib, _x: rt.close(),
}


@pytest.mark.parametrize("block", BLOCKING.values(), ids=BLOCKING)
def test_blocking_releases_the_gil(platform, lib, block):
    gate, x = np.zeros(2, np.int32), np.zeros(1)
    opener = threading.Thread(target=lambda: (await_start(gate), time.sleep(0.01), gate.fill(1)))
    opener.start()
    with tr.Runtime(platform, task_window=4) as rt:
        rt.submit(lib.hold, NoDep(gate), Out(x))
        block(rt, lib, x)
        assert gate[1] == 1
    opener.join()


@pytest.fixture
def ctrl_c():
    """Returns a gate for `hold`. Once the kernel has started, this process gets SIGINT."""
    gate = np.zeros(2, np.int32)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)

    def press():
        await_start(gate)
        time.sleep(0.03)
        os.kill(os.getpid(), signal.SIGINT)

    presser = threading.Thread(target=press, daemon=True)
    presser.start()
    yield gate
    gate[1] = 1
    presser.join()
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("block", BLOCKING.values(), ids=BLOCKING)
def test_ctrl_c_ends_a_wait_for_a_kernel_that_never_ends(lib, ctrl_c, block):
    x, references = np.zeros(1), []
    with pytest.raises(KeyboardInterrupt), tr.Runtime("cpu", threads=1, task_window=4) as rt:
        rt.submit(lib.hold, NoDep(ctrl_c), Out(x), In(watched(np.ones(1), references)))
        rt.submit(lib.tally, In(np.ones(1)), InOut(x))
        block(rt, lib, x)
    assert count_alive(references) == 1
    ctrl_c[1] = 1
    while count_alive(references):
        time.sleep(0.001)
    assert x[0] == 0


def test_tasks_go_on_after_ctrl_c(cpu, lib, ctrl_c):
    x = np.zeros(1)
    with pytest.raises(KeyboardInterrupt):
        cpu.submit(lib.hold, NoDep(ctrl_c), Out(x))
        cpu.submit(lib.tally, In(np.ones(1)), InOut(x))
        cpu.wait()
    ctrl_c[1] = 1
    cpu.wait()
    assert x[0] == 1


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_wait_between_brief_tasks(lib, ctrl_c, threads):
    ctrl_c[1] = 1
    with tr.Runtime("cpu", threads=threads, task_window=16384) as rt:
        with pytest.raises(KeyboardInterrupt):
            for _ in range(10_000):
                rt.submit(lib.kernel("nap", brief=True), 5, blocks=10)
            ctrl_c[0] = 1
            rt.wait()
        rt.cancel()
        with pytest.raises(tr.CancelledError):
            rt.wait()


def test_other_threads_run_while_a_wait_is_in_a_brief_kernel(lib):
    gate = np.zeros(2, np.int32)
    opener = threading.Thread(target=lambda: (await_start(gate), time.sleep(0.05), gate.fill(1)))
    opener.start()
    with tr.Runtime("cpu", threads=1) as rt:
        rt.submit(lib.kernel("hold", brief=True), NoDep(gate), blocks=2)
    opener.join()
    assert gate[1] == 1


def test_ctrl_c_ends_a_simulation_between_kernels(lib, ctrl_c):
    ctrl_c[1] = 1
    with pytest.raises(KeyboardInterrupt), tr.Runtime("a2a3sim") as rt:
        first = rt.submit(lib.hold, NoDep(ctrl_c))
        rt.submit(lib.nap, 10, blocks=100_000, after=first)
        rt.wait()


def test_ctrl_c_at_any_moment_leaves_no_block_open(python):
    done = python(
        """
        import random, signal, threading
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(1)
        with tr.Runtime("cpu") as rt:
            for _ in range(500):
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-4))
                    while True:
                        with rt.record(), rt.scope():
                            pass
                except KeyboardInterrupt:
                    rt.wait()
            def open_one():
                with rt.scope():
                    print("free")
            other = threading.Thread(target=open_one)
            other.start()
            other.join()
    """,
        PYTHONWARNINGS="error",
    )
    assert (done.stdout, done.stderr) == ("free\n", "")


def test_a_timeout_keeps_the_arrays(lib):
    gate, references = np.zeros(2, np.int32), []
    with tr.Runtime("cpu", timeout_ms=5) as rt:
        rt.submit(lib.hold, NoDep(gate), In(watched(np.ones(1), references)))
        with pytest.raises(tr.TimedOutError):
            rt.wait()
        assert count_alive(references) == 1
        gate[1] = 1
        while count_alive(references):
            with contextlib.suppress(tr.TimedOutError):
                rt.wait()


def test_a_forked_child_opens_its_own_runtime(python):
    done = python("""
        import os, sys
        x = np.ones(1)
        with tr.Runtime("cpu") as rt, rt.scope():
            rt.submit(lib.nap, 20)
            if os.fork():
                sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
            try:
                rt.wait()
            except tr.StateError as error:
                print(error)
            with tr.Runtime("cpu") as own:
                own.submit(lib.scale, tr.In(x), tr.Out(x), 7.0)
        print(x)
    """)
    assert (done.returncode, "fork" in done.stdout, "[7.]" in done.stdout) == (0, True, True), done


def test_exit_finishes_tasks_and_reports_their_error(python, tmp_path):
    done = python(f"""
        out = np.memmap({str(tmp_path / "out")!r}, np.float64, "w+", shape=1)
        rt = tr.Runtime("cpu")
        rt.submit(lib.scale, tr.In(np.ones(1)), tr.Out(out), 5.0, after=rt.submit(lib.nap, 50))
        rt.submit(lib.fail)
    """)
    assert np.fromfile(tmp_path / "out") == 5
    assert "no luck" in done.stderr


def test_ctrl_c_ends_a_program_whose_kernel_never_ends(python):
    done = python("""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        rt = tr.Runtime("cpu")
        rt.submit(lib.hold, tr.NoDep(np.zeros(1 << 20, np.int32)))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        rt.wait()
    """)
    assert done.returncode == -signal.SIGINT, done
