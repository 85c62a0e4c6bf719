"""The model's attention, norm and loss: as cubekd's formulas, and in plain PyTorch to compare with."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cubek.torch
import torch
from torch import Tensor
from torch.nn import functional

KERNELS = Path(__file__).resolve().parent / "kernels"


class Operations(NamedTuple):
    attention: Callable[..., Tensor]
    norm: Callable[..., Tensor]
    loss: Callable[..., Tensor]


def _attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    places = torch.arange(q.shape[2], device=q.device)
    distances = places[:, None] - places
    is_seen = (distances >= 0) & (distances < bias.shape[1])
    biases = bias[:, distances * is_seen].masked_fill(~is_seen, -math.inf)
    return functional.scaled_dot_product_attention(q, k, v, biases).transpose(1, 2)


def _norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.layer_norm(x, gain.shape, gain)


def _loss(x: Tensor, w: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy((x @ w.T).flatten(0, 1), targets.flatten(), reduction="none")


# No backward pass is written anywhere: each is derived from its formula.
FORMULAS = Operations(*(cubek.torch.kernel(KERNELS / f"{name}.json") for name in Operations._fields))
PLAIN = Operations(_attention, _norm, _loss)
