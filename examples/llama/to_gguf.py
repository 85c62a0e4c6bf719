"""Writes a model with SmolLM2's kind of tokenizer as a GGUF file, so that the comparison downloads none."""

from __future__ import annotations

import json
from pathlib import Path

import gguf
import numpy as np
from checkpoint import Checkpoint, Config
from vocabulary import Vocabulary


def write_gguf(checkpoint: Checkpoint, path: Path, kind: str) -> None:
    """`kind` is the type of the matrices, such as F16 or Q8_0."""
    config = checkpoint.config
    writer = gguf.GGUFWriter(path, "llama")
    _add_config(writer, config)
    _add_vocabulary(writer, checkpoint.vocabulary)
    if (config.rotary_divisors != 1).any():
        writer.add_tensor("rope_freqs.weight", config.rotary_divisors)
    for name in checkpoint.readers:
        rows = checkpoint.read(name).rows.astype(np.float32)
        if name.endswith(("attn_q", "attn_k")):
            rows = (
                rows.reshape(-1, 2, config.head_width // 2, config.width).swapaxes(1, 2).reshape(rows.shape)
            )
        stored = gguf.GGMLQuantizationType[kind if rows.ndim == 2 else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(rows, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_config(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_block_count(config.layers)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.hidden_width)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.key_heads)
    writer.add_key_length(config.head_width)
    writer.add_value_length(config.head_width)
    writer.add_context_length(config.context)
    writer.add_layer_norm_rms_eps(config.epsilon)
    writer.add_rope_freq_base(config.rotary_base)


def _add_vocabulary(writer: gguf.GGUFWriter, vocabulary: Vocabulary) -> None:
    tokenizer = vocabulary.tokenizer
    about = json.loads(tokenizer.to_str())
    if [rule["type"] for rule in (about["pre_tokenizer"] or {}).get("pretokenizers", [])] != [
        "Digits",
        "ByteLevel",
    ]:
        raise ValueError("only a model with SmolLM2's kind of tokenizer can be written as a GGUF file here")
    numbers, added = range(tokenizer.get_vocab_size()), tokenizer.get_added_tokens_decoder()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([str(tokenizer.id_to_token(number)) for number in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if n in added else gguf.TokenType.NORMAL for n in numbers])
    writer.add_token_merges([" ".join(pair) for pair in about["model"]["merges"]])
    writer.add_add_bos_token(False)
    if vocabulary.first is not None:
        writer.add_bos_token_id(vocabulary.first)
    if vocabulary.last is not None:
        writer.add_eos_token_id(vocabulary.last)
    if vocabulary.template is not None:
        writer.add_chat_template(vocabulary.template)
