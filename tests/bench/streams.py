"""Contests of kernels that memory limits: work along rows, and on images."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .rig import Rig
from .rows import Contest, Tensor
from .timing import compiled


@dataclasses.dataclass(frozen=True)
class Operation:
    """`function` takes x and then `vectors`, which are as long as a row. `dtype` is the type on a GPU."""

    kernel: str | dict[str, Any]
    function: Callable[..., Tensor]
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    vectors: tuple[str, ...] = ()
    dtype: Any = torch.bfloat16
    only_reads: bool = False


_ELEMENTWISE = {
    "types": {"T": "float"},
    "inputs": {"x": "T[M, N]", "bias": "T[N]"},
    "outputs": {"y": "T[M, N]"},
    "axes": {"m": "M", "n": "N"},
    "grid": ["m", "n"],
    "body": ["v = x[m, n] + bias[n]", "y[m, n] = v * sigmoid(v)"],
}

OPERATIONS = {
    "softmax": Operation("softmax", lambda x: x.softmax(-1)),
    "layer_norm": Operation(
        "layer_norm",
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        vectors=("weight", "bias"),
    ),
    "rms_norm": Operation(
        "rms_norm", lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-5), vectors=("weight",)
    ),
    "sum of rows": Operation("reduce", lambda x: x.sum(-1), only_reads=True),
    "sum of columns": Operation("reduce", lambda x: x.sum(0), {"axis": 0}, only_reads=True),
    "max of rows": Operation("reduce", lambda x: x.amax(-1), {"op": "max"}, only_reads=True),
    "argmax of rows": Operation("reduce", lambda x: x.argmax(-1), {"op": "argmax"}, only_reads=True),
    # PyTorch's scan of bf16 rounds as it goes, and so does other work.
    "scan": Operation("scan", lambda x: x.cumsum(-1), dtype=torch.float32),
    "bias and SiLU, a user's kernel": Operation(
        _ELEMENTWISE, lambda x, bias: functional.silu(x + bias), vectors=("bias",)
    ),
}


def _along_rows(rig: Rig, operation: Operation, dtype: Any, shape: tuple[int, int]) -> Contest:
    rows, length = rig.size(rig.size(shape[0]), 4), rig.size(shape[1])
    if rows == 1:
        length = rig.size(length)
    tensors = {"x": rig.random(dtype, rows, length)}
    tensors.update((name, rig.random(dtype, length)) for name in operation.vectors)
    wide = torch.float64 if dtype == torch.float32 else torch.float32
    return Contest(
        operation.kernel,
        {**tensors, **operation.options},
        lambda: operation.function(*(tensor.to(wide) for tensor in tensors.values())),
    )


def _tensors_of(contest: Contest) -> list[Tensor]:
    return [value for value in contest.arguments.values() if torch.is_tensor(value)]


def beside_pytorch(rig: Rig, name: str, shape: tuple[int, int]) -> Contest:
    operation = OPERATIONS[name]
    contest = _along_rows(rig, operation, torch.float32, shape)
    tensors = _tensors_of(contest)
    contest.peers["PyTorch"] = lambda: operation.function(*tensors)
    return contest


def beside_compiled(rig: Rig, name: str, shape: tuple[int, int]) -> Contest:
    operation = OPERATIONS[name]
    contest = _along_rows(rig, operation, operation.dtype, shape)
    tensors = _tensors_of(contest)
    contest.peers["PyTorch"] = lambda: operation.function(*tensors)
    contest.peers["torch.compile"] = compiled(operation.function, *tensors)
    return contest


def beside_copy(rig: Rig, name: str, shape: tuple[int, int]) -> Contest:
    """The copy reads and writes as many bytes in all as the kernel must."""
    operation = OPERATIONS[name]
    contest = _along_rows(rig, operation, operation.dtype, shape)
    source = contest.arguments["x"].flatten()
    if operation.only_reads:
        source = source[: source.numel() // 2]
    target = torch.empty_like(source)
    contest.yardsticks["device copy"] = lambda: target.copy_(source)
    return contest


def bicubic(rig: Rig, images: int, old: tuple[int, int], new: tuple[int, int]) -> Contest:
    """Shrinking is antialiased."""
    x = rig.random(torch.float32, rig.size(images), 3, rig.size(old[0]), rig.size(old[1]))
    height, width = (rig.size(length) for length in new)
    shrinks = new < old
    options = {"antialias": True, "border": "renormalize", "cubic_a": -0.5} if shrinks else {}

    def resize(image: Tensor) -> Tensor:
        return functional.interpolate(image, (height, width), mode="bicubic", antialias=shrinks)

    return Contest(
        "resample",
        {"x": x, "height": height, "width": width, "filter": "cubic", **options},
        lambda: resize(x[-1:].double()),
        {"PyTorch": lambda: resize(x)},
        sample=lambda output: output[-1:],
    )


_BLUR = {
    "comptime": {"RADIUS": 2},
    "inputs": {"image": "f32[H, W]", "bell": "f32[2 * RADIUS + 1]"},
    "outputs": {"out": "f32[H, W]"},
    "axes": {"y": "H", "x": "W", "r": "2 * RADIUS + 1", "s": "2 * RADIUS + 1"},
    "grid": ["y", "x"],
    "tile": {"y": 16, "x": 128},
    "body": [
        "out[y, x] = dot(separable(bell[r], bell[s]), image[y + r - RADIUS, x + s - RADIUS], over=(r, s))"
    ],
}


def blur(rig: Rig, side: int, radius: int) -> Contest:
    """A Gaussian as one separable recipe, with no peers."""
    image = rig.random(torch.float32, rig.size(side), rig.size(side))
    bell = torch.exp(-2 * ((rig.positions(2 * radius + 1) - radius) / radius) ** 2)

    def along_rows(values: Tensor) -> Tensor:
        padded = functional.pad(values, (radius, radius))
        return sum(weight * padded[:, tap : tap + len(image)] for tap, weight in enumerate(bell.double()))

    arguments = {"image": image, "bell": bell, "RADIUS": radius}
    return Contest(_BLUR, arguments, lambda: along_rows(along_rows(image.double()).T).T)
