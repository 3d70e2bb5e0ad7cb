"""A table of texts, with their labels."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from .._utils.strict import BadKey, blaming
from ..data.pairs import USUAL_PAIRS, TextPair
from ..data.split import Split
from ..data.text_masks import Spans, Words
from ..data.words import Span
from .keys import key_of
from .marks.exports import chosen, read_text_export
from .preprocessing import TextSteps, needed_columns, row_names, texts_in
from .source import AsList
from .tables.cells import Column
from .tables.table import Table
from .tabular_source import TabularSource
from .text import with_plain_line_ends

_TEXTS = "text", "sentence"


class TextFile(TabularSource):
    paths = "texts", "masks"

    texts: str
    text: Column | Annotated[list[Column], Field(min_length=2, max_length=2)] | None = None
    irrelevant: Annotated[list[str], AsList] = []
    relevant: Annotated[list[str], AsList] = []
    swap: bool = False
    only: Literal["first", "second"] | None = None
    masks: str | None = None
    marks: Literal["irrelevant", "relevant"] = "irrelevant"
    categories: Annotated[list[str], AsList] = []

    def rows(self, like: Split | None = None, steps: Any = None) -> Split:
        if self.swap and not self.irrelevant:
            raise BadKey("swap", "It exchanges the words of irrelevant for each other. List them there.")
        stated = self.text if isinstance(self.text, list) else [] if self.text is None else [self.text]
        table, known = self._opened(*stated, *_TEXTS, *chain.from_iterable(USUAL_PAIRS))
        with blaming("text"):
            earlier = like.preprocessing if like else vars(steps) if steps else None
            columns = [*map(table.column, stated)] or _text_columns(table, earlier)
        group_column, groups = self.groups_of(table)
        X, y = texts_in(table, columns), self.labels_of(table, [*columns, known["id"], group_column])[1]
        known |= dict(zip(("text", "second"), [*columns, None], strict=False))
        marks: dict[str, Any] = {
            key: self._words(key, X, is_test=like is not None) for key in ("irrelevant", "relevant")
        }
        if self.masks:
            with blaming("masks"):
                marks[self.marks] = self._spans(Path(self.masks), X, marks[self.marks], like)
        names = np.array(row_names(table, known["id"]), object)
        return Split(X, y, marks["irrelevant"], marks["relevant"], names, groups, preprocessing=known)

    def keys(self, rows: Split) -> np.ndarray:
        return np.array([key_of(text.encode()) for text in rows.X], object)

    def copies(self, test: Split, train: Split) -> np.ndarray:
        seen = {*train.X}
        return np.array([text in seen for text in test.X], bool)

    def fit(self, train: Split) -> TextSteps:
        return TextSteps(**train.preprocessing)

    def _words(self, key: str, texts: np.ndarray, is_test: bool) -> Words | None:
        words = getattr(self, key)
        with blaming(key):
            rule = Words(words, swap=self.swap and key == "irrelevant", only=self.only) if words else None
        for word in () if is_test else words:
            with blaming("only"):
                spans = Words(word, only=self.only).spans([*texts])
            if not any(spans):
                raise BadKey(key, f"No text has the word {word!r}. Check its spelling.")
        return rule

    def _spans(self, path: Path, texts: np.ndarray, words: Words | None, like: Split | None) -> Spans | Words | None:
        """The spans of a Label Studio export, together with the words. A task belongs to each row with its text."""
        if words and words.swap:
            raise ValueError("Spans cannot be joined with words that swap. Leave out swap, or add them to the words.")
        by_text: dict[str, list[Span]] = defaultdict(list)
        for mark in chosen(read_text_export(path), self.categories):
            text = with_plain_line_ends(mark.text).strip()
            start, end = (
                min(len(with_plain_line_ends(mark.text[:place]).lstrip()), len(text))
                for place in (mark.start, mark.end)
            )
            by_text[text] += [(start, end)] if start < end else []
        found = by_text.keys() & _single_texts(texts)
        if not found and like is None:
            raise ValueError(f"{path} has no span in any text of {self.texts}. Export the tasks made from it.")
        strays = by_text.keys() - found - _single_texts(() if like is None else like.X)
        if strays and (like is not None or not isinstance(self.test, str)):
            warnings.warn(
                f"{len(strays)} texts of {path} are not in the data, such as {min(strays)[:60]!r}.", stacklevel=2
            )
        if not found:
            return words
        of_words = words.spans([*texts]) if words else [[]] * len(texts)
        return Spans([*_spans_in(text, by_text), *others] for text, others in zip(texts, of_words, strict=True))


def _text_columns(table: Table, earlier: dict[str, Any] | None) -> list[str]:
    """Those of the training file, or a pair or a single one with usual names, or else the one with the most words."""
    of_training = [name for name in map((earlier or {}).get, ("text", "second")) if name]
    if len(of_training) == 2:
        return needed_columns(table, of_training)
    for pair in () if of_training else USUAL_PAIRS:
        if all(map(table.find, pair)):
            first, second = map(table.column, pair)
            table.choices.append(f"Each row is a pair of texts, from the columns {first!r} and {second!r}.")
            return [first, second]

    def wordiness(name: str) -> tuple[int, int]:
        joined = "".join(table.cells[name][:2000].tolist())
        n_unspaced = sum(ord(sign) >= 0xE00 for sign in joined)  # Thai, Chinese and others have no spaces
        return joined.count(" ") + n_unspaced // 2, len(joined)

    name = table.find(*of_training, *_TEXTS) or max(table.columns, key=wordiness)
    table.choices.append(f"The texts are in the column {name!r}.")
    return [name]


def _single_texts(rows: Iterable[str]) -> set[str]:
    return {text for row in rows for text in (row.texts if isinstance(row, TextPair) else [row])}


def _spans_in(row: str, by_text: dict[str, list[Span]]) -> list[Any]:
    if isinstance(row, TextPair):
        starts = (row.extent(side)[0] for side in (0, 1))
        return [
            (at + start, at + end)
            for at, text in zip(starts, row.texts, strict=True)
            for start, end in by_text.get(text, ())
        ]
    return by_text.get(row, [])
