"""Strings as X. Their tokens are kept end to end, and are padded one batch at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch

from .pairs import TextPair
from .sources import Chunk
from .tokenizer import Tokenizer
from .words import words_of

_AT_ONCE = 2048  # texts, since a tokenizer's own output takes a hundred times the memory of its ids


class Texts:
    """Masks of these rows have a text's first token in their first column. `padded` lines them up with a batch."""

    def __init__(self, X: Any, tokenizer: Tokenizer | None) -> None:
        if tokenizer is None:
            raise ValueError("X holds strings. Give the estimator tokenizer=, or encode them as numbers.")
        if isinstance(X, str):
            raise ValueError("X is one string. Pass a list of texts: [text].")
        self.strings, self.tokenizer = list(np.asarray(X, object).flat), tokenizer
        for row, text in enumerate(self.strings):
            if not isinstance(text, str):
                raise ValueError(f"Row {row} of X is {text!r}, not a string. Drop it, or give it an empty text.")
        lengths: list[int] = []
        parts = defaultdict(list)
        for start in range(0, len(self), _AT_ONCE):
            encoded = tokenizer.encode(self.strings[start : start + _AT_ONCE])
            lengths += map(len, encoded["input_ids"])
            for key, rows in encoded.items():
                parts[key].append(np.fromiter(chain.from_iterable(rows), np.int32))
        self.tokens = {key: np.concatenate(arrays) for key, arrays in parts.items()}
        self.lengths = np.array(lengths)
        self.starts = self.lengths.cumsum() - self.lengths
        self.width = max(1, *lengths)

    def __len__(self) -> int:
        return len(self.strings)

    @property
    def are_pairs(self) -> bool:
        return isinstance(self.strings[0], TextPair)

    def read(self, index: np.ndarray) -> Chunk:
        present = self._present(index)
        places = (self.starts[index, None] + present.cumsum(1) - 1)[present]
        inputs, fillers = {}, self.tokenizer.fillers
        for key, values in self.tokens.items():
            padded = np.full(present.shape, fillers.get(key, 0), np.int64)
            padded[present] = values[places]
            inputs[key] = torch.from_numpy(padded)
        return Chunk(inputs, None, {})

    def padded(self, masks: np.ndarray, index: np.ndarray) -> np.ndarray:
        """The masks of some rows, laid out as `read` lays out their tokens."""
        present = self._present(index)
        masks = masks[:, : present.shape[1]]
        return _moved(masks, present[:, ::-1], present) if self.tokenizer.pads_left else masks

    def from_tokenizer_layout(self, masks: np.ndarray) -> np.ndarray:
        """A user's array of masks, which is padded as their tokenizer pads."""
        if not self.tokenizer.has_masks_padded_left or masks.shape[1:] != (self.width,):
            return masks
        present = np.arange(self.width) < self.lengths[:, None]
        return _moved(np.broadcast_to(masks, present.shape), present[:, ::-1], present)

    def spans(self, rows: Sequence[int] | np.ndarray) -> Iterator[np.ndarray]:
        """Where each token of these rows lies in its text."""
        for start in range(0, len(rows), _AT_ONCE):
            yield from self.tokenizer.spans([self.strings[row] for row in rows[start : start + _AT_ONCE]])

    def by_word(self, maps: Sequence[np.ndarray], rows: np.ndarray) -> list[pd.Series]:
        """The maps of some rows, with or without their padding, summed over the tokens of each word."""
        explained = []
        for row, spans, scores in zip(rows, self.spans(rows), maps, strict=True):
            words, numbers = words_of(self.strings[row], spans)
            first = len(scores) - len(spans) if self.tokenizer.pads_left else 0
            sums = np.bincount(numbers + 1, scores[first : first + len(spans)], len(words) + 1)[1:]
            explained.append(pd.Series(sums, pd.Index(words, name="word")))
        return explained

    def _present(self, index: np.ndarray) -> np.ndarray:
        lengths = self.lengths[index]
        present = np.arange(lengths.max(initial=1)) < lengths[:, None]
        return present[:, ::-1] if self.tokenizer.pads_left else present


def _moved(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    moved = np.zeros(values.shape, values.dtype)
    moved[target] = values[source]
    return moved
