"""Reads a Hugging Face checkpoint, and refuses one that the decoder would get wrong."""

import ctypes
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

DTYPES = {"F32": 1, "F16": 2, "BF16": 3}  # as tr_dtype
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"

# What transformers assumes where config.json is silent.
DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "qwen3": {"max_position_embeddings": 32768, "head_dim": 128, "num_key_value_heads": 32},
}


class CheckpointError(Exception):
    """The model cannot be read, or is of a kind that is not supported."""


class Config(ctypes.Structure):
    """decoder_config of decoder.h."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("layers", "hidden", "intermediate", "vocabulary")),
        *((name, ctypes.c_int64) for name in ("heads", "kv_heads", "head_size")),
        *((name, ctypes.c_double) for name in ("epsilon", "rope_theta", "rope_factor")),
        *((name, ctypes.c_double) for name in ("rope_context", "rope_low", "rope_high")),
        ("dtype", ctypes.c_int),
        *((name, ctypes.c_bool) for name in ("tied_embeddings", "head_norms")),
        *((name, ctypes.c_bool) for name in ("attention_bias", "mlp_bias")),
    )


def require(name: str, value: object, *supported: object) -> None:
    if value not in supported:
        known = ", ".join(json.dumps(each) for each in supported)
        raise CheckpointError(
            f"{name} is {json.dumps(value)}, which is not supported; only {known}"
        )


def positive(settings: dict[str, Any], name: str, default: float | None = None) -> float:
    value = default if settings.get(name) is None else settings[name]
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise CheckpointError(f"{name} is {json.dumps(value)}, but must be a positive number")
    return value


def count(settings: dict[str, Any], name: str, default: int | None = None) -> int:
    value = positive(settings, name, default)
    if value % 1 or value >= 2**31:
        raise CheckpointError(f"{name} is {value}, but must be a whole number below 2^31")
    return int(value)


def read_rope(settings: dict[str, Any]) -> dict[str, float]:
    """transformers 4 writes rope_theta and rope_scaling, and 5 puts both in rope_parameters."""
    given = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
    if not isinstance(given, dict) or any(isinstance(value, dict) for value in given.values()):
        raise CheckpointError(f"the rope_parameters {json.dumps(given)} are not supported")
    rope = settings | given
    kind = given.get("rope_type", given.get("type", "default"))
    require("rope_type", kind, "default", "linear", "llama3")
    require("partial_rotary_factor", rope.get("partial_rotary_factor"), None, 1)
    require("rope_interleaved", rope.get("rope_interleaved"), None, False)
    fields = {"rope_theta": positive(rope, "rope_theta", 10000)}
    fields["rope_factor"] = 1 if kind == "default" else positive(rope, "factor")
    if kind == "llama3":
        name = "original_max_position_embeddings"
        fields["rope_context"] = context = positive(rope, name, rope["max_position_embeddings"])
        if settings.get(name) not in (None, context):  # either might be meant
            raise CheckpointError(f"{name} is both {settings[name]} and {context}; remove one")
        fields["rope_low"] = positive(rope, "low_freq_factor")
        fields["rope_high"] = positive(rope, "high_freq_factor")
    return fields


def read_config(settings: dict[str, Any]) -> Config:
    family = settings["model_type"]
    layers = count(settings, "num_hidden_layers")
    hidden, heads = count(settings, "hidden_size"), count(settings, "num_attention_heads")
    require("architectures", settings.get("architectures"), [f"{family.title()}ForCausalLM"], None)
    require("quantization_config", settings.get("quantization_config"), None)
    require("hidden_act", settings.get("hidden_act", "silu"), "silu", "swish")
    require("is_causal", settings.get("is_causal", True), True)
    for kind in settings.get("layer_types") or []:
        require("an entry of layer_types", kind, "full_attention")
    if not settings.get("layer_types"):
        require("use_sliding_window", settings.get("use_sliding_window"), False, None)
    return Config(
        layers=layers,
        hidden=hidden,
        intermediate=count(settings, "intermediate_size"),
        vocabulary=count(settings, "vocab_size"),
        heads=heads,
        kv_heads=count(settings, "num_key_value_heads", heads),
        head_size=count(settings, "head_dim", hidden // heads),
        epsilon=positive(settings, "rms_norm_eps", 1e-6),
        tied_embeddings=settings.get("tie_word_embeddings"),
        head_norms=family == "qwen3",
        attention_bias=settings.get("attention_bias"),
        mlp_bias=family == "llama" and settings.get("mlp_bias"),
        **read_rope(settings),
    )


class Checkpoint:
    """A folder, or a model on the Hub. Weights are fetched only once its settings have passed."""

    def __init__(self, model: str | Path) -> None:
        self.model, self._why_missing = str(model), ""
        settings = self.read_json("config.json", needed=True)
        require("model_type", settings.get("model_type"), *DEFAULTS)
        self.settings = DEFAULTS[settings["model_type"]] | settings
        self.config = read_config(self.settings)
        self.context = count(self.settings, "max_position_embeddings")
        ends = self.read_json("generation_config.json").get("eos_token_id")
        ends = settings.get("eos_token_id") if ends is None else ends
        self.end_tokens = set(ends if isinstance(ends, list) else [ends]) - {None}
        self._places = self._list_tensors()
        self._settle_embeddings()

    def find(self, name: str) -> Path | None:
        if Path(self.model).is_dir():
            path = Path(self.model, name)
            return path if path.is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.model, name))
        except errors.EntryNotFoundError as error:  # also when the Hub cannot be reached
            self._why_missing = f", which is no folder. The Hub's client says: {error}"
            return None
        except (OSError, ValueError) as error:
            raise CheckpointError(f"{self.model} is no folder, and the Hub says: {error}") from None

    def need(self, name: str) -> Path:
        if path := self.find(name):
            return path
        raise CheckpointError(f"found no {name} for {self.model}{self._why_missing}")

    def read_json(self, name: str, needed: bool = False) -> dict[str, Any]:
        path = self.need(name) if needed else self.find(name)
        try:
            content = json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise CheckpointError(f"{path} is not JSON: {error}") from None
        if not isinstance(content, dict):
            raise CheckpointError(f"{path} is not a JSON object")
        return content

    def _list_tensors(self) -> dict[str, tuple[Path, str, str]]:
        """The file, the name in it and the dtype of each."""
        whole = "model.safetensors"
        index = {} if self.find(whole) else self.read_json(f"{whole}.index.json")
        places = {}
        for path in map(self.need, sorted(set(index.get("weight_map", {}).values())) or [whole]):
            try:
                with safe_open(path, "numpy") as file:
                    dtypes = {name: file.get_slice(name).get_dtype() for name in file.offset_keys()}
            except SafetensorError as error:
                raise CheckpointError(f"{path} is damaged: {error}") from None
            for name, dtype in dtypes.items():
                require(f"the dtype of {name}", dtype, *DTYPES)
                if not name.endswith("rotary_emb.inv_freq"):  # old checkpoints cache it
                    full = name if name.startswith(("model.", "lm_head.")) else f"model.{name}"
                    places[full] = (path, name, dtype)
        return places

    def _settle_embeddings(self) -> None:
        """A tied matrix may be stored under either name, or both. Two that differ are not tied."""
        if self.config.tied_embeddings and HEAD in self._places:
            self._places.setdefault(EMBEDDING, self._places[HEAD])
            embedding, head = (self.read(name).view(np.uint16) for name in (EMBEDDING, HEAD))
            if np.array_equal(embedding, head):
                del self._places[HEAD]
            else:
                self.config.tied_embeddings = False
        if EMBEDDING not in self._places:
            raise CheckpointError(f"the checkpoint lacks {EMBEDDING}")
        self.config.dtype = DTYPES[self._places[EMBEDDING][2]]

    def read(self, name: str) -> NDArray[Any]:
        path, stored_name, _ = self._places[name]
        with safe_open(path, "numpy") as file:  # each time, so that its pages do not add up
            tensor: NDArray[Any] = file.get_tensor(stored_name)
        return tensor

    def tensors(self) -> Iterator[tuple[str, NDArray[Any]]]:
        return ((name, self.read(name)) for name in self._places)
