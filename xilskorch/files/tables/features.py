"""How one column of a table becomes features."""

import re
import warnings
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from .numbers import are_codes
from .table import LetterCase, Table
from .words import spellings

Kind = Literal["numbers", "dates", "categories", "row numbers", "names"]  # the last two are no features
MOST_CATEGORIES = 500
_FEWEST_NAMES = 20  # in a column with fewer values, it means nothing that all of them differ
_ID = re.compile(r"(?i:(^|[\W_])(uu)?id$|^id[\W_])|[a-z]I[dD]$")
_INDEX = re.compile(r"(?i)index|idx|row|level_0|unnamed: .*")


def kind_of(table: Table, name: str) -> Kind:
    cells = table.cells[name]
    n_values = cells.nunique()
    words: Kind = "names" if n_values > max(_FEWEST_NAMES, len(cells) / 2) else "categories"
    if not table.holds_numbers(name):
        return "dates" if table.holds_dates(name) else words
    if are_codes(cells) or _ID.search(name):
        return words
    if n_values == len(cells) > _FEWEST_NAMES and _counts_rows(name, table.numbers(name)):
        return "row numbers"
    return "numbers"


def read_column(table: Table, name: str, kind: Kind, letter_case: LetterCase) -> pd.Series:
    if kind == "categories":
        return table.words(name, letter_case)
    return table.dates(name) if kind == "dates" else table.numbers(name)


def _counts_rows(name: str, values: pd.Series) -> bool:
    """For values that all differ. In a file that is sorted by label, such a column gives the label away."""
    if not (values == values.round()).all():
        return False
    is_dense = values.max() - values.min() < 1.2 * len(values)
    return bool(is_dense or values.is_monotonic_increasing or values.is_monotonic_decreasing or _INDEX.fullmatch(name))


class Number(BaseModel):
    """A standardised column. An empty cell gets `fill`, and a flag of its own if training had any."""

    name: str
    fill: float | None
    mean: float
    std: float
    flags_empty: bool
    is_date: bool = False  # then the numbers are days since 1970

    @classmethod
    def fit(cls, values: pd.Series, is_date: bool) -> Self:
        known = values.dropna() if values.notna().any() else pd.Series([0.0])
        spread = known.std(ddof=0) if known.nunique() > 1 else 1
        return cls(
            name=str(values.name),
            fill=known.median(),
            mean=known.mean(),
            std=spread,
            flags_empty=values.isna().any(),
            is_date=is_date,
        )

    def read(self, table: Table, column: str) -> pd.Series:
        if not self.is_date:
            return table.numbers(column)
        return table.dates(column, around=1970 + int(self.mean / 365.25))

    def features(self, values: pd.Series) -> dict[str, Any]:
        scaled = ((values if self.fill is None else values.fillna(self.fill)) - self.mean) / self.std
        if (scaled.abs() > np.finfo(np.float32).max).any():
            raise ValueError(
                f"The column {self.name!r} reaches {values.abs().max():g}, which is too large. Correct it."
            )
        return {self.name: scaled} | ({f"{self.name}=(empty)": values.isna()} if self.flags_empty else {})


class Category(BaseModel):
    """A one-hot column. Rare values share a feature, and new ones get that or none."""

    name: str
    values: list[str]
    has_other: bool

    @classmethod
    def fit(cls, values: pd.Series) -> Self:
        counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        common = sorted(counts[counts > 1].index[:MOST_CATEGORIES], key=str.casefold)
        return cls(name=str(values.name), values=common, has_other=len(common) < len(counts))

    def read(self, table: Table, column: str) -> pd.Series:
        """A later file's cells in the spelling of the training file."""
        words = table.words(column)
        found = spellings(words.unique(), self.values)
        for word, options in found.items():
            if len(options) > 1:
                table.refuse(column, words == word, f"may stand for {options[0]!r} or for {options[1]!r}. Write it so.")
        unseen = [word for word, options in found.items() if not options]
        if unseen:
            warnings.warn(
                f"The model has never seen {', '.join(map(repr, unseen[:5]))} in the column {self.name!r}"
                f"{' more than once' if self.has_other else ''}. In {words.isin(unseen).sum()} rows it goes without "
                f"that column's value. It knows {', '.join(map(repr, self.values[:8]))}.",
                stacklevel=2,
            )
        return words.map({word: options[0] if options else word for word, options in found.items()}).astype(object)

    def features(self, values: pd.Series) -> dict[str, Any]:
        codes = pd.Index(self.values, dtype=object).get_indexer(values)
        features = {f"{self.name}={value or '(empty)'}": codes == place for place, value in enumerate(self.values)}
        return features | ({f"{self.name}=(other)": codes < 0} if self.has_other else {})
