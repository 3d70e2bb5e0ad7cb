"""Columns of a table as several labels, or as numbers to predict."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .tables.table import LetterCase, Table
from .tables.words import mapped, spellings
from .text import plain

_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "y", "yes", "true"), 1) | dict.fromkeys(
    ("0", "0.0", "0,0", "n", "no", "false"), 0
)


def read_numbers(table: Table, names: list[str]) -> Any:
    """An array for one column, and a DataFrame for several."""
    columns = {}
    for name in names:
        table.refuse(name, table.cells[name] == "", "is no number. Fill it in, or delete the row.")
        columns[name] = table.numbers(name)
        table.refuse(name, ~np.isfinite(columns[name]), "is no number. Fill it in, or delete the row.")
    numbers = pd.DataFrame(columns).reset_index(drop=True)
    return numbers if len(names) > 1 else numbers[names[0]].to_numpy(float)


def read_flags(table: Table, names: list[str], letter_case: LetterCase) -> pd.DataFrame:
    """From a column for each label, or from one that lists each row's labels."""
    if len(names) == 1:
        return _from_lists(table.words(names[0]), letter_case)
    columns = {name: mapped(table.cells[name], lambda cell: _FLAGS.get(plain(cell))) for name in names}
    for name, flags in columns.items():
        table.refuse(name, flags.isna(), "is neither 1 nor 0. Correct it, or for numbers set task: regression.")
    return pd.DataFrame(columns, dtype=int).reset_index(drop=True)


def _from_lists(cells: pd.Series, letter_case: LetterCase) -> pd.DataFrame:
    """A bar parts the labels if any cell has one, else a semicolon, else a comma."""
    separator = next((sign for sign in "|;" if cells.str.contains(sign, regex=False).any()), ",")
    listed = cells.reset_index(drop=True).str.split(re.escape(separator), regex=True).explode().str.strip()
    listed = listed[listed != ""]
    if letter_case != "keep":
        usual = {plain(label): label for label in reversed(listed.value_counts().index)}
        unified = mapped(listed, lambda label: usual[plain(label)])
        odd = np.flatnonzero(unified.to_numpy() != listed.to_numpy())
        if letter_case is None and len(odd):
            raise ValueError(
                f"The label {listed.iloc[odd[0]]!r} also stands as {unified.iloc[odd[0]]!r}. Set letter_case: ignore, "
                "or keep."
            )
        listed = unified
    flags = pd.get_dummies(listed, dtype=int).groupby(level=0).max()
    return flags.reindex(range(len(cells)), columns=sorted(flags, key=plain), fill_value=0)


def with_columns(y: pd.DataFrame, known: list[Any], may_lack: bool) -> pd.DataFrame:
    """A later file's columns as the training file spells and orders them."""
    found = spellings(y.columns, known)
    for name, options in found.items():
        if len(options) != 1:
            raise ValueError(f"the label {name!r}, which no training row has")
    if len(found) < len(known) and not may_lack:
        raise ValueError(f"only {len(found)} of the {len(known)} columns")
    return y.rename(columns={name: options[0] for name, options in found.items()}).reindex(columns=known, fill_value=0)
