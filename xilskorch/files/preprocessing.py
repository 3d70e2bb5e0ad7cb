"""From files to X, by steps that are fitted on training rows and saved with a model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from .._utils.strict import describe
from ..data.framing import Framing, Interpolation, Size
from ..data.pairs import TextPair
from .finding import find_images
from .image_files import ImageFiles
from .tables.dialect import Decimal, Dialect
from .tables.features import Category, Number
from .tables.table import Table
from .text import UTF_8, plain, read_text

Paths = Sequence[str | os.PathLike[str]]


class HeldOut(BaseModel):
    """How the test rows were drawn, and one hash of all their keys."""

    seed: int
    share: float
    fingerprint: str


class _Steps(BaseModel):
    held_out: HeldOut | None = None
    choices: list[str] = []  # what was decided for the user, in sentences


class ImageSteps(_Steps):
    """Bring to `size` as a `Framing` does, scale to [0, 1], subtract `mean` and divide by `std`."""

    kind: Literal["images"] = "images"
    size: Size
    resize: int | Size | None = None
    interpolation: Interpolation = "bilinear"
    channels: int
    colours: Literal["rgb", "bgr"] = "rgb"
    mean: list[float]
    std: list[float]

    def apply(self, photos: ImageFiles) -> ImageFiles:
        return photos.normalised(self.channels, self.mean, self.std, self.colours)

    def read(self, paths: Paths) -> tuple[ImageFiles, list[str]]:
        """X for files, folders or globs, and each row's name."""
        files = [file for path in paths for file in find_images(path)]
        here = Path.cwd()
        names = [str(file.relative_to(here) if file.is_relative_to(here) else file) for file in files]
        return self.apply(ImageFiles(files, Framing(self.size, self.resize, self.interpolation))), names


class _FromTable(_Steps):
    """The fields from `encoding` on are the `Dialect` of the training file."""

    id: str | None = None  # the column that names the rows
    width: int | None = None  # the number of columns, if the file had no header
    encoding: str = UTF_8
    sheet: str | None = None
    separator: Any = None
    decimal: Decimal = None
    day_first: bool | None = None

    @property
    def dialect(self) -> Dialect:
        return Dialect(**self.model_dump(include=set(Dialect.model_fields)))

    def open(
        self, source: Path | pd.DataFrame, names: list[str], **options: Any
    ) -> tuple[Table, dict[str, str], list[str]]:
        """A table like the one of training, its own name for each of `names`, and the names of its rows."""
        given = self._given(options)
        table = Table(source, names, given, self.dialect)
        if self.width and len(table.columns) == len(names):  # it lacks the label
            columns = table.columns
        elif self.width not in (None, len(table.columns)):
            raise ValueError(
                f"{table.path} has {len(table.columns)} columns. It needs {len(names)}, or all {self.width}."
            )
        else:
            columns = needed_columns(table, names)
        return table, dict(zip(names, columns, strict=True)), row_names(table, self.id and table.find(self.id))

    def _given(self, options: dict[str, Any]) -> Dialect:
        try:
            return Dialect.model_validate(
                {"header": False if self.width else None, "encoding": self.encoding} | options
            )
        except ValidationError as error:
            raise ValueError(describe(error.errors()[0])) from None


class TableSteps(_FromTable):
    kind: Literal["table"] = "table"
    columns: list[Number | Category]

    def apply(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The features. `attrs["sources"]` has the column that each comes from."""
        parts = {column.name: column.features(cells[column.name]) for column in self.columns}
        X = pd.DataFrame({name: np.asarray(v, np.float32) for part in parts.values() for name, v in part.items()})
        X.attrs["sources"] = {name: source for source, part in parts.items() for name in part}
        return X.set_axis(cells.index)

    def read(self, paths: Paths, **options: Any) -> tuple[pd.DataFrame, list[str]]:
        """X for the rows of some files, and each row's name. `options` are a spec's, such as `encoding`."""
        parts = [self._cells(Path(path), **options) for path in paths]
        cells = pd.concat([cells for cells, _ in parts], ignore_index=True)
        return self.apply(cells), [name for _, names in parts for name in names]

    def from_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """X for a DataFrame with the file's columns. One that holds the features already stays as it is."""
        sources = [column.name for column in self.columns]
        features = [name for column in self.columns for name in column.features(pd.Series([], dtype=float))]
        is_ours = "sources" in frame.attrs
        if is_ours or (features != sources and {*frame.columns} == {*features}):
            return frame
        return self.apply(self._cells(frame)[0]).set_axis(frame.index)

    def _cells(self, source: Path | pd.DataFrame, **options: Any) -> tuple[pd.DataFrame, list[str]]:
        table, columns, rows = self.open(source, [column.name for column in self.columns], **options)
        return pd.DataFrame({column.name: column.read(table, columns[column.name]) for column in self.columns}), rows


class TextSteps(_FromTable):
    kind: Literal["texts"] = "texts"
    text: str = "text"
    second: str | None = None  # the column of a pair's second text

    @property
    def _columns(self) -> list[str]:
        return [self.text] if self.second is None else [self.text, self.second]

    def apply(self, texts: np.ndarray) -> np.ndarray:
        return texts

    def read(self, paths: Paths, **options: Any) -> tuple[np.ndarray, list[str]]:
        """X for the rows of some tables or the lines of some .txt files, and each row's name."""
        texts, names = list[str](), list[str]()
        for path in map(Path, paths):
            if path.suffix.lower() == ".txt" and self.second is None:
                text = read_text(path, self._given(options).encoding)
                lines = {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if line.strip()}
                texts, names = [*texts, *lines.values()], [*names, *(f"{path.name}:{number}" for number in lines)]
            else:
                table, columns, rows = self.open(path, self._columns, **options)
                texts, names = [*texts, *texts_in(table, [*columns.values()])], names + rows
        return np.array(texts, object), names

    def from_frame(self, frame: pd.DataFrame) -> Any:
        if frame.shape[1] == len(self._columns) and (self.second is None or {*frame.columns} != {*self._columns}):
            return frame
        table, columns, _ = self.open(frame, self._columns)
        return texts_in(table, [*columns.values()])


Preprocessing = Annotated[ImageSteps | TableSteps | TextSteps, Field(discriminator="kind")]


def needed_columns(table: Table, names: list[str]) -> list[str]:
    """The table's own name for each column that a model was trained on."""
    table.expected |= {*map(plain, names)}
    missing = [name for name in names if table.find(name) is None]
    if missing:
        has = f"It has {', '.join(table.columns[:40])}" if table.has_header else "No header was found in it"
        raise ValueError(f"{table.path} lacks the column {missing[0]!r}, which the model needs. {has}. Add it.")
    return [*map(table.column, names)]


def texts_in(table: Table, columns: list[str]) -> np.ndarray:
    """Those of one column, or the pairs of two."""
    if len(columns) == 1:
        return table.cells[columns[0]].to_numpy(object)
    return np.array([TextPair(*texts) for texts in table.cells[columns].itertuples(index=False)], object)


def row_names(table: Table, id_column: str | None) -> list[str]:
    return [*table.cells[id_column]] if id_column else [f"{table.path.name}:{line}" for line in table.cells.index]
