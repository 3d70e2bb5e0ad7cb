"""What a table's cells mean: numbers, categories, labels, or nothing."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from .._utils.names import unknown
from .delimited import plain, read_cells

Column = int | str
Decimal = Literal[".", ","] | None
LetterCase = Literal["ignore", "keep"] | None
_EMPTY = "", "na", "n/a", "nan", "null", "#n/a"
_NO_NUMBER = (*_EMPTY, "none", "?", "-", "–", ".")
_CURRENCY = re.compile(r"^([-+]?)[$€£]\s*|\s*[$€£]$")
_VOTERS = 2000  # rows


class Table:
    """A delimited file. `names` are columns that it is expected to have, and help to find its header."""

    def __init__(
        self, path: Path, names: Iterable[object] = (), header: bool | None = None, decimal: Decimal = None
    ) -> None:
        self.path, self.decimal = path, decimal
        expected = [name for name in names if isinstance(name, str)]
        self.cells, self.separator, self.has_header = read_cells(path, expected, header)
        self.columns: list[str] = [*self.cells.columns]

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has, in any case."""
        by_plain_name = {plain(name): name for name in self.columns}
        return next((by_plain_name[plain(name)] for name in names if plain(name) in by_plain_name), None)

    def column(self, wanted: Column) -> str:
        if isinstance(wanted, int) and -len(self.columns) <= wanted < len(self.columns):
            return self.columns[wanted]
        found = self.find(wanted) if isinstance(wanted, str) else None
        if found:
            return found
        if isinstance(wanted, int) or not self.has_header:
            raise ValueError(
                f"{self.path} has no column {wanted!r}. Give a position from 0 to {len(self.columns) - 1}."
            )
        raise ValueError(f"{self.path}: {unknown('column', wanted, self.columns)}")

    def is_numeric(self, name: str) -> bool:
        """Whether most of the cells that are filled hold a number."""
        cells = self.cells[name][self.cells[name] != ""][:_VOTERS]
        cells = cells[~cells.str.casefold().isin(_NO_NUMBER)]
        return bool(2 * (_parse(cells, ".").notna() | _parse(cells, ",").notna()).sum() >= max(len(cells), 1))

    def numbers(self, name: str) -> pd.Series:
        """NaN where a cell is empty."""
        cells, mark = self.cells[name], self._mark(name)
        values = _parse(cells, mark or ".")
        if mark is None:
            unclear = values.notna() & (values != _parse(cells, ","))
            self.refuse(name, unclear, 'has two readings. Set decimal: "." or decimal: ",".')
        odd = ~cells[values.isna()].str.casefold().isin(_NO_NUMBER)
        self.refuse(name, odd, "is not a number. Correct it, or list the column under categories or drop.")
        return values

    def words(self, name: str, letter_case: LetterCase = "keep") -> pd.Series:
        """Categories, with "" where a cell is empty. Ignoring case gives each its most common spelling."""
        words = _mapped(self.cells[name], _word)
        if letter_case == "keep":
            return words
        usual = {plain(spelling): spelling for spelling in reversed(words.value_counts().index)}
        unified = _mapped(words, lambda word: usual[plain(word)])
        odd = unified != words
        if letter_case is None and odd.any():
            self.refuse(name, odd, f"also stands as {unified[odd].iloc[0]!r}. Set letter_case: ignore, or keep.")
        return unified

    def labels(self, name: str, letter_case: LetterCase) -> np.ndarray:
        words = self.words(name, letter_case)
        self.refuse(name, words == "", "is no label. Fill it in, or delete the row.")
        return as_labels(words)

    def keys(self, names: Iterable[str]) -> list[str]:
        """A fingerprint of each row's values, whatever the order of the columns and the format of the numbers."""

        def codes(name: str) -> np.ndarray:
            """Eight bytes for each cell: its number, or a hash of its text."""
            numbers = _parse(self.cells[name], self._mark(name) or ".")
            own = (numbers.to_numpy().round(9) + 0.0).astype("<f8").view("<i8")
            texts = self.cells[name][numbers.isna()]
            own[numbers.isna()] = _mapped(texts, lambda text: int(key_of(_word(text).casefold().encode())[:15], 16))
            return own

        return [key_of(row.tobytes()) for row in np.column_stack([*map(codes, sorted(names, key=plain))])]

    def refuse(self, name: str, faulty: pd.Series, problem: str) -> None:
        if faulty.any():
            line = faulty.idxmax()
            raise ValueError(f"{self.path}, line {line}: {self.cells[name][line]!r} in the column {name!r} {problem}")

    def _mark(self, name: str) -> Decimal:
        """The decimal mark that a column's cells show, else the one that the table's show."""
        mark = self.decimal or _winner(self._votes[name]) or _winner(sum(self._votes.values()))
        if mark:
            return mark
        return None if self.separator == ";" or "," in "".join(self.cells[name].tolist()) else "."

    @cached_property
    def _votes(self) -> dict[str, int]:
        """How many more cells are numbers only with a point than only with a comma."""
        samples = {name: self.cells[name][:_VOTERS] for name in self.columns}
        return {name: _parse(cells, ".").count() - _parse(cells, ",").count() for name, cells in samples.items()}


def as_labels(words: Iterable[str]) -> np.ndarray:
    """Integers if all of them are."""
    labels = np.array([unicodedata.normalize("NFC", word) for word in words], object)
    return labels.astype(np.int64) if all(re.fullmatch(r"-?\d{1,18}", label) for label in set(labels)) else labels


def key_of(contents: bytes) -> str:
    """What a row is known by in a feedback file."""
    return hashlib.sha256(contents).hexdigest()[:20]


def _winner(votes: int) -> Decimal:
    return "." if votes > 0 else "," if votes < 0 else None


def _parse(cells: pd.Series, mark: str) -> pd.Series:
    """Numbers with this decimal mark, and with or without thousands, per cent or a currency. The rest is NaN."""
    filled = cells[cells != ""]
    if re.fullmatch(rf"[\d{mark}eE+-]*", "".join(filled.tolist())):
        with suppress(ValueError):  # most columns need nothing but this
            numbers = (filled if mark == "." else filled.str.replace(",", ".")).astype(float)
            return numbers.where(np.isfinite(numbers)).reindex(cells.index)
    grouping = rf"[{'.' if mark == ',' else ','} '’\u00a0\u202f]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+)"
    number = re.compile(rf"([-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,2}})?)\s*(%?)")
    strip = re.compile(grouping).sub

    def value(cell: str) -> float:
        found = number.fullmatch(cell) or number.fullmatch(_CURRENCY.sub(r"\1", cell.replace("−", "-")))
        return float(strip("", found[1]).replace(",", ".")) / (100 if found[2] else 1) if found else np.nan

    return _mapped(cells, value).astype(float)


def _word(cell: str) -> str:
    """A spreadsheet may save the code 7 as 7.0."""
    return "" if cell.casefold() in _EMPTY else re.sub(r"^(\d+)[.,]00?$", r"\1", unicodedata.normalize("NFC", cell))


def _mapped(cells: pd.Series, function: Callable[[str], object]) -> pd.Series:
    """The function runs once for each distinct cell."""
    codes, distinct = pd.factorize(cells)
    return pd.Series(np.array([*map(function, distinct)], object)[codes], cells.index, object)
