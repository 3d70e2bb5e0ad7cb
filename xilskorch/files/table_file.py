"""A table of features, with its labels."""

import warnings
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from .._utils.strict import BadKey, blaming
from ..data.columns import named
from ..data.masks import KINDS
from ..data.split import Split
from .delimited_source import DelimitedSource
from .preprocessing import Category, Number, TableSteps, row_names
from .source import AsList, Numbers, per_feature
from .table import Column, Decimal, Table

ColumnList = Annotated[list[Column], AsList]
_FEWEST_NAMES = 20  # a text column with more values than this, most of them unique, holds no categories


class TableFile(DelimitedSource):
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
                    name: table.numbers(column) if is_numeric[name] else table.words(column, self.letter_case)
                    for name, column in zip(is_numeric, map(table.column, is_numeric), strict=True)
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
        copies, *groups = super().ties(rows)
        return [copies, *groups] if has_measurements else groups

    def fit(self, train: Split) -> TableSteps:
        columns = [(Number if values.dtype.kind == "f" else Category).fit(values) for _, values in train.X.items()]
        numbers = [column for column in columns if isinstance(column, Number)]
        for key in ("mean", "std"):
            given = getattr(self, key)
            if given:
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
            rows, **{kind: np.isin(sources, getattr(rows, kind))[None] for kind in KINDS if getattr(rows, kind)}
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
