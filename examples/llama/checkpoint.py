"""A Llama model on the host, whichever kind of file it came from."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Config:
    layers: int
    width: int
    hidden_width: int
    heads: int
    key_heads: int
    head_width: int
    words: int
    context: int
    epsilon: float
    rotary_base: float
    # Each pair of a head's elements turns this many times more slowly than the base alone would have it.
    rotary_divisors: NDArray[np.float32]

    def frequencies(self) -> NDArray[np.float32]:
        return np.asarray(
            plain_frequencies(self.rotary_base, self.head_width) / self.rotary_divisors, np.float32
        )

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of every tensor, by GGUF's names. A matrix has a row for each of its outputs."""
        queries, keys = self.heads * self.head_width, self.key_heads * self.head_width
        layer: dict[str, tuple[int, ...]] = {
            "attn_norm": (self.width,),
            "attn_q": (queries, self.width),
            "attn_k": (keys, self.width),
            "attn_v": (keys, self.width),
            "attn_output": (self.width, queries),
            "ffn_norm": (self.width,),
            "ffn_gate": (self.hidden_width, self.width),
            "ffn_up": (self.hidden_width, self.width),
            "ffn_down": (self.width, self.hidden_width),
        }
        shapes = {f"blk.{number}.{name}": layer[name] for number in range(self.layers) for name in layer}
        table = (self.words, self.width)
        return shapes | {"token_embd": table, "output_norm": (self.width,), "output": table}


def plain_frequencies(base: float, head_width: int) -> NDArray[np.float64]:
    return np.asarray(base ** (-np.arange(0, head_width, 2) / head_width))


@dataclasses.dataclass(frozen=True)
class Tensor:
    """Floats, or with a `format` such as Q8_0 the bytes of GGUF's blocks."""

    rows: NDArray[Any]
    format: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        if self.format is None:
            return self.rows.shape
        kind = gguf.GGMLQuantizationType[self.format]
        return tuple(gguf.quant_shape_from_byte_shape(self.rows.shape, kind))

    def in_f16(self) -> Tensor:
        if self.format is None:
            return Tensor(self.rows.astype(np.float16))
        return Tensor(gguf.dequantize(self.rows, gguf.GGMLQuantizationType[self.format]).astype(np.float16))


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Tensors are read one at a time. In attn_q and attn_k, a head's two halves turn with each other."""

    config: Config
    vocabulary: Vocabulary
    readers: dict[str, Callable[[], Tensor]]

    def __post_init__(self) -> None:
        shapes = self.config.shapes()
        if unknown := sorted(self.readers.keys() - shapes.keys()):
            raise ValueError(f"the model has a tensor that a plain Llama lacks: {unknown[0]}")
        # With no output matrix, the embedding serves as one.
        if missing := sorted(shapes.keys() - self.readers.keys() - {"output"}):
            raise ValueError(f"the model lacks the tensor {missing[0]}")

    def read(self, name: str) -> Tensor:
        tensor, expected = self.readers[name](), self.config.shapes()[name]
        if tensor.shape != expected:
            raise ValueError(f"{name} has the shape {tensor.shape}, where the model's sizes give {expected}")
        return tensor
