"""Times paged attention on the cuda platform, beside its kernels as a CUDA Graph and PyTorch."""

import argparse
import ctypes
import functools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F

import tilerun as tr

HEADS, HEAD_SIZE, BLOCK_SIZE, CONTEXT = 16, 128, 128, 8192
TARGET, TOLERANCE = 2, 2**-6  # the weights and the output are each rounded to bf16
WIRINGS = {  # is_line, is_programmatic, in_waves
    "edges": (False, False, False),
    "programmatic": (False, True, False),
    "line": (True, False, False),
    "line programmatic": (True, True, False),
    "waves": (True, True, True),
}
HEADER = "Batch | CUDA Graph | Its best wiring | Replay | Ratio | Submitted | Ratio | SDPA | Target"

Run = Callable[[], torch.Tensor]


class Workload:
    def __init__(self, batch: int) -> None:
        blocks = batch * CONTEXT // BLOCK_SIZE
        query = torch.empty(batch, HEADS, HEAD_SIZE, dtype=torch.bfloat16).uniform_(-4, 4)
        cache = (2, blocks, BLOCK_SIZE, 1, HEAD_SIZE)
        keys, values = torch.empty(cache, dtype=torch.bfloat16).uniform_(-1, 1)
        table = torch.randperm(blocks).view(batch, -1)
        self.out = torch.empty_like(query)
        lengths = torch.full((batch,), CONTEXT, dtype=torch.int32)
        self.tensors = [self.out, query, keys, values, table.int(), lengths]
        # PyTorch gets a contiguous cache, and a group's heads as the rows of one query.
        self.dense = [
            query[:, None],
            *(c[table].view(batch, 1, -1, HEAD_SIZE) for c in (keys, values)),
        ]
        self.expected = torch.cat(
            [
                torch.softmax(q.double() @ k.double().mT * HEAD_SIZE**-0.5, -1) @ v.double()
                for q, k, v in zip(*self.dense, strict=True)
            ]
        )

    def sdpa(self) -> torch.Tensor:
        out = F.scaled_dot_product_attention(*self.dense)
        torch.cuda.synchronize()
        return out[:, 0]

    def time(self, name: str, run: Run) -> float:
        """Milliseconds from the launch to the end of the wait, for a run whose output is right."""
        self.out.fill_(torch.nan)
        torch.cuda.synchronize()
        start = time.perf_counter()
        out = run()
        seconds = time.perf_counter() - start
        error = float((out - self.expected).abs().max() / self.expected.abs().max())
        if not error <= TOLERANCE:
            raise RuntimeError(f"{name} is wrong: its relative error is {error:.2g}")
        return 1e3 * seconds


def race(
    rt: tr.Runtime, peer: tr.Library, batch: int, wirings: Sequence[str], rounds: int
) -> list[str]:
    """Prints the batch's row, and returns the wirings that worked, fastest first."""
    work = Workload(batch)
    with rt.record() as recording:
        rt.paged_attention(*work.tensors, blocks_per_task=1)

    def ours(submit: Callable[[], None]) -> torch.Tensor:
        submit()
        rt.wait()
        return work.out

    def theirs(graph: ctypes.c_void_p) -> torch.Tensor:
        if not graph or not peer.cdll.run_graph(graph):
            raise RuntimeError("CUDA refused it")
        return work.out

    build = peer.function("build_graph", tr.InOut, *3 * [ctypes.c_bool], returns=ctypes.c_void_p)
    graphs = {name: ctypes.c_void_p(build(rt, work.tensors, *WIRINGS[name])) for name in wirings}
    runs: dict[str, Run] = {
        "replay": lambda: ours(recording.replay),
        "submitted": lambda: ours(lambda: rt.paged_attention(*work.tensors, blocks_per_task=1)),
        "SDPA": work.sdpa,
    }
    for name, run in runs.items():
        work.time(name, run)
    for name, graph in graphs.items():
        try:
            work.time(name, functools.partial(theirs, graph))
            runs[name] = functools.partial(theirs, graph)
        except RuntimeError as error:
            print(f"The wiring {name!r} is left out: {error}", file=sys.stderr)

    samples = [{name: work.time(name, run) for name, run in runs.items()} for _ in range(rounds)]
    ms = {name: statistics.median(sample[name] for sample in samples) for name in runs}
    for graph in graphs.values():
        peer.cdll.free_graph(graph)
    ranked = sorted(graphs.keys() & runs.keys(), key=lambda name: ms[name])
    if not ranked:
        sys.exit(f"No CUDA Graph worked. In ms: {ms}")
    best = ms[ranked[0]]
    cells = [str(batch), f"{best:.3f}", ranked[0]]
    for name in "replay", "submitted":
        cells += [f"{ms[name]:.3f}", f"{best / ms[name]:.1f}x"]
    verdict = "met" if best >= TARGET * ms["replay"] else "**missed**"
    cells += [f"{ms['SDPA']:.3f}", f"{TARGET}x replayed, {verdict}"]
    print("| " + " | ".join(cells) + " |", flush=True)
    return ranked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    try:
        peer = tr.load(arguments.build / "bench" / "libcuda_attention_graph.so")
        rt = tr.Runtime("cuda")
    except (OSError, tr.Error) as error:
        sys.exit(str(error))
    torch.set_default_device("cuda")
    torch.manual_seed(1)
    print(f"\n### Paged attention in ms, on {torch.cuda.get_device_name()}\n")
    print(f"| {HEADER} |\n{'| --- ' * len(HEADER.split('|'))}|", flush=True)
    with rt:
        ranked = race(rt, peer, 16, list(WIRINGS), arguments.rounds)
        race(rt, peer, 256, ranked[:2], arguments.rounds)  # such graphs take long to build


if __name__ == "__main__":
    main()
