"""The decoder, on tiny random models. TILERUN_TEST_MODEL names a real one to check as well."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import checkpoint
import ml_dtypes
import numpy as np
import pytest
import reference
from checkpoint import EMBEDDING, HEAD, Checkpoint, CheckpointError
from decoder import Decoder
from random_model import write_model
from safetensors.numpy import save_file
from text import Text

import tilerun as tr

EXAMPLE = Path(checkpoint.__file__).parent
BASE = {
    "num_hidden_layers": 2,
    "hidden_size": 60,
    "intermediate_size": 75,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "vocab_size": 601,
    "rms_norm_eps": 0.01,
}
LLAMA = BASE | {"model_type": "llama", "rope_theta": 500.0, "tie_word_embeddings": True}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 64,
}
BIASED = {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False}
QWEN3 = BASE | {"model_type": "qwen3", "head_dim": 24, "rope_parameters": {"rope_theta": 900.0}}
# Settings, dtype, shards, and the tolerance of a logit.
MODELS = {
    "llama": (LLAMA, ml_dtypes.bfloat16, 1, 0.08),
    "llama3": (LLAMA | BIASED | {"rope_scaling": LLAMA3_ROPE}, np.float32, 3, 1e-3),
    "linear": (LLAMA | {"rope_scaling": {"type": "linear", "factor": 2}}, np.float16, 1, 0.01),
    "qwen3": (QWEN3, ml_dtypes.bfloat16, 2, 0.08),
    "qwen3-f32": (QWEN3 | {"tie_word_embeddings": True}, np.float32, 1, 1e-3),
}


def check_model(folder, name, lengths, platform="cpu", ranks=1):
    """Checks each step's logits and tokens. The first sequence sits one step out."""
    settings, dtype, shards, tolerance = MODELS[name]
    weights = write_model(folder, settings, dtype, shards)
    prompts = [np.random.default_rng(n).integers(601, size=n).tolist() for n in lengths]

    def decode(rt):
        sequences, logits = [list(prompt) for prompt in prompts], [[] for _ in prompts]
        with Decoder(rt, Checkpoint(folder), keeps_logits=True) as decoder:
            tokens = decoder.prefill(prompts, 4)
            for step in range(5):
                for i in np.flatnonzero(tokens >= 0):
                    assert tokens[i] == decoder.logits[i].argmax()
                    sequences[i].append(int(tokens[i]))
                    logits[i].append(decoder.logits[i].copy())
                if step < 4:
                    last = [sequence[-1] for sequence in sequences]
                    tokens = decoder.step([-1, *last[1:]] if step == 2 else last)
        assert not re.search("warning|pointers", rt.summary), rt.summary
        return sequences, logits

    results = tr.run_ranks(decode, ranks, platform)
    assert all(sequences == results[0][0] for sequences, _ in results)
    for sequence, logits in zip(*results[-1], strict=True):
        expected = reference.logits(settings, weights, sequence[:-1])[-len(logits) :]
        np.testing.assert_allclose(logits, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_a_ragged_batch_matches_the_reference(tmp_path, name):
    check_model(tmp_path, name, [3, 1, 126, 200, 17])


@pytest.mark.parametrize("lengths", [[1], [256], [510], [700, 1], [1] * 260])
def test_batches_of_any_size_and_length(tmp_path, lengths):
    check_model(tmp_path, "qwen3-f32", lengths)


@pytest.mark.parametrize("name", ["llama3", "qwen3"])
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("platform", ["cpu", "a2a3sim", "a5sim"])
def test_every_platform_and_tensor_parallelism(tmp_path, name, ranks, platform):
    check_model(tmp_path, name, [5, 127, 1], platform, ranks)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "gemma"}, 'model_type is "gemma"'),
        ({"architectures": ["LlamaForSequenceClassification"]}, "architectures"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, 'rope_type is "dynamic"'),
        ({"rope_parameters": {"rope_type": "yarn"}}, 'rope_type is "yarn"'),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 2}}, "low_freq_factor is null"),
        (
            {"rope_scaling": LLAMA3_ROPE, "original_max_position_embeddings": 256},
            "original_max_position_embeddings is both 256 and 64",
        ),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ({"hidden_size": "60"}, "hidden_size"),
        ({"head_dim": 7}, "head_dim is odd"),
        ({"num_key_value_heads": 4}, "num_key_value_heads does not divide"),
        ({"intermediate_size": 76}, r"mlp.*weight is not of the size"),
        ({"num_hidden_layers": 1}, "no place for model.layers.1"),
        ({"attention_bias": True}, "lacks model.layers.0.self_attn.q_proj.bias"),
        ({"tie_word_embeddings": False}, "lacks lm_head.weight"),
        ({"max_position_embeddings": 2}, "max_position_embeddings is 2"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(tmp_path, change, words):
    write_model(tmp_path, LLAMA)
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | change))
    with pytest.raises((CheckpointError, tr.ArgumentError, ValueError), match=words):
        generate(tmp_path, [[1, 2]], 1)


def generate(folder, prompts, count):
    with tr.Runtime("cpu") as rt, Decoder(rt, Checkpoint(folder)) as decoder:
        steps = list(decoder.generate(prompts, count))
    return [[step[i] for step in steps if i in step] for i in range(len(prompts))]


def test_bad_weights_are_refused(tmp_path):
    weights, file = write_model(tmp_path, LLAMA), tmp_path / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(CheckpointError, match="damaged"):
        Checkpoint(tmp_path)
    save_file(weights | {HEAD: np.zeros(3, np.int8)}, file)
    with pytest.raises(CheckpointError, match=r'dtype of lm_head\.weight is "I8"'):
        Checkpoint(tmp_path)
    save_file(weights | {"model.norm.weight": np.full(60, np.nan, np.float32)}, file)
    with pytest.raises(tr.KernelError, match="NaN"):
        generate(tmp_path, [[1]], 2)


def test_a_tied_matrix_may_be_stored_under_either_name(tmp_path):
    weights, file = write_model(tmp_path, LLAMA), tmp_path / "model.safetensors"
    expected = generate(tmp_path, [[1, 2, 3]], 4)
    save_file(weights | {HEAD: weights[EMBEDDING].copy()}, file)
    assert generate(tmp_path, [[1, 2, 3]], 4) == expected
    save_file(weights | {HEAD: -weights[EMBEDDING]}, file)
    assert generate(tmp_path, [[1, 2, 3]], 4) != expected
    weights[HEAD] = weights.pop(EMBEDDING)
    save_file(weights, file)
    assert generate(tmp_path, [[1, 2, 3]], 4) == expected


def test_a_refused_call_loses_nothing(tmp_path):
    write_model(tmp_path, QWEN3)
    [expected] = generate(tmp_path, [[1, 2]], 2)
    with tr.Runtime("cpu") as rt, Decoder(rt, Checkpoint(tmp_path)) as decoder:
        first = decoder.prefill([[1, 2]], 1)
        with pytest.raises(tr.ArgumentError, match="prompt 1 has no tokens"):
            decoder.prefill([[1], []], 1)
        with pytest.raises(tr.ArgumentError, match="token 601, but vocab_size is 601"):
            decoder.step([601])
        assert [*first, *decoder.step(first)] == expected
        with pytest.raises(tr.StateError, match="no step is left"):
            decoder.step(first)


def test_logits_may_be_replaced_between_steps(tmp_path):
    write_model(tmp_path, QWEN3)
    with tr.Runtime("cpu") as rt, Decoder(rt, Checkpoint(tmp_path), keeps_logits=True) as decoder:
        tokens = decoder.prefill([[1, 2], [3]], 1)
        decoder.logits = decoder.logits.astype(np.float64)
        assert decoder.step(tokens).tolist() == decoder.logits.argmax(1).tolist()


@pytest.mark.parametrize("platform", ["cpu", "a5sim"])
def test_ctrl_c_ends_every_rank(tmp_path, platform):
    write_model(tmp_path, QWEN3)
    program = f"""if True:
        import signal, tilerun as tr
        from checkpoint import Checkpoint
        from decoder import Decoder
        def rank(rt):
            with Decoder(rt, Checkpoint({str(tmp_path)!r})) as decoder:
                tokens = decoder.prefill([[1]], 2)
                if rt.rank == 0:
                    signal.default_int_handler(signal.SIGINT, None)
                decoder.step(tokens)
        tr.run_ranks(rank, 2, {platform!r})"""
    done = subprocess.run(
        [sys.executable, "-Bc", program], cwd=EXAMPLE, capture_output=True, timeout=300
    )
    assert done.returncode == -signal.SIGINT, done


def test_each_sequence_ends_by_itself(tmp_path):
    write_model(tmp_path, QWEN3 | {"max_position_embeddings": 12}, np.float32)
    prompts = [[1], [2, 3], [4] * 9, [5]]
    free = generate(tmp_path, prompts, 6)
    assert [len(tokens) for tokens in free] == [6, 6, 3, 6]
    ends = [free[0][1], free[1][3]]
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    lengths = [next((i + 1 for i, t in enumerate(ts) if t in ends), len(ts)) for ts in free]
    assert generate(tmp_path, prompts, 6) == [ts[:n] for ts, n in zip(free, lengths, strict=True)]


def write_byte_model(folder):
    write_model(folder, QWEN3 | {"vocab_size": 256})
    # A byte-level vocabulary spells each byte as a character that prints.
    alphabet = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    flags = {"add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "model": {"type": "BPE", "vocab": {c: i for i, c in enumerate(alphabet)}, "merges": []},
        "pre_tokenizer": {"type": "ByteLevel", **flags},
        "decoder": {"type": "ByteLevel", **flags},
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return Text(Checkpoint(folder))


def test_streamed_text_is_whole_characters(tmp_path):
    text = write_byte_model(tmp_path)
    pieces = map(text.stream(text.encode("über")), text.encode(" é你🙂!"))
    assert list(filter(None, pieces)) == list(" é你🙂!")


def test_chat_templates(tmp_path):
    text = write_byte_model(tmp_path)
    with pytest.raises(CheckpointError, match="no chat_template"):
        text.encode("hi", chat=True)
    template = "{{ bos_token }}{{ messages[0].content }}{% if add_generation_prompt %}>{% endif %}"
    settings = {"bos_token": {"content": "<"}, "chat_template": template}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert text.encode("{{ 1 }}", chat=True) == text.encode("<{{ 1 }}>")


def run_script(name, *arguments):
    command = [sys.executable, EXAMPLE / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command_prints_text_and_its_speed(tmp_path):
    text = write_byte_model(tmp_path)
    prompt = text.encode("Hello")
    expected = "".join(map(text.stream(prompt), *generate(tmp_path, [prompt], 20)))
    done = run_script("generate.py", tmp_path, "Hello", "-n", "20")
    assert expected
    assert done.stdout.splitlines() == (expected + "\n").splitlines()
    assert re.search(r"decode: 19 tokens in .* tokens/s", done.stderr)
    done = run_script("generate.py", tmp_path, "Hello", "")
    assert (done.returncode, done.stderr) == (1, "generate.py: prompt 1 has no tokens\n")


@pytest.mark.skipif("TILERUN_TEST_MODEL" not in os.environ, reason="needs TILERUN_TEST_MODEL")
def test_a_real_checkpoint_matches_transformers():
    done = run_script("verify.py", os.environ["TILERUN_TEST_MODEL"])
    assert done.returncode == 0, done.stdout + done.stderr
