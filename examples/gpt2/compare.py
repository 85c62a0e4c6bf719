#!/usr/bin/env python3
"""Checks this example against transformers in f32, and times both on the same device.

Each timing is the median over fresh processes, which take turns, after one of each has warmed the caches.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

PROMPT = "The old lighthouse keeper"
TOKENS = 50
TOLERANCE = 1e-3


def run_ours(folder: Path, device: str, on_token: Callable[[], None], keeps_logits: bool) -> tuple[Any, Any]:
    import cubek
    from checkpoint import Checkpoint
    from model import Model
    from tokenizers import Tokenizer

    prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROMPT).ids
    gpu = cubek.connect(device=device)
    model = Model(gpu, Checkpoint(folder))
    tokens, logits, compiles = [], [], []
    for token in model.generate(prompt, TOKENS):
        on_token()
        tokens.append(token)
        if keeps_logits:
            logits.append(model.logits.numpy())
            compiles.append(gpu.stats()["compiles"])
    if keeps_logits:
        print(f"compiles after the second token: {compiles[-1] - compiles[1]}")
    return tokens, logits


def run_theirs(
    folder: Path, device: str, on_token: Callable[[], None], keeps_logits: bool
) -> tuple[Any, Any]:
    """A bare loop over the model, which is faster than generate()."""
    import torch
    from transformers import AutoTokenizer, GPT2LMHeadModel

    new = AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt").input_ids.to(device)
    model = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32).to(device).eval()
    tokens, logits, cache = [], [], None
    with torch.inference_mode():
        for _ in range(TOKENS):
            output = model(new, cache, use_cache=True, logits_to_keep=1)
            new, cache = output.logits.argmax(-1), output.past_key_values
            tokens.append(int(new))
            on_token()
            if keeps_logits:
                logits.append(output.logits[0, -1].cpu().numpy())
    return tokens, logits


RUNNERS = {"cubekd": run_ours, "transformers": run_theirs}


def check(folder: Path, device: str) -> bool:
    (our_tokens, our_logits), (their_tokens, their_logits) = (
        run(folder, device, lambda: None, True) for run in RUNNERS.values()
    )
    worst = max(abs(ours - theirs).max() for ours, theirs in zip(our_logits, their_logits))
    same = sum(ours == theirs for ours, theirs in zip(our_tokens, their_tokens))
    print(f"the same greedy tokens: {same} of {TOKENS}; the largest difference in any logit: {worst:.1e}")
    return bool(same == TOKENS and worst <= TOLERANCE)


def time_process(name: str, folder: Path, device: str) -> tuple[float, float]:
    """Seconds from the process's start to its first token, and tokens a second from then on."""
    command = [sys.executable, __file__, "--model", str(folder), "--device", device, "--only", name]
    start = time.monotonic()
    times = [float(line) for line in subprocess.check_output(command, text=True).split()]
    return times[0] - start, (len(times) - 1) / (times[-1] - times[0])


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a folder, or a name on the Hugging Face hub"
    )
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=RUNNERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        RUNNERS[options.only](Path(options.model), options.device, lambda: print(time.monotonic()), False)
        return

    import cubek
    from checkpoint import Checkpoint, find_folder

    folder = find_folder(options.model)
    if not check(folder, options.device):
        sys.exit("the two models differ")
    labels = ["cubekd, loading the weights", "cubekd, weights in the daemon", "transformers"]
    rounds = []
    for _ in range(options.runs):
        Checkpoint(folder).unload(cubek.connect())
        rounds.append([time_process(name, folder, options.device) for name in ("cubekd", *RUNNERS)])
    for label, runs in zip(labels, zip(*rounds)):
        waits, rates = zip(*runs)
        print(f"{label:>30}: seconds to the first token {spread(waits)}; tokens a second {spread(rates)}")


if __name__ == "__main__":
    main()
