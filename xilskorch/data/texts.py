"""Strings as X: their tokens, and where in the text each token lies."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from .._utils.extras import import_transformers
from .sources import Arrays

_NO_LIMIT = 10**6  # a tokenizer without a limit reports a huge one


class Tokenizer:
    """A Hugging Face tokenizer, or its name, that cuts texts to the length that `module` takes."""

    def __init__(self, tokenizer: Any, module: nn.Module | None = None) -> None:
        self.hugging_face = _load(tokenizer) if isinstance(tokenizer, str) else tokenizer
        if not getattr(self.hugging_face, "is_fast", False):
            raise TypeError(f"tokenizer must be a fast Hugging Face tokenizer or its name, but got {tokenizer!r}.")
        configs = (getattr(part, "config", None) for part in (module.modules() if module else ()))
        limits = [getattr(config, "max_position_embeddings", None) for config in configs]
        self.limit = min(
            limit for limit in (*limits, self.hugging_face.model_max_length, _NO_LIMIT) if limit and limit > 0
        )

    def __call__(self, strings: list[str], **options: Any) -> Any:
        options |= {"padding": True, "padding_side": "right", "truncation": True, "max_length": self.limit}
        return self.hugging_face(strings, return_attention_mask=True, **options)

    def ids_of(self, word: str) -> list[int]:
        """The tokens that a word has in the middle of a text."""
        return self.hugging_face(f" {word}", add_special_tokens=False)["input_ids"]

    def decode(self, ids: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Texts for rows of ids, and each token's offsets `(N, T, 2)` in them."""
        from tokenizers.decoders import DecodeStream

        strings, offsets = [], np.zeros((*ids.shape, 2), np.int32)
        special = set(self.hugging_face.all_special_ids) - {self.hugging_face.unk_token_id}
        for row, row_offsets in zip(ids.tolist(), offsets, strict=True):
            stream, text, waiting = DecodeStream(skip_special_tokens=False), "", []
            for position in (position for position, token in enumerate(row) if token not in special):
                waiting.append(position)  # one character may take several tokens
                piece = stream.step(self.hugging_face.backend_tokenizer, row[position])
                if piece:
                    row_offsets[waiting], text, waiting = (len(text), len(text + piece)), text + piece, []
            strings.append(text)
        return strings, offsets


class Texts(Arrays):
    """Strings, tokenized at once and padded on the right."""

    def __init__(self, X: Any, tokenizer: Tokenizer | None) -> None:
        if tokenizer is None:
            raise ValueError("X holds strings. Give the estimator tokenizer=, or encode them as numbers.")
        if isinstance(X, str):
            raise ValueError("X is one string. Pass a list of texts: [text].")
        self.strings, self.tokenizer = list(np.asarray(X, object).flat), tokenizer
        for row, text in enumerate(self.strings):
            if not isinstance(text, str):
                raise ValueError(f"Row {row} of X is {text!r}, not a string. Drop it, or give it an empty text.")
        super().__init__({key: np.array(values, np.int32) for key, values in tokenizer(self.strings).items()})

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each token's first character and the one after its last, `(N, T, 2)`. Special tokens have none."""
        return np.array(self.tokenizer(self.strings, return_offsets_mapping=True)["offset_mapping"], np.int32)

    def by_word(self, maps: Sequence[np.ndarray], rows: np.ndarray) -> list[pd.Series]:
        """The maps of some rows, summed over the tokens of each word."""
        explained, strings = [], [self.strings[row] for row in rows]
        for text, encoding, scores in zip(strings, self.tokenizer(strings).encodings, maps, strict=True):
            numbers = np.array([-1 if number is None else number for number in encoding.word_ids[: len(scores)]])
            words = np.unique(numbers[numbers >= 0])
            index = pd.Index([text[slice(*encoding.word_to_chars(word))].strip() for word in words], name="word")
            explained.append(pd.Series(np.bincount(numbers + 1, scores)[words + 1], index))
        return explained


@lru_cache(maxsize=4)
def _load(name: str) -> Any:
    return import_transformers().AutoTokenizer.from_pretrained(name)
