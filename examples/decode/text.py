"""From text to tokens, and back as they arrive."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from checkpoint import Checkpoint, CheckpointError
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

# pip picks tokenizers 1, except beside a transformers that needs 0.
_IS_VERSION_0 = not hasattr(Tokenizer, "compile")


def _refuse(message: str) -> NoReturn:
    raise CheckpointError(f"the chat template failed: {message}")


def _render_chat(checkpoint: Checkpoint, messages: list[dict[str, str]]) -> str:
    from jinja2 import TemplateError
    from jinja2.sandbox import ImmutableSandboxedEnvironment  # a template is a stranger's code

    settings = checkpoint.read_json("tokenizer_config.json")
    file = checkpoint.find("chat_template.jinja")
    template: Any = file.read_text("utf-8") if file else settings.get("chat_template")
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}.get("default")
    if not template:
        raise CheckpointError(f"{checkpoint.model} has no chat_template")
    special = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in settings.items()
        if name.endswith("_token") and token
    }
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.globals |= {"raise_exception": _refuse, "strftime_now": time.strftime}
    jinja.filters["tojson"] = lambda value, **how: json.dumps(
        value, **{"ensure_ascii": False, **how}
    )
    try:
        text: str = jinja.from_string(template).render(
            special, messages=messages, add_generation_prompt=True, tools=None, documents=None
        )
    except TemplateError as error:
        _refuse(str(error))
    return text


def _load_tokenizer(path: Path) -> Any:  # noqa: ANN401
    tokenizer = Tokenizer.from_file(str(path))
    if _IS_VERSION_0:
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer
    tokenizer.truncation = tokenizer.padding = None
    return tokenizer.compile()


class Text:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        path = checkpoint.need("tokenizer.json")
        try:
            self._tokenizer = _load_tokenizer(path)
        except Exception as error:  # the library raises nothing narrower
            raise CheckpointError(f"{path} is damaged: {error}") from None

    def encode(self, text: str, chat: bool = False) -> list[int]:
        """With `chat`, the text is a user's message, and the model is to reply."""
        text.encode()  # refuses bytes of a command line that were not UTF-8
        if chat:
            text = _render_chat(self._checkpoint, [{"role": "user", "content": text}])
        return list(self._tokenizer.encode(text, add_special_tokens=not chat).ids)

    def stream(self, prompt: Sequence[int]) -> Callable[[int], str]:
        """A function from each token after the prompt to the whole characters that it completes."""
        if _IS_VERSION_0:
            stream = DecodeStream(list(prompt), skip_special_tokens=True)
            return lambda token: stream.step(self._tokenizer, token) or ""
        stream = self._tokenizer.decode_stream(list(prompt), skip_special_tokens=True)
        return lambda token: stream.step(token) or ""
