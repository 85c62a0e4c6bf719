"""Contests of matrix products: plain, gated, quantised and convolution."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional

from .rig import Rig
from .rows import Contest, Tensor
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
_QUANTIZED_BLOCK = 128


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
    m, n, k = shape[0], rig.size(shape[1]), rig.size(shape[2], _QUANTIZED_BLOCK)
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
