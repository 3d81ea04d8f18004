"""tilerun, PyTorch and llama.cpp behind one face. A pass returns its seconds and last logits."""

import os
import struct
import subprocess
import time
from pathlib import Path
from typing import Any, Protocol

import gguf
import numpy as np
import torch
import transformers
from checkpoint import Checkpoint
from decoder import Decoder, Logits

Pass = tuple[float, Logits]


class Contender(Protocol):
    def prefill(self, prompt: list[int], batch: int, steps: int) -> Pass:
        """Gives each of `batch` sequences its own cache of the prompt."""

    def step(self, tokens: list[int]) -> Pass: ...


class Tilerun:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder

    def prefill(self, prompt: list[int], batch: int, steps: int) -> Pass:
        start = time.perf_counter()
        self.decoder.prefill([prompt] * batch, steps)
        return time.perf_counter() - start, self.decoder.logits[-1]

    def step(self, tokens: list[int]) -> Pass:
        start = time.perf_counter()
        self.decoder.step(tokens)
        return time.perf_counter() - start, self.decoder.logits[-1]


def load_network(checkpoint: Checkpoint) -> Any:  # noqa: ANN401
    network = transformers.AutoModelForCausalLM.from_pretrained(
        checkpoint.model, dtype=torch.bfloat16
    )
    for parameter in network.parameters():  # from the file's pages to huge ones
        parameter.data = parameter.data.clone()
    return network


class PyTorch:
    def __init__(self, network: Any, attention: str) -> None:  # noqa: ANN401
        self.network, self.attention = network, attention
        self.cache: Any = None

    def run(self, tokens: list[list[int]]) -> Pass:
        self.network.set_attn_implementation(self.attention)
        with torch.inference_mode():
            start = time.perf_counter()
            output = self.network(torch.tensor(tokens), cache=self.cache, logits_to_keep=1)
            seconds = time.perf_counter() - start
            self.cache = output.cache
            return seconds, output.logits[-1, 0].float().numpy()

    def prefill(self, prompt: list[int], batch: int, steps: int) -> Pass:  # noqa: ARG002
        self.cache = None
        result = self.run([prompt])
        self.cache.batch_repeat_interleave(batch)
        return result

    def step(self, tokens: list[int]) -> Pass:
        return self.run([[token] for token in tokens])


def write_gguf(checkpoint: Checkpoint, path: Path) -> None:
    c, family = checkpoint.config, checkpoint.settings["model_type"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], c.layers)
    writer = gguf.GGUFWriter(path, family, use_temp_file=False)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(c.vocabulary)
    writer.add_context_length(checkpoint.context)
    writer.add_block_count(c.layers)
    writer.add_embedding_length(c.hidden)
    writer.add_feed_forward_length(c.intermediate)
    writer.add_head_count(c.heads)
    writer.add_head_count_kv(c.kv_heads)
    writer.add_key_length(c.head_size)
    writer.add_value_length(c.head_size)
    writer.add_rope_freq_base(c.rope_theta)
    writer.add_layer_norm_rms_eps(c.epsilon)
    for stored_name, tensor in checkpoint.tensors():
        name = names.get_name(stored_name, try_suffixes=[".weight"])
        assert name, stored_name
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor.astype(np.float32))
            continue
        if family == "llama" and name.endswith(("attn_q.weight", "attn_k.weight")):
            halves = tensor.reshape(-1, 2, c.head_size // 2, c.hidden)  # its RoPE turns neighbours
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(name, tensor.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def start_llama(
    program: Path, model: Path, threads: int, attention: str
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [program, model, str(threads), attention],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},
    )


class LlamaCpp:
    def __init__(self, process: subprocess.Popen[bytes], vocabulary: int) -> None:
        self.process, self.reply_bytes = process, 8 + 4 * vocabulary

    def prefill(self, prompt: list[int], batch: int, steps: int) -> Pass:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(np.array([len(prompt), batch, steps, *prompt], np.int32).tobytes())
        self.process.stdin.flush()
        reply = self.process.stdout.read(self.reply_bytes)
        if len(reply) < self.reply_bytes:
            raise RuntimeError("llama.cpp has stopped")
        return struct.unpack_from("d", reply)[0], np.frombuffer(reply, np.float32, offset=8)

    def step(self, tokens: list[int]) -> Pass:
        return self.prefill(tokens, len(tokens), 0)
