"""Writes a checkpoint with random weights, for tests and for shapes that are not downloaded."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from checkpoint import DEFAULTS, EMBEDDING, HEAD, read_config
from numpy.typing import NDArray
from safetensors.numpy import save_file

SHAPES: dict[str, dict[str, Any]] = {
    "smollm2-135m": {
        "model_type": "llama", "num_hidden_layers": 30, "hidden_size": 576,
        "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3,
        "vocab_size": 49152, "rope_theta": 1e5, "tie_word_embeddings": True,
    },
    "qwen3-0.6b": {
        "model_type": "qwen3", "num_hidden_layers": 28, "hidden_size": 1024,
        "intermediate_size": 3072, "num_attention_heads": 16, "num_key_value_heads": 8,
        "vocab_size": 151936, "rope_theta": 1e6, "tie_word_embeddings": True,
    },
}  # fmt: skip


def list_shapes(settings: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    c = read_config(DEFAULTS[settings["model_type"]] | settings)
    queries, keys = c.heads * c.head_size, c.kv_heads * c.head_size
    modules: dict[str, tuple[int, ...]] = {
        "input_layernorm": (c.hidden,),
        "self_attn.q_proj": (queries, c.hidden),
        "self_attn.k_proj": (keys, c.hidden),
        "self_attn.v_proj": (keys, c.hidden),
        "self_attn.o_proj": (c.hidden, queries),
        "post_attention_layernorm": (c.hidden,),
        "mlp.gate_proj": (c.intermediate, c.hidden),
        "mlp.up_proj": (c.intermediate, c.hidden),
        "mlp.down_proj": (c.hidden, c.intermediate),
    }
    if c.head_norms:
        modules |= {"self_attn.q_norm": (c.head_size,), "self_attn.k_norm": (c.head_size,)}
    shapes: dict[str, tuple[int, ...]] = {EMBEDDING: (c.vocabulary, c.hidden)}
    for layer in range(c.layers):
        for module, shape in modules.items():
            shapes[f"model.layers.{layer}.{module}.weight"] = shape
            if len(shape) == 2 and (c.mlp_bias if module.startswith("mlp") else c.attention_bias):
                shapes[f"model.layers.{layer}.{module}.bias"] = shape[:1]
    shapes["model.norm.weight"] = (c.hidden,)
    return shapes if c.tied_embeddings else shapes | {HEAD: shapes[EMBEDDING]}


def write_model(
    folder: Path, settings: dict[str, Any], dtype: type = ml_dtypes.bfloat16, shards: int = 1
) -> dict[str, NDArray[Any]]:
    """Returns the weights. Each matrix keeps the size of its inputs, so that every layer counts."""
    random = np.random.default_rng(1)
    weights: dict[str, NDArray[Any]] = {}
    for name, shape in list_shapes(settings).items():
        levels = np.linspace(-1, 1, 256) * (math.sqrt(3 / shape[1]) if len(shape) == 2 else 0.5)
        picks = np.frombuffer(random.bytes(math.prod(shape)), np.uint8).reshape(shape)
        weights[name] = (levels + name.endswith("norm.weight")).astype(dtype)[picks]

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    places = {name: files[i % shards] for i, name in enumerate(weights)}
    for file in files:
        part = {name: weights[name] for name in weights if places[name] == file}
        save_file(part, folder / (file if shards > 1 else "model.safetensors"), {"format": "pt"})
    if shards > 1:
        index = {"metadata": {}, "weight_map": places}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", choices=SHAPES)
    parser.add_argument("folder", type=Path, help="a new one")
    arguments = parser.parse_args()
    if arguments.folder.exists():
        parser.error(f"{arguments.folder} exists")
    write_model(arguments.folder, SHAPES[arguments.shapes])
