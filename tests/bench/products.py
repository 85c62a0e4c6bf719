"""Contests of matrix products: plain, gated, quantised, gathered and convolution."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from . import descriptions
from .rig import Rig
from .rows import Call, Contest, OwnYardstick, Row, Tensor
from .timing import compiled

_GATED = {
    "types": {"T": "float"},
    "inputs": {"x": "T[M, K]", "gate": "T[N, K]", "up": "T[N, K]"},
    "outputs": {"y": "T[M, N]"},
    "axes": {"m": "M", "n": "N", "k": "K"},
    "grid": ["m", "n"],
    "tile": {"m": 128, "n": 128, "k": 64},
    "scope": "cube",
    "planes": 8,
    "stages": 4,
    "body": [
        "g: f32[m, n] = 0",
        "u: f32[m, n] = 0",
        {"for": "k", "do": ["g += dot(x[m, k], gate[n, k], over=k)", "u += dot(x[m, k], up[n, k], over=k)"]},
        "y[m, n] = g * sigmoid(g) * u",
    ],
}
_RESIDUAL = {"use": "matmul", "inputs": {"skip": "O[M, N]"}, "recipes": {"epilogue": "x + skip[m, n]"}}
_QUANTIZED_BLOCK = 128
_GGUF_BLOCK = 32
_EXPERT_ROWS = 128  # of one block, as descriptions.GATHERED_EXPERTS has it


def _beside_all(
    rig: Rig, work: Callable[[], Tensor], a: Tensor, b: Tensor, **extras: Tensor
) -> dict[str, Call]:
    """The work as PyTorch runs it and compiled, and on a GPU by triton_peers.product."""
    peers = {"PyTorch": work, "torch.compile": compiled(work)}
    if rig.has_gpu:
        from . import triton_peers

        peers["Triton"] = lambda: triton_peers.product(a, b, **extras)
    return peers


def matmul_beside_numpy(rig: Rig, size: int) -> Contest:
    size = rig.size(size)
    a, b, c = (rig.random(torch.float32, size, size) for _ in range(3))
    # NumPy asks for huge pages under the arrays that it makes itself.
    left, right, product = (tensor.numpy().copy() for tensor in (a, b, c))
    peers = {"NumPy": lambda: np.matmul(left, right, out=product), "PyTorch": lambda: torch.mm(a, b, out=c)}
    return Contest("matmul", {"a": a, "b": b}, lambda: a.double() @ b.double(), peers)


def matmul(rig: Rig, shape: tuple[int, int, int], is_weight: bool, is_tuned: bool = False) -> Contest:
    """The shape is m, n, k. A weight lies as [n, k], as a linear layer's does."""
    m, n, k = (rig.size(length) for length in shape)
    a = rig.random(torch.bfloat16, m, k)
    b = rig.random(torch.bfloat16, n, k).T if is_weight else rig.random(torch.bfloat16, k, n)
    peers = {"cuBLAS": lambda: a @ b}
    return Contest("matmul", {"a": a, "b": b}, lambda: a.float() @ b.float(), peers, is_tuned=is_tuned)


def unaligned(rig: Rig, size: int) -> Contest:
    a, b = (rig.random(torch.bfloat16, rig.size(size), rig.size(size)) for _ in range(2))
    peers = _beside_all(rig, lambda: a @ b, a, b)
    return Contest("matmul", {"a": a, "b": b}, lambda: a.float() @ b.float(), peers)


def with_residual(rig: Rig, size: int) -> Contest:
    size = rig.size(size)
    a, b, skip = (rig.random(torch.bfloat16, size, size) for _ in range(3))
    # Otherwise the product would be so much the larger that a lost residual would pass the check.
    b *= size**-0.5
    peers = _beside_all(rig, lambda: torch.addmm(skip, a, b), a, b, residual=skip)
    return Contest(_RESIDUAL, {"a": a, "b": b, "skip": skip}, lambda: a.float() @ b.float() + skip, peers)


def _fp8_operands(rig: Rig, size: int) -> tuple[Tensor, Tensor]:
    """Both lie along k, the only way that PyTorch takes them."""
    a, b = (rig.random(torch.bfloat16, size, size).to(torch.float8_e4m3fn) for _ in range(2))
    return a, b.T


def fp8(rig: Rig, size: int) -> Contest:
    a, b = _fp8_operands(rig, rig.size(size))
    one = torch.ones((), device=rig.torch_device)
    return Contest(
        "matmul",
        {"a": a, "b": b, "O": "bf16"},
        lambda: a.float() @ b.float(),
        _beside_all(rig, lambda: torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16), a, b),
    )


def fp8_beside_scaled_mm(rig: Rig, size: int) -> Contest:
    contest = fp8(rig, size)
    return dataclasses.replace(contest, peers={"torch._scaled_mm": contest.peers["PyTorch"]})


def fp8_in_blocks(rig: Rig, size: int) -> Contest:
    size = rig.size(size, 2 * _QUANTIZED_BLOCK)
    blocks = size // _QUANTIZED_BLOCK
    a, b = _fp8_operands(rig, size)
    a_scales, b_scales = (rig.random(torch.float32, rows, blocks).abs() for rows in (size, blocks))
    by_columns = a_scales.T.contiguous().T

    left = a.float() * a_scales.repeat_interleave(_QUANTIZED_BLOCK, 1)
    right = b.float() * b_scales.T.repeat_interleave(_QUANTIZED_BLOCK, 0).repeat_interleave(
        _QUANTIZED_BLOCK, 1
    )

    def scaled() -> Tensor:
        return torch._scaled_mm(a, b, by_columns, b_scales.T, out_dtype=torch.bfloat16)

    peers = _beside_all(rig, scaled, a, b, a_scales=a_scales, b_scales=b_scales)
    arguments = {"a": a, "b": b.T, "sa": a_scales, "sb": b_scales}
    # Only a recent PyTorch takes such scales, and only on a GPU.
    peers["bf16 cuBLAS"] = functools.partial(torch.matmul, *(it.to(torch.bfloat16) for it in (left, right)))
    return Contest(descriptions.BLOCK_SCALES, arguments, lambda: left @ right, peers)


def gathered_experts(rig: Rig, shape: tuple[int, int, int], expert_count: int) -> Contest:
    """The shape is that of the dense product with as many operations. Each token goes to two experts, and
    each expert gets as many tokens."""
    m, n, k = rig.size(shape[0], expert_count * _EXPERT_ROWS), rig.size(shape[1]), rig.size(shape[2])
    x, w = rig.random(torch.bfloat16, m // 2, k), rig.random(torch.bfloat16, expert_count, n, k)
    rows = (torch.randperm(m, device=rig.torch_device) // 2).to(torch.int32)
    experts = (rig.positions(m // _EXPERT_ROWS) * _EXPERT_ROWS * expert_count // m).to(torch.int32)

    def work(dtype: Any = torch.bfloat16) -> Tensor:
        return (x[rows].view(expert_count, -1, k).to(dtype) @ w.mT.to(dtype)).view(m, n)

    return Contest(
        descriptions.GATHERED_EXPERTS,
        {"x": x, "w": w, "rows": rows.view(-1, _EXPERT_ROWS), "experts": experts},
        lambda: work(torch.float32),
        _beside_all(rig, work, x, w.mT, rows=rows, experts=experts),
        sample=lambda output: output.reshape(m, n),
    )


def grouped(rig: Rig, shape: tuple[int, int, int], group_count: int, dtype: Any) -> Contest:
    """Groups of uneven sizes, beside one product for each."""
    m, n, k = (rig.size(length) for length in shape)
    a, b = rig.random(dtype, m, k), rig.random(dtype, group_count, k, n)
    bounds = [m * group**2 // group_count**2 for group in range(group_count + 1)]
    starts = torch.tensor(bounds, dtype=torch.int32, device=rig.torch_device)

    def work(rows: Tensor, weights: Tensor) -> Tensor:
        return torch.cat([rows[bounds[at] : bounds[at + 1]] @ weights[at] for at in range(group_count)])

    arguments = {"a": a, "b": b, "starts": starts}
    return Contest(
        "grouped_matmul", arguments, lambda: work(a.float(), b.float()), {"PyTorch": lambda: work(a, b)}
    )


def cross_entropy(rig: Rig, shape: tuple[int, int, int], dtype: Any) -> Contest:
    m, words, k = (rig.size(length) for length in shape)
    x, w = rig.random(dtype, m, k), rig.random(dtype, words, k) * k**-0.5
    targets = torch.randint(words, (m,), device=rig.torch_device)

    def work(rows: Tensor, weights: Tensor) -> Tensor:
        return functional.cross_entropy((rows @ weights.T).float(), targets, reduction="none")

    arguments = {"x": x, "w": w, "targets": targets}
    return Contest(
        "linear_cross_entropy", arguments, lambda: work(x.float(), w.float()), {"PyTorch": lambda: work(x, w)}
    )


def _gate(gated: Tensor, raised: Tensor) -> Tensor:
    return functional.silu(gated) * raised


def gated(rig: Rig, shape: tuple[int, int, int]) -> Contest:
    m, n, k = (rig.size(length) for length in shape)
    x = rig.random(torch.bfloat16, m, k)
    weights = rig.random(torch.bfloat16, 2 * n, k) * k**-0.5
    gate, up = weights[:n], weights[n:]
    peers = {
        "two cuBLAS + compile": compiled(lambda rows: _gate(rows @ gate.T, rows @ up.T), x),
        "one cuBLAS + compile": compiled(lambda rows: _gate(*(rows @ weights.T).chunk(2, -1)), x),
    }
    return Contest(
        _GATED,
        {"x": x, "gate": gate, "up": up},
        lambda: _gate(x.float() @ gate.float().T, x.float() @ up.float().T),
        peers,
    )


def four_bit(rig: Rig, shape: tuple[int, int, int]) -> Contest:
    m, n, k = rig.size(shape[0], 128), rig.size(shape[1]), rig.size(shape[2], _QUANTIZED_BLOCK)
    a = rig.random(torch.bfloat16, m, k)
    codes = torch.randint(-7, 8, (n, k), device=rig.torch_device)
    scales = rig.random(torch.float32, n, k // _QUANTIZED_BLOCK).abs()
    packed = ((codes[:, 0::2] & 15) | (codes[:, 1::2] & 15) << 4).to(torch.uint8)
    weights = codes * scales.repeat_interleave(_QUANTIZED_BLOCK, -1)
    narrow = weights.to(torch.bfloat16)
    return Contest(
        "quantized_matmul",
        {"a": a, "q": packed, "scales": scales, "format": "i4", "block": _QUANTIZED_BLOCK},
        lambda: a.float() @ weights.T,
        {"bf16 cuBLAS": lambda: a @ narrow.T},
    )


def four_bit_prefill(rig: Rig, shape: tuple[int, int, int]) -> Contest:
    """Its peers start from the codes too."""
    contest = four_bit(rig, shape)
    a, packed, scales = (contest.arguments[name] for name in ("a", "q", "scales"))

    def work() -> Tensor:
        signed = packed.view(torch.int8)
        codes = torch.stack([signed << 4 >> 4, signed >> 4], -1).view(*scales.shape, _QUANTIZED_BLOCK)
        return a @ (codes * scales[..., None]).flatten(1).to(torch.bfloat16).T

    return dataclasses.replace(contest, peers=_beside_all(rig, work, a, packed.T, code_scales=scales))


def convolution(rig: Rig) -> Contest:
    batch, channels, side = rig.size(64), rig.size(256, 16), rig.size(56, 12)
    x = rig.random(torch.bfloat16, batch, side, side, channels).permute(0, 3, 1, 2)
    w = rig.random(torch.bfloat16, channels, 3, 3, channels).permute(0, 3, 1, 2)
    return Contest(
        "conv2d",
        {"x": x, "w": w, "y": torch.zeros_like(x), "padding": [1, 1]},
        lambda: functional.conv2d(x.float(), w.float(), padding=1),
        {"cuDNN": lambda: functional.conv2d(x, w, padding=1)},
    )


def _random_of(rig: Rig, dtype: Any, *shape: int) -> Tensor:
    if dtype.is_floating_point:
        return rig.random(dtype, *shape)
    return torch.randint(-128, 128, shape, dtype=dtype, device=rig.torch_device)


def narrow(rig: Rig, shape: tuple[int, int, int], dtype: Any, is_weight: bool) -> Contest:
    """The shape is m, n, k. Floats give f32, and bytes i32."""
    m, n, k = (rig.size(length) for length in shape)
    a = _random_of(rig, dtype, m, k)
    b = _random_of(rig, dtype, n, k).T if is_weight else _random_of(rig, dtype, k, n)
    if dtype.is_floating_point:
        return Contest("matmul", {"a": a, "b": b, "O": "f32"}, lambda: a.double() @ b.double())
    return Contest("matmul", {"a": a, "b": b}, lambda: (a.double() @ b.double()).int())


def bf16_beside_pytorch(rig: Rig, size: int) -> Contest:
    contest = matmul(rig, (size, size, size), is_weight=False)
    return dataclasses.replace(contest, peers={"PyTorch": contest.peers["cuBLAS"]})


def quantized(rig: Rig, shape: tuple[int, int, int], bits: int, activations: str) -> Contest:
    """As GGUF's Q8_0 and Q4_0. Rounding to 8 bits changes none of these activations."""
    m, n, k = rig.size(shape[0]), rig.size(shape[1]), rig.size(shape[2] // _GGUF_BLOCK) * _GGUF_BLOCK
    a = _random_of(rig, torch.int8, m, k).clamp(min=-127).float()
    a[:, ::_GGUF_BLOCK] = 127
    packed = _random_of(rig, torch.int8, n, k * bits // 8)
    codes = packed if bits == 8 else torch.stack([packed << 4 >> 4, packed >> 4], -1).flatten(1)
    scales = rig.random(torch.float16, n, k // _GGUF_BLOCK)
    options = {"format": f"i{bits}", "activations": activations}
    return Contest(
        "quantized_matmul",
        {"a": a, "q": packed.view(torch.uint8), "scales": scales, **options},
        lambda: a.double() @ (codes * scales.double().repeat_interleave(_GGUF_BLOCK, -1)).T,
    )


def _beside_f32(
    name: str,
    target: float | None,
    shape: tuple[int, int, int],
    make: Callable[..., Contest],
    **options: Any,
) -> Row:
    is_weight = options.get("is_weight", True)
    yardstick = OwnYardstick("our f32", lambda rig: narrow(rig, shape, torch.float32, is_weight))
    return Row(
        f"{name}, {'x'.join(map(str, shape))}",
        target,
        lambda rig: dataclasses.replace(make(rig, shape, **options), own_yardstick=yardstick),
    )


def cpu_rows() -> Iterator[Row]:
    """Narrow and quantised products, most of them beside our own in f32."""
    row, prompt = (1, 11008, 4096), (128, 1536, 576)
    for name, dtype in (("bf16", torch.bfloat16), ("f16", torch.float16)):
        yield _beside_f32(f"{name} weights", 1.7, row, narrow, dtype=dtype, is_weight=True)
    yield _beside_f32("bf16 weights as [k, n]", 1.7, row, narrow, dtype=torch.bfloat16, is_weight=False)
    for bits in (8, 4):
        yield _beside_f32(f"i{bits} weights", 2, row, quantized, bits=bits, activations="exact")
    yield _beside_f32("i4 weights by i8 activations", None, row, quantized, bits=4, activations="i8")
    yield _beside_f32("i4 weights", None, prompt, quantized, bits=4, activations="exact")
    yield _beside_f32("i4 weights by i8 activations", None, prompt, quantized, bits=4, activations="i8")

    # PyTorch reads the processor's features, and its own bf16 product is slow without them.
    byte_target = 2 if torch.cpu._is_vnni_supported() else 0.9
    yield _beside_f32("i8 matmul", byte_target, (1024,) * 3, narrow, dtype=torch.int8, is_weight=False)
    yield _beside_f32("bf16 matmul", 0.9, (2048,) * 3, narrow, dtype=torch.bfloat16, is_weight=False)
    if torch.cpu._is_avx512_bf16_supported():
        target = None if torch.cpu._is_amx_tile_supported() else 0.8
        yield Row("bf16 matmul 2048, beside PyTorch", target, lambda rig: bf16_beside_pytorch(rig, 2048))
