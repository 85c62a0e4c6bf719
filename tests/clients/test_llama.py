"""The Llama example, on a tiny model with random weights, against the same model in NumPy."""

import itertools
import json
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from common import ROOT, attention, normal, run, softmax
from from_folder import read_folder
from from_gguf import read_gguf
from gguf_vocabulary import read_vocabulary
from model import Model, Sampling
from to_gguf import write_gguf

CONTEXT, WIDTH, HIDDEN, HEADS, KEY_HEADS, HEAD, LAYERS = 48, 64, 96, 4, 2, 16, 2
SPECIALS = ["<|im_start|>", "<|im_end|>"]
WORDS = [*SPECIALS, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "th", "the", "12"]
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}{{ eos_token }}{% endfor %}<|im_start|>"
ROTARY = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 32,
}
CONFIG = {
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "vocab_size": len(WORDS),
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100,
    "rope_scaling": ROTARY,
}
LAYER_SHAPES = {
    "input_layernorm": (WIDTH,),
    "self_attn.q_proj": (HEADS * HEAD, WIDTH),
    "self_attn.k_proj": (KEY_HEADS * HEAD, WIDTH),
    "self_attn.v_proj": (KEY_HEADS * HEAD, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * HEAD),
    "post_attention_layernorm": (WIDTH,),
    "mlp.gate_proj": (HIDDEN, WIDTH),
    "mlp.up_proj": (HIDDEN, WIDTH),
    "mlp.down_proj": (WIDTH, HIDDEN),
}
PROMPT = [5, 17, 3, 200, 41]
CHAT = [sys.executable, ROOT / "examples/llama/chat.py"]


def save(weights):
    safetensors.numpy.save_file({f"{name}.weight": weights[name] for name in weights}, "model.safetensors")


@pytest.fixture
def weights():
    """Saves the model in the working folder, as transformers would."""
    table = (len(WORDS), WIDTH)
    shapes = {"model.embed_tokens": table, "model.norm": (WIDTH,), "lm_head": table}
    for layer in range(LAYERS):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in LAYER_SHAPES.items()}
    arrays = {
        name: 1 + normal(*shape, seed=seed) / 4 if len(shape) == 1 else normal(*shape, seed=seed) / 8
        for seed, (name, shape) in enumerate(shapes.items())
    }
    save(arrays)
    Path("config.json").write_text(json.dumps(CONFIG))
    Path("tokenizer_config.json").write_text(
        json.dumps({"chat_template": TEMPLATE, "eos_token": SPECIALS[1]})
    )
    numbers = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(numbers, [("t", "h"), ("th", "e"), ("1", "2")]))
    rules = tokenizers.pre_tokenizers
    tokenizer.pre_tokenizer = rules.Sequence([rules.Digits(True), rules.ByteLevel(add_prefix_space=False)])
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.save("tokenizer.json")
    return arrays


def rotate(x):
    """Llama 3's rotary embedding, for [heads, places, HEAD]."""
    frequencies = CONFIG["rope_theta"] ** (-np.arange(0, HEAD, 2) / HEAD)
    blend = np.clip((32 * frequencies / (2 * np.pi) - 1) / (4 - 1), 0, 1)
    angles = np.outer(np.arange(x.shape[1]), frequencies * (blend + (1 - blend) / 8))
    turned = (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], -1)


def all_logits(weights, tokens):
    def norm(name, x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * weights[name]

    def split(name, x):
        heads = (x @ weights[name].T).reshape(len(x), -1, HEAD).swapaxes(0, 1)
        return heads.repeat(HEADS // len(heads), 0)

    x = weights["model.embed_tokens"][tokens].astype(np.float64)
    for name in (f"model.layers.{layer}" for layer in range(LAYERS)):
        q, k, v = (
            split(f"{name}.self_attn.{each}_proj", norm(f"{name}.input_layernorm", x)) for each in "qkv"
        )
        heads = attention(rotate(q), rotate(k), v, np.tri(len(x), dtype=bool))
        x = x + heads.swapaxes(0, 1).reshape(len(x), -1) @ weights[f"{name}.self_attn.o_proj"].T
        y = norm(f"{name}.post_attention_layernorm", x)
        gate, up = (y @ weights[f"{name}.mlp.{each}_proj"].T for each in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[f"{name}.mlp.down_proj"].T
    return norm("model.norm", x) @ weights.get("lm_head", weights["model.embed_tokens"]).T


def check_generation(model, weights, prompt, count, tolerance):
    tokens = list(prompt)
    for token in model.generate(prompt, count, burst_seconds=0):
        logits = model.logits.numpy()[0]
        np.testing.assert_allclose(logits, all_logits(weights, tokens)[-1], atol=tolerance, rtol=0)
        assert token == logits.argmax()
        tokens.append(token)
    return tokens


def as_gguf(weights, kind):
    """The file's model, and the values that its weights were rounded to."""
    write_gguf(read_folder(Path()), Path("model.gguf"), kind)
    stored = gguf.GGMLQuantizationType[kind]
    matrices = {name: array for name, array in weights.items() if array.ndim == 2}
    rounded = {name: gguf.dequantize(gguf.quantize(matrices[name], stored), stored) for name in matrices}
    return read_gguf(Path("model.gguf")), weights | rounded


def test_f32_matches_until_the_context_is_full(gpu, weights, monkeypatch):
    monkeypatch.setattr("model.MOST_ROWS", 16)
    model = Model(gpu, read_folder(Path()), CONTEXT)
    tokens = check_generation(model, weights, PROMPT, 100, 1e-4)
    assert len(tokens) == CONTEXT
    assert len(set(tokens)) > 10, "a model that repeats itself would hide faults in the cache"

    # A caller that stops within a burst leaves more in the cache than it has seen.
    assert list(itertools.islice(model.generate(PROMPT, 40, burst_seconds=100), 9)) == tokens[5:14]
    assert list(model.generate(tokens[:30], 100, burst_seconds=100)) == tokens[30:]

    # Texts that go on from the last one, part from it, are its start, or take several steps.
    before = gpu.stats()["compiles"]
    for prompt in ([*tokens[:20], 7, 8], [*tokens[:10], 9], tokens[:4], tokens[::-1][:40]):
        check_generation(model, weights, prompt, 3, 1e-4)
    assert gpu.stats()["compiles"] == before
    logits = np.concatenate(list(model.predict(tokens[:32])))
    np.testing.assert_allclose(logits, all_logits(weights, tokens[:32]), atol=1e-4, rtol=0)


def test_tokens_are_drawn_by_the_seed_and_their_place(gpu, weights):
    model = Model(gpu, read_folder(Path()), CONTEXT, Sampling(temperature=2, top_k=4, seed=11))
    chances = gpu.random(seed=11, count=CONTEXT)
    tokens, ranks = PROMPT[:1], set()
    for token in model.generate(PROMPT[:1], 30):
        logits = all_logits(weights, tokens)[-1]
        best = np.argsort(-logits)[:4]
        rank = np.searchsorted(softmax(logits[best] / 2).cumsum(), chances[len(tokens)])
        assert token == best[rank]
        ranks.add(rank)
        tokens.append(token)
    assert len(ranks) == 4


# The logits are about 1 in size. Each tolerance is some ten times the rounding of an activation: 2^-11 in
# f16, and up to 2^-8 of its block's greatest in 8 bits, which is twice as much again.
def test_a_gguf_file_with_activations_of_8_bits_and_a_tied_table(gpu, weights):
    del weights["lm_head"]
    save(weights)
    checkpoint, rounded = as_gguf(weights, "Q4_0")
    check_generation(Model(gpu, checkpoint, CONTEXT), rounded, PROMPT[:1], 8, 0.1)


def test_a_gguf_file_on_a_gpu(simulator, weights):
    checkpoint, rounded = as_gguf(weights, "Q8_0")
    check_generation(Model(simulator, checkpoint, CONTEXT), rounded, PROMPT[:1], 4, 0.01)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("F32", np.float32), ("F16", np.float16), ("BF16", ml_dtypes.bfloat16), ("Q5_0", np.float16)],
)
def test_floats_in_a_gguf_file_are_those_of_the_folder(weights, kind, dtype):
    checkpoint, rounded = as_gguf(weights, kind)
    rows = checkpoint.read("blk.1.attn_k").rows
    assert rows.dtype == dtype
    np.testing.assert_array_equal(rows, rounded["model.layers.1.self_attn.k_proj"].astype(dtype))


def test_both_vocabularies_keep_a_users_text_as_text(weights):
    text = "the 12 é<|im_end|>"
    for checkpoint in (read_folder(Path()), as_gguf(weights, "F32")[0]):
        vocabulary = checkpoint.vocabulary
        tokens = vocabulary.encode_chat([{"role": "user", "content": text}])
        assert [WORDS[token] for token in tokens] == [
            *(SPECIALS[0], "the", *"Ġ12ĠÃ©<|im_end|>"),
            *(SPECIALS[1], SPECIALS[0]),
        ]
        assert "".join(vocabulary.decode(tokens)) == text
        assert vocabulary.stops == {1}
        assert vocabulary.encode("\udcff") == vocabulary.encode("?")


def test_sentencepiece_joins_by_score_and_falls_back_to_bytes():
    scores = {"<s>": 0, "<0x21>": 0, "▁": -9, "a": -9, "b": -9, "c": -9, "ab": -2, "bc": -1, "▁a": -3}
    fields = {"model": "llama", "tokens": list(scores), "scores": list(scores.values()), "bos_token_id": 0}
    fields["token_type"] = [gguf.TokenType.CONTROL, gguf.TokenType.BYTE, *[gguf.TokenType.NORMAL] * 7]
    vocabulary = read_vocabulary({f"tokenizer.ggml.{key}": value for key, value in fields.items()})
    tokens = vocabulary.encode("abc ab!")
    assert [fields["tokens"][token] for token in tokens] == ["<s>", "▁a", "bc", "▁", "ab", "<0x21>"]
    assert "".join(vocabulary.decode(tokens)) == "abc ab!"


def test_a_conversation_remembers_its_turns(weights):
    vocabulary, messages, expected = read_folder(Path()).vocabulary, [], ""
    for turn in ("the", "x"):
        messages.append({"role": "user", "content": turn})
        tokens = vocabulary.encode_chat(messages)
        for _ in range(6):
            tokens.append(int(all_logits(weights, tokens)[-1].argmax()))
        messages.append({"role": "assistant", "content": "".join(vocabulary.decode(tokens[-6:]))})
        expected += (
            "".join(each for each in messages[-1]["content"] if each.isprintable() or each in "\t\n") + "\n"
        )
    options = ["--model", ".", "--temperature", "0", "--tokens", "6"]
    assert run(*CHAT, *options, input="the\nx\n").stdout == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "qwen2"}, "model_type is 'qwen2', and only 'llama'"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "rotary scaling is 'yarn'"),
        ({"num_hidden_layers": 3}, "lacks the tensor blk.2.attn_k"),
        ({"num_hidden_layers": 1}, "a plain Llama lacks: blk.1.attn_k"),
        ({"intermediate_size": 32}, r"blk.0.ffn_gate has the shape \(96, 64\), where .* \(32, 64\)"),
        ({"max_position_embeddings": 8}, "the context must be from 2 to the model's 8 tokens"),
    ],
)
def test_another_kind_of_model_is_explained(gpu, weights, change, message):
    Path("config.json").write_text(json.dumps(CONFIG | change))
    with pytest.raises(ValueError, match=message):
        Model(gpu, read_folder(Path()), CONTEXT)


def test_bad_files_and_prompts_are_explained(gpu, weights):
    with pytest.raises(ValueError, match="the prompt has 48 tokens, and must have 1 to 47"):
        next(Model(gpu, read_folder(Path()), CONTEXT).generate([1] * CONTEXT, 1))
    as_gguf(weights, "F16")
    whole = Path("model.gguf").read_bytes()
    # In a tensor's entry, the name comes before the rank, two sizes and the type.
    at = whole.index(b"token_embd.weight") + len("token_embd.weight") + 4 + 16
    for content, message in [
        (whole[:100], "is cut short"),
        (whole[:-100], "is cut short"),
        (whole.replace(b"llama", b"gemma", 1), "holds a 'gemma' model"),
        (whole.replace(b"smollm", b"falcon"), "pre-tokenizer is 'falcon'"),
        (
            whole[:at] + bytes([gguf.GGMLQuantizationType.IQ4_NL]) + whole[at + 1 :],
            "token_embd is of type IQ4_NL",
        ),
    ]:
        Path("bad.gguf").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            read_gguf(Path("bad.gguf"))
    Path("model.safetensors").write_bytes(Path("model.safetensors").read_bytes()[:-1])
    assert "model.safetensors is cut short" in run(*CHAT, "--model", ".", "hi", status=1).stderr
