"""A row as the page shows it: units that can be marked, which are pixels, columns or words."""

import base64
import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ..data.framing import Framing
from ..data.split import Split
from ..data.words import pieces_of
from ..files import ImageFiles
from ..files.image_files import opened, pixels
from ..files.keys import key_of
from ..interaction.feedback_file import Marks
from ..interaction.row_formats import runs

_USUAL_SIDE, _MOST_SIDE, _MOST_LOSSLESS = 800, 4000, 256  # of a picture. A panorama is longer and lower

_CHANGED = "This photo has changed since it was read. Read the files again, and then mark it."
_MISSING = "This photo was moved or deleted. Its marks will find it again if it is still among the photos."


class View(ABC):
    kind: str

    def __init__(self, rows: Split) -> None:
        self.rows = rows

    @abstractmethod
    def content(self, row: int) -> dict[str, Any]: ...

    @abstractmethod
    def size(self, row: int) -> int:
        """The number of units."""

    @abstractmethod
    def marked(self, row: int, flags: np.ndarray) -> np.ndarray:
        """Which units a mask touches."""

    @abstractmethod
    def weights(self, row: int, explanation: Any) -> np.ndarray:
        """A row's map, as one number for each unit."""

    @abstractmethod
    def marks(self, row: int, units: np.ndarray) -> Marks:
        """Flagged units as an entry of the feedback file has them."""

    def marks_for_all(self, row: int, units: np.ndarray) -> Marks:
        return self.marks(row, units)

    def cleared(self, row: int, units: np.ndarray) -> Marks:
        return self.marks(row, units)

    def name(self, row: int) -> str:
        return f"row {row}" if self.rows.names is None else self.rows.names[row]

    @cached_property
    def searchable(self) -> list[str]:
        """Each row's name and words, without their case and spacing."""
        texts = (f"{self.name(row)} {words}" for row, words in enumerate(self._words()))
        return [" ".join(text.casefold().split()) for text in texts]

    def note(self, row: int) -> str:
        """What has become of the row's file since it was read."""
        return ""

    def require_unchanged(self, row: int) -> None:
        """A mark is known by its row's contents, so one on a row that has changed would be lost."""
        if self.note(row) == _CHANGED:
            raise ValueError(f"{self.name(row)} is not marked. {_CHANGED}")

    def _words(self) -> Iterable[str]:
        return [""] * len(self.rows)


class ImageView(View):
    """The photo is shown as it is, as far as the model sees it. Marks and maps have the model's resolution."""

    kind = "images"

    def content(self, row: int) -> dict[str, Any]:
        X = self.rows.X
        if isinstance(X, ImageFiles) and not self.note(row):
            values = self._from_file(X, row)
        else:
            values = X[row].transpose(1, 2, 0)[..., :: -1 if getattr(X, "colours", "rgb") == "bgr" else 1]
        if values.dtype != np.uint8:  # 16-bit files often use a small part of their range
            values = (255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)
        image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
        buffer = io.BytesIO()
        kind = "png" if max(image.size) <= _MOST_LOSSLESS else "jpeg"
        image.save(buffer, kind, quality=90)
        address = f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
        return {"picture": address, "aspect": image.width / image.height, "height": X.shape[2], "width": X.shape[3]}

    def size(self, row: int) -> int:
        return math.prod(self.rows.X.shape[2:])

    def marked(self, row: int, flags: np.ndarray) -> np.ndarray:
        return np.ravel(flags.any(0))

    def weights(self, row: int, explanation: Any) -> np.ndarray:
        return explanation.ravel()

    def marks(self, row: int, units: np.ndarray) -> Marks:
        return runs(units)

    def note(self, row: int) -> str:
        X = self.rows.X
        if not isinstance(X, ImageFiles):
            return ""
        place = int(X.index[row])
        try:
            return "" if key_of(X.paths[place].read_bytes()) == X.all_keys[place] else _CHANGED
        except OSError:
            return _MISSING

    def _from_file(self, X: ImageFiles, row: int) -> np.ndarray:
        (height, width), (left, top, right, bottom) = X.frames[X.index[row]].size, X.window(row)
        sides = height * (bottom - top), width * (right - left)
        zoom = min(1, _USUAL_SIDE / math.sqrt(math.prod(sides)), _MOST_SIDE / max(sides))
        scaled = math.ceil(height * zoom), math.ceil(width * zoom)
        shown = math.ceil(scaled[0] * (bottom - top)), math.ceil(scaled[1] * (right - left))
        with opened(X.paths[X.index[row]]) as file:
            return pixels(file, Framing(shown, scaled))


class TableView(View):
    """The file's columns, not the features that they became."""

    kind = "table"

    def __init__(self, rows: Split) -> None:
        super().__init__(rows)
        self.unit_of, self.columns = pd.factorize(pd.Series(rows.X.attrs["sources"]))

    def content(self, row: int) -> dict[str, Any]:
        return {"columns": [*self.columns], "values": [*map(_written, self.rows.cells.iloc[row][self.columns])]}

    def size(self, row: int) -> int:
        return len(self.columns)

    def marked(self, row: int, flags: np.ndarray) -> np.ndarray:
        return self.weights(row, flags) > 0

    def weights(self, row: int, explanation: Any) -> np.ndarray:
        return np.bincount(self.unit_of, explanation)

    def marks(self, row: int, units: np.ndarray) -> Marks:
        return [*self.columns[units]]

    def _words(self) -> Iterable[str]:
        return (" ".join(map(_written, cells)) for cells in self.rows.cells[self.columns].itertuples(index=False))


def _written(cell: str | float) -> str:
    return cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.10g}"


class TextView(View):
    kind = "texts"

    def content(self, row: int) -> dict[str, Any]:
        """Each word with the space before it."""
        text, spans = self.rows.X[row], self._spans(row)
        gaps = [text[end:start] for (start, _), (_, end) in zip(spans, [(0, 0), *spans], strict=False)]
        return {"words": [text[start:end] for start, end in spans], "gaps": gaps}

    def size(self, row: int) -> int:
        return len(self._spans(row))

    def marked(self, row: int, flags: np.ndarray) -> np.ndarray:
        return self._sums(row, flags) > 0

    def weights(self, row: int, explanation: Any) -> np.ndarray:
        """The tokenizer may cut words elsewhere, so each weight is spread over its word's characters."""
        text, end = self.rows.X[row], 0
        characters = np.zeros(len(text))
        for word, weight in explanation.items():
            start = text.find(word, end)
            if word and start >= 0:
                end = start + len(word)
                characters[start:end] = weight / len(word)
        return self._sums(row, characters)

    def marks(self, row: int, units: np.ndarray) -> Marks:
        """Words that follow each other are one phrase."""
        spans, edges = self._spans(row), np.reshape(runs(units), (-1, 2)).astype(int)
        return [(spans[first][0], spans[end - 1][1]) for first, end in edges]

    def marks_for_all(self, row: int, units: np.ndarray) -> Marks:
        return [" ".join(self.rows.X[row][slice(*span)].split()) for span in self.marks(row, units)]

    def cleared(self, row: int, units: np.ndarray) -> Marks:
        """Each word with the spaces around it, which a phrase may have covered."""
        spans = [(0, 0), *self._spans(row), (len(self.rows.X[row]), 0)]
        return [(spans[unit][1], spans[unit + 2][0]) for unit in np.flatnonzero(units)]

    def _words(self) -> Iterable[str]:
        return self.rows.X

    def _spans(self, row: int) -> list[tuple[int, int]]:
        return pieces_of(self.rows.X[row])

    def _sums(self, row: int, characters: np.ndarray) -> np.ndarray:
        return np.array([characters[start:end].sum() for start, end in self._spans(row)], float)


def view_of(rows: Split) -> View:
    views: dict[str, Callable[[Split], View]] = {"image": ImageView, "table": TableView, "text": TextView}
    return views[rows.modality.kind](rows)
