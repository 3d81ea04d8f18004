"""Attention of one query token a sequence, over a paged cache with one KV head."""

import ctypes
from collections.abc import Mapping
from typing import Any

import torch


def generate_inputs(params: Mapping[str, Any]) -> list[tuple[str, Any]]:
    batch, heads, size = params["batch"], params["num_heads"], params["head_dim"]
    block = params["block_size"]
    dtype = getattr(torch, params.get("dtype", "bfloat16"))
    pattern = params.get("context_lens_list") or [params["context_len"]]
    lengths = [pattern[i % len(pattern)] for i in range(batch)]
    if min(lengths) < 0 or max(lengths) < 1:
        raise ValueError(f"there is nothing to attend to in contexts of {pattern} tokens")
    pages = batch * -(-max(lengths) // block)

    def uniform(bound: float, *shape: int) -> torch.Tensor:
        values = torch.empty(shape, dtype=dtype)
        for part in values.view(-1).split(1 << 18):  # drawn as floats, a cache's worth at a time
            part.copy_(torch.empty(len(part)).uniform_(-bound, bound))
        return values

    table_shape = batch, params["max_model_len"] // block
    return [
        ("query", uniform(0.5, batch, heads, size)),
        ("key_cache", uniform(0.5, pages, block, params["kv_head_num"], size)),
        ("value_cache", uniform(1, pages, block, params["kv_head_num"], size)),
        ("block_table", torch.randint(pages, table_shape, dtype=torch.int32)),
        ("context_lens", torch.tensor(lengths, dtype=torch.int32)),
        ("out", torch.zeros(batch, heads, size)),
        ("scale", ctypes.c_float(1)),
    ]


def _attend(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, length: int
) -> torch.Tensor:
    """Takes [head, size] and [page, token, size].

    The kernels round each page's weights to the inputs' dtype, relative to that page's highest
    score. Scenes' tolerances count on the reference doing so too.
    """
    scores = keys.float() @ query.float().T  # [page, token, head]
    scores.view(-1, len(query))[length:] = -torch.inf
    peaks = scores.amax(1, keepdim=True)
    weights = (scores - peaks).exp().to(query.dtype).float() * (peaks - peaks.amax(0)).exp()
    weights = weights.flatten(0, 1)
    return (weights / weights.sum(0)).T @ values.flatten(0, 1).float()


def compute_golden(tensors: Mapping[str, Any], params: Mapping[str, Any]) -> None:
    """Fills tensors["out"]. Any tensor may come flattened or reshaped."""
    if params["kv_head_num"] != 1:
        raise ValueError(f"the reference has one KV head, not {params['kv_head_num']}")
    batch, block, size = params["batch"], params["block_size"], params["head_dim"]
    queries, out = tensors["query"].view(batch, -1, size), tensors["out"].view(batch, -1, size)
    keys = tensors["key_cache"].view(-1, block, size)
    values = tensors["value_cache"].view(-1, block, size)
    table = tensors["block_table"].view(batch, -1)
    for i, length in enumerate(tensors["context_lens"].view(-1).tolist()):
        pages = table[i, : -(-length // block)]
        out[i] = _attend(queries[i], keys[pages], values[pages], length) if length else torch.nan
