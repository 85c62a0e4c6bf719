#!/usr/bin/env python3
"""Chats with a Llama model. All of its arithmetic runs in cubekd."""

from __future__ import annotations

import argparse
import itertools
import math
import re
import secrets
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import cubek
from checkpoint import Checkpoint
from from_folder import DEFAULT_MODEL, FLOATS, find_folder, read_folder
from from_gguf import read_gguf
from matrices import ACTIVATIONS
from model import Model, Sampling
from vocabulary import Vocabulary

USUAL_CONTEXT = 4096
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prompt", nargs="?", help="answer this and exit; without it, each line of input is a turn")
    add("--model", default=DEFAULT_MODEL, help="a .gguf file, a folder, or a name on the Hugging Face hub")
    add("--device", help="from `cubek-client info` (default: the best)")
    add("--dtype", choices=FLOATS, help="convert a folder's weights to this type")
    add("--activations", choices=ACTIVATIONS, default="auto", help="i8 rounds them, beside quantised weights")
    add("--system", help="the conversation's system message")
    add("--plain", action="store_true", help="continue the text, with no chat template")
    add("--tokens", type=int, default=512, help="the most in one reply (default: %(default)s)")
    add("--context", type=int, help=f"the most tokens in all (default: the model's, up to {USUAL_CONTEXT})")
    add("--temperature", type=float, default=0.4, help="0 takes the likeliest token (default: %(default)s)")
    add("--top-k", type=int, default=40, help="0 keeps every token (default: %(default)s)")
    add("--top-p", type=float, default=0.9, help="(default: %(default)s)")
    add("--seed", type=int, default=secrets.randbits(32), help="(default: a random one)")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    if options.plain and options.system:
        parser.error("--system needs the chat template, which --plain leaves out")
    if options.dtype and is_gguf(options.model):
        parser.error("--dtype is for a folder; a GGUF file keeps its types")
    return options


def is_gguf(model: str) -> bool:
    return model.lower().endswith(".gguf")


def read_checkpoint(options: argparse.Namespace) -> Checkpoint:
    if is_gguf(options.model):
        return read_gguf(Path(options.model))
    return read_folder(find_folder(options.model), options.dtype)


def read_turns() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line


def reply(model: Model, vocabulary: Vocabulary, prompt: Sequence[int], most: int) -> str:
    """Prints the model's text as it comes."""
    tokens = itertools.takewhile(lambda token: token not in vocabulary.stops, model.generate(prompt, most))
    pieces = []
    for piece in vocabulary.decode(tokens):
        pieces.append(piece)
        # A model must not give orders to the terminal.
        print(CONTROL_CHARACTERS.sub("", piece), end="", flush=True)
    print(flush=True)
    if len(prompt) + len(pieces) == model.context:
        print(f"[the context of {model.context} tokens is full]", file=sys.stderr)
    if math.isfinite(model.step_seconds):
        print(f"[{1 / model.step_seconds:.1f} tokens a second on {model.tokens.device}]", file=sys.stderr)
    return "".join(pieces)


def main() -> None:
    options = parse_arguments()
    checkpoint = read_checkpoint(options)
    vocabulary = checkpoint.vocabulary
    context = min(checkpoint.config.context, USUAL_CONTEXT) if options.context is None else options.context
    sampling = Sampling(options.temperature, options.top_k, options.top_p, options.seed)
    model = Model(
        cubek.connect(device=options.device), checkpoint, context, sampling, activations=options.activations
    )

    messages = [{"role": "system", "content": options.system}] if options.system else []
    for turn in read_turns() if options.prompt is None else [options.prompt]:
        messages.append({"role": "user", "content": turn})
        prompt = vocabulary.encode(turn) if options.plain else vocabulary.encode_chat(messages)
        messages.append({"role": "assistant", "content": reply(model, vocabulary, prompt, options.tokens)})


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, cubek.Error) as error:
        sys.exit(f"chat.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
