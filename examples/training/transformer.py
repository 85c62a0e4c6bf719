"""A small transformer that predicts the next byte. It knows of places only by its attention's bias."""

from __future__ import annotations

import torch
from operations import Operations
from torch import Tensor, nn

BYTES = 256


class Block(nn.Module):
    def __init__(self, operations: Operations, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.operations = operations
        self.heads = heads
        self.attention_gain = nn.Parameter(torch.ones(width))
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.distance_bias = nn.Parameter(torch.zeros(heads, window))
        self.merge = nn.Linear(width, width, bias=False)
        self.perceptron_gain = nn.Parameter(torch.ones(width))
        self.perceptron = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        attention, norm, _ = self.operations
        # q, k and v are views of one tensor, which the kernel reads as it lies.
        q, k, v = (
            self.project(norm(x=x, gain=self.attention_gain))
            .unflatten(2, (3, self.heads, -1))
            .permute(2, 0, 3, 1, 4)
        )
        x = x + self.merge(attention(q=q, k=k, v=v, bias=self.distance_bias).flatten(2))
        return x + self.perceptron(norm(x=x, gain=self.perceptron_gain))


class Transformer(nn.Module):
    def __init__(self, operations: Operations, layers: int, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.operations = operations
        self.embedding = nn.Embedding(BYTES, width)
        self.blocks = nn.Sequential(*(Block(operations, width, heads, window) for _ in range(layers)))
        self.final_gain = nn.Parameter(torch.ones(width))
        self.output_weights = nn.Parameter(0.02 * torch.randn(BYTES, width))

    def forward(self, tokens: Tensor) -> Tensor:
        """The mean loss of predicting each token but the first from those before it."""
        _, norm, loss = self.operations
        features = norm(x=self.blocks(self.embedding(tokens[:, :-1])), gain=self.final_gain)
        return loss(x=features, w=self.output_weights, targets=tokens[:, 1:]).mean()
