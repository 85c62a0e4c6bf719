"""Llama on cubekd. The tokens, their count and the cache of keys and values all stay on the device, and the
next token is drawn there. So a step has no input: it is recorded once, and then replayed."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cubek
import numpy as np
from checkpoint import Checkpoint
from matrices import Matrix, put_matrix
from numpy.typing import NDArray

KERNELS = Path(__file__).parent / "kernels"
MOST_ROWS = 256  # tokens of a prompt that are read at once
ROWS_GRAIN = 16

# Recipes fuse these into the library's kernels.
ADD_RESIDUAL = "x + residual[m, n]"
GATE = "x * silu(gate[m, n])"
CAUSAL = "j <= i + lengths[b] - I"


@dataclasses.dataclass(frozen=True)
class Sampling:
    """As in the library's `sample`. The default takes the likeliest token."""

    temperature: float = 0.0
    top_k: int = 40
    top_p: float = 1.0
    seed: int = 0


@dataclasses.dataclass(frozen=True)
class Layer:
    attention_norm: cubek.Buffer
    project: Matrix  # queries, keys and values at once
    mix: Matrix
    perceptron_norm: cubek.Buffer
    gate: Matrix
    up: Matrix
    down: Matrix
    keys: cubek.Buffer
    values: cubek.Buffer


class Model:
    def __init__(
        self,
        gpu: cubek.Connection,
        checkpoint: Checkpoint,
        context: int,
        sampling: Sampling | None = None,
        *,
        activations: str = "auto",
    ) -> None:
        """`context` is the most tokens in a text. `activations` is as in `quantized_matmul`, or auto."""
        self.gpu = gpu
        self.config = config = checkpoint.config
        if not 1 < context <= config.context:
            raise ValueError(f"the context must be from 2 to the model's {config.context} tokens")
        self.context = context
        self.sampling = sampling or Sampling()
        self.kernels = {path.stem: gpu.kernel(path) for path in KERNELS.glob("*.json")}
        self.activations = activations
        self.frequencies = gpu.put(config.frequencies())
        self.layers = [self._put_layer(checkpoint, f"blk.{number}") for number in range(config.layers)]
        self.table = self._put_matrix(checkpoint, "token_embd")
        self.output = self._put_matrix(checkpoint, "output") if "output" in checkpoint.readers else self.table
        self.output_norm = gpu.put(checkpoint.read("output_norm").rows.astype(np.float32))

        self.tokens = gpu.zeros(context, "i32")
        self.length = gpu.zeros(1, "i32")
        self.logits = gpu.zeros((1, config.words))
        self._cached: list[int] = []  # the tokens whose keys and values are in the cache
        self.step_seconds = math.inf  # the device's time for a token, in the last burst
        self._rooms: dict[tuple[str, str], cubek.Buffer] = {}
        self.steps: dict[int, cubek.Recording] = {}  # by the number of tokens that each reads

    def _put_matrix(self, checkpoint: Checkpoint, *names: str) -> Matrix:
        return put_matrix(self.gpu, [checkpoint.read(name) for name in names], self.activations)

    def _put_layer(self, checkpoint: Checkpoint, prefix: str) -> Layer:
        def matrix(*names: str) -> Matrix:
            return self._put_matrix(checkpoint, *(f"{prefix}.{name}" for name in names))

        def vector(name: str) -> cubek.Buffer:
            return self.gpu.put(checkpoint.read(f"{prefix}.{name}").rows.astype(np.float32))

        mix = matrix("attn_output")
        cache_shape = (self.config.key_heads, self.context, self.config.head_width)
        return Layer(
            attention_norm=vector("attn_norm"),
            project=matrix("attn_q", "attn_k", "attn_v"),
            mix=mix,
            perceptron_norm=vector("ffn_norm"),
            gate=matrix("ffn_gate"),
            up=matrix("ffn_up"),
            down=matrix("ffn_down"),
            keys=self.gpu.zeros(cache_shape, mix.takes),
            values=self.gpu.zeros(cache_shape, mix.takes),
        )

    def generate(self, prompt: Sequence[int], count: int, burst_seconds: float = 0.05) -> Iterator[int]:
        """Up to `count` tokens after the prompt, and fewer once the context is full.

        What the prompt's start shares with the last text, as a conversation's does, is not read again.
        Tokens come in bursts, as a request costs a twentieth of a small model's step. `logits` are those of
        a burst's last token.
        """
        if not 0 < len(prompt) < self.context:
            raise ValueError(f"the prompt has {len(prompt)} tokens, and must have 1 to {self.context - 1}")
        most = min(len(self._cached), len(prompt) - 1)
        known = next((place for place in range(most) if self._cached[place] != prompt[place]), most)
        for rows in self._read(prompt, known):
            # Rounding up takes in tokens that were read before, or places before the text, where a store does
            # nothing. Either is harmless, and a few recordings then serve every length.
            tokens = self._run(-(-rows // ROWS_GRAIN) * ROWS_GRAIN if rows > 1 else 1)
        left = min(count, self.context - len(prompt))
        while left > 0:
            yield from tokens
            left -= len(tokens)
            if left > 0:
                self._cached.append(tokens[-1])
                tokens = self._run(1, min(left, max(1, int(burst_seconds / self.step_seconds))))

    def predict(self, text: Sequence[int]) -> Iterator[NDArray[np.float32]]:
        """The logits after each token of a text, a stretch of rows at a time."""
        if len(text) > self.context:
            raise ValueError(f"the text has {len(text)} tokens, and may have {self.context}")
        for rows in self._read(text, 0):
            logits = self._room("logits", rows, self.config.words)
            x = self._transform(rows, wanted=rows)
            self.output.multiply(self._norm(x, self.output_norm, self.output.takes), logits)
            self.gpu.sync()
            yield logits.numpy()

    def forget(self) -> None:
        """Makes the next prompt be read from its start."""
        self._cached = []

    def _read(self, text: Sequence[int], known: int) -> Iterator[int]:
        """Lengthens the device's text by stretches, and gives their sizes for the caller to transform."""
        for start in range(known, len(text), MOST_ROWS):
            end = min(start + MOST_ROWS, len(text))
            self.tokens[start:end] = text[start:end]
            self.length[0] = end
            self._cached = list(text[:end])
            yield end - start

    def _run(self, rows: int, count: int = 1) -> list[int]:
        """Runs a step that reads the text's last `rows` tokens and appends one, `count` times over."""
        if rows not in self.steps:
            with self.gpu.record() as recording:
                self._pick(self._transform(rows, wanted=1))
            self.steps[rows] = recording
            return [int(self.tokens[len(self._cached)].numpy())]
        # The daemon keeps the order of requests, so the replays and the fetch need only one wait.
        replays = self.steps[rows].submit(count, timed=True)
        tokens: list[int] = self.tokens[len(self._cached) :][:count].numpy().tolist()
        seconds = replays.result()
        if rows == 1 and seconds:
            self.step_seconds = seconds / count
        self._cached += tokens[:-1]
        return tokens

    def _room(self, name: str, rows: int, width: int, dtype: str = "f32") -> cubek.Buffer:
        """All the layers use the same few buffers, which therefore stay in the device's caches."""
        if (name, dtype) not in self._rooms:
            self._rooms[name, dtype] = self.gpu.zeros((MOST_ROWS, width), dtype)
        return self._rooms[name, dtype][:rows]

    def _transform(self, rows: int, wanted: int) -> cubek.Buffer:
        """Takes the text's last `rows` tokens through the layers, and gives the last `wanted` results."""
        x, y = (self._room(name, rows, self.config.width) for name in "xy")
        self.table.look_up(
            functools.partial(self.kernels["embed"], tokens=self.tokens, length=self.length, count=rows), x
        )
        for layer in self.layers:
            queries = self._project(layer, x)
            if layer is self.layers[-1]:
                queries, x, y = queries[-wanted:], x[-wanted:], y[-wanted:]
            layer.mix.multiply(self._attend(layer, queries), y, epilogue=ADD_RESIDUAL, residual=x)
            self._perceive(layer, y, x)
        return x

    def _project(self, layer: Layer, x: cubek.Buffer) -> cubek.Buffer:
        """Gives the queries, and puts the keys and values in the cache."""
        rows, heads, width = len(x), self.config.heads, self.config.head_width
        projected = self._room("projected", rows, (heads + 2 * self.config.key_heads) * width)
        queries = self._room("queries", rows, heads * width, layer.keys.dtype).reshape(rows, heads, width)
        layer.project.multiply(self._norm(x, layer.attention_norm, layer.project.takes), projected)
        self.kernels["rotate"].submit(
            projected=projected.reshape(rows, -1, width),
            frequencies=self.frequencies,
            length=self.length,
            queries=queries,
            keys=layer.keys,
            values=layer.values,
        )
        return queries

    def _attend(self, layer: Layer, queries: cubek.Buffer) -> cubek.Buffer:
        rows, heads, width = queries.shape
        joined = self._room("joined", rows, heads * width, queries.dtype)
        # Views split the heads and join them again, with no copy. A single query sees every key.
        self.gpu.attention.submit(
            q=queries[None].transpose(0, 2, 1, 3),
            k=layer.keys[None],
            v=layer.values[None],
            lengths=self.length,
            mask=CAUSAL if rows > 1 else None,
            o=joined.reshape(1, rows, heads, width).transpose(0, 2, 1, 3),
        )
        return joined

    def _perceive(self, layer: Layer, x: cubek.Buffer, into: cubek.Buffer) -> None:
        gate = self._room("gate", len(x), self.config.hidden_width)
        hidden = self._room("hidden", len(x), self.config.hidden_width, layer.down.takes)
        normal = self._norm(x, layer.perceptron_norm, layer.gate.takes)
        layer.gate.multiply(normal, gate)
        if layer.up.takes != layer.gate.takes:
            normal = self._norm(x, layer.perceptron_norm, layer.up.takes)
        layer.up.multiply(normal, hidden, epilogue=GATE, gate=gate)
        layer.down.multiply(hidden, into, epilogue=ADD_RESIDUAL, residual=x)

    def _norm(self, x: cubek.Buffer, weight: cubek.Buffer, dtype: str) -> cubek.Buffer:
        y = self._room("normal", len(x), self.config.width, dtype)
        self.kernels["norm"].submit(x=x, weight=weight, epsilon=self.config.epsilon, y=y)
        return y

    def _pick(self, x: cubek.Buffer) -> None:
        """Sets `logits` from the last token's row, and appends a token drawn by them."""
        self.output.multiply(self._norm(x, self.output_norm, self.output.takes), self.logits)
        sampling = self.sampling
        token = self.gpu.sample(
            logits=self.logits,
            chance=self.kernels["draw"](length=self.length, seed=sampling.seed),
            temperature=sampling.temperature,
            top_k=sampling.top_k,
            top_p=sampling.top_p,
        )
        self.kernels["append"].submit(token=token, tokens=self.tokens, length=self.length)
