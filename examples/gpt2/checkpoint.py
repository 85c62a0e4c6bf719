"""A GPT-2 folder as transformers saves it, and its weights as named buffers."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cubek
import numpy as np
from numpy.typing import NDArray

FILES = ["config.json", "model.safetensors", "tokenizer.json"]

# The values that this example's model is written for, which are also transformers' defaults.
FIXED_SETTINGS = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}


def find_folder(model: str) -> Path:
    """The folder of that name, else the Hugging Face hub's model, which is downloaded once."""
    if Path(model).is_dir():
        return Path(model)
    import huggingface_hub

    cached = [huggingface_hub.try_to_load_from_cache(model, name) for name in FILES]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    return Path(huggingface_hub.snapshot_download(model, allow_patterns=FILES))


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        for key, value in FIXED_SETTINGS.items():
            if self.config.get(key, value) != value:
                raise ValueError(f"{folder}: {key} is {self.config[key]!r}, and only {value!r} is supported")
        self.path = folder / "model.safetensors"
        status = self.path.stat()
        identity = f"{self.path.resolve()} {status.st_size} {status.st_mtime_ns}"
        self.prefix = f"gpt2/{hashlib.sha256(identity.encode()).hexdigest()[:16]}/"

    def load(self, gpu: cubek.Connection) -> dict[str, cubek.Buffer]:
        """Named buffers outlive this process, so only the first run sends the weights."""
        prefix = f"{self.prefix}{gpu.zeros(1).device}/"
        loaded = gpu.buffers()
        weights = {}
        for name, array in self.arrays():
            if prefix + name in loaded:
                weights[name] = loaded[prefix + name]
                continue
            try:
                weights[name] = gpu.put(to_f32(array), name=prefix + name)
            except cubek.InvalidArgument:
                weights[name] = gpu.buffer(prefix + name)  # another process has just sent it
        return weights

    def unload(self, gpu: cubek.Connection) -> None:
        for name, buffer in gpu.buffers().items():
            if name.startswith(self.prefix):
                buffer.free()

    def arrays(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """Mapped, so that nothing is read until it is used. bf16 comes as u16."""
        try:
            content = np.memmap(self.path, np.uint8, "r")
            header_end = 8 + int(content[:8].view("<u8")[0])
            entries = json.loads(content[8:header_end].tobytes())
            for key, entry in entries.items():
                if key != "__metadata__" and not key.endswith((".attn.bias", ".attn.masked_bias")):
                    dtype = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}[entry["dtype"]]
                    start = header_end + entry["data_offsets"][0]
                    array = np.frombuffer(content, dtype, math.prod(entry["shape"]), start)
                    yield key.removeprefix("transformer."), array.reshape(entry["shape"])
        except (KeyError, ValueError) as error:
            raise ValueError(
                f"{self.path} is cut short, or is not a .safetensors file of floats ({error})"
            ) from None


def to_f32(array: NDArray[Any]) -> NDArray[np.float32]:
    if array.dtype == np.uint16:
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32, copy=False)
