#!/usr/bin/env python3
"""Continues a text with GPT-2, taking the likeliest token each time. All arithmetic runs in cubekd."""

import argparse
import sys
import time

import cubek
from checkpoint import Checkpoint, find_folder
from model import Model
from tokenizers import Tokenizer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The old lighthouse keeper")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a folder, or a name on the Hugging Face hub"
    )
    parser.add_argument("--tokens", type=int, default=50, help="how many to generate (default: 50)")
    parser.add_argument("--device", help="from `cubek-client info` (default: the best)")
    parser.add_argument(
        "--unload", action="store_true", help="free the weights that the daemon holds, and exit"
    )
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    return options


def main() -> None:
    options = parse_arguments()
    folder = find_folder(options.model)
    checkpoint = Checkpoint(folder)
    gpu = cubek.connect(device=options.device)
    if options.unload:
        checkpoint.unload(gpu)
        return
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text("utf-8"))
    prompt = tokenizer.encode(options.prompt).ids or [checkpoint.config["bos_token_id"]]
    model = Model(gpu, checkpoint)

    shown = ""
    tokens, times = list(prompt), []
    for token in model.generate(prompt, options.tokens):
        times.append(time.perf_counter())
        tokens.append(token)
        # A character may span tokens; until it is whole it decodes as U+FFFD.
        text = tokenizer.decode(tokens).rstrip("\ufffd")
        print(text[len(shown) :], end="", flush=True)
        shown = text
        if token == checkpoint.config.get("eos_token_id"):
            break
    print()
    if len(times) > 1:
        rate = (len(times) - 1) / (times[-1] - times[0])
        print(f"{len(times)} tokens, {rate:.1f} a second on {model.tokens.device}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, cubek.Error) as error:
        sys.exit(f"generate.py: {error}")
