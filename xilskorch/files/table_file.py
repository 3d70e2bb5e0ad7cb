"""A table of features, with its labels."""

import re
import warnings
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from .._utils.strict import BadKey, blaming
from ..data.columns import named
from ..data.masks import KINDS
from ..data.split import Split
from .preprocessing import TableSteps, needed_columns, row_names
from .source import AsList, Numbers, per_feature
from .tables.cells import Column
from .tables.dates import has_short_years
from .tables.features import Category, Kind, Number, kind_of, read_column
from .tables.row_keys import row_keys
from .tables.table import Table
from .tabular_source import TabularSource
from .text import plain

ColumnList = Annotated[list[Column], AsList]
_LEFT_OUT = {"row numbers": "it numbers the rows", "names": "it has another value in most rows"}
_MOST_TWINS = 0.05  # the share of rows that may equal another, in a table where equal rows are copies


class TableFile(TabularSource):
    paths = ("table",)

    table: str
    drop: ColumnList = []
    categories: ColumnList = []
    numbers: ColumnList = []
    irrelevant: ColumnList = []
    relevant: ColumnList = []
    mean: Numbers | None = None
    std: Numbers | None = None

    def rows(self, like: Split | None = None, steps: TableSteps | None = None) -> Split:
        steps = steps or (None if like is None else self.fit(like))
        expected = [column.name for column in steps.columns] if steps else []
        table, known = self._opened(
            *self.drop, *self.categories, *self.numbers, *expected, usual=steps.dialect if steps else None
        )
        group_column, groups = self.groups_of(table)
        labels, y = self.labels_of(table, [known["id"], group_column])
        spacers = [name for name in table.columns if name.startswith("Unnamed: ") and not table.cells[name].any()]
        others = [name for name in table.columns if name not in (*labels, "Unnamed: 0", *spacers, *table.copies)]
        if known["id"]:
            with blaming("id"):
                table.refuse(known["id"], table.words(known["id"]).duplicated(), "names two rows. Use groups for that.")
        with blaming("table"):
            if steps:
                own_names = dict(zip(expected, needed_columns(table, expected), strict=True))
                X = pd.DataFrame({column.name: column.read(table, own_names[column.name]) for column in steps.columns})
                dates = [column.name for column in steps.columns if isinstance(column, Number) and column.is_date]
            else:
                kinds = self._kinds(table, [name for name in others if name not in (known["id"], group_column)])
                X = pd.DataFrame({name: read_column(table, name, kinds[name], self.letter_case) for name in kinds})
                own_names, dates = {name: name for name in kinds}, [name for name in kinds if kinds[name] == "dates"]
                known |= self._writing(table, kinds)
        cells = X.assign(**{name: table.cells[own_names[name]] for name in dates})
        X.index = cells.index = pd.Index(self._keys(table, X, others, known["id"], like), name="key")
        masks, rewards = [self._marks(key, table, [*X], others) for key in ("irrelevant", "relevant")]
        if masks and len({*masks}) == X.shape[1]:
            raise BadKey("irrelevant", "It covers all columns, which leaves the model nothing to go by. Mark fewer.")
        names = np.array(row_names(table, known["id"]), object)
        return Split(X, y, masks, rewards, names, groups, cells, known | {"dates": dates})

    def keys(self, rows: Split) -> np.ndarray:
        return rows.X.index.to_numpy(object)

    def ties(self, rows: Split) -> list[np.ndarray]:
        """Two rows of a table may be alike without being copies, and often are if it holds only categories."""
        copies, *groups = super().ties(rows)
        return [copies, *groups] if _has_measurements(rows.X) else groups

    def copies(self, test: Split, train: Split) -> np.ndarray:
        seen, own = (pd.util.hash_pandas_object(part.X, index=False) for part in (train, test))
        if not _has_measurements(train.X) or seen.duplicated().mean() > _MOST_TWINS:
            return np.zeros(len(test), bool)
        return own.isin(seen).to_numpy()

    def fit(self, train: Split) -> TableSteps:
        known = dict(train.preprocessing)
        dates = known.pop("dates")
        columns = [
            Number.fit(values, name in dates) if values.dtype.kind == "f" else Category.fit(values)
            for name, values in train.X.items()
        ]
        numbers = [column for column in columns if isinstance(column, Number) and not column.is_date]
        for key in ("mean", "std"):
            given = getattr(self, key)
            if given:
                for column, value in zip(
                    numbers, per_feature(key, given, len(numbers), "numeric columns"), strict=True
                ):
                    setattr(column, key, value)
        return TableSteps(columns=columns, **known)

    def finish(self, rows: Split, steps: Any) -> Split:
        rows = super().finish(rows, steps)
        sources = [*rows.X.attrs["sources"].values()]
        marked = {kind: getattr(rows, kind) for kind in KINDS if getattr(rows, kind)}
        masks: dict[str, Any] = {kind: np.isin(sources, columns)[None] for kind, columns in marked.items()}
        return replace(rows, **masks)

    def _kinds(self, table: Table, names: list[str]) -> dict[str, Kind]:
        """The features' columns, and what each holds."""
        stated: dict[str, Any] = {}
        for key in ("categories", "numbers", "drop"):
            with blaming(key):
                stated |= dict.fromkeys(map(table.column, getattr(self, key)), key)
        marked = {name for key in ("irrelevant", "relevant") for name in self._marks(key, table, names, names) or ()}
        kinds: dict[str, Kind] = {}
        for name in names:
            if stated.get(name) == "drop" or (name not in stated and re.fullmatch(r"Unnamed: 0\.\d+", name)):
                continue
            kind = stated.get(name) or kind_of(table, name)
            if kind in _LEFT_OUT and name in marked and table.holds_numbers(name):
                kind = "numbers"  # it was marked, so its effect is what the user wants to see
            if kind not in _LEFT_OUT:
                kinds[name] = kind
                continue
            remedy = "numbers" if table.holds_numbers(name) else "categories"
            table.choices.append(
                f"The column {name!r} is left out, as {_LEFT_OUT[kind]}. To use it, list it under {remedy}."
            )
            if remedy == "categories":
                warnings.warn(table.choices[-1], stacklevel=2)
        if not kinds:
            raise ValueError(
                f"{table.path} has no column of numbers, dates or categories. For texts, use the key texts."
            )
        return kinds

    def _writing(self, table: Table, kinds: dict[str, Kind]) -> dict[str, Any]:
        """How the file writes its numbers and dates. That and the columns' kinds are choices to show."""
        if "Unnamed: 0" in table.columns:
            table.choices.append("The first column has no name. It is taken for row numbers, and is left out.")
        by_kind = {kind: [name for name in kinds if kinds[name] == kind] for kind in ("numbers", "dates", "categories")}
        for kind, names in by_kind.items():
            if names:
                listed = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
                table.choices.append(f"These columns hold {kind}: {listed}.")
        marks, orders = {*map(table.decimal_mark, by_kind["numbers"])}, {*map(table.day_first, by_kind["dates"])}
        decimal, day_first = (found.pop() if len(found) == 1 else None for found in (marks - {None}, orders - {None}))
        if decimal:
            table.choices.append(f"The decimal mark is {decimal!r}.")
        if day_first is not None:
            table.choices.append(f"Dates have the {'day' if day_first else 'month'} first.")
        if any(has_short_years(table.cells[name]) for name in by_kind["dates"]):
            table.choices.append("Years of two digits are taken to lie from 1930 to 2029.")
        return {"decimal": decimal, "day_first": day_first}

    def _keys(
        self, table: Table, X: pd.DataFrame, others: list[str], id_column: str | None, like: Split | None
    ) -> list[str]:
        if id_column is None:
            features = {*map(plain, X.columns)}
            left_out = table.cells[[name for name in others if plain(name) not in features]]
            return row_keys(table, others, pd.concat([X.select_dtypes(object), left_out], axis=1))
        return row_keys(table, [id_column], table.cells[[id_column]], taken=set() if like is None else {*like.X.index})

    def _marks(self, key: str, table: Table, features: list[str], columns: list[str]) -> list[str] | None:
        """The features' columns that a key lists. `finish` makes a mask of them."""
        with blaming(key):
            patterns = [table.column(c) if isinstance(c, int) else table.find(c) or c for c in getattr(self, key)]
            listed = {plain(columns[place]) for pattern in patterns for place in named(pattern, columns)}
        return [name for name in features if plain(name) in listed] or None


def _has_measurements(X: pd.DataFrame) -> bool:
    return any(values.dtype.kind == "f" and values.nunique() > 20 for _, values in X.items())
