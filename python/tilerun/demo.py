"""One decoding step of attention over a paged KV cache, checked against NumPy in f64."""

import sys
import time
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

import tilerun

BATCH, HEADS, KV_HEADS, HEAD_SIZE, BLOCK_SIZE, BLOCKS_EACH = 8, 16, 2, 128, 128, 8
TOLERANCE = 2**-7  # the weights are rounded to bf16

Array = NDArray[Any]


def reference(query: Array, keys: Array, values: Array, blocks: Array, length: int) -> Array:
    """The attention of one sequence."""
    k, v = (
        cache[blocks].reshape(-1, KV_HEADS, HEAD_SIZE)[:length].astype(np.float64).swapaxes(0, 1)
        for cache in (keys, values)
    )
    q = query.astype(np.float64).reshape(KV_HEADS, -1, HEAD_SIZE)
    weights = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(HEAD_SIZE))
    out: Array = weights @ v / weights.sum(axis=-1, keepdims=True)
    return out.reshape(HEADS, HEAD_SIZE)


def main() -> int:
    rng = np.random.default_rng(0)
    blocks = BATCH * BLOCKS_EACH
    query = rng.uniform(-4, 4, (BATCH, HEADS, HEAD_SIZE)).astype(bfloat16)
    keys, values = rng.uniform(-1, 1, (2, blocks, BLOCK_SIZE, KV_HEADS, HEAD_SIZE)).astype(bfloat16)
    table = rng.permutation(blocks).reshape(BATCH, BLOCKS_EACH)
    lengths = BLOCKS_EACH * BLOCK_SIZE - 37 * np.arange(BATCH)
    out = np.full(query.shape, np.nan, np.float32)

    try:
        with tilerun.Runtime() as rt:
            start = time.perf_counter()
            rt.paged_attention(out, query, keys, values, table, lengths, blocks_per_task=1)
            rt.wait()
            seconds, stats, summary = time.perf_counter() - start, rt.stats, rt.summary
    except tilerun.Error as failure:
        print(f"tilerun: {failure}", file=sys.stderr)
        return 1

    expected = np.stack(
        [reference(query[s], keys, values, table[s], lengths[s]) for s in range(BATCH)]
    )
    error = np.abs(out - expected).max() / np.abs(expected).max()
    is_right = bool(error < TOLERANCE)
    print(
        f"paged attention: batch {BATCH}, {HEADS} heads of size {HEAD_SIZE}, "
        f"context {lengths.max()}, bf16"
    )
    print(f"{stats.tasks} tasks on {stats.platform} in {seconds * 1e3:.2f} ms")
    if summary:
        print(summary.rstrip())
    print(f"{'ok' if is_right else 'WRONG'}: relative error {error:.1e} against f64")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
