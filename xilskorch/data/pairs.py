"""Two texts in one row, such as a premise and a hypothesis."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from .words import Span

USUAL_PAIRS = (
    *(("text", "text_pair"), ("premise", "hypothesis"), ("sentence1", "sentence2"), ("text1", "text2")),
    *(("question1", "question2"), ("question", "sentence"), ("query", "passage")),
)
SIDES = "first", "second"
_WORDS_OF_PROSE = 3


class TextPair(str):
    """Both texts as one string with a line break between them, so that marks and words are found as in any other.

    Only the tokenizer takes them apart.
    """

    cut: int

    def __new__(cls, first: Any, second: Any) -> Self:
        if not (isinstance(first, str) and isinstance(second, str)):
            raise ValueError(f"A pair must be two strings, but one is {(first, second)!r}. Give '' for a missing text.")
        pair = super().__new__(cls, f"{first}\n{second}")
        pair.cut = len(first)
        return pair

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.texts

    @property
    def texts(self) -> tuple[str, str]:
        return self[: self.cut], self[self.cut + 1 :]

    def extent(self, side: int) -> Span:
        """Where the first text lies, or with 1 the second."""
        return (self.cut + 1, len(self)) if side else (0, self.cut)


def are_pairs(X: Any) -> bool:
    """Whether X holds two texts in each row, and not two categories of a table."""
    rows = _rows_of_strings(X)
    if not rows or len(rows[0]) != 2:
        return False
    lengths = [np.mean([len(str(cell).split()) for cell in column]) for column in zip(*rows, strict=False)]
    return isinstance(X, Sequence) or bool(max(lengths) >= _WORDS_OF_PROSE)


def with_pairs_joined(X: Any, has_tokenizer: bool) -> Any:
    """Rows of two texts as a `TextPair` each. Any other X stays as it is."""
    rows = _rows_of_strings(X)
    if not rows:
        return X
    if len(rows[0]) != 2 or not has_tokenizer:
        raise ValueError(
            f"Each row of X holds {len(rows[0])} strings. A row may be one text or a pair of them, if there is a "
            "tokenizer=. Encode a table's categories as numbers."
        )
    for number, row in enumerate(rows := [*(X.itertuples(index=False) if isinstance(X, pd.DataFrame) else X)]):
        if isinstance(row, str) or len(row) != 2:
            raise ValueError(f"Row {number} of X is {row!r}, but the first is a pair. Give each row two texts.")
    return np.array([TextPair(*row) for row in rows], object)


def _rows_of_strings(X: Any) -> list[Any]:
    """The first rows of X, if the first holds several strings that are no numbers."""
    if isinstance(X, pd.DataFrame):
        rows = [] if any(dtype.kind in "biuf" for dtype in X.dtypes) else X[:20].to_numpy().tolist()
    elif isinstance(X, list | tuple | np.ndarray | pd.Series) and getattr(X, "ndim", None) != 0:
        rows = [*(X.iloc if isinstance(X, pd.Series) else X)[:20]]
    else:
        return []
    first: Any = rows[0] if rows else None
    is_row = isinstance(first, tuple | list | np.ndarray) and len(first) > 1
    are_strings = is_row and all(isinstance(cell, str) for cell in first)
    return rows if are_strings and re.search(r"[^\d\s.,eE+-]", "".join(first)) else []
