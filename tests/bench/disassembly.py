"""Prints what NVIDIA's assembler makes of the benchmark's kernels. It needs no GPU."""

from __future__ import annotations

import argparse
import base64
import dataclasses
import os
import re
import subprocess
import sysconfig
import tempfile
from typing import Any

import cubek

from . import descriptions, formulas

Json = dict[str, Any]

# Where the packages nvidia-cuda-cuobjdump and nvidia-cuda-nvdisasm put their programs.
TOOLS = f"{sysconfig.get_path('platlib')}/nvidia/cu13/bin"


def tensors(names: str, *shape: int, dtype: str = "bf16") -> Json:
    return {name: {"dtype": dtype, "shape": shape} for name in names.split()}


def channels_last(name: str, count: int, channels: int, height: int, width: int) -> Json:
    strides = height * width * channels, 1, width * channels, channels
    return {name: {"dtype": "bf16", "shape": (count, channels, height, width), "strides": strides}}


def attention(head: int = 128, inputs: Json | None = None, **recipes: str) -> Json:
    arguments = tensors("q k v", 2, 16, 8192, head) | tensors(" ".join(inputs or ()), 8192, dtype="i32")
    return {"kernel": {"use": "attention", "inputs": inputs or {}, "recipes": recipes}, "args": arguments}


def late_wait(keys: int) -> Json:
    return {"schedule": {"tile": {"i": 128, "j": keys}, "planes": 8, "stages": 2, "wait": "late"}}


def gradient_of_causal(*inputs: str, key_heads: int = 16) -> Json:
    call = attention(mask="j <= i")
    kernel = {"gradient": call["kernel"], "of": inputs}
    return {
        "kernel": kernel,
        "args": tensors("q d_o", 2, 16, 8192, 128) | tensors("k v", 2, key_heads, 8192, 128),
    }


def four_bit_matmul(rows: int, columns: int) -> Json:
    arguments = (
        tensors("a", rows, 4096)
        | tensors("q", columns, 2048, dtype="u8")
        | tensors("scales", columns, 32, dtype="f32")
    )
    return {"kernel": "quantized_matmul", "comptime": {"format": "i4", "block": 128}, "args": arguments}


CALLS: dict[str, Json] = {
    "matmul 4096": {"kernel": "matmul", "args": tensors("a b", 4096, 4096)},
    "matmul as a formula": {"kernel": formulas.MATMUL, "args": tensors("a b", 4096, 4096)},
    "matmul with a residual": {
        "kernel": {"use": "matmul", "inputs": {"r": "O[M, N]"}, "recipes": {"epilogue": "x + r[m, n]"}},
        "args": tensors("a b r", 4096, 4096),
    },
    "matmul 4095": {"kernel": "matmul", "args": tensors("a b", 4095, 4095)},
    "matmul of e4m3": {
        "kernel": "matmul",
        "types": {"O": "bf16"},
        "args": tensors("a", 4096, 4096, dtype="e4m3")
        | {"b": {"dtype": "e4m3", "shape": (4096, 4096), "strides": (1, 4096)}},
    },
    "e4m3 with block scales": {
        "kernel": descriptions.BLOCK_SCALES,
        "args": tensors("a b", 4096, 7168, dtype="e4m3")
        | tensors("sa", 4096, 56, dtype="f32")
        | tensors("sb", 32, 56, dtype="f32"),
    },
    "attention, no mask": attention(),
    "causal": attention(mask="j <= i"),
    "causal as a formula": {"kernel": formulas.CAUSAL_ATTENTION, "args": tensors("q k v", 2, 16, 8192, 128)},
    "causal, a late wait": attention(mask="j <= i") | late_wait(keys=128),
    "causal, a late wait, 160 keys": attention(mask="j <= i") | late_wait(keys=160),
    "causal, heads of 64": attention(64, mask="j <= i"),
    "causal, heads of 256": attention(256, mask="j <= i"),
    "window": attention(mask="j <= i and i - j < 1024"),
    "documents": attention(inputs={"doc": "i32[J]"}, mask="j <= i and doc[i] == doc[j]"),
    "ALiBi": attention(mask="j <= i", score="s + exp2(-8 * f32(h + 1) / H) * f32(j - i)"),
    "soft cap": attention(mask="j <= i", score="30 * tanh(s / 30)"),
    "one query": {
        "kernel": "attention",
        "args": tensors("q", 32, 32, 1, 128) | tensors("k v", 32, 8, 8192, 128),
    },
    "latent attention, one query": {
        "kernel": descriptions.LATENT_ATTENTION,
        "args": tensors("q", 64, 128, 512)
        | tensors("q_rotary", 64, 128, 64)
        | tensors("cache", 4096, 64, 512)
        | tensors("k_rotary", 4096, 64, 64)
        | tensors("pages", 64, 64, dtype="i32")
        | tensors("lengths", 64, dtype="i32"),
    },
    "paged prefill": {
        "kernel": {"use": "paged_attention", "recipes": {"mask": "j <= i"}},
        "args": tensors("q", 2, 16, 8192, 128)
        | tensors("k v", 256, 64, 16, 128)
        | tensors("pages", 2, 128, dtype="i32")
        | tensors("lengths", 2, dtype="i32"),
    },
    "gathered experts": {
        "kernel": descriptions.GATHERED_EXPERTS,
        "args": tensors("x", 4096, 4096)
        | tensors("w", 8, 4096, 4096)
        | tensors("rows", 64, 128, dtype="i32")
        | tensors("experts", 64, dtype="i32"),
    },
    "conv2d, channels last": {
        "kernel": "conv2d",
        "comptime": {"padding": [1, 1]},
        "args": channels_last("x", 64, 256, 56, 56) | channels_last("w", 256, 256, 3, 3),
    },
    "attention's gradients for k and v": {
        "kernel": descriptions.KEY_GRADIENTS,
        "args": tensors("q k v pull", 32, 8192, 128) | tensors("lse drift", 32, 8192, dtype="f32"),
    },
    "the same, derived": gradient_of_causal("k", "v"),
    "the same, with shared key heads": gradient_of_causal("k", "v", key_heads=4),
    "its gradient for q, derived": gradient_of_causal("q"),
    "4-bit matmul, m = 16": four_bit_matmul(16, 14336),
    "4-bit matmul, m = 4096": four_bit_matmul(4096, 4096),
    **{
        f"{name}, rows of {length}": {"kernel": name, "args": tensors("x", 8192, length)}
        for name in ("softmax", "layer_norm", "reduce", "scan")
        for length in (1024, 32768)
    },
    "layer_norm, rows of 32768, weight and bias": {
        "kernel": "layer_norm",
        "args": tensors("x", 4096, 32768) | tensors("weight bias", 32768),
    },
}


@dataclasses.dataclass(frozen=True)
class Instruction:
    address: int
    text: str

    @property
    def target(self) -> int | None:
        branch = re.search(r"\bBRA\b.*0x([0-9a-f]+)", self.text)
        return int(branch[1], 16) if branch else None

    @property
    def falls_through(self) -> bool:
        return not re.fullmatch(r"EXIT|BRA 0x[0-9a-f]+", self.text)

    @property
    def is_matrix(self) -> bool:
        return bool(re.search(r"\b[HIQ]G?MMA\b", self.text))


def instructions(binary: bytes) -> list[Instruction]:
    """Of the last pass that has matrix instructions, or else of the first."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary)
        file.flush()
        path = f"{TOOLS}:{os.environ['PATH']}"
        listing = subprocess.check_output(["cuobjdump", "-sass", file.name], text=True, env={"PATH": path})
    passes = [_parse(function) for function in sorted(listing.split("Function : ")[1:])]
    return next((code for code in reversed(passes) if any(each.is_matrix for each in code)), passes[0])


def _parse(function: str) -> list[Instruction]:
    lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?) ?;", function)
    code = [Instruction(int(address, 16), text) for address, text in lines if text != "NOP"]
    # The retries of barrier waits lie past the last exit, and jump back.
    return code[: max(at for at, each in enumerate(code) if each.text.endswith("EXIT")) + 1]


def shortest_step(loop: list[Instruction]) -> int:
    """The shortest way through a loop that has all its matrix instructions: a step on a whole tile."""
    costs = {loop[0].address: (0, 0)}
    for each, following in zip(loop, loop[1:]):
        if each.address not in costs:
            continue
        missed, length = costs[each.address]
        cost = (missed - each.is_matrix, length + 1)
        for address in (each.target, following.address if each.falls_through else None):
            if address is not None and address > each.address:
                costs[address] = min(costs.get(address, cost), cost)
    return costs[loop[-1].address][1] + 1


def main_loop(code: list[Instruction]) -> list[Instruction]:
    """The innermost loop with matrix instructions, or nothing."""
    loops = [
        [each for each in code if branch.target <= each.address <= branch.address]
        for branch in code
        if branch.target is not None and branch.target < branch.address
    ]
    return min((loop for loop in loops if any(each.is_matrix for each in loop)), key=len, default=[])


def describe(result: Json) -> list[object]:
    code = instructions(base64.b64decode(result["binary"]))
    loop = main_loop(code)
    passes = result["report"]["passes"]
    first = next((each for each in passes if {"repack", "tile-bounds"} & set(each["fast_paths"])), passes[0])
    return [
        shortest_step(loop) if loop else "-",
        first["registers"],
        sum(each["spill_bytes"] for each in passes),
        ", ".join(first["instructions"]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--socket", help="of a running daemon; by default the usual one")
    parser.add_argument("--target", default="sm_90a")
    options = parser.parse_args()
    print("| kernel | instructions a step | registers | spilled bytes | uses |\n" + "| --- " * 5 + "|")
    with cubek.connect(options.socket) as connection:
        for name, call in CALLS.items():
            result = connection.call("compile", target=options.target, emit=["binary"], **call)
            print("|", " | ".join(map(str, [name, *describe(result)])), "|")


if __name__ == "__main__":
    main()
