"""A model's matrices on the device. Each has a row for each output, and `takes` activations of one type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Union

import cubek
import numpy as np
from checkpoint import Tensor

# Gives some rows of a table: in a new buffer, or converted into the one that is given.
Gather = Callable[..., cubek.Buffer]

ACTIVATIONS = ("auto", "exact", "i8")


class Floats:
    def __init__(self, gpu: cubek.Connection, tensor: Tensor) -> None:
        self.gpu = gpu
        self.weights = gpu.put(tensor.rows)
        self.takes = self.weights.dtype

    def multiply(self, x: cubek.Buffer, into: cubek.Buffer, **epilogue: Any) -> None:
        self.gpu.matmul.submit(a=x, b=self.weights.T, c=into, **epilogue)

    def look_up(self, gather: Gather, into: cubek.Buffer) -> None:
        gather(table=self.weights, x=into)


class Codes:
    """Quantised weights, which are never widened in memory."""

    takes = "f16"

    def __init__(self, gpu: cubek.Connection, tensor: Tensor, activations: str) -> None:
        self.gpu = gpu
        self.codes, self.scales = gpu.repack_gguf(blocks=gpu.put(tensor.rows), kind=tensor.format)
        self.format = "i8" if tensor.format == "Q8_0" else "i4"
        self.activations = activations

    def multiply(self, x: cubek.Buffer, into: cubek.Buffer, **epilogue: Any) -> None:
        self.gpu.quantized_matmul.submit(
            a=x,
            q=self.codes,
            scales=self.scales,
            c=into,
            format=self.format,
            activations=self._activations_for(x),
            **epilogue,
        )

    def _activations_for(self, x: cubek.Buffer) -> str:
        """Rounding pays only where unpacking the codes is the limit, and neither memory nor the products."""
        if self.activations != "auto":
            return self.activations
        return "i8" if x.device == "cpu" and self.format == "i4" and len(x) == 1 else "exact"

    def look_up(self, gather: Gather, into: cubek.Buffer) -> None:
        codes, scales = gather(table=self.codes), gather(table=self.scales)
        self.gpu.dequantize.submit(q=codes, scales=scales, format=self.format, y=into)


Matrix = Union[Floats, Codes]


def put_matrix(gpu: cubek.Connection, parts: Sequence[Tensor], activations: str) -> Matrix:
    """The parts' rows become one matrix, so that one launch multiplies by them all."""
    if len({(part.format, part.rows.dtype) for part in parts}) > 1:
        parts = [part.in_f16() for part in parts]
    whole = Tensor(np.concatenate([part.rows for part in parts]), parts[0].format)
    return Floats(gpu, whole) if whole.format is None else Codes(gpu, whole, activations)
