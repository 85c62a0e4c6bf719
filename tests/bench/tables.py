"""The rows of the benchmark, and their targets."""

from __future__ import annotations

import dataclasses
import functools
import math
import typing
from collections.abc import Callable, Iterator
from typing import Any

import torch

from . import (
    attention,
    by_formula,
    formulas,
    growth,
    orders,
    overheads,
    pictures,
    products,
    scaled,
    streams,
    training,
)
from .rig import Rig
from .rows import Contest, OwnYardstick, Row

_4K, _540P = (2160, 3840), (540, 960)
# A cost in step with the size has a ratio of 1. One in step with its square, or with the product of a blur's
# taps, would have 0.1 or 0.15.
_IN_STEP = 0.67

# As m, n, k: decoding and prefill of models of 7 to 70 billion weights, and two vocabularies.
_MODEL_SHAPES = (
    (1, 4096, 4096),
    (1, 14336, 4096),
    (16, 14336, 4096),
    (16, 4096, 14336),
    (64, 6144, 4096),
    (128, 28672, 8192),
    (333, 11008, 4096),
    (512, 4096, 11008),
    (1000, 50257, 768),
    (2048, 32000, 4096),
    (4097, 3584, 18944),
    (8192, 6144, 4096),
)


def _row(
    name: str, target: float | None, measure: Callable[..., Any], *arguments: Any, group: str = ""
) -> Row:
    is_contest = typing.get_type_hints(measure)["return"] is Contest
    return Row(name, target, lambda rig: measure(rig, *arguments), group, is_contest)


def _by(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _resample_rows(images: int, target: float) -> Iterator[Row]:
    yield _row(f"bicubic, {images}x3 4K to 540p, antialiased", target, streams.bicubic, images, _4K, _540P)
    yield _row(f"bicubic, {images}x3 540p to 4K", target, streams.bicubic, images, _540P, _4K)


def _growth_rows(dtype: Any, shape: attention.Shape, width: int, side: int) -> Iterator[Row]:
    longer = f"length {10 * shape[2]}"
    yield _row(
        f"growth: causal attention's memory, {longer}", _IN_STEP, growth.attention_memory, dtype, shape
    )
    yield _row(
        "growth: the same for its formula", _IN_STEP, growth.attention_memory, dtype, shape, by_formula.CAUSAL
    )
    yield _row(f"growth: a window's time, {longer}", _IN_STEP, growth.window_time, dtype, shape, width)
    yield _row(f"growth: blur of {side}x{side}, radius 16", _IN_STEP, growth.blur_time, side)


def _order_rows(elements: int) -> Iterator[Row]:
    for length in (64, 1024, 4096, 131072):
        shape = (elements // length, length)
        yield _row(f"sort {_by(shape)}", 1, orders.sort, shape)
    for length, count in ((64, 4), (256, 8), (4096, 50), (4096, 1024), (131072, 50)):
        shape = (elements // length, length)
        yield _row(f"topk {_by(shape)}, k = {count}", 1, orders.topk, shape, count)


def _cpu_formula_rows(shape: attention.Shape) -> Iterator[Row]:
    partial, rows = functools.partial, (4096, 4096)
    libraries: dict[str, tuple[by_formula.Make, dict[str, Any]]] = {
        "matmul 2048": (partial(products.matmul_beside_numpy, size=2048), formulas.MATMUL),
        f"attention {_by(shape)}, causal": (
            partial(attention.without_peers, dtype=torch.float32, shape=shape, variant=attention.CAUSAL),
            formulas.CAUSAL_ATTENTION,
        ),
        "softmax 4096x4096": (partial(streams.beside_pytorch, name="softmax", shape=rows), formulas.SOFTMAX),
        "layer_norm 4096x4096": (
            partial(streams.beside_pytorch, name="layer_norm", shape=rows),
            formulas.LAYER_NORM,
        ),
        f"sum of {2**24}": (partial(by_formula.whole_sum, length=2**24), formulas.SUM),
    }
    for name, (library, formula) in libraries.items():
        yield Row(f"formula: {name}", 0.9, by_formula.beside_library(library, formula))
    yield _row(
        "formula: perceptron 1024x1024x4096", 0.85, by_formula.perceptron, torch.float32, 1024, 1024, 4096
    )
    yield _row("formula: distances 2048x2048x768", 3, by_formula.distances, 2048, 768)


def _gpu_formula_rows() -> Iterator[Row]:
    """With the library's own peers and targets."""
    partial, shape, rows = functools.partial, (2, 16, 8192, 128), (16384, 8192)
    matmul = partial(products.matmul, shape=(4096, 4096, 4096), is_weight=False)
    yield Row("formula: matmul 4096", 0.98, by_formula.in_place_of(matmul, formulas.MATMUL))
    causal = partial(attention.beside_cudnn, shape=shape, variant=attention.CAUSAL)
    yield Row(
        f"formula: attention {_by(shape)}, causal",
        1,
        by_formula.in_place_of(causal, formulas.CAUSAL_ATTENTION),
    )
    for name, formula in (("softmax", formulas.SOFTMAX), ("layer_norm", formulas.LAYER_NORM)):
        library = partial(streams.beside_copy, name=name, shape=rows)
        yield Row(f"formula: {name} {_by(rows)}", 0.9, by_formula.in_place_of(library, formula))
    whole_sum = partial(by_formula.whole_sum, length=2**27)
    yield Row(f"formula: sum of {2**27}", 0.9, by_formula.beside_library(whole_sum, formulas.SUM))
    yield _row(
        "formula: perceptron 8192x4096x14336", 0.85, by_formula.perceptron, torch.bfloat16, 8192, 4096, 14336
    )


def cpu_rows() -> Iterator[Row]:
    for size in (1024, 2048):
        yield _row(f"matmul {size}", 0.8, products.matmul_beside_numpy, size)
    yield _row(
        "grouped_matmul 2048x1024x1024, 8 groups",
        None,
        products.grouped,
        (2048, 1024, 1024),
        8,
        torch.float32,
    )
    yield _row(
        "linear_cross_entropy 512x16384x512", None, products.cross_entropy, (512, 16384, 512), torch.float32
    )
    yield from products.cpu_rows()
    shape, window = (1, 8, 2048, 64), attention.window(256)
    yield _row(f"attention {_by(shape)}, causal", 1, attention.beside_pytorch, shape, attention.CAUSAL)
    yield _row(f"attention {_by(shape)}, window 256", 3, attention.beside_pytorch, shape, window)
    yield _row(
        "the same window, beside torch.compile", None, attention.beside_flex, torch.float32, shape, window
    )
    yield _row("varlen_attention 8x8192x64, 8 sequences", 1, attention.varlen, torch.float32, 8, 8192, 64)
    for name in ("softmax", "layer_norm", "sum of rows", "sum of columns", "max of rows", "argmax of rows"):
        yield _row(f"{name} 4096x4096", 1, streams.beside_pytorch, name, (4096, 4096))
    yield from _cpu_formula_rows(shape)
    yield from _order_rows(2**20)
    yield _row("sample 1x128000, top_k 50, beside our softmax", 1 / 3, orders.sample, 128000, 50)
    yield from _resample_rows(1, 1)
    yield from pictures.cpu_rows()
    yield _row("small launch, one at a time", 1 / 3, overheads.launch_beside_echo)
    yield _row("the same, from the Python client", None, overheads.python_launch_beside_echo)
    yield from _growth_rows(torch.float32, shape, 256, 2048)
    yield from training.cpu_rows()


def _product_rows() -> Iterator[Row]:
    for shape in ((4096, 4096, 4096), (8192, 8192, 8192), (8192, 14336, 4096)):
        yield _row(f"matmul {_by(shape)}, b as [k, n]", 0.98, products.matmul, shape, False)
        yield _row(f"matmul {_by(shape)}, b as [n, k]", 0.98, products.matmul, shape, True)
    for shape in _MODEL_SHAPES:
        name = f"matmul {_by(shape)}, tuned"
        yield _row(name, 0.95, products.matmul, shape, True, True, group="language-model shapes")
    yield _row("SwiGLU 8192x14336x4096, a user's kernel", 1.05, products.gated, (8192, 14336, 4096))
    yield _row("conv2d 64x256x56x56, 3x3, channels last", 0.9, products.convolution)
    for shape in ((1, 14336, 4096), (16, 14336, 4096)):
        yield _row(f"4-bit matmul {_by(shape)}", 2, products.four_bit, shape)


def _beside_own(
    name: str, target: float, yardstick: OwnYardstick, make: Callable[..., Contest], *arguments: Any
) -> Iterator[Row]:
    """The target is against another of cubekd's kernels. A second row has the peers."""

    def measure(rig: Rig) -> Contest:
        return dataclasses.replace(make(rig, *arguments), peers={}, own_yardstick=yardstick)

    yield Row(name, target, measure)
    yield _row(f"{name}, beside its peers", None, make, *arguments)


def _our_matmul(shape: tuple[int, int, int], is_weight: bool, work: float = 1) -> OwnYardstick:
    name = f"our bf16 matmul {_by(shape)}" + ("" if work == 1 else ", for as many operations")
    return OwnYardstick(name, lambda rig: products.matmul(rig, shape, is_weight), work)


def _variant_rows() -> Iterator[Row]:
    """Kernels one step away from plain matmul and attention, which should keep most of their speed."""
    small, large, experts = (4096, 4096, 4096), (8192, 8192, 8192), (8192, 4096, 4096)
    yield _row("fp8 matmul 8192", 0.9, products.fp8_beside_scaled_mm, 8192)
    yield _row("fp8 matmul 8192, beside its peers", None, products.fp8, 8192)
    yield from _beside_own(
        "fp8 matmul 8192, block scales", 1.4, _our_matmul(large, True), products.fp8_in_blocks, 8192
    )
    yield from _beside_own("scaled_matmul 8192", 1.4, _our_matmul(large, True), scaled.scaled_matmul, 8192)
    yield from _beside_own("matmul 4095", 0.85, _our_matmul(small, False), products.unaligned, 4095)
    yield from _beside_own(
        "matmul 4096 with a residual", 0.95, _our_matmul(small, False), products.with_residual, 4096
    )
    yield from _beside_own(
        f"4-bit prefill {_by(small)}", 0.8, _our_matmul(small, True), products.four_bit_prefill, small
    )
    yield from _beside_own(
        f"8 gathered experts {_by(experts)}",
        0.9,
        _our_matmul(experts, True),
        products.gathered_experts,
        experts,
        8,
    )

    shape = (2, 16, 8192, 128)
    dense = OwnYardstick(
        "our dense attention",
        lambda rig: attention.without_peers(rig, torch.bfloat16, shape, attention.CAUSAL),
    )
    yield from _beside_own(f"paged prefill {_by(shape)}", 0.9, dense, attention.paged_prefill, shape)

    # With 132 multiprocessors and two cubes for a sequence's 128 heads, 64 sequences are one wave.
    sizes = (64, 128, 4096)
    rate = _our_matmul(small, False, attention.latent_operations(*sizes) / (2 * math.prod(small)))
    yield from _beside_own("latent attention, 64x128 heads, 4096 keys", 0.6, rate, attention.latent, *sizes)


def _attention_rows() -> Iterator[Row]:
    for length, depth, target in (
        (4096, 128, 1),
        (8192, 128, 1),
        (16384, 128, 1),
        (8192, 64, 0.9),
        (8192, 256, 0.9),
    ):
        shape = (2, 16, length, depth)
        for name, variant in (("no mask", attention.UNMASKED), ("causal", attention.CAUSAL)):
            yield _row(f"attention {_by(shape)}, {name}", target, attention.beside_cudnn, shape, variant)

    shape = (2, 16, 8192, 128)

    def beside_flex(name: str, target: float, make: Callable[[Any], attention.Variant]) -> Row:
        return Row(
            f"attention {_by(shape)}, {name}",
            target,
            lambda rig: attention.beside_flex(rig, torch.bfloat16, shape, make(rig)),
        )

    yield beside_flex("window 1024", 1.5, lambda rig: attention.window(rig.size(1024)))
    yield beside_flex("documents", 1.5, lambda rig: attention.documents(rig, rig.size(shape[2])))
    yield beside_flex("ALiBi", 1.5, lambda rig: attention.alibi(rig, rig.size(shape[1], 2)))
    yield beside_flex("soft cap", 2.5, lambda _: attention.SOFT_CAP)
    yield _row(
        "varlen_attention 16x32768x128, 8 sequences", 1, attention.varlen, torch.bfloat16, 16, 32768, 128
    )
    yield _row("one query, 32x32 heads, 8192 keys, dense", 0.9, attention.one_query, False)
    yield _row("one query, 32x32 heads, 8192 keys, paged", 0.9, attention.one_query, True)


def gpu_rows() -> Iterator[Row]:
    yield from _product_rows()
    yield from _attention_rows()
    yield from _variant_rows()
    yield from _gpu_formula_rows()
    for name in streams.OPERATIONS:
        for length in (1024, 8192, 32768):
            shape = (2**27 // length, length)
            yield _row(f"{name} {_by(shape)}", 0.9, streams.beside_copy, name, shape)
    yield _row("softmax 2048x131072", 1, streams.beside_compiled, "softmax", (2048, 131072))
    yield _row(f"scan 1x{2**27}", 1, streams.beside_compiled, "scan", (1, 2**27))
    yield from _order_rows(2**24)
    yield from _resample_rows(16, 3)
    yield _row("small launch, pipelined", 1, overheads.pipelined_launches)
    yield _row("small launch, one at a time", 1 / 1.5, overheads.launch_beside_triton)
    yield _row("first call of attention with a new mask", 2, overheads.new_mask, (2, 16, 8192, 128))
    yield _row("first call of matmul from the disk cache", 50, overheads.warm_start, 1024)
    yield _row("256 MiB to the device by memfd", 0.8, overheads.transfer, 256 << 20, True)
    yield _row("256 MiB from the device by memfd", 0.8, overheads.transfer, 256 << 20, False)
    yield from _growth_rows(torch.bfloat16, (2, 16, 8192, 128), 1024, 8192)
    yield from training.gpu_rows()


# These are measured first, and the README repeats them.
HEADLINES = (
    "matmul 2048",
    "attention 1x8x2048x64, causal",
    "attention 1x8x2048x64, window 256",
    "softmax 4096x4096",
    "bicubic, 1x3 4K to 540p, antialiased",
    "matmul 4096x4096x4096, b as [k, n]",
    "matmul 8192x8192x8192, b as [k, n]",
    "attention 2x16x8192x128, causal",
    "attention 2x16x8192x128, window 1024",
    "softmax 16384x8192",
)
TABLES = {"cpu": cpu_rows, "gpu": gpu_rows}
