"""The GPT-2 example, on a tiny model with random weights, against the same model in NumPy."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from checkpoint import Checkpoint
from common import ROOT, attention, normal, run
from model import Model

WORDS, PLACES, WIDTH, HEADS, LAYERS = 96, 64, 32, 2, 2
PROMPT = [5, 17, 3]
GENERATE = [sys.executable, ROOT / "examples/gpt2/generate.py", "--model", "."]


@pytest.fixture
def weights():
    """Saves the model in the working folder, as transformers would."""
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (PLACES, WIDTH)}
    layers = {"ln_f": (WIDTH,)}
    for layer in range(LAYERS):
        layers |= {f"h.{layer}.ln_1": (WIDTH,), f"h.{layer}.ln_2": (WIDTH,)}
        layers |= {f"h.{layer}.attn.c_attn": (WIDTH, 3 * WIDTH), f"h.{layer}.attn.c_proj": (WIDTH, WIDTH)}
        layers |= {f"h.{layer}.mlp.c_fc": (WIDTH, 4 * WIDTH), f"h.{layer}.mlp.c_proj": (4 * WIDTH, WIDTH)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    arrays = {name: normal(*shape, seed=seed) / 2 for seed, (name, shape) in enumerate(shapes.items())}
    arrays["wpe.weight"] *= 30  # so that the likeliest token changes from place to place
    safetensors.numpy.save_file({f"transformer.{name}": arrays[name] for name in arrays}, "model.safetensors")
    config = {"n_positions": PLACES, "n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS}
    Path("config.json").write_text(json.dumps(config | {"layer_norm_epsilon": 1e-5}))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{word}": word for word in range(WORDS)}))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save("tokenizer.json")
    return {name: array.astype(np.float64) for name, array in arrays.items()}


def next_logits(weights, tokens):
    def norm(name, x):
        scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    count = len(tokens)
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:count]
    for name in (f"h.{layer}" for layer in range(LAYERS)):
        qkv = linear(f"{name}.attn.c_attn", norm(f"{name}.ln_1", x)).reshape(count, 3, HEADS, -1)
        heads = attention(*qkv.transpose(1, 2, 0, 3), np.tri(count, dtype=bool))
        x = x + linear(f"{name}.attn.c_proj", heads.swapaxes(0, 1).reshape(count, WIDTH))
        hidden = linear(f"{name}.mlp.c_fc", norm(f"{name}.ln_2", x))
        gelu = hidden / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (hidden + 0.044715 * hidden**3)))
        x = x + linear(f"{name}.mlp.c_proj", gelu)
    return weights["wte.weight"] @ norm("ln_f", x[-1])


def test_logits_and_tokens_match_and_decoding_compiles_nothing(gpu, weights):
    model = Model(gpu, Checkpoint(Path()))
    tokens, compiles = list(PROMPT), []
    for token in model.generate(PROMPT, 50):
        expected = next_logits(weights, tokens)
        np.testing.assert_allclose(model.logits.numpy(), expected, atol=1e-3)
        assert token == expected.argmax()
        tokens.append(token)
        compiles.append(gpu.stats()["compiles"])
    assert len(set(tokens)) > 10, "a model that repeats itself would hide faults in the KV cache"
    assert compiles[-1] == compiles[1]

    text = run(*GENERATE, "w5 w17 w3").stdout
    assert text.split() == [f"w{token}" for token in tokens]
    assert len(gpu.buffers()) == len(weights), "the second process shares the first one's weights"
    run(*GENERATE, "--unload")
    assert gpu.buffers() == {}


@pytest.mark.usefixtures("weights")
def test_bad_requests_are_explained():
    assert "must be 1 to 64 in all" in run(*GENERATE, "w1", "--tokens", "64", status=1).stderr
    run(*GENERATE, "--unload")
    path = Path("model.safetensors")
    path.write_bytes(path.read_bytes()[:100])
    assert "model.safetensors is cut short" in run(*GENERATE, "w1", status=1).stderr
