"""A Hugging Face tokenizer as a model needs it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .._utils.extras import import_transformers
from .pairs import TextPair
from .words import without_spaces


@dataclass(frozen=True)
class Tokenizer:
    """It cuts texts to `limit` tokens. `Texts` pads them, as `fillers` and `pads_left` say."""

    hugging_face: Any
    limit: int
    pad_token: int
    pads_left: bool

    @property
    def fillers(self) -> dict[str, int]:
        return {"input_ids": self.pad_token, "token_type_ids": self.hugging_face.pad_token_type_id}

    @property
    def has_masks_padded_left(self) -> bool:
        """An array of masks lines up with the output of the user's own tokenizer."""
        return self.hugging_face.padding_side == "left"

    def encode(self, strings: list[str], **options: Any) -> Mapping[str, list[Any]]:
        """The inputs of each text, without padding."""
        texts = [text.texts if isinstance(text, TextPair) else text for text in strings]
        return self.hugging_face(texts, truncation=True, max_length=self.limit, return_attention_mask=True, **options)

    def spans(self, strings: list[str]) -> list[np.ndarray]:
        """For each text, the first character of each token and the one after its last. Special tokens have none."""
        encoded: Any = self.encode(strings, return_offsets_mapping=True)
        found = []
        for row, (text, offsets) in enumerate(zip(strings, encoded["offset_mapping"], strict=True)):
            if isinstance(text, TextPair):
                shifts = (text.extent(side or 0)[0] for side in encoded.sequence_ids(row))
                offsets = [(start + shift, end + shift) for (start, end), shift in zip(offsets, shifts, strict=True)]
            found.append(without_spaces(text, offsets))
        return found

    def ids_of(self, word: str) -> list[int]:
        """The tokens that a word has in the middle of a text."""
        before, whole = self.hugging_face(["a", f"a {word}"], add_special_tokens=False)["input_ids"]
        return whole[len(before) :]

    def decode(self, ids: np.ndarray) -> tuple[list[str], list[np.ndarray]]:
        """Texts for rows of ids, and where their tokens lie, as `spans` gives it."""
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
        return strings, [*map(without_spaces, strings, offsets.tolist(), strict=True)]


def as_hugging_face(tokenizer: Any) -> Any:
    """A fast tokenizer, from itself or from its name."""
    loaded = _load(tokenizer) if isinstance(tokenizer, str) else tokenizer
    if not getattr(loaded, "is_fast", False):
        raise TypeError(f"tokenizer must be a fast Hugging Face tokenizer or its name, but got {tokenizer!r}.")
    return loaded


@lru_cache(maxsize=4)
def _load(name: str) -> Any:
    return import_transformers().AutoTokenizer.from_pretrained(name)
