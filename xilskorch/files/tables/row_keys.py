"""The keys of a table's rows. Feedback files and saved splits hold them, so their recipe must not change."""

import re
import unicodedata
from collections.abc import Iterable, Set

import numpy as np
import pandas as pd

from ..keys import key_of
from ..text import plain
from .numbers import parse_numbers
from .table import Table
from .words import MISSING, mapped


def row_keys(table: Table, names: Iterable[str], as_typed: pd.DataFrame, taken: Set[str] = frozenset()) -> list[str]:
    """A fingerprint of the columns `names`, whatever their order and the format of their numbers.

    That takes 007 for 7, and rounds a long id. So rows that share one but differ in the columns `as_typed` get keys of
    their own, as do those whose key is `taken`.
    """
    codes = np.column_stack([_codes(table, name) for name in sorted(names, key=plain)])
    keys = pd.Series([key_of(row.tobytes()) for row in codes], as_typed.index, object)
    is_doubtful = keys.duplicated(keep=False) | keys.isin(taken)
    if as_typed.empty or not is_doubtful.any():
        return keys.tolist()
    doubtful, columns = keys[is_doubtful], sorted(as_typed.columns, key=plain)
    spelled = pd.Series([*map("\0".join, as_typed.loc[is_doubtful, columns].to_numpy())], doubtful.index, object)
    clashes = (spelled.groupby(doubtful).transform("nunique") > 1) | doubtful.isin(taken)
    keys[clashes.index[clashes]] = [key_of(text.encode()) for text in (doubtful + spelled)[clashes]]
    return keys.tolist()


def _codes(table: Table, name: str) -> np.ndarray:
    """Eight bytes for each cell: its number, or a hash of its text."""
    numbers = parse_numbers(table.cells[name], table.decimal_mark(name) or ".", exponent_digits=2)
    codes = (numbers.to_numpy().round(9) + 0.0).astype("<f8").view("<i8")
    codes[numbers.isna()] = mapped(table.cells[name][numbers.isna()], _text_code)
    return codes


def _text_code(cell: str) -> int:
    word = "" if cell.casefold() in MISSING else re.sub(r"^(\d+)[.,]00?$", r"\1", unicodedata.normalize("NFC", cell))
    return int(key_of(word.casefold().encode())[:15], 16)
