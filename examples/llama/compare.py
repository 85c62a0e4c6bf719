#!/usr/bin/env python3
"""Measures this example beside llama.cpp on the CPU, and checks its results against that and transformers.

The exit status is 1 if a result is wrong. A speed that misses its target is only marked.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cubek
import llama_cpp
import numpy as np
from from_folder import DEFAULT_MODEL, find_folder, read_folder
from from_gguf import read_gguf
from matrices import ACTIVATIONS
from model import Model
from numpy.typing import NDArray
from to_gguf import write_gguf

PASSAGE = (Path(__file__).parent / "passage.txt").read_text("utf-8")
CORES = len(os.sched_getaffinity(0))
CONTEXT = 2048
PROMPT_TOKENS = 128
DECODED_TOKENS = 64
GREEDY_TOKENS = 50
MOST_DECODING_SECONDS = 3
REST_SECONDS = 0.05  # for the other side's threads to stop spinning

Generate = Callable[[Sequence[int], int], Iterator[int]]


class Peer:
    """llama.cpp, through a bare loop that takes the likeliest token."""

    def __init__(self, path: Path, *, has_flash_attention: bool, keeps_all_logits: bool = False) -> None:
        self.llama: Any = llama_cpp.Llama(
            str(path),
            n_ctx=CONTEXT,
            n_threads=CORES,
            n_threads_batch=CORES,
            flash_attn=has_flash_attention,
            logits_all=keeps_all_logits,
            verbose=False,
        )

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        self.llama.reset()
        words, new = self.llama.n_vocab(), list(prompt)
        for _ in range(count):
            self.llama.eval(new)
            logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self.llama.ctx, -1), (words,))
            new = [int(logits.argmax())]
            yield new[0]

    def predict(self, text: Sequence[int]) -> NDArray[np.float32]:
        self.llama.reset()
        self.llama.eval(text)
        return np.asarray(self.llama.scores[: len(text)])


def make_files(folder: Path, into: Path) -> dict[str, Path]:
    """The quantised ones are made by llama.cpp, with its usual choice of a type for each tensor."""
    paths = {kind: into / f"{kind}.gguf" for kind in ("F16", "Q8_0", "Q4_0")}
    write_gguf(read_folder(folder), paths["F16"], "F16")
    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    for kind in ("Q8_0", "Q4_0"):
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if llama_cpp.llama_model_quantize(bytes(paths["F16"]), bytes(paths[kind]), ctypes.byref(settings)):
            raise ValueError(f"llama.cpp could not quantise the model to {kind}")
    return paths


def time_text(generate: Generate, prompt: Sequence[int]) -> tuple[float, float]:
    """Tokens a second in reading the prompt, up to the first new token, and in decoding after it."""
    time.sleep(REST_SECONDS)
    start, times = time.perf_counter(), []
    for _ in generate(prompt, 1 + DECODED_TOKENS):
        times.append(time.perf_counter())
        if times[-1] - times[0] > MOST_DECODING_SECONDS:
            break
    return len(prompt) / (times[0] - start), (len(times) - 1) / (times[-1] - times[0])


def race(sides: Sequence[Generate], prompt: Sequence[int], rounds: int) -> NDArray[np.float64]:
    """Each side's median rates. The sides take turns."""
    rates = [[time_text(generate, prompt) for generate in sides] for _ in range(rounds)]
    return np.asarray(np.median(rates, axis=0))


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(CORES):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def perplexity(logits: NDArray[np.float32], text: Sequence[int]) -> float:
    shifted = logits[:-1] - logits[:-1].max(-1, keepdims=True)
    surprises = np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(shifted)), text[1:]]
    return float(np.exp(surprises.mean(dtype=np.float64)))


def show(work: str, ours: float, theirs: float, target: str = "", is_met: bool = True) -> None:
    verdict = target and ("met" if is_met else "missed")
    print(f"| {work} | {ours:.4g} | {theirs:.4g} | {ours / theirs:.3f} | {target} | {verdict} |", flush=True)


def afresh(model: Model) -> Generate:
    def generate(prompt: Sequence[int], count: int) -> Iterator[int]:
        model.forget()
        return model.generate(prompt, count)

    return generate


def compare_file(kind: str, path: Path, rounds: int, activations: str) -> bool:
    checkpoint = read_gguf(path)
    text = checkpoint.vocabulary.encode(PASSAGE)
    with cubek.connect(device="cpu") as gpu:
        model = Model(gpu, checkpoint, CONTEXT, activations=activations)
        models = {kind: model}
        if kind == "Q4_0" and activations == "auto":
            # The passage is read as a prompt, so it would not show what decoding's rounding costs.
            models[f"{kind}, all activations in i8"] = Model(gpu, checkpoint, CONTEXT, activations="i8")
        is_close = compare_perplexity(models, path, text)
        sides = [
            afresh(model),
            *(Peer(path, has_flash_attention=has_it).generate for has_it in (False, True)),
        ]
        prompt = text[:PROMPT_TOKENS]
        for generate in sides:
            list(generate(prompt, 3))
        rates = race(sides, prompt, rounds)
        for work, ours, theirs in zip((f"a prompt of {len(prompt)}", "decoding"), rates[0], rates[1:].max(0)):
            show(f"{kind}: {work}", ours, theirs, "1", ours >= theirs)
        if kind == "Q8_0":
            best = 1 + int(rates[1:, 1].argmax())
            compare_under_load(kind, [sides[0], sides[best]], prompt, (rates[0, 1], rates[best, 1]))
    return is_close


def compare_under_load(
    kind: str, sides: Sequence[Generate], prompt: list[int], idle: Sequence[float]
) -> None:
    with busy_cores():
        busy = race(sides, prompt, 3)[:, 1]
    ours, theirs = busy / idle
    show(f"{kind}: decoding beside {CORES} busy processes", *busy)
    show(f"{kind}: that, as a share of its idle rate", ours, theirs, "0.25 for cubekd", ours >= 0.25)


def compare_perplexity(models: dict[str, Model], path: Path, text: list[int]) -> bool:
    peer = Peer(path, has_flash_attention=False, keeps_all_logits=True)
    if peer.llama.tokenize(PASSAGE.encode()) != text:
        raise ValueError("llama.cpp cuts the passage into other tokens")
    theirs = perplexity(peer.predict(text), text)
    are_close = []
    for name, model in models.items():
        ours = perplexity(np.concatenate(list(model.predict(text))), text)
        are_close.append(abs(ours / theirs - 1) <= 0.01)
        show(f"{name}: perplexity over {len(text)} tokens", ours, theirs, "0.99 to 1.01", are_close[-1])
    return all(are_close)


def compare_greedy_tokens(folder: Path) -> bool:
    # Only now, so that llama.cpp has not run on PyTorch's copy of OpenMP.
    import torch
    import transformers

    messages = [{"role": "user", "content": "Tell me a long story about a lighthouse keeper."}]
    checkpoint = read_folder(folder, "f32")
    with cubek.connect(device="cpu") as gpu:
        model = Model(gpu, checkpoint, CONTEXT)
        prompt = checkpoint.vocabulary.encode_chat(messages)
        ours = [
            (token, model.logits.numpy()[0])
            for token in model.generate(prompt, GREEDY_TOKENS, burst_seconds=0)
        ]

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    start = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    # If each of our tokens is the peer's likeliest after those before it, the peer would make the same text.
    tokens, logits = zip(*ours)
    with torch.inference_mode():
        text = torch.tensor([[*start, *tokens[:-1]]])
        expected = peer(text, use_cache=False).logits[0, -GREEDY_TOKENS:].numpy()
    same, worst = int((expected.argmax(-1) == tokens).sum()), abs(expected - logits).max()
    print(f"\nIn f32, {same} of {GREEDY_TOKENS} greedy tokens are those of transformers.")
    print(f"No logit differs by more than {worst:.1e}.")
    return same == GREEDY_TOKENS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a SmolLM2, as a folder or a name on the hub")
    parser.add_argument("--rounds", type=int, default=5, help="each rate is the median of this many")
    parser.add_argument("--activations", choices=ACTIVATIONS, default="auto", help="as in chat.py")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    folder = find_folder(options.model)
    print(f"{CORES} cores, llama-cpp-python {llama_cpp.__version__}. Rates are in tokens a second.\n")
    print("| work | cubekd | llama.cpp | ratio | target | |\n| --- | ---: | ---: | ---: | ---: | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        paths = make_files(folder, Path(scratch))
        checks = [
            compare_file(kind, path, options.rounds, options.activations) for kind, path in paths.items()
        ]
    if not all([*checks, compare_greedy_tokens(folder)]):
        sys.exit("compare.py: a result is wrong")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, cubek.Error) as error:
        sys.exit(f"compare.py: {error}")
