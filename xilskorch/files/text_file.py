"""A table of texts, with their labels."""

from typing import Annotated

import numpy as np

from .._utils.strict import BadKey, blaming
from ..data.split import Split
from ..data.text_masks import Words
from .delimited_source import DelimitedSource
from .preprocessing import TextSteps, row_names
from .source import AsList
from .table import Column, key_of


class TextFile(DelimitedSource):
    paths = ("texts",)

    texts: str
    text: Column | None = None
    irrelevant: Annotated[list[str], AsList] = []
    relevant: Annotated[list[str], AsList] = []
    swap: bool = False

    def rows(self, like: Split | None = None) -> Split:
        if self.swap and not self.irrelevant:
            raise BadKey("swap", "It exchanges the words of irrelevant for each other. List them there.")
        table, place = self._opened(self.text)
        with blaming("text"):
            longest = max(table.columns, key=lambda name: table.cells[name].str.len().sum())
            text = longest if self.text is None else table.column(self.text)
        group_column, groups = self.groups_of(table)
        X, y = table.cells[text].to_numpy(object), self.labels_of(table, [text, place["id"], group_column])[1]
        masks, rewards = [self._marks(key, X, is_test=like is not None) for key in ("irrelevant", "relevant")]
        names = np.array(row_names(table, place["id"]), object)
        return Split(X, y, masks, rewards, names, groups, preprocessing=place | {"text": text})

    def keys(self, rows: Split) -> np.ndarray:
        return np.array([key_of(text.encode()) for text in rows.X], object)

    def fit(self, train: Split) -> TextSteps:
        return TextSteps(**train.preprocessing)

    def _marks(self, key: str, texts: np.ndarray, is_test: bool) -> Words | None:
        words = getattr(self, key)
        with blaming(key):
            rule = Words(words, swap=self.swap and key == "irrelevant") if words else None
        for word in () if is_test else words:
            if not any(Words(word).spans([*texts])):
                raise BadKey(key, f"No text has the word {word!r}. Check its spelling.")
        return rule
