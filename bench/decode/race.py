"""Times decoding beside PyTorch and llama.cpp, on the same bf16 weights and cores.

Run it with the build's Python package: PYTHONPATH=BUILD/python.
"""

import argparse
import contextlib
import ctypes
import math
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

# PyTorch reads this as it loads, and then keeps large tensors in huge pages.
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
sys.path.insert(1, str(Path(__file__).parents[2] / "examples" / "decode"))

import engines
import numpy as np
import torch
from checkpoint import EMBEDDING, Checkpoint, CheckpointError
from decoder import Decoder
from engines import Contender, Pass
from random_model import SHAPES, list_shapes, write_model

import tilerun as tr

DOWNLOADS = {"smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct"}
OURS, TORCH, LLAMA, FLOOR = "tilerun", "PyTorch", "llama.cpp", "floor"
TARGETS = {1: {TORCH: 2, LLAMA: 1, FLOOR: 0.85}, 16: {TORCH: 2, LLAMA: 1.5}}
FLOOR_SHARE = 0.8  # of the floor's speed; enough where a ratio would mean beating the floor
PAUSE_SECONDS = 0.02  # for the previous contender's threads to stop spinning
PEER_SECONDS = 1  # of timed steps, after which a slow peer sits out the other rounds
PREFILL_ROUNDS = 3
TOKENS = 20000  # which every vocabulary has
TOLERANCE = 0.1  # of the logits' spread; bf16 gives a few hundredths, and another model over 1

Field = Mapping[tuple[str, str], Contender]  # by name and settings


def find_model(name: str, scratch: Path) -> tuple[str, Checkpoint]:
    if name in DOWNLOADS:
        try:
            return name, Checkpoint(DOWNLOADS[name])
        except CheckpointError as error:
            print(error, file=sys.stderr)
    write_model(scratch / name, SHAPES[name])
    return f"{name}, random weights", Checkpoint(scratch / name)


@contextlib.contextmanager
def assemble(rt: tr.Runtime, checkpoint: Checkpoint, llama: Path, scratch: Path) -> Iterator[Field]:
    with contextlib.ExitStack() as stack:
        decoder = stack.enter_context(Decoder(rt, checkpoint, keeps_logits=True))
        field: dict[tuple[str, str], Contender] = {(OURS, ""): engines.Tilerun(decoder)}
        if llama.exists():
            model = scratch / "model.gguf"
            engines.write_gguf(checkpoint, model)
            for attention in ("flash", "f32"):
                process = engines.start_llama(llama, model, rt.stats.threads, attention)
                field[LLAMA, attention] = engines.LlamaCpp(
                    stack.enter_context(process), checkpoint.config.vocabulary
                )
        network = engines.load_network(checkpoint)
        for attention in ("sdpa", "eager"):
            field[TORCH, attention] = engines.PyTorch(network, attention)
        yield field


def make_floor(build: Path, threads: int, size: int) -> Callable[[], float]:
    """Times the reading of so many bytes, which NumPy keeps in huge pages."""
    time_reading = ctypes.CDLL(str(build / "bench" / "libops_runner.so")).time_reading
    time_reading.argtypes = (ctypes.c_int, ctypes.c_void_p, ctypes.c_int64)
    time_reading.restype = ctypes.c_double
    memory = np.ones(size, np.uint8)
    return lambda: float(time_reading(threads, memory.ctypes.data, size))


def bytes_in_a_step(checkpoint: Checkpoint, cached_tokens: int) -> int:
    c, shapes = checkpoint.config, list_shapes(checkpoint.settings)
    read = [shape for name, shape in shapes.items() if name != EMBEDDING or c.tied_embeddings]
    cache = cached_tokens * c.layers * 2 * c.kv_heads * c.head_size
    return int(2 * (sum(map(math.prod, read)) + cache))


def check(results: Mapping[tuple[str, str], Pass]) -> None:
    ours = results[OURS, ""][1]
    for name, (_, logits) in results.items():
        error = (logits - ours).std() / ours.std()
        if not error <= TOLERANCE:
            sys.exit(f"the logits of tilerun and {name} differ by {error:.2g} of their spread")


def race(
    field: Field, floor: Callable[[], float], batch: int, context: int, rounds: int
) -> dict[tuple[str, str], float]:
    """The median seconds of a step. All are fed the same tokens, and take turns."""
    random = np.random.default_rng(batch)
    prompt = random.integers(TOKENS, size=context).tolist()
    results = {name: each.prefill(prompt, batch, 2 * rounds) for name, each in field.items()}
    check(results)
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(rounds):
        warm_up, timed = random.integers(TOKENS, size=(2, batch)).tolist()
        results = {}
        for name, each in field.items():
            if name[0] != OURS and sum(samples[name]) > PEER_SECONDS:
                continue
            time.sleep(PAUSE_SECONDS)
            each.step(warm_up)
            results[name] = each.step(timed)
            samples[name].append(results[name][0])
            if name[0] == OURS:
                time.sleep(PAUSE_SECONDS)
                samples[FLOOR, ""].append([floor(), floor()][1])
        check(results)
    return {name: statistics.median(times) for name, times in samples.items()}


def race_prefill(field: Field, context: int) -> dict[tuple[str, str], float]:
    samples = defaultdict(list)
    for _ in range(PREFILL_ROUNDS):
        for name, each in field.items():
            time.sleep(PAUSE_SECONDS)
            samples[name].append(each.prefill(list(range(context)), 1, 1)[0])
    return {name: statistics.median(times) for name, times in samples.items()}


def verdict(ours: float, theirs: float, target: float, floor: float, peer: str) -> str:
    goal, allowed = f"{target}x", theirs / target
    if peer != FLOOR and allowed < floor:
        goal, allowed = f"{FLOOR_SHARE:.0%} of floor", floor / FLOOR_SHARE
    return f"{goal}, {'met' if ours <= allowed else '**missed**'}"


def print_row(
    title: str, tokens: int, times: Mapping[tuple[str, str], float], targets: Mapping[str, float]
) -> None:
    ours = times[OURS, ""]
    cells = [title, f"{1e3 * ours:.2f}", f"{tokens / ours:.0f}"]
    for peer in (TORCH, LLAMA, FLOOR):
        own = [(seconds, settings) for (name, settings), seconds in times.items() if name == peer]
        if not own:
            cells += ["", ""]
            continue
        seconds, settings = min(own)
        ratio = f"{seconds / ours:.2f}x"
        if peer in targets:
            ratio += f" ({verdict(ours, seconds, targets[peer], times[FLOOR, ''], peer)})"
        cells += [f"{1e3 * seconds:.2f}" + (f" ({settings})" if settings else ""), ratio]
    print("| " + " | ".join(cells) + " |", flush=True)


def measure(rt: tr.Runtime, name: str, arguments: argparse.Namespace, scratch: Path) -> None:
    build, context = arguments.build.resolve(), arguments.context
    title, checkpoint = find_model(name, scratch)
    with assemble(rt, checkpoint, build / "bench" / "run_llama", scratch) as field:
        for batch in arguments.batch:
            floor = make_floor(
                build, rt.stats.threads, bytes_in_a_step(checkpoint, batch * context)
            )
            steps = race(field, floor, batch, context, arguments.rounds)
            print_row(f"{title}, batch {batch}", batch, steps, TARGETS.get(batch, {}))
        if arguments.prefill:
            print_row(f"{title}, prefill", context, race_prefill(field, context), {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder made with -DTILERUN_BENCH=ON")
    parser.add_argument("--model", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--batch", nargs="+", type=int, default=list(TARGETS))
    parser.add_argument("--context", type=int, default=128, help="tokens in each cache at first")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--prefill", action="store_true", help="time one prompt too")
    arguments = parser.parse_args()
    if min(*arguments.batch, arguments.context, arguments.rounds) < 1:
        parser.error("--batch, --context and --rounds must be 1 or more")
    if not (arguments.build / "bench" / "run_llama").exists():
        print("Peer missing: llama.cpp. Set LLAMA_PREFIX, and build again.", file=sys.stderr)

    with tr.Runtime("cpu") as rt:
        torch.set_num_threads(rt.stats.threads)
        print(f"\n### Decoding after {arguments.context} tokens, {rt.stats.threads} threads\n")
        print("| Workload | tilerun, ms | Tokens/s | PyTorch, ms | Ratio (target) ", end="")
        print("| llama.cpp, ms | Ratio (target) | Floor, ms | Ratio (target) |")
        print("|---" * 9 + "|")
        for name in arguments.model:
            with tempfile.TemporaryDirectory() as scratch:
                measure(rt, name, arguments, Path(scratch))


if __name__ == "__main__":
    main()
