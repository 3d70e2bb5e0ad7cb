"""A row as the page shows it: units that can be marked, which are pixels, columns or words."""

import base64
import io
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ..data.framing import Framing
from ..data.split import Split
from ..data.words import pieces_of
from ..files import ImageFiles
from ..files.image_files import opened, pixels
from ..interaction.feedback_file import Marks
from ..interaction.row_formats import covered, runs

_MOST_SIDE, _MOST_LOSSLESS = 800, 256  # of a picture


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
    def marks(self, row: int, units: np.ndarray, for_all: bool) -> Marks:
        """Flagged units as an entry of the feedback file has them."""


class ImageView(View):
    """The photo is shown as it is, as far as the model sees it. Marks and maps have the model's resolution."""

    kind = "images"

    def content(self, row: int) -> dict[str, Any]:
        X = self.rows.X
        if isinstance(X, ImageFiles):
            path = X.paths[X.index[row]]
            (height, width), (left, top, right, bottom) = X.frames[X.index[row]].size, X.window(row)
            zoom = min(1, _MOST_SIDE / max(height * (bottom - top), width * (right - left)))
            scaled = math.ceil(height * zoom), math.ceil(width * zoom)
            shown = math.ceil(scaled[0] * (bottom - top)), math.ceil(scaled[1] * (right - left))
            with opened(path) as file:
                values = pixels(file, Framing(shown, scaled))
        else:
            values = X[row].transpose(1, 2, 0)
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

    def marks(self, row: int, units: np.ndarray, for_all: bool) -> Marks:
        return runs(units)


class TableView(View):
    """The file's columns, not the features that they became."""

    kind = "table"

    def __init__(self, rows: Split) -> None:
        super().__init__(rows)
        self.unit_of, self.columns = pd.factorize(pd.Series(rows.X.attrs["sources"]))

    def content(self, row: int) -> dict[str, Any]:
        cells = self.rows.cells.iloc[row][self.columns]
        values = [cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.10g}" for cell in cells]
        return {"columns": [*self.columns], "values": values}

    def size(self, row: int) -> int:
        return len(self.columns)

    def marked(self, row: int, flags: np.ndarray) -> np.ndarray:
        return self.weights(row, flags) > 0

    def weights(self, row: int, explanation: Any) -> np.ndarray:
        return np.bincount(self.unit_of, explanation)

    def marks(self, row: int, units: np.ndarray, for_all: bool) -> Marks:
        return [*self.columns[units]]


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

    def marks(self, row: int, units: np.ndarray, for_all: bool) -> Marks:
        text, spans = self.rows.X[row], [span for span, flag in zip(self._spans(row), units, strict=True) if flag]
        return [text[start:end].lower() for start, end in spans] if for_all else runs(covered(spans, len(text)))

    def _spans(self, row: int) -> list[tuple[int, int]]:
        return pieces_of(self.rows.X[row])

    def _sums(self, row: int, characters: np.ndarray) -> np.ndarray:
        return np.array([characters[start:end].sum() for start, end in self._spans(row)], float)


def view_of(rows: Split) -> View:
    views: dict[str, Callable[[Split], View]] = {"image": ImageView, "table": TableView, "text": TextView}
    return views[rows.modality.kind](rows)
