"""From files to X, by steps that are fitted on training rows and saved with a model."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from .delimited import read_text
from .finding import find_images
from .image_files import ImageFiles, frames_of
from .table import Decimal, Table

Paths = Sequence[str | os.PathLike[str]]
MOST_CATEGORIES = 500


class HeldOut(BaseModel):
    """How the test rows were drawn, and one hash of all their keys."""

    seed: int
    share: float
    fingerprint: str


class _Steps(BaseModel):
    held_out: HeldOut | None = None


class ImageSteps(_Steps):
    """Resize to `size`, scale to [0, 1], subtract `mean` and divide by `std`."""

    kind: Literal["images"] = "images"
    size: tuple[int, int]
    channels: int
    mean: list[float]
    std: list[float]

    def apply(self, photos: ImageFiles) -> ImageFiles:
        return photos.normalised(self.channels, self.mean, self.std)

    def read(self, paths: Paths) -> tuple[ImageFiles, list[str]]:
        """X for files, folders or globs, and each row's name."""
        files = [file for path in paths for file in find_images(path)]
        frames_of(files)  # refuses a file that is too large before any is decoded
        here = Path.cwd()
        names = [str(file.relative_to(here) if file.is_relative_to(here) else file) for file in files]
        return self.apply(ImageFiles(files, self.size)), names


class Number(BaseModel):
    """A standardised column. An empty cell gets `fill`, and a flag of its own if training had any."""

    name: str
    fill: float | None
    mean: float
    std: float
    flags_empty: bool

    @classmethod
    def fit(cls, values: pd.Series) -> Self:
        known = values.dropna() if values.notna().any() else pd.Series([0.0])
        spread = known.std(ddof=0) if known.nunique() > 1 else 1
        return cls(
            name=str(values.name), fill=known.median(), mean=known.mean(), std=spread, flags_empty=values.isna().any()
        )

    def features(self, values: pd.Series) -> dict[str, Any]:
        scaled = ((values if self.fill is None else values.fillna(self.fill)) - self.mean) / self.std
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

    def features(self, values: pd.Series) -> dict[str, Any]:
        places = {value.casefold(): place for place, value in enumerate(self.values)}
        exact = values.map({value: place for place, value in enumerate(self.values)})
        codes = exact.fillna(values.str.casefold().map(places)).fillna(len(self.values))
        names = [value or "(empty)" for value in self.values]
        if self.has_other:
            names.append("(other)")
        return {f"{self.name}={name}": codes == place for place, name in enumerate(names)}


class _FromTable(_Steps):
    id: str | None = None  # the column that names the rows
    width: int | None = None  # the number of columns, if the file had no header
    decimal: Decimal = None

    def open(self, path: Path, names: list[str]) -> tuple[Table, dict[str, str], list[str]]:
        """A table like the one of training, its own name for each of `names`, and the names of its rows."""
        table = Table(path, names, False, self.decimal) if self.width else Table(path, names, None, self.decimal)
        if self.width and len(table.columns) == len(names):  # it lacks the label
            columns = table.columns
        elif self.width not in (None, len(table.columns)):
            raise ValueError(f"{path} has {len(table.columns)} columns. It needs {len(names)}, or all {self.width}.")
        else:
            columns = [*map(table.column, names)]
        return table, dict(zip(names, columns, strict=True)), row_names(table, self.id and table.find(self.id))


class TableSteps(_FromTable):
    kind: Literal["table"] = "table"
    columns: list[Number | Category]

    def apply(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The features. `attrs["sources"]` has the column that each comes from."""
        parts = {column.name: column.features(cells[column.name]) for column in self.columns}
        X = pd.DataFrame({name: np.asarray(v, np.float32) for part in parts.values() for name, v in part.items()})
        X.attrs["sources"] = {name: source for source, part in parts.items() for name in part}
        return X.set_axis(cells.index)

    def read(self, paths: Paths) -> tuple[pd.DataFrame, list[str]]:
        """X for the rows of some files, and each row's name."""
        parts, names = [], []
        for path in paths:
            table, columns, rows = self.open(Path(path), [column.name for column in self.columns])
            read = {c.name: table.numbers if isinstance(c, Number) else table.words for c in self.columns}
            parts.append(pd.DataFrame({name: read[name](columns[name]) for name in columns}))
            names += rows
        cells = pd.concat(parts, ignore_index=True)
        for column in self.columns:
            if isinstance(column, Category) and not column.has_other:
                known = cells[column.name].str.casefold().isin([value.casefold() for value in column.values])
                if not known.all():
                    value = cells[column.name][~known].iloc[0]
                    warnings.warn(f"The model has never seen {value!r} in the column {column.name!r}.", stacklevel=2)
        return self.apply(cells), names


class TextSteps(_FromTable):
    kind: Literal["texts"] = "texts"
    text: str = "text"

    def apply(self, texts: np.ndarray) -> np.ndarray:
        return texts

    def read(self, paths: Paths) -> tuple[np.ndarray, list[str]]:
        """X for the rows of some tables or the lines of some .txt files, and each row's name."""
        texts, names = list[str](), list[str]()
        for path in map(Path, paths):
            if path.suffix.lower() == ".txt":
                lines = {n: line.strip() for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}
                texts, names = [*texts, *lines.values()], [*names, *(f"{path.name}:{number}" for number in lines)]
            else:
                table, columns, rows = self.open(path, [self.text])
                texts, names = [*texts, *table.cells[columns[self.text]]], names + rows
        return np.array(texts, object), names


Preprocessing = Annotated[ImageSteps | TableSteps | TextSteps, Field(discriminator="kind")]


def row_names(table: Table, id_column: str | None) -> list[str]:
    return [*table.cells[id_column]] if id_column else [f"{table.path.name}:{line}" for line in table.cells.index]
