"""Makes a tokenizer from the lists in a GGUF file."""

from __future__ import annotations

from typing import Any

from gguf import TokenType
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from vocabulary import Vocabulary

_SPACE = "\u2581"  # as SentencePiece spells it
_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# A file does not hold its rule for cutting a text into words, but only the rule's name.
_WORD_RULES: dict[str, list[Any]] = {
    "gpt-2": [pre_tokenizers.ByteLevel(add_prefix_space=False)],
    "smollm": [
        pre_tokenizers.Digits(individual_digits=True),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
    ],
    "llama-bpe": [
        pre_tokenizers.Split(Regex(_LLAMA_3_WORDS), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ],
}

# Files often list only one of the tokens that end a reply.
_ENDS_OF_TURNS = ("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>")


def read_vocabulary(fields: dict[str, Any]) -> Vocabulary:
    words = fields["tokenizer.ggml.tokens"]
    numbers = {word: number for number, word in enumerate(words)}
    kind = fields["tokenizer.ggml.model"]
    if kind not in ("gpt2", "llama"):
        raise ValueError(f"the model's tokenizer is {kind!r}, and only 'gpt2' and 'llama' are supported")
    tokenizer = _of_bytes(fields, numbers) if kind == "gpt2" else _of_pieces(fields, numbers)
    tokenizer.add_tokens(
        [
            AddedToken(word, special=role != TokenType.USER_DEFINED, normalized=False)
            for word, role in zip(words, fields["tokenizer.ggml.token_type"])
            if role in (TokenType.CONTROL, TokenType.UNKNOWN, TokenType.USER_DEFINED)
        ]
    )
    first, last, end_of_turn = (
        fields.get(f"tokenizer.ggml.{name}_token_id") for name in ("bos", "eos", "eot")
    )
    usually_starts = kind == "llama" or fields["tokenizer.ggml.pre"] == "llama-bpe"
    if first is not None and fields.get("tokenizer.ggml.add_bos_token", usually_starts):
        tokenizer.post_processor = processors.TemplateProcessing(
            "start $A", special_tokens=[("start", first)]
        )
    stops = [last, end_of_turn, *map(numbers.get, _ENDS_OF_TURNS)]
    template = fields.get("tokenizer.chat_template")
    return Vocabulary(tokenizer, template, first, last, [token for token in stops if token is not None])


def _of_bytes(fields: dict[str, Any], numbers: dict[str, int]) -> Tokenizer:
    rule = fields["tokenizer.ggml.pre"]
    if rule not in _WORD_RULES:
        raise ValueError(
            f"the model's pre-tokenizer is {rule!r}, and only {', '.join(_WORD_RULES)} are supported"
        )
    merges = [merge.partition(" ")[::2] for merge in fields["tokenizer.ggml.merges"]]
    tokenizer = Tokenizer(models.BPE(numbers, merges, ignore_merges=rule == "llama-bpe"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(_WORD_RULES[rule])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _of_pieces(fields: dict[str, Any], numbers: dict[str, int]) -> Tokenizer:
    """SentencePiece joins the neighbours that make the word of the highest score, which gives the merges."""
    scores = fields["tokenizer.ggml.scores"]
    merges = [
        (word[:cut], word[cut:])
        for word in sorted(numbers, key=lambda word: -scores[numbers[word]])
        for cut in range(1, len(word))
        if word[:cut] in numbers and word[cut:] in numbers
    ]
    tokenizer = Tokenizer(models.BPE(numbers, merges, byte_fallback=True))
    prefix = " " if fields.get("tokenizer.ggml.add_space_prefix", True) else ""
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend(prefix), normalizers.Replace(" ", _SPACE)]
    )
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=len(prefix))])
    return tokenizer
