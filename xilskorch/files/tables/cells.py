"""A table in any format as named columns of text."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..._utils.names import unknown
from ..text import plain, read_text
from .delimited import SEPARATORS, read_delimited, separator_of
from .dialect import Dialect
from .header import distinct_names, header_line
from .typed import as_text, read_json_lines, read_parquet, read_workbook
from .words import mapped

Column = int | str
_OTHER_FORMATS = ".xls", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".feather", ".pkl"


class Cells:
    """A file, or a DataFrame. `names` are columns that it is expected to have, and help to find its header.

    `given` is what a user has said about it. `usual` is the dialect of the training file, which settles only what this
    one leaves open.

    Attributes
    ----------
    cells : DataFrame of str
        By the number of their line.
    choices : list of str
        What was decided for the user, in sentences.
    """

    def __init__(
        self,
        source: Path | pd.DataFrame,
        names: Iterable[object] = (),
        given: Dialect | None = None,
        usual: Dialect | None = None,
    ) -> None:
        self.path = source if isinstance(source, Path) else Path("DataFrame")
        self.given, self.usual = given or Dialect(), usual or Dialect()
        self.expected = {plain(name) for name in names if isinstance(name, str)}
        self.separator: str | None = None
        self.has_header, self.choices = True, list[str]()
        self.sheet: str | None = None
        self.native: set[str] = set()  # the columns whose numbers came as numbers
        self.copies: set[str] = set()  # the columns that repeat an earlier one, name and all
        self.repeated: set[str] = set()  # the plain names that stand over several different columns
        self.cells = self._read(source) if isinstance(source, Path) else self._from_frame(source)
        self.columns: list[str] = [*self.cells.columns]
        if self.cells.empty:
            raise ValueError(f"{self.path} has a header and no rows. If it has no header, set header: false.")

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has, in any case."""
        by_plain_name = {plain(name): name for name in self.columns}
        found = next((plain(name) for name in names if plain(name) in by_plain_name), None)
        if found in self.repeated and f"{found}.1" not in self.expected:
            raise ValueError(f"{self.path} has several columns named {found!r}. Give each a name of its own.")
        return None if found is None else by_plain_name[found]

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

    def place(self, line: object) -> str:
        return f"{self.path}, {'line' if self.separator else 'row'} {line}"

    def _read(self, path: Path) -> pd.DataFrame:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in _OTHER_FORMATS:
            raise ValueError(f"{path} is in a format that cannot be read. Save it as CSV, xlsx or Parquet.")
        if suffix in (".parquet", ".pq"):
            frame = read_parquet(path)
            frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
            return self._from_frame(frame, first_row=1)
        if suffix in (".xlsx", ".xlsm"):
            cells, self.sheet = read_workbook(path, self.given.sheet, self.usual.sheet)
            self.choices.append(f"{path.name} is read from the sheet {self.sheet!r}.")
            texts = self._from_lines(cells.apply(as_text))
            has_floats = cells.map(lambda cell: isinstance(cell, float) and cell == cell).any()
            self.native = {name for name, is_native in zip(texts, has_floats, strict=False) if is_native}
            return texts
        text = read_text(path, self.given.encoding)
        if suffix in (".jsonl", ".ndjson", ".json"):
            frame = read_json_lines(text, path)
            return self._named(frame.apply(as_text), [*map(str, frame.columns)])
        if not text.strip():
            raise ValueError(f"{path} is empty.")
        self.separator = self.given.separator or separator_of(text, self.expected, self.usual.separator)
        self.choices.append(f"The cells of {path.name} are separated by {SEPARATORS.get(self.separator, 'line ends')}.")
        cells, widths = read_delimited(text, self.separator, path)
        return self._from_lines(cells.apply(lambda column: mapped(column, str.strip)), widths)

    def _from_frame(self, frame: pd.DataFrame, first_row: int = 0) -> pd.DataFrame:
        lines = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(first_row, first_row + len(frame)))
        cells = self._named(lines.apply(as_text), [str(name).strip() for name in frame.columns])
        self.native = {
            name for name, dtype in zip(cells, frame.dtypes, strict=True) if pd.api.types.is_numeric_dtype(dtype)
        }
        return cells

    def _from_lines(self, cells: pd.DataFrame, widths: pd.Series | None = None) -> pd.DataFrame:
        is_filled = cells != ""
        cells = cells.loc[is_filled.any(axis=1)]
        if cells.empty:
            raise ValueError(f"{self.path} is empty.")
        place = header_line(cells, self.expected, self.given.header)
        self.has_header = place is not None
        if place:
            self.choices.append(
                f"What stands above line {cells.index[place]} of {self.path.name} is taken for a title."
            )
            cells = cells.iloc[place:]
        if widths is not None:
            self._refuse_long_rows(cells, widths)
        cells = cells.iloc[:, : np.flatnonzero(is_filled.loc[cells.index].any())[-1] + 1]
        if not self.has_header:
            self.choices.append(f"{self.path.name} has no header, so its columns go by their positions from 0.")
            return cells.rename(columns=str)
        names, rows = cells.iloc[0].tolist(), cells.iloc[1:]
        again = (rows == names).all(axis=1)
        if again.any() and len(names) > 1:
            raise ValueError(f"{self.place(again.idxmax())}: The header stands here again. Delete this line.")
        return self._named(rows, names)

    def _refuse_long_rows(self, cells: pd.DataFrame, widths: pd.Series) -> None:
        width = widths[cells.index[0]]
        is_long = (cells.iloc[:, width:] != "").any(axis=1)
        if is_long.any():
            line = is_long.idxmax()
            raise ValueError(
                f"{self.place(line)}: This row has {widths[line]} cells, but the first has {width}. "
                f"Put a cell that holds {self.separator!r} in quotes."
            )

    def _named(self, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        cells = cells.set_axis(distinct_names(names), axis=1)
        firsts = {plain(name): name for name in reversed(cells.columns)}
        for name, distinct in zip(names, [*cells.columns], strict=True):
            if not name or name == distinct or name.startswith("Unnamed: "):
                continue
            if cells[distinct].equals(cells[firsts[plain(name)]]):
                self.copies.add(distinct)
                self.choices.append(f"The column {name!r} stands twice with the same cells, and counts once.")
            else:
                self.repeated.add(plain(name))
                self.choices.append(f"A further column named {name!r} is called {distinct!r}.")
        return cells
