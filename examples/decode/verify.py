"""Checks the decoder against transformers on any checkpoint, and exits non-zero if it is wrong.

The reference is transformers in f32. The tolerance is what transformers itself loses by running in
the checkpoint's dtype. A greedy token may differ only where the two logits are that close.
"""

import argparse
import sys
from collections.abc import Sequence

import numpy as np
import torch
from checkpoint import Checkpoint
from decoder import Decoder, Logits
from text import Text
from transformers import AutoModelForCausalLM

import tilerun as tr

PROMPTS = (
    "Hi",
    "The capital of France is",
    "def fibonacci(n):\n    ",
    "Grüße aus Köln! 你好, how are you? " * 16 + "In short,",
)
SLACK, F32_ERROR = 1.5, 1e-3


def reference_logits(
    model: str, dtype: object, sequences: Sequence[list[int]], count: int
) -> Logits:
    """[sequence, step, token], for the last `count` tokens of each."""
    network = AutoModelForCausalLM.from_pretrained(model, dtype=dtype)
    with torch.inference_mode():
        outputs = [network(torch.tensor([s]), logits_to_keep=count) for s in sequences]
    return np.stack([output.logits[0].float().numpy() for output in outputs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hugging Face name, or a folder")
    parser.add_argument("-n", "--tokens", type=int, default=32, help="to generate for each prompt")
    arguments = parser.parse_args()
    checkpoint = Checkpoint(arguments.model)
    if checkpoint.find("tokenizer.json"):
        prompts = list(map(Text(checkpoint).encode, PROMPTS))
    else:
        random, vocabulary = np.random.default_rng(1), checkpoint.config.vocabulary
        prompts = [random.integers(vocabulary, size=size).tolist() for size in (1, 5, 270)]

    def generate(rt: tr.Runtime) -> tuple[Logits, list[list[int]]]:
        with Decoder(rt, checkpoint, keeps_logits=True) as decoder:
            tokens = [decoder.prefill(prompts, arguments.tokens - 1)]
            logits = [decoder.logits.copy()]
            for _ in range(arguments.tokens - 1):
                tokens.append(decoder.step(tokens[-1]))
                logits.append(decoder.logits.copy())
        return np.stack(logits, axis=1), np.stack(tokens, axis=1).tolist()

    ours, tokens = tr.run_ranks(generate)[0]
    sequences = [prompt + new[:-1] for prompt, new in zip(prompts, tokens, strict=True)]
    stored = {1: torch.float32, 2: torch.float16, 3: torch.bfloat16}[checkpoint.config.dtype]
    exact = reference_logits(arguments.model, torch.float32, sequences, arguments.tokens)
    rounded = reference_logits(arguments.model, stored, sequences, arguments.tokens)

    error, own_error = np.abs(ours - exact).max(), np.abs(rounded - exact).max()
    tolerance = SLACK * own_error + F32_ERROR
    chosen = np.take_along_axis(exact, np.array(tokens)[..., None], axis=2)[..., 0]
    gaps = exact.max(axis=2) - chosen
    print(f"largest error of a logit: {error:.2g}; of transformers in {stored}: {own_error:.2g}")
    print(f"same greedy token: {(gaps == 0).sum()} of {gaps.size}; widest gap: {gaps.max():.2g}")
    if not (error <= tolerance and gaps.max() <= tolerance):
        sys.exit(f"wrong: the tolerance is {tolerance:.2g}")


if __name__ == "__main__":
    main()
