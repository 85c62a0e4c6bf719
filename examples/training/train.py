#!/usr/bin/env python3
"""Trains the transformer on a text file, alone or under torchrun, and prints each step's loss."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from operations import FORMULAS, PLAIN
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from transformer import Transformer


def parse_options(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("text", nargs="?", type=Path, default=Path(__file__), help="any file")
    add("--steps", type=int, default=50, help="of AdamW")
    add("--batch", type=int, default=8, help="sequences in a step, over all ranks")
    add("--length", type=int, default=96, help="bytes in a sequence")
    add("--layers", type=int, default=2, help="each with attention and a perceptron")
    add("--width", type=int, default=64, help="features of a byte")
    add("--heads", type=int, default=4, help="of attention")
    add("--window", type=int, default=32, help="how many keys a query sees")
    add("--rate", type=float, default=3e-3, help="of learning")
    add("--cpu", action="store_true", help="use no GPU")
    add("--plain", action="store_true", help="use PyTorch's own operations, to compare with")
    add("--compile", action="store_true", help="put the model through torch.compile")
    options = parser.parse_args(words)
    if not options.text.is_file() or options.text.stat().st_size <= options.length:
        parser.error(f"{options.text} must be a file of more than {options.length} bytes")
    if options.width % options.heads:
        parser.error("--width must be a multiple of --heads")
    if options.batch % int(os.environ.get("WORLD_SIZE", "1")):
        parser.error("--batch must be a multiple of the number of ranks")
    return options


def train(options: argparse.Namespace, device: torch.device) -> Iterator[float]:
    """Every rank draws the same batch and takes its share, so any number of ranks gives the same losses."""
    is_shared = distributed.is_initialized()
    rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if is_shared else (0, 1)
    text = torch.frombuffer(bytearray(options.text.read_bytes()), dtype=torch.uint8)
    sequences = text.unfold(0, options.length + 1, 1)

    torch.manual_seed(0)
    operations = PLAIN if options.plain else FORMULAS
    model = Transformer(operations, options.layers, options.width, options.heads, options.window).to(device)
    if options.compile:
        model.compile(fullgraph=True)
    step = DistributedDataParallel(model) if is_shared else model
    optimizer = torch.optim.AdamW(model.parameters(), options.rate)
    for _ in range(options.steps):
        starts = torch.randint(len(sequences), (options.batch,))
        loss = step(sequences[starts[rank::ranks]].to(device, torch.int64))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total = loss.detach()
        if is_shared:
            distributed.all_reduce(total)
        yield total.item() / ranks


def main() -> None:
    options = parse_options()
    device = torch.device("cpu")
    if torch.cuda.is_available() and not options.cpu:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("gloo" if device.type == "cpu" else "nccl")
    for number, loss in enumerate(train(options, device), 1):
        if os.environ.get("RANK", "0") == "0":
            print(f"step {number}: loss {loss:.5f}", flush=True)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
