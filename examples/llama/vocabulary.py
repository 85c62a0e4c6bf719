"""Between text and tokens: a model's tokenizer and its chat template."""

from __future__ import annotations

import datetime
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NoReturn

import jinja2.sandbox
from tokenizers import Tokenizer, normalizers
from tokenizers.decoders import DecodeStream

# Unicode sets this character aside for a program's own use.
_SEPARATOR = "\ufdd0"


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class Vocabulary:
    """`first` and `last` are the model's tokens for a text's start and end. Any of `stops` ends a reply."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        template: str | None,
        first: int | None,
        last: int | None,
        stops: Collection[int],
    ) -> None:
        self.tokenizer = tokenizer
        self.template = template
        self.first = first
        self.last = last
        self.stops = frozenset(stops)
        added = tokenizer.get_added_tokens_decoder().values()
        self._specials = [token.content for token in added if token.special]
        steps = [normalizers.Replace(_SEPARATOR, ""), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])

    def encode(self, text: str) -> list[int]:
        """A plain text, with the start token if the model expects one."""
        return list(self.tokenizer.encode(self._defuse(text)).ids)

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """The conversation so far, up to where the model is to speak."""
        if self.template is None:
            raise ValueError("the model has no chat template; --plain continues a text without one")
        # The template comes with the model, so it is trusted no more than a download.
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = json.dumps
        try:
            text = sandbox.from_string(self.template).render(
                messages=[{**message, "content": self._defuse(message["content"])} for message in messages],
                add_generation_prompt=True,
                bos_token=self._spell(self.first),
                eos_token=self._spell(self.last),
                raise_exception=_refuse,
                strftime_now=datetime.datetime.now().strftime,
            )
        except jinja2.TemplateError as error:
            raise ValueError(f"the model's chat template failed: {error}") from None
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Iterable[int]) -> Iterator[str]:
        """Pieces of text as their tokens come. A character that spans tokens waits until it is whole."""
        stream = DecodeStream(skip_special_tokens=True)
        for token in tokens:
            yield stream.step(self.tokenizer, token) or ""

    def _spell(self, token: int | None) -> str:
        return "" if token is None else str(self.tokenizer.id_to_token(token))

    def _defuse(self, text: str) -> str:
        """Keeps a user's `<|im_end|>` as text. Special tokens are found before the separator is dropped."""
        text = text.encode(errors="replace").decode()  # bytes that were not UTF-8
        for special in self._specials:
            text = text.replace(special, special[0] + _SEPARATOR + special[1:])
        return text
