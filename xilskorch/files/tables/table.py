"""A table as cells of text, and its columns as numbers, dates or words."""

import unicodedata
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from ..text import plain
from .cells import Cells
from .dates import USUAL_YEAR, order_shown, parse_dates
from .dialect import Decimal
from .numbers import NO_NUMBER, parse_numbers
from .words import as_labels, mapped

LetterCase = Literal["ignore", "keep"] | None
_VOTERS = 2000  # rows


class Table(Cells):
    """Its methods take a column by its own name, and refuse a cell that does not fit with its line."""

    def holds_numbers(self, name: str) -> bool:
        """Whether most of the cells that are filled hold one."""
        cells = self._voters(name)
        n_numbers = (parse_numbers(cells, ".").notna() | parse_numbers(cells, ",").notna()).sum()
        return bool(2 * n_numbers >= max(len(cells), 1))

    def holds_dates(self, name: str) -> bool:
        cells = self._voters(name)[:200]
        n_dates = (parse_dates(cells, True).notna() | parse_dates(cells, False).notna()).sum()
        return bool(2 * n_dates >= max(len(cells), 1))

    def numbers(self, name: str) -> pd.Series:
        """NaN where a cell is empty."""
        cells, mark = self.cells[name], self.decimal_mark(name)
        values = parse_numbers(cells, mark or ".")
        if mark is None:
            unclear = values.notna() & (values != parse_numbers(cells, ","))
            self.refuse(name, unclear, 'has two readings. Set decimal: "." or decimal: ",".')
        self._refuse_unread(name, values, "a number")
        return values

    def dates(self, name: str, around: int = USUAL_YEAR) -> pd.Series:
        """Days since 1970, and NaN where a cell is empty. A year of two digits is the one nearest to `around`."""
        cells, day_first = self.cells[name], self.day_first(name)
        values = parse_dates(cells, bool(day_first), around)
        if day_first is None:
            other = parse_dates(cells, True, around)
            self.refuse(name, other.notna() & (values != other), "has two readings. Set day_first: true, or false.")
        self._refuse_unread(name, values, "a date such as 2024-06-15")
        return values

    def words(self, name: str, letter_case: LetterCase = "keep") -> pd.Series:
        """The cells as they were typed. Ignoring case gives each its most common spelling."""
        words = mapped(self.cells[name], lambda cell: unicodedata.normalize("NFC", cell))
        if letter_case == "keep":
            return words
        usual = {plain(spelling): spelling for spelling in reversed(words.value_counts().index)}
        unified = mapped(words, lambda word: usual[plain(word)])
        odd = unified != words
        if letter_case is None and odd.any():
            self.refuse(name, odd, f"also stands as {unified[odd].iloc[0]!r}. Set letter_case: ignore, or keep.")
        return unified

    def labels(self, name: str, letter_case: LetterCase) -> np.ndarray:
        words = self.words(name, letter_case)
        self.refuse(name, words == "", "is no label. Fill it in, or delete the row.")
        return as_labels(words)

    def refuse(self, name: str, faulty: pd.Series, problem: str) -> None:
        if faulty.any():
            line = faulty.idxmax()
            raise ValueError(f"{self.place(line)}: {self.cells[name][line]!r} in the column {name!r} {problem}")

    # What the cells show of how they were written

    def decimal_mark(self, name: str) -> Decimal:
        """The one that a column's cells show, else the table's, else the usual one for its separator."""
        if name in self.native:
            return "."
        mark = self.given.decimal or _winner(self._votes[name]) or _winner(sum(self._votes.values()))
        if mark:
            return mark
        if self.usual.decimal and self.usual.separator in (None, self.separator):
            return self.usual.decimal
        return None if self.separator == ";" or "," in "".join(self.cells[name].tolist()) else "."

    def day_first(self, name: str) -> bool | None:
        """As the column's dates show it, else those of other columns, else the training file's."""
        if self.given.day_first is not None:
            return self.given.day_first
        orders = order_shown(self.cells[name])
        if len(orders) > 1:
            raise ValueError(
                f"{self.path}: The column {name!r} has dates with the day first, and with the month first. "
                "Write them as 2024-06-15."
            )
        orders = orders or set().union(*(order_shown(self._voters(other)) for other in self.columns))
        return orders.pop() if len(orders) == 1 else self.usual.day_first

    def _voters(self, name: str) -> pd.Series:
        cells = self.cells[name][self.cells[name] != ""][:_VOTERS]
        return cells[~cells.str.casefold().isin(NO_NUMBER)]

    @cached_property
    def _votes(self) -> dict[str, int]:
        """How many more cells are numbers only with a point than only with a comma."""
        samples = {name: self.cells[name][:_VOTERS] for name in self.columns if name not in self.native}
        return {
            name: parse_numbers(cells, ".").count() - parse_numbers(cells, ",").count()
            for name, cells in samples.items()
        }

    def _refuse_unread(self, name: str, values: pd.Series, wanted: str) -> None:
        odd = ~self.cells[name][values.isna()].str.casefold().isin(NO_NUMBER)
        self.refuse(name, odd, f"is not {wanted}. Correct it, or list the column under categories or drop.")


def _winner(votes: int) -> Decimal:
    return "." if votes > 0 else "," if votes < 0 else None
