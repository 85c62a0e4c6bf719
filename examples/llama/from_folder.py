"""Reads a folder as transformers saves it, or that of a name on the Hugging Face hub."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors
from checkpoint import Checkpoint, Config, Tensor, plain_frequencies
from numpy.typing import NDArray
from tokenizers import Tokenizer
from vocabulary import Vocabulary

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}

GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def find_folder(model: str) -> Path:
    """The folder of that name, else the hub's model, which is downloaded once."""
    if Path(model).is_dir():
        return Path(model)
    if Path(model).exists() or model.count("/") != 1 or model.startswith((".", "/")):
        raise ValueError(f"{model} is not a folder, a .gguf file or a name such as owner/model")
    import huggingface_hub

    patterns = ["*.json", "*.jinja", "model*.safetensors"]
    return Path(huggingface_hub.snapshot_download(model, allow_patterns=patterns))


def read_folder(folder: Path, dtype: str | None = None) -> Checkpoint:
    """With a `dtype`, the weights are converted to it."""
    settings = _read_json(folder / "config.json")
    try:
        config = _config(settings)
    except KeyError as error:
        raise ValueError(f"{folder / 'config.json'} lacks {error}") from None
    return Checkpoint(config, _vocabulary(folder, settings), _readers(folder, dtype))


def _read_json(path: Path, is_optional: bool = False) -> dict[str, Any]:
    if is_optional and not path.exists():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a JSON object: {error}") from None


def _config(settings: dict[str, Any]) -> Config:
    for key, value in {"model_type": "llama", "hidden_act": "silu"}.items():
        if settings.get(key, value) != value:
            raise ValueError(f"the model's {key} is {settings[key]!r}, and only {value!r} is supported")
    heads = settings["num_attention_heads"]
    head_width = settings.get("head_dim") or settings["hidden_size"] // heads
    rotary = settings.get("rope_parameters") or settings.get("rope_scaling") or {}
    base = rotary.get("rope_theta") or settings.get("rope_theta", 10000.0)
    return Config(
        layers=settings["num_hidden_layers"],
        width=settings["hidden_size"],
        hidden_width=settings["intermediate_size"],
        heads=heads,
        key_heads=settings.get("num_key_value_heads") or heads,
        head_width=head_width,
        words=settings["vocab_size"],
        context=settings["max_position_embeddings"],
        epsilon=settings.get("rms_norm_eps", 1e-6),
        rotary_base=base,
        rotary_divisors=_rotary_divisors(rotary, plain_frequencies(base, head_width)).astype(np.float32),
    )


def _rotary_divisors(rotary: dict[str, Any], frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
    kind = rotary.get("rope_type", rotary.get("type", "default"))
    if kind in ("default", "linear"):
        return np.full_like(frequencies, rotary.get("factor", 1))
    if kind != "llama3":
        raise ValueError(f"the model's rotary scaling is {kind!r}, and only linear and llama3 are supported")
    # Pairs that turned often in the first context are left alone, and those that turned seldom are slowed.
    turns = rotary["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    speeds = np.interp(
        turns, [rotary["low_freq_factor"], rotary["high_freq_factor"]], [1 / rotary["factor"], 1]
    )
    return np.asarray(1 / speeds)


def _vocabulary(folder: Path, settings: dict[str, Any]) -> Vocabulary:
    text = (folder / "tokenizer.json").read_text("utf-8")
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # the package raises no narrower kind
        raise ValueError(f"{folder / 'tokenizer.json'} is not a tokenizer: {error}") from None
    about = _read_json(folder / "tokenizer_config.json", is_optional=True)
    template = about.get("chat_template")
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}.get("default")
    if (folder / "chat_template.jinja").exists():
        template = (folder / "chat_template.jinja").read_text("utf-8")

    def number(key: str) -> int | None:
        token = about.get(key)
        return (
            tokenizer.token_to_id(token["content"] if isinstance(token, dict) else token) if token else None
        )

    generation = _read_json(folder / "generation_config.json", is_optional=True)
    ends = [number("eos_token"), settings.get("eos_token_id"), generation.get("eos_token_id")]
    stops = {int(token) for each in ends if each is not None for token in np.ravel(each)}
    return Vocabulary(tokenizer, template, number("bos_token"), number("eos_token"), stops)


def _readers(folder: Path, dtype: str | None) -> dict[str, Callable[[], Tensor]]:
    readers: dict[str, Callable[[], Tensor]] = {}
    for path in sorted(folder.glob("model*.safetensors")):
        try:
            file: Any = safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is cut short, or is not a .safetensors file ({error})") from None
        for key in file.keys():  # noqa: SIM118, as it is no dictionary
            name = key.removesuffix(".weight")
            for theirs, ours in GGUF_NAMES.items():
                name = name.replace(theirs, ours)
            if not name.endswith("rotary_emb.inv_freq"):
                readers[name] = functools.partial(_read_tensor, file, key, dtype)
    if not readers:
        raise ValueError(f"{folder} has no model.safetensors")
    return readers


def _read_tensor(file: Any, key: str, dtype: str | None) -> Tensor:
    stored = file.get_slice(key).get_dtype()
    if stored.lower() not in FLOATS:
        raise ValueError(f"{key} is of type {stored}, and only F32, F16 and BF16 are supported")
    return Tensor(file.get_tensor(key).astype(FLOATS[dtype or stored.lower()], copy=False))
