"""Reads a GGUF file."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from checkpoint import Checkpoint, Config, Tensor
from gguf_vocabulary import read_vocabulary

FLOATS = ("F32", "F16", "BF16")
CODES = ("Q8_0", "Q4_0")
# Most files that are called Q4_0 have a matrix or two of these types. They are widened to f16.
WIDENED = ("Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K")
TYPES = (*FLOATS, *CODES, *WIDENED)


def read_gguf(path: Path) -> Checkpoint:
    try:
        reader = gguf.GGUFReader(path)
        fields = {key: field.contents() for key, field in reader.fields.items()}
    except (ValueError, IndexError, KeyError) as error:
        raise ValueError(f"{path} is cut short, or is not a GGUF file ({error})") from None
    if fields.get("general.architecture") != "llama":
        raise ValueError(
            f"{path} holds a {fields.get('general.architecture')!r} model, and only 'llama' is supported"
        )
    if fields.get("split.count", 1) > 1:
        raise ValueError(f"{path} is one of several parts; llama-gguf-split --merge joins them")
    if reader.byte_order != "I":
        raise ValueError(f"{path} has the other byte order than this machine")
    tensors = {tensor.name.removesuffix(".weight"): tensor for tensor in reader.tensors}
    for name, tensor in tensors.items():
        if tensor.tensor_type.name not in TYPES:
            raise ValueError(
                f"{name} is of type {tensor.tensor_type.name}, and only {', '.join(TYPES)} are supported"
            )
    if widened := [name for name, tensor in tensors.items() if tensor.tensor_type.name in WIDENED]:
        print(
            f"[{len(widened)} of {len(tensors)} tensors are widened to f16: only Q8_0 and Q4_0 are not]",
            file=sys.stderr,
        )
    try:
        config = _config(fields, tensors.pop("rope_freqs", None))
        vocabulary = read_vocabulary(fields)
    except KeyError as error:
        raise ValueError(f"{path} lacks {error}") from None
    readers: dict[str, Callable[[], Tensor]] = {
        name: functools.partial(_read_tensor, tensor, config) for name, tensor in tensors.items()
    }
    return Checkpoint(config, vocabulary, readers)


def _config(fields: dict[str, Any], divisors: gguf.ReaderTensor | None) -> Config:
    heads = fields["llama.attention.head_count"]
    head_width = fields.get("llama.attention.key_length", fields["llama.embedding_length"] // heads)
    if fields.get("llama.rope.dimension_count", head_width) != head_width:
        raise ValueError("the model turns only part of each head, which is not supported")
    scaling = fields.get("llama.rope.scaling.type", "linear")
    if scaling not in ("none", "linear"):
        raise ValueError(
            f"the model's rotary scaling is {scaling!r}, and only linear and llama3 are supported"
        )
    factor = 1 if scaling == "none" else fields.get("llama.rope.scaling.factor") or 1
    return Config(
        layers=fields["llama.block_count"],
        width=fields["llama.embedding_length"],
        hidden_width=fields["llama.feed_forward_length"],
        heads=heads,
        key_heads=fields.get("llama.attention.head_count_kv", heads),
        head_width=head_width,
        words=len(fields["tokenizer.ggml.tokens"]),
        context=fields["llama.context_length"],
        epsilon=fields["llama.attention.layer_norm_rms_epsilon"],
        rotary_base=fields.get("llama.rope.freq_base", 10000.0),
        rotary_divisors=np.full(head_width // 2, factor, np.float32) * (divisors.data if divisors else 1),
    )


def _read_tensor(tensor: gguf.ReaderTensor, config: Config) -> Tensor:
    kind = tensor.tensor_type.name
    rows = np.asarray(tensor.data).view(ml_dtypes.bfloat16) if kind == "BF16" else np.asarray(tensor.data)
    if tensor.name.endswith(("attn_q.weight", "attn_k.weight")):
        # In the file, the two rows that turn together are neighbours.
        rows = rows.reshape(-1, config.head_width // 2, 2, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)
    stored = Tensor(rows, None if kind in FLOATS else kind)
    return stored.in_f16() if kind in WIDENED else stored
