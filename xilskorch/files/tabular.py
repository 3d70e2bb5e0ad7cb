"""A table of features or of texts, with its labels."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from ..columns import named
from ..feedback import KINDS
from ..marks import Words
from ..split import Split
from ..strict import BadKey, blaming
from .preprocessing import Category, Number, TableSteps, TextSteps, row_names
from .source import AsList, Numbers, Source, per_feature
from .tables import Column, Decimal, Table, key_of

ColumnList = Annotated[list[Column], AsList]
_FEWEST_NAMES = 20  # a text column with more values than this, most of them unique, holds no categories


class _Delimited(Source):
    """While its rows are raw, their `preprocessing` holds the options that say where the columns are."""

    id: Column | None = None

    def _opened(self, *names: Any, decimal: Decimal = None) -> tuple[Table, dict[str, Any]]:
        with blaming(self.paths[0]):
            expected = [self.label, self.groups, self.id, *names]
            table = Table(Path(getattr(self, self.paths[0])), expected, self.header, decimal)
        with blaming("id"):
            id_column = None if self.id is None else table.column(self.id)
        return table, {"id": id_column, "width": None if table.has_header else len(table.columns), "decimal": decimal}


class TableFile(_Delimited):
    paths = ("table",)

    table: str
    drop: ColumnList = []
    categories: ColumnList = []
    irrelevant: ColumnList = []
    relevant: ColumnList = []
    decimal: Decimal = None
    mean: Numbers | None = None
    std: Numbers | None = None

    def rows(self, like: Split | None = None) -> Split:
        table, place = self._opened(*self.drop, *self.categories, decimal=self.decimal)
        group_column, groups = self.groups_of(table)
        label, y = self.labels_of(table, [place["id"], group_column])
        # pandas writes its row numbers without a name. In a sorted file they would give the label away.
        spacers = [name for name in table.columns if name.startswith("Unnamed: ") and not table.cells[name].any()]
        others = [name for name in table.columns if name not in (label, "Unnamed: 0", *spacers)]
        with blaming("table"):
            if like:
                is_numeric = {name: dtype.kind == "f" for name, dtype in like.X.dtypes.items()}
            else:
                is_numeric = self._kinds(table, [name for name in others if name not in (place["id"], group_column)])
            cells = pd.DataFrame(
                {
                    name: table.numbers(own) if is_numeric[name] else table.words(own, self.letter_case)
                    for name, own in zip(is_numeric, map(table.column, is_numeric), strict=True)
                }
            )
        if place["id"]:
            with blaming("id"):
                table.refuse(place["id"], table.words(place["id"]).duplicated(), "names two rows. Use groups for that.")
        cells.index = pd.Index(table.keys([place["id"]] if place["id"] else others), name="key")
        masks, rewards = [self._marks(key, table, [*cells]) for key in ("irrelevant", "relevant")]
        return Split(cells, y, masks, rewards, np.array(row_names(table, place["id"]), object), groups, cells, place)

    def keys(self, rows: Split) -> np.ndarray:
        return rows.X.index.to_numpy(object)

    def ties(self, rows: Split) -> list[np.ndarray]:
        """Two rows of a table may be alike without being copies, and often are if it holds only categories."""
        has_measurements = any(
            dtype.kind == "f" and rows.X[name].nunique() > 20 for name, dtype in rows.X.dtypes.items()
        )
        return super().ties(rows)[not has_measurements :]

    def fit(self, train: Split) -> TableSteps:
        columns = [(Number if values.dtype.kind == "f" else Category).fit(values) for _, values in train.X.items()]
        numbers = [column for column in columns if isinstance(column, Number)]
        for key in ("mean", "std"):
            if given := getattr(self, key):
                for column, value in zip(
                    numbers, per_feature(key, given, len(numbers), "numeric columns"), strict=True
                ):
                    setattr(column, key, value)
        return TableSteps(columns=columns, **train.preprocessing)

    def finish(self, rows: Split, steps: Any) -> Split:
        for column in steps.columns:  # the steps may be those of a model that was trained on another file
            if column.name not in rows.X or (rows.X[column.name].dtype.kind == "f") != isinstance(column, Number):
                holds = "numbers" if isinstance(column, Number) else "categories"
                raise BadKey("table", f"The model needs the column {column.name!r}, with {holds} in it.")
        rows = super().finish(rows, steps)
        sources = [*rows.X.attrs["sources"].values()]
        return replace(
            rows, **{kind: np.isin(sources, names)[None] for kind in KINDS if (names := getattr(rows, kind))}
        )

    def _kinds(self, table: Table, names: list[str]) -> dict[str, bool]:
        """The features' columns, and whether each holds numbers."""
        with blaming("drop"):
            dropped = {*map(table.column, self.drop)}
        with blaming("categories"):
            categories = {*map(table.column, self.categories)}
        kinds = {}
        for name in (name for name in names if name not in dropped):
            kinds[name] = name not in categories and table.is_numeric(name)
            is_free = not (kinds[name] or name in categories)
            if is_free and table.cells[name].nunique() > max(_FEWEST_NAMES, len(table.cells) / 2):
                warnings.warn(f"The column {name!r} is left out, as it has another text in most rows.", stacklevel=2)
                del kinds[name]
        if not kinds:
            raise ValueError(f"{table.path} has no column of numbers or categories. For texts, use the key texts.")
        return kinds

    def _marks(self, key: str, table: Table, features: list[str]) -> list[str] | None:
        """The columns that a key lists. `finish` makes a mask of them."""
        with blaming(key):
            patterns = [table.column(c) if isinstance(c, int) else table.find(c) or c for c in getattr(self, key)]
            return [features[place] for pattern in patterns for place in named(pattern, features)] or None


class TextFile(_Delimited):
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
        with blaming(key):
            rule = Words(words, swap=self.swap and key == "irrelevant") if (words := getattr(self, key)) else None
        for word in () if is_test else words:
            if not any(Words(word).spans([*texts])):
                raise BadKey(key, f"No text has the word {word!r}. Check its spelling.")
        return rule
