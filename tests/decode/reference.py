"""Llama and Qwen3 in f64, with no cache. It shares no code with the decoder."""

import numpy as np


def frequencies(settings, size):
    rope = settings.get("rope_parameters") or settings.get("rope_scaling") or {}
    plain = rope.get("rope_theta", settings.get("rope_theta")) ** -(np.arange(0, size, 2) / size)
    slow = plain / rope.get("factor", 1)
    if rope.get("rope_type") != "llama3":
        return slow
    turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    share = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return share * plain + (1 - share) * slow


def logits(settings, weights, tokens):
    """[position, token]"""
    w = {name: value.astype(np.float64) for name, value in weights.items()}
    count, heads = len(tokens), settings["num_attention_heads"]
    size = settings.get("head_dim", settings["hidden_size"] // heads)
    turn = np.exp(1j * np.outer(np.arange(count), frequencies(settings, size)))[:, None]

    def norm(x, name):
        mean = (x * x).mean(-1, keepdims=True)
        return x / np.sqrt(mean + settings["rms_norm_eps"]) * w[f"{name}.weight"]

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    def by_head(x, name):
        y = linear(x, f"{name}_proj").reshape(count, -1, size)
        if f"{name}_norm.weight" in w:
            y = norm(y, f"{name}_norm")
        if not name.endswith("v"):
            turned = (y[..., : size // 2] + 1j * y[..., size // 2 :]) * turn
            y = np.concatenate([turned.real, turned.imag], axis=-1)
        return np.repeat(y, heads // y.shape[1], axis=1).swapaxes(0, 1)

    x = w["model.embed_tokens.weight"][tokens]
    for layer in (f"model.layers.{i}" for i in range(settings["num_hidden_layers"])):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (by_head(normed, f"{layer}.self_attn.{kind}") for kind in "qkv")
        scores = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(size)))
        attended = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1)
        x = x + linear(attended.reshape(count, -1), f"{layer}.self_attn.o_proj")
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(normed, f"{layer}.mlp.{kind}_proj") for kind in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return norm(x, "model.norm") @ w.get("lm_head.weight", w["model.embed_tokens.weight"]).T
