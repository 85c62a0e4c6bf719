"""GPT-2 on cubekd. The tokens, their count and the KV cache all stay on the device, so a decoding step has no
input: it is recorded once and replayed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import cubek
from checkpoint import Checkpoint

KERNELS = Path(__file__).parent / "kernels"

# Recipes fuse these into the library's kernels. GELU's tanh form is x * sigmoid(2 * its argument).
GELU = "x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x * x * x))"
ADD_RESIDUAL = "x + residual[m, n]"
CAUSAL = "j <= i + lengths[b] - I"


class Model:
    def __init__(self, gpu: cubek.Connection, checkpoint: Checkpoint) -> None:
        self.gpu = gpu
        self.config = checkpoint.config
        self.weights = checkpoint.load(gpu)
        self.embed = gpu.kernel(KERNELS / "embed.json")
        self.remember = gpu.kernel(KERNELS / "remember.json")
        self.append = gpu.kernel(KERNELS / "append.json")

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """The `count` likeliest tokens after the prompt, one after the other."""
        self.start(prompt, count)
        self.step(len(prompt))
        for place in range(len(prompt), len(prompt) + count):
            if place == len(prompt) + 1:
                with self.gpu.record() as decoding:
                    self.step(1)
            elif place > len(prompt):
                decoding.replay()
            yield int(self.tokens[place].numpy())

    def start(self, prompt: Sequence[int], count: int) -> None:
        """Makes room for a text that starts with the prompt and grows by `count` tokens."""
        places, heads = self.config["n_positions"], self.config["n_head"]
        if not prompt or len(prompt) + count > places:
            raise ValueError(
                f"the prompt's {len(prompt)} tokens and {count} more must be 1 to {places} in all"
            )
        # A length that is a multiple of 64 lets every text use the same compiled kernels.
        room = -(-(len(prompt) + count) // 64) * 64
        self.tokens = self.gpu.zeros(room, "i32")
        self.tokens[: len(prompt)] = prompt
        self.length = self.gpu.zeros(1, "i32")
        self.length[0] = len(prompt)
        shape = (2, heads, room, self.config["n_embd"] // heads)
        self.caches = [self.gpu.zeros(shape) for _ in range(self.config["n_layer"])]

    def step(self, count: int) -> None:
        """Reads the last `count` tokens, sets `logits` for the next one, and appends the likeliest."""
        words, places = self.weights["wte.weight"], self.weights["wpe.weight"]
        x = self.embed(tokens=self.tokens, length=self.length, words=words, places=places, count=count)
        for layer, cache in enumerate(self.caches):
            x = self.attend(f"h.{layer}", x, cache)
            hidden = self.linear(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x), epilogue=GELU)
            x = self.linear(f"h.{layer}.mlp.c_proj", hidden, epilogue=ADD_RESIDUAL, residual=x)
        self.logits = self.gpu.matmul(
            a=self.norm("ln_f", x[-1:]), b=self.weights.get("lm_head.weight", words).T
        )[0]
        self.append(logits=self.logits, tokens=self.tokens, length=self.length)

    def attend(self, name: str, x: cubek.Buffer, cache: cubek.Buffer) -> cubek.Buffer:
        count, heads = len(x), self.config["n_head"]
        qkv = self.linear(f"{name}.attn.c_attn", self.norm(f"{name}.ln_1", x)).reshape(count, 3, heads, -1)
        self.remember(new=qkv[:, 1:], length=self.length, cache=cache)
        # Views split the heads and join them again, with no copy.
        joined = self.gpu.zeros(x.shape)
        self.gpu.attention(
            q=qkv[None, :, 0].transpose(0, 2, 1, 3),
            k=cache[:1],
            v=cache[1:],
            lengths=self.length,
            mask=CAUSAL,
            o=joined.reshape(1, count, heads, -1).transpose(0, 2, 1, 3),
        )
        return self.linear(f"{name}.attn.c_proj", joined, epilogue=ADD_RESIDUAL, residual=x)

    def linear(self, name: str, x: cubek.Buffer, **fused: object) -> cubek.Buffer:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        y: cubek.Buffer = self.gpu.matmul(a=x, b=weight, bias=bias, **fused)
        return y

    def norm(self, name: str, x: cubek.Buffer) -> cubek.Buffer:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        y: cubek.Buffer = self.gpu.layer_norm(
            x=x, weight=weight, bias=bias, eps=self.config["layer_norm_epsilon"]
        )
        return y
