"""decoder.h for Python. The C sources are compiled on first use, and cached."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from checkpoint import Checkpoint, Config
from numpy.typing import NDArray

import tilerun as tr

Tokens = NDArray[np.int32]
Logits = NDArray[np.float32]

_sources = [Path(__file__).with_name(f"{n}.c") for n in ("decoder", "graph", "kernels", "weights")]
_library = tr.load(*_sources, flags=["-D_GNU_SOURCE"])
_address = ctypes.c_void_p
_open = _library.function("decoder_open", ctypes.POINTER(Config), ctypes.POINTER(_address))
_close = _library.function("decoder_close", _address, returns=None)
_load = _library.function("decoder_load", _address, str, tr.In)
_prefill = _library.function("decoder_prefill", *[_address] * 3, int, int, _address, _address)
_step = _library.function("decoder_step", *[_address] * 3)


class Decoder:
    """A model in memory. After prefill() or step(), `logits` has a row for each sequence, if
    `keeps_logits` is set."""

    def __init__(self, rt: tr.Runtime, checkpoint: Checkpoint, keeps_logits: bool = False) -> None:
        self.rt, self.checkpoint, self.keeps_logits = rt, checkpoint, keeps_logits
        self._logits: Logits = np.empty((0, 0), np.float32)  # what C writes to
        self.logits = self._logits
        self._handle = _address()
        _open(rt, checkpoint.config, self._handle)
        try:
            for name, tensor in checkpoint.tensors():
                _load(rt, self._handle, name, tensor)
        except BaseException:
            with contextlib.suppress(tr.Error):
                self.close()
            raise

    def close(self) -> None:
        """Frees the model, unless the wait for the tasks that use it fails or is interrupted."""
        if self._handle:
            self.rt.wait()
            handle, self._handle = self._handle, _address()
            _close(self.rt, handle)

    def __enter__(self) -> "Decoder":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None:
            self.close()
            return
        with contextlib.suppress(tr.Error):  # which would hide the cause
            self.close()

    def _call(self, function: tr.Function, *args: Any) -> None:  # noqa: ANN401
        if not self._handle:
            raise ValueError("the decoder is closed")
        logits = self._logits.ctypes.data if self._logits.size else None
        function(self.rt, self._handle, *args, logits)
        self.logits = self._logits

    def prefill(self, prompts: Sequence[Sequence[int]], steps: int) -> Tokens:
        """Starts a batch with room for so many steps. Returns the next token of each prompt."""
        joined = np.array([token for prompt in prompts for token in prompt], np.int32)
        lengths = np.array([len(prompt) for prompt in prompts], np.int32)
        tokens = np.empty(len(prompts), np.int32)
        before, width = self._logits, self.checkpoint.config.vocabulary if self.keeps_logits else 0
        self._logits = np.zeros((len(prompts), width), np.float32)
        try:
            inputs = (joined.ctypes.data, lengths.ctypes.data, len(prompts), steps)
            self._call(_prefill, *inputs, tokens.ctypes.data)
        except tr.ArgumentError:  # the last batch goes on
            self._logits = before
            raise
        return tokens

    def step(self, tokens: Sequence[int] | Tokens) -> Tokens:
        """Appends a token to each sequence, and returns the next. One given -1 sits it out."""
        following = np.array(tokens, np.int32)
        if following.shape != self._logits.shape[:1]:
            raise ValueError(f"the batch has {len(self._logits)} sequences, so pass as many tokens")
        self._call(_step, following.ctypes.data)
        return following

    def generate(
        self, prompts: Sequence[Sequence[int]], max_new_tokens: int
    ) -> Iterator[dict[int, int]]:
        """Yields {sequence: token} at each step. A sequence ends with an end-of-text token, after
        `max_new_tokens`, or when it fills the model's context."""
        context = self.checkpoint.context
        if max_new_tokens < 1:
            raise ValueError("max_new_tokens must be 1 or more")
        for i, prompt in enumerate(prompts):
            if len(prompt) >= context:
                raise ValueError(
                    f"prompt {i} has {len(prompt)} tokens, and max_position_embeddings is {context}"
                )
        left = [min(max_new_tokens, context - len(prompt)) for prompt in prompts]
        tokens = self.prefill(prompts, max(left, default=1) - 1).tolist()
        while True:
            chosen = {i: token for i, token in enumerate(tokens) if token >= 0}
            yield chosen
            for i, token in chosen.items():
                left[i] -= 1
                if left[i] == 0 or token in self.checkpoint.end_tokens:
                    tokens[i] = -1
            if max(tokens) < 0:
                return
            tokens = self.step(tokens).tolist()
