"""Ranks, windows and collectives."""

import signal

import numpy as np
import pytest

import tilerun as tr
from tilerun import In, NoDep, Out


def test_collectives(platform):
    def rank(rt):
        mine = np.arange(3, dtype=np.float32) + 10 * rt.rank
        outs = [np.zeros(size, np.float32) for size in (3, 3, 1, 9, 3)]
        rt.allreduce(outs[0], mine)
        rt.allreduce(outs[1], mine, reduction="max", form="bandwidth")
        rt.reduce_scatter(outs[2], mine, reduction="min")
        rt.allgather(outs[3], mine)
        rt.all_to_all(outs[4], mine, counts=np.ones(3, np.int64))
        rt.broadcast(mine, 2)
        rt.barrier()
        return [*outs, mine]

    for r, outs in enumerate(tr.run_ranks(rank, 3, platform)):
        assert [out.tolist() for out in outs] == [
            [30, 33, 36],
            [20, 21, 22],
            [r],
            [0, 1, 2, 10, 11, 12, 20, 21, 22],
            [r, 10 + r, 20 + r],
            [20, 21, 22],
        ]


def test_a_ring_through_windows(platform, lib):
    def rank(rt):
        got = np.zeros((8, 64), np.float32)
        with rt.domain({"inbox": ((8, 64), "f32"), "arrived": (1, np.int32)}) as domain:
            inbox, arrived = domain["inbox"], domain["arrived"]
            mine = np.full((8, 64), rt.rank, np.float32)
            rt.submit(lib.send_right, In(mine), NoDep(inbox), NoDep(arrived))
            rt.submit(lib.await_signal, NoDep(arrived), tr.InOut(inbox))
            with rt.record() as graph:
                rt.submit(lib.twice, In(inbox), Out(got))
            graph.replay()
        for use in (inbox[1].numpy, graph.replay, lambda: rt.barrier(domain=domain)):
            with pytest.raises(tr.StateError, match="domain"):
                use()
        return got[7, 63], rt

    results = tr.run_ranks(rank, 3, platform)
    assert [(value, rt.closed) for value, rt in results] == [(4, True), (0, True), (2, True)]


def test_a_domain_must_be_the_runtimes_own(cpu):
    with tr.Runtime() as other, pytest.raises(tr.ArgumentError, match="another runtime"):
        cpu.barrier(domain=other.domain({"a": (1, "f32")}))
    with pytest.raises(AttributeError):
        cpu.barrier(domain=3)


def test_a_domain_of_some_ranks():
    def rank(rt):
        x = np.array([rt.rank + 1.0])
        if rt.rank != 1:
            rt.allreduce(x, x, domain=rt.domain({"unused": (1, "int8")}, ranks=[0, 2]))
        return rt.read(x)[0]

    assert tr.run_ranks(rank, 3) == [4, 2, 4]


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_the_first_failure_is_raised_and_frees_the_peers(platform, kind):
    def rank(rt):
        if rt.rank == 1:
            raise kind
        rt.allreduce(np.zeros(4), np.ones(4))
        rt.wait()

    with pytest.raises(kind):
        tr.run_ranks(rank, 2, platform)


def test_a_broadcast_writes_only_the_other_ranks():
    with pytest.raises(tr.ArgumentError, match="read-only"):
        tr.run_ranks(lambda rt: rt.broadcast(b"ab"), 2)
    assert tr.run_ranks(lambda rt: rt.broadcast(bytearray(2) if rt.rank else b"ab"), 2)


def test_ranks_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("TILERUN_DEVICES", "0-1")
    assert tr.run_ranks(lambda rt: (rt.rank, rt.rank_count)) == [(0, 2), (1, 2)]


def test_ctrl_c_ends_every_rank(platform, lib):
    def rank(rt):
        if rt.rank == 0:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
        rt.submit(lib.nap, 10, blocks=100_000)
        rt.wait()

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        tr.run_ranks(rank, 2, platform)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("fails", [False, True])
def test_ctrl_c_ends_the_ranks_that_outlast_the_first(platform, python, fails):
    done = python(f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def rank(rt):
            if rt.rank == 0:
                assert not {fails}
                return
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            rt.submit(lib.nap, 10, blocks=1_000_000)
        try:
            tr.run_ranks(rank, 2, {platform!r})
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        signal.raise_signal(signal.SIGINT)
    """)
    assert (done.stdout, done.returncode) == ("interrupted\n", -signal.SIGINT), done
