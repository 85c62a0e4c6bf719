"""Contests of attention."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from . import descriptions
from .rig import Rig
from .rows import Call, Contest, Tensor
from .timing import compiled

Shape = tuple[int, int, int, int]

# The exact answer is worked out for this many queries of every head.
_CHECKED_QUERIES = 96
_PAGE_SIZE = 64
_LATENT_DEPTH, _ROTARY_DEPTH = 512, 64
_LATENT_SCALE = 0.04


@dataclasses.dataclass(frozen=True)
class Variant:
    """One mask and score: as cubekd's keywords, and as FlexAttention's functions."""

    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    keep: Callable[..., Tensor] | None = None
    score: Callable[..., Tensor] | None = None
    kernel: str | dict[str, Any] = "attention"


def _is_past(b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return j <= i


UNMASKED = Variant()
CAUSAL = Variant({"mask": "j <= i"}, _is_past)
SOFT_CAP = Variant(
    {"mask": "j <= i", "score": "30 * tanh(s * (1 / 30))"},
    _is_past,
    lambda s, b, h, i, j: 30 * torch.tanh(s * (1 / 30)),
)


def window(width: int) -> Variant:
    return Variant({"mask": f"j <= i and i - j < {width}"}, lambda b, h, i, j: (j <= i) & (i - j < width))


def _uneven_ends(length: int) -> list[int]:
    return [round(length * part / 64) for part in (3, 15, 20, 22, 38, 45, 56)]


def documents(rig: Rig, length: int) -> Variant:
    """Eight of uneven lengths."""
    ends = _uneven_ends(length)
    doc = torch.stack([rig.positions(length) >= end for end in ends]).sum(0).to(torch.int32)
    recipes = {"mask": "j <= i and doc[i] == doc[j]"}
    return Variant(
        {"doc": doc},
        lambda b, h, i, j: (j <= i) & (doc[i] == doc[j]),
        kernel={"use": "attention", "inputs": {"doc": "i32[J]"}, "recipes": recipes},
    )


def alibi(rig: Rig, heads: int) -> Variant:
    slopes = torch.exp2(-8 * (rig.positions(heads) + 1) / heads)
    recipes = {"mask": "j <= i", "score": "s + slopes[h] * f32(j - i)"}
    return Variant(
        {"slopes": slopes},
        _is_past,
        lambda s, b, h, i, j: s + slopes[h] * (j - i),
        {"use": "attention", "inputs": {"slopes": "f32[H]"}, "recipes": recipes},
    )


def _exact(rig: Rig, q: Tensor, k: Tensor, v: Tensor, variant: Variant, queries: Tensor) -> Tensor:
    wide = torch.float64 if q.dtype == torch.float32 else torch.float32
    batches, heads, _, depth = q.shape
    key_heads, keys = k.shape[1:3]
    places = (0, rig.positions(heads)[:, None, None], queries[:, None], rig.positions(keys))
    grouped = q[:, :, queries].to(wide).reshape(batches, key_heads, -1, depth)
    scores = (grouped @ k.to(wide).mT).reshape(batches, heads, -1, keys) / math.sqrt(depth)
    if variant.score:
        scores = variant.score(scores, *places)
    if variant.keep:
        scores = scores.masked_fill(~variant.keep(*places), -math.inf)
    shares = scores.softmax(-1).reshape(batches, key_heads, -1, keys)
    return (shares @ v.to(wide)).reshape(batches, heads, -1, depth)


def _fused(backend: Any, *operands: Tensor, **options: Any) -> Call:
    def call() -> Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(*operands, **options)

    return call


def flex(rig: Rig, variant: Variant, q: Tensor, k: Tensor, v: Tensor) -> Call:
    """Its block mask is built by the first call, and not counted after that."""
    calls: list[Call] = []

    def call() -> Tensor:
        if not calls:
            blocks = create_block_mask(variant.keep, None, None, q.shape[2], k.shape[2], rig.torch_device)
            calls.append(compiled(flex_attention, q, k, v, score_mod=variant.score, block_mask=blocks))
        return calls[0]()

    return call


def without_peers(rig: Rig, dtype: Any, shape: Shape, variant: Variant) -> Contest:
    batches, heads, length, depth = shape
    length = rig.size(length)
    q, k, v = (rig.random(dtype, batches, rig.size(heads, 2), length, depth) for _ in range(3))
    queries = rig.positions(_CHECKED_QUERIES) * (length - 1) // (_CHECKED_QUERIES - 1)
    return Contest(
        variant.kernel,
        {"q": q, "k": k, "v": v, **variant.arguments},
        lambda: _exact(rig, q, k, v, variant, queries),
        sample=lambda output: output[:, :, queries],
    )


def operands_of(contest: Contest) -> list[Tensor]:
    return [contest.arguments[name] for name in "qkv"]


def beside_cudnn(rig: Rig, shape: Shape, variant: Variant) -> Contest:
    contest = without_peers(rig, torch.bfloat16, shape, variant)
    for name, backend in (
        ("cuDNN", SDPBackend.CUDNN_ATTENTION),
        ("FlashAttention", SDPBackend.FLASH_ATTENTION),
    ):
        contest.peers[name] = _fused(backend, *operands_of(contest), is_causal=variant is CAUSAL)
    return contest


def beside_flex(rig: Rig, dtype: Any, shape: Shape, variant: Variant) -> Contest:
    contest = without_peers(rig, dtype, shape, variant)
    contest.peers["FlexAttention"] = flex(rig, variant, *operands_of(contest))
    return contest


def beside_pytorch(rig: Rig, shape: Shape, variant: Variant) -> Contest:
    """In f32. Any mask but the causal one is a tensor, made beforehand."""
    contest = without_peers(rig, torch.float32, shape, variant)
    places = rig.positions(rig.size(shape[2]))
    options: dict[str, Any] = {"is_causal": True}
    if variant.keep and variant is not CAUSAL:
        options = {"attn_mask": torch.where(variant.keep(0, 0, places[:, None], places), 0.0, -math.inf)}
    contest.peers["PyTorch"] = _fused(SDPBackend.FLASH_ATTENTION, *operands_of(contest), **options)
    return contest


def varlen(rig: Rig, dtype: Any, heads: int, length: int, depth: int) -> Contest:
    """Eight causal sequences of uneven lengths, end to end. PyTorch makes a call for each."""
    length = rig.size(length)
    q, k, v = (rig.random(dtype, length, rig.size(heads, 2), depth) for _ in range(3))
    bounds = [0, *_uneven_ends(length), length]
    starts = torch.tensor(bounds, dtype=torch.int32, device=rig.torch_device)

    def one_by_one(*operands: Tensor) -> Tensor:
        by_head = [operand.transpose(0, 1)[None] for operand in operands]
        outputs = []
        for start, end in zip(bounds, bounds[1:]):
            query, key, value = (it[:, :, start:end] for it in by_head)
            outputs.append(functional.scaled_dot_product_attention(query, key, value, is_causal=True))
        return torch.cat([output[0].transpose(0, 1) for output in outputs])

    wide = torch.float64 if dtype == torch.float32 else torch.float32
    return Contest(
        "varlen_attention",
        {"q": q, "k": k, "v": v, "query_starts": starts, "key_starts": starts, "mask": "j <= i"},
        lambda: one_by_one(q.to(wide), k.to(wide), v.to(wide)),
        {"PyTorch": lambda: one_by_one(q, k, v)},
    )


def _in_pages(rig: Rig, **caches: Tensor) -> dict[str, Tensor]:
    """Cuts caches of [sequence, key, ...] into shuffled pages, and adds `pages` and `lengths`."""
    batches, keys = next(iter(caches.values())).shape[:2]
    shuffled = torch.randperm(batches * keys // _PAGE_SIZE, device=rig.torch_device)
    return {name: it.reshape(-1, _PAGE_SIZE, *it.shape[2:])[shuffled] for name, it in caches.items()} | {
        "pages": shuffled.argsort().reshape(batches, -1).to(torch.int32),
        "lengths": torch.full((batches,), keys, dtype=torch.int32, device=rig.torch_device),
    }


def paged_prefill(rig: Rig, shape: Shape) -> Contest:
    """Causal. The peers get the keys and values dense."""
    contest = beside_cudnn(rig, shape, CAUSAL)
    q, k, v = operands_of(contest)
    contest.peers["FlexAttention"] = flex(rig, CAUSAL, q, k, v)
    arguments = contest.arguments | _in_pages(rig, k=k.transpose(1, 2), v=v.transpose(1, 2))
    return dataclasses.replace(contest, kernel="paged_attention", arguments=arguments)


def _latent(q: Tensor, q_rotary: Tensor, cache: Tensor, k_rotary: Tensor) -> Tensor:
    scores = (q @ cache.mT + q_rotary @ k_rotary.mT) * _LATENT_SCALE
    return scores.softmax(-1) @ cache


def latent_operations(batches: int, heads: int, keys: int) -> int:
    return 2 * batches * heads * keys * (2 * _LATENT_DEPTH + _ROTARY_DEPTH)


def latent(rig: Rig, batches: int, heads: int, keys: int) -> Contest:
    """One query for each head. The peers get the cache dense."""
    batches, heads, keys = rig.size(batches), rig.size(heads, 64), rig.size(keys, 2 * _PAGE_SIZE)
    operands = [
        rig.random(torch.bfloat16, batches, rows, depth)
        for rows in (heads, keys)
        for depth in (_LATENT_DEPTH, _ROTARY_DEPTH)
    ]
    q, q_rotary, cache, k_rotary = operands
    return Contest(
        descriptions.LATENT_ATTENTION,
        {
            "q": q,
            "q_rotary": q_rotary,
            "scale": _LATENT_SCALE,
            **_in_pages(rig, cache=cache, k_rotary=k_rotary),
        },
        lambda: _latent(*(operand.float() for operand in operands)),
        {"PyTorch": lambda: _latent(*operands), "torch.compile": compiled(_latent, *operands)},
    )


def one_query(rig: Rig, is_paged: bool) -> Contest:
    batches, heads, key_heads, keys, depth = rig.size(32), 32, 8, rig.size(8192, 512), 128
    q = rig.random(torch.bfloat16, batches, heads, 1, depth)
    k, v = (rig.random(torch.bfloat16, batches, key_heads, keys, depth) for _ in range(2))
    peers = {
        "cuDNN": _fused(SDPBackend.CUDNN_ATTENTION, q, k, v, enable_gqa=True),
        "FlashAttention": _fused(SDPBackend.FLASH_ATTENTION, q, k, v, enable_gqa=True),
    }
    arguments = {"q": q, "k": k, "v": v}
    if is_paged:
        arguments |= _in_pages(rig, k=k.transpose(1, 2), v=v.transpose(1, 2))
    return Contest(
        "paged_attention" if is_paged else "attention",
        arguments,
        lambda: _exact(rig, q, k, v, UNMASKED, rig.positions(1)),
        peers,
    )
