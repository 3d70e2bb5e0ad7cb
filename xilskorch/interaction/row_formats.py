"""For each kind of X: what its rows are known by, and what a mark on one of them covers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._utils.memory import with_latest
from ..data.columns import Columns, named
from ..data.framing import WHOLE, Window
from ..data.lazy import SparseMasks
from ..data.masks import KINDS, align, is_text, marks_any
from ..data.rows import Rows, chunks
from ..data.text_masks import Spans, Words
from ..data.with_masks import check_row_mask
from ..files import ImageFiles
from ..files.keys import key_of
from ..files.marks.rasters import reframed
from .feedback_file import Entry, Marks

Flags = dict[str, np.ndarray]  # for each kind of mask, a row's marked units
Read = Callable[..., Rows]


class RowFormat(ABC):
    """A row consists of units: positions, features or characters. The row None stands for all rows."""

    shape: tuple[int, ...] | None = None  # what an entry records, if its marks are positions

    def __init__(self, X: Any, read: Read) -> None:
        self.X, self.read = X, read

    @abstractmethod
    def keys(self) -> list[str]: ...

    def window(self, row: int | None) -> Window:
        return self.X.window(row) if isinstance(self.X, ImageFiles) else WHOLE

    def rows_with(self, shared: Marks) -> np.ndarray:
        """Which rows the marks for all rows touch."""
        return np.array(bool(shared))

    @abstractmethod
    def flags(self, entry: Entry, kind: str, row: int | None) -> np.ndarray:
        """The units of a row that an entry marks."""

    @abstractmethod
    def marks(self, mask: Any, row: int | None) -> Marks:
        """A mask of one row, in any form that suits this kind of X, as an entry has it."""

    @abstractmethod
    def given(self, masks: Any, kind: str) -> Any:
        """Masks of X as a sequence of flags, with one item for each row or one for all."""

    @abstractmethod
    def joined(self, rows: Iterable[int], given: dict[str, Any], layered: Callable[[int | None], Flags]) -> list[Any]:
        """Both kinds of masks of X. `layered` gives the flags of a row, which has marks of its own if in `rows`."""


class PositionFormat(RowFormat):
    """Images, series, token ids, and tables without names."""

    def __init__(self, X: Any, read: Read) -> None:
        super().__init__(X, read)
        self.rows = read(X)
        self.units = self.shape = (1, *X.size) if isinstance(X, ImageFiles) else self.rows.shape[1:]

    def keys(self) -> list[str]:
        if isinstance(self.X, ImageFiles):
            return [*self.X.keys]
        batches = (self.rows.batch(part).x.float().numpy() for part in chunks(np.arange(len(self.rows)), 64))
        return [key_of(row.tobytes()) for batch in batches for row in batch]

    def flags(self, entry: Entry, kind: str, row: int | None) -> np.ndarray:
        shape, marks = entry.shape or (), getattr(entry, kind)
        are_images = len(shape) == len(self.units) == 3 and max(shape) <= 2**13
        if (shape != self.units and not are_images) or any(isinstance(mark, str) for mark in marks):
            raise ValueError(f"The feedback on {entry.name or entry.row} was not given for rows of shape {self.units}.")
        if not marks:
            return np.zeros(self.units, bool)
        flags = covered(marks, math.prod(shape)).reshape(shape)
        if not are_images or (shape, entry.window) == (self.units, self.window(row)):
            return flags
        moved = reframed(np.asarray(flags.any(0)), entry.window, self.window(row), (self.units[1], self.units[2]))
        return np.broadcast_to(moved, self.units)

    def marks(self, mask: Any, row: int | None) -> Marks:
        return runs(self._flags(mask))

    def _flags(self, mask: Any) -> np.ndarray:
        x = (1, *self.rows.shape[1:])
        aligned = align(check_row_mask(mask, "The mask", self.X), x, "The mask")[0]
        if ((aligned > 0) & (aligned < 1)).any():
            raise ValueError("Feedback marks a feature or does not. Pass weights to FeedbackLoop as masks=.")
        return np.broadcast_to(aligned.any(0) if isinstance(self.X, ImageFiles) else aligned != 0, self.units)

    def given(self, masks: Any, kind: str) -> Any:
        return self.read(self.X, **{kind: masks}).feedback[kind]

    def joined(self, rows: Iterable[int], given: dict[str, Any], layered: Callable[[int | None], Flags]) -> list[Any]:
        marked_rows = {*rows}.union(*(_with_own_mask(masks).tolist() for masks in given.values() if len(masks) > 1))
        shape = np.broadcast_shapes(self.units, *(masks.shape[1:] for masks in given.values()))
        shared = layered(None)

        def own_masks(kind: str) -> Iterator[tuple[int, np.ndarray]]:
            """A row with marks of the other kind alone says nothing about this kind."""
            for row in marked_rows:
                flags = layered(row)
                is_blank = not any(marks.any() for marks in flags.values())
                if is_blank or (flags[kind] != shared[kind]).any():
                    yield row, np.broadcast_to(flags[kind], shape)

        def of(kind: str) -> SparseMasks | None:
            masks = SparseMasks(own_masks(kind), (len(self.rows), *shape), np.broadcast_to(shared[kind], shape))
            return masks if masks.marked.any() else None

        return [*map(of, KINDS)]


class ColumnFormat(PositionFormat):
    """A DataFrame. One that was read from a file knows its rows' keys, and the column that each feature comes from."""

    def __init__(self, X: pd.DataFrame, read: Read) -> None:
        super().__init__(X, read)
        self.sources = [X.attrs.get("sources", {}).get(name, str(name)) for name in X.columns]
        self.shape = None

    def keys(self) -> list[str]:
        if self.X.index.name == "key" and "sources" in self.X.attrs:
            return [*self.X.index]
        return [
            key_of(row.tobytes()) for row in self.X.to_numpy(np.float32)[:, np.argsort(self.sources, kind="stable")]
        ]

    def flags(self, entry: Entry, kind: str, row: int | None) -> np.ndarray:
        if entry.shape or not all(isinstance(mark, str) for mark in getattr(entry, kind)):
            raise ValueError(f"The feedback on {entry.name or entry.row} was not given for a table's columns.")
        names = {name.casefold() for name in getattr(entry, kind)}
        return np.array([source.casefold() in names for source in self.sources])

    def marks(self, mask: Any, row: int | None) -> Marks:
        if isinstance(mask, Columns):
            places = np.flatnonzero(self.given(mask, "masks")[0]).tolist()
        elif isinstance(mask, list) and all(isinstance(name, str) for name in mask):
            places = [place for name in mask for place in named(name, self.sources)]
        else:
            places = np.flatnonzero(self._flags(mask)).tolist()
        return [*dict.fromkeys(self.sources[place] for place in places)]


class TextFormat(RowFormat):
    """Strings. The marks for all rows are words."""

    def __init__(self, X: Any, read: Read) -> None:
        super().__init__(np.asarray(X, object).ravel().tolist(), read)
        self._rows_with: dict[tuple[Any, ...], np.ndarray] = {}

    def keys(self) -> list[str]:
        return [key_of(text.encode()) for text in self.X]

    def rows_with(self, shared: Marks) -> np.ndarray:
        words = tuple(mark for mark in shared if isinstance(mark, str))
        if words not in self._rows_with:
            spans = Words(words).spans(self.X) if words else [()] * len(self.X)
            self._rows_with = with_latest(self._rows_with, words, np.array([*map(bool, spans)]))
        return self._rows_with[words]

    def as_words(self, words: list[str]) -> Words | None:
        """None if no text has any of them."""
        return Words(words) if self.rows_with([*words]).any() else None

    def flags(self, entry: Entry, kind: str, row: int | None) -> np.ndarray:
        if entry.shape:
            raise ValueError(f"The feedback on {entry.name or entry.row} was not given for texts.")
        text, marks = "" if row is None else self.X[row], getattr(entry, kind)
        words = [mark for mark in marks if isinstance(mark, str)]
        found = Words(words).spans([text])[0] if words else []
        return covered([*found, *(mark for mark in marks if not isinstance(mark, str))], len(text))

    def marks(self, mask: Any, row: int | None) -> Marks:
        if isinstance(mask, Words) or (len(mask) and all(isinstance(word, str) for word in mask)):
            words = mask if isinstance(mask, Words) else Words(mask)
            return [*words.words] if row is None else [*words.spans([self.X[row]])[0]]
        if row is None:
            raise ValueError(f"The marks for all texts must be words, but got {mask!r}.")
        return [(int(start), int(end)) for start, end in Spans([mask]).spans([self.X[row]])[0]]

    def given(self, masks: Any, kind: str) -> Any:
        if not hasattr(masks, "spans"):
            raise ValueError(f"To add feedback to the {kind} of texts, give those as Words, Spans or Edits.")
        return [covered(spans, len(text)) for spans, text in zip(masks.spans(self.X), self.X, strict=True)]

    def joined(self, rows: Iterable[int], given: dict[str, Any], layered: Callable[[int | None], Flags]) -> list[Any]:
        spans = zip(*([runs(flags) for flags in layered(row).values()] for row in range(len(self.X))), strict=True)
        return [Spans(of_kind) if any(of_kind) else None for of_kind in spans]


def _with_own_mask(masks: Any) -> np.ndarray:
    return np.flatnonzero(masks.marked | masks.has_own if isinstance(masks, SparseMasks) else marks_any(masks))


def format_of(X: Any, read: Read) -> RowFormat:
    return (
        TextFormat(X, read)
        if is_text(X)
        else (ColumnFormat if isinstance(X, pd.DataFrame) else PositionFormat)(X, read)
    )


def runs(flags: np.ndarray) -> Marks:
    edges = np.flatnonzero(np.diff(np.ravel(flags) > 0, prepend=False, append=False)).tolist()
    return [*zip(edges[::2], edges[1::2], strict=True)]


def covered(spans: Iterable[Any], size: int) -> np.ndarray:
    flags = np.zeros(size, bool)
    for start, end in spans:
        flags[start:end] = True
    return flags
