"""Generates text from a Llama or Qwen3 model. It always takes the likeliest token."""

import argparse
import signal
import sys
import time
from collections.abc import Callable, Sequence

from checkpoint import Checkpoint, CheckpointError
from decoder import Decoder
from text import Text

import tilerun as tr


class Printer:
    """Prints one sequence as it comes. Several take turns by the line, each with its number."""

    WIDTH = 80

    def __init__(self, streams: Sequence[Callable[[int], str]]) -> None:
        self._streams = streams
        self._pending = [""] * len(streams)

    def add(self, sequence: int, token: int) -> None:
        text = self._streams[sequence](token)
        if len(self._streams) == 1:
            print(text, end="", flush=True)
            return
        if len(self._pending[sequence]) >= self.WIDTH and text.startswith(" "):
            text = "\n" + text[1:]
        *lines, self._pending[sequence] = (self._pending[sequence] + text).split("\n")
        for line in lines:
            print(f"[{sequence}] {line}", flush=True)

    def finish(self) -> None:
        if len(self._streams) == 1:
            print(flush=True)
        for sequence, line in enumerate(self._pending):
            if line:
                print(f"[{sequence}] {line}", flush=True)


def describe(stage: str, tokens: int, seconds: float) -> str:
    return f"{stage}: {tokens} tokens in {seconds:.2f} s, {tokens / seconds:.1f} tokens/s"


def run(arguments: argparse.Namespace) -> None:
    checkpoint = Checkpoint(arguments.model)
    text = Text(checkpoint)
    prompts = [text.encode(prompt, arguments.chat) for prompt in arguments.prompts]

    def on_each_rank(rt: tr.Runtime) -> None:
        printer = Printer([text.stream(prompt) for prompt in prompts])
        with Decoder(rt, checkpoint) as decoder:
            times, counts = [time.perf_counter()], []
            for chosen in decoder.generate(prompts, arguments.max_new_tokens):
                times.append(time.perf_counter())
                counts.append(len(chosen))
                for sequence, token in chosen.items():
                    if rt.rank == 0 and token not in checkpoint.end_tokens:
                        printer.add(sequence, token)
        if rt.rank == 0:
            printer.finish()
            rates = [describe("prefill", sum(map(len, prompts)), times[1] - times[0])]
            if len(counts) > 1:
                rates.append(describe("decode", sum(counts[1:]), times[-1] - times[1]))
            print("; ".join(rates), file=sys.stderr)
        print(rt.summary, end="", file=sys.stderr)

    tr.run_ranks(on_each_rank, arguments.ranks, arguments.platform, threads=arguments.threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Hugging Face name, or a folder")
    parser.add_argument("prompts", nargs="+", metavar="prompt", help="several make a batch")
    parser.add_argument("--chat", action="store_true", help="use the model's chat template")
    parser.add_argument("-n", "--max-new-tokens", type=int, default=128, metavar="N")
    parser.add_argument("-p", "--platform", help="cpu, a2a3sim or a5sim")
    parser.add_argument("-t", "--threads", type=int, default=0, metavar="N")
    parser.add_argument("--ranks", type=int, default=0, metavar="N", help="for tensor parallelism")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        run(parser.parse_intermixed_args())
    except (CheckpointError, tr.Error, ValueError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
