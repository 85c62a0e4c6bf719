"""Contests on the CPU of work on pictures: the layers of ResNet-50 and MobileNetV2, and a thumbnail."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from .rig import Rig
from .rows import Contest, Failure, Figures, Row, Tensor
from .timing import race

_BATCH = 8
# Pillow rounds and clamps between its two passes, and has weights of 22 bits.
_MOST_LEVELS_FROM_PILLOW = 1


@dataclasses.dataclass(frozen=True)
class Layer:
    """`side` is the input's. The padding keeps it, but for the stride."""

    channels: int
    filters: int
    side: int
    taps: int
    stride: int = 1
    is_depthwise: bool = False

    @property
    def name(self) -> str:
        shape = f"{_BATCH}x{self.channels}x{self.side}x{self.side}"
        kind = "depthwise" if self.is_depthwise else f"to {self.filters}"
        stride = f", stride {self.stride}" if self.stride > 1 else ""
        return f"conv2d {self.taps}x{self.taps}, {shape} {kind}{stride}"


_LAYERS = (
    Layer(64, 64, 56, 3),
    Layer(512, 512, 7, 3),
    Layer(64, 256, 56, 1),
    Layer(1024, 256, 14, 1),
    Layer(32, 32, 112, 3, is_depthwise=True),
    Layer(96, 96, 112, 3, stride=2, is_depthwise=True),
    Layer(144, 144, 56, 3, is_depthwise=True),
    Layer(576, 576, 14, 3, is_depthwise=True),
    Layer(960, 960, 7, 3, is_depthwise=True),
)


def convolution(rig: Rig, layer: Layer, order: torch.memory_format) -> Contest:
    """The picture, the filters and the result all have that order."""
    channels, filters = rig.size(layer.channels, 8), rig.size(layer.filters, 8)
    groups = channels if layer.is_depthwise else 1
    side, padding = rig.size(layer.side, 7), layer.taps // 2
    x = rig.random(torch.float32, rig.size(_BATCH, 2), channels, side, side).contiguous(memory_format=order)
    w = rig.random(torch.float32, filters, channels // groups, layer.taps, layer.taps)
    w = w.contiguous(memory_format=order)
    bias = rig.random(torch.float32, filters)

    def work(images: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
        return functional.conv2d(images, weights, offsets, layer.stride, padding, groups=groups)

    options = {"stride": [layer.stride] * 2, "padding": [padding] * 2}
    return Contest(
        "conv2d",
        {"x": x, "w": w, "bias": bias, "y": torch.zeros_like(work(x, w, bias)), **options},
        lambda: work(x.double(), w.double(), bias.double()),
        {"PyTorch": lambda: work(x, w, bias)},
    )


def thumbnail(rig: Rig, old: tuple[int, int], new: tuple[int, int], reducing_gap: float | None) -> Figures:
    """Bicubic, of RGB bytes that lie as a decoder leaves them. With a gap, Pillow first averages whole
    blocks of pixels, which is quicker and gives another picture."""
    height, width = (rig.size(length) for length in new)
    shape = (rig.size(old[0]), rig.size(old[1]), 3)
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    photo = Image.fromarray(pixels)
    small = rig.connection.zeros((height, width, 3), "u8")
    launch = rig.connection.kernel("resample").prepare(
        x=rig.connection.put(pixels).transpose([2, 0, 1]),
        y=small.transpose([2, 0, 1]),
        height=height,
        width=width,
        filter="cubic",
        cubic_a=-0.5,
        antialias=True,
        border="renormalize",
    )

    def ours() -> None:
        launch()
        rig.connection.sync()

    def resize(gap: float | None) -> Image.Image:
        return photo.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=gap)

    ours()
    levels = np.abs(small.numpy().astype(int) - np.asarray(resize(None))).max()
    if levels > _MOST_LEVELS_FROM_PILLOW:
        raise Failure(f"wrong answer: a pixel is {levels} levels from Pillow's")
    return race(rig, ours, {"Pillow": lambda: resize(reducing_gap)})


def cpu_rows() -> Iterator[Row]:
    for layer in _LAYERS:
        for words, order in (("", torch.contiguous_format), (", channels last", torch.channels_last)):
            yield Row(layer.name + words, 1, functools.partial(convolution, layer=layer, order=order))
    shrink = functools.partial(thumbnail, old=(3024, 4032), new=(192, 256))
    name = "thumbnail, u8 4032x3024 to 256x192"
    yield Row(name, 2, functools.partial(shrink, reducing_gap=None), is_contest=False)
    yield Row(
        f"{name}, beside Pillow's shortcut", None, functools.partial(shrink, reducing_gap=2), is_contest=False
    )
